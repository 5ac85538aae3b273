import base64
import re
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import napari_ttis as ttis
from napari_ttis.analysis.galleries import patch_image
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.subjects import Subject
from tests.cohort.labelled import command
from tests.figures.figure_cases import pictures
from tests.profiles import STAIN, in_srgb, profile, shows, write_stained


@pytest.mark.parametrize("icc", [profile(), None], ids=["profile", "none"])
def test_pictures_go_through_the_profile_and_say_so(tmp_path, icc):
    slide = ttis.open_slide(write_stained(tmp_path / "a.tiff", icc))
    coords = 64 + 64 * np.indices((6, 6)).reshape(2, -1).T
    features = np.random.default_rng(0).normal(size=(36, 8))
    result = ttis.run(ttis.Bag(features, coords, 64, slide_id="a", slide=slide.info), device="cpu")
    colour = in_srgb(STAIN) if icc else STAIN

    figure = lay_out([Subject(result, slide=slide)], FigureOptions(panels=("slide",)))
    assert shows(pictures(figure.page)[0], colour)
    assert ("ICC profile" in figure.caption) == bool(icc)
    assert shows(patch_image(slide, result, 0, 32), colour)

    ttis.save_result(result, tmp_path / "a.ttis")
    for flags in ((), ("--no-slides",)):
        page = tmp_path / f"{len(flags)}.html"
        assert command("report", tmp_path / "a.ttis", "--out", page, *flags).status == 0
        html = page.read_text(encoding="utf-8")
        photos = re.findall(r"data:image/(?:jpeg|webp);base64,([^\"]+)", html)
        assert shows(Image.open(BytesIO(base64.b64decode(photos[0]))), colour)
        assert ("ICC profile" in html) == bool(icc and not flags)
