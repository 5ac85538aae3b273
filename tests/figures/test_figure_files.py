"""The four formats: size, text, metadata and safe writing."""

import re
import shutil
import subprocess
from concurrent.futures import CancelledError
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import shapely
from PIL import Image

import napari_ttis as ttis
from napari_ttis.core.progress import stage
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.io.annotations import Annotations, Region
from tests.figures.figure_cases import FIVE_CLASSES, make_subject

NAME = "Zoë <b>$x^2$ =1 & 50%"
SUFFIXES = (".png", ".tiff", ".pdf", ".svg")
SMALL = FigureOptions(panels=("slide", "views", "predictions"), dpi=100)
needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler is not installed")


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    subject = make_subject(tmp_path_factory.mktemp("files"), name=NAME, classes=FIVE_CLASSES)
    note = NoteKind.MISPLACED(slide=subject.slide.path.name, finding="None fits.", cause="a swap.")
    return replace(subject, result=replace(subject.result, notes=(note, f"Of {NAME}.")))


def poppler(*words):
    return subprocess.run(words, capture_output=True, check=True).stdout.decode()


def svg_texts(path):
    return ElementTree.parse(path).iterfind(".//{http://www.w3.org/2000/svg}text")


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
def test_a_raster_has_its_size_and_dpi(subject, tmp_path, suffix):
    lay_out([subject], replace(SMALL, width=85, dpi=254)).save(path := tmp_path / f"a{suffix}")
    with Image.open(path) as image:
        assert (image.width, image.mode) == (850, "RGB")
        assert image.info["dpi"] == pytest.approx((254, 254), abs=0.01)


def test_svg_text_is_text_as_typed(subject, tmp_path):
    lay_out([subject], SMALL).save(path := tmp_path / "a.svg")
    words = " ".join(text.text for text in svg_texts(path))
    assert all(name in words for name in (NAME, *FIVE_CLASSES))
    width = ElementTree.parse(path).getroot().get("width")
    assert float(width.removesuffix("pt")) == pytest.approx(180 / 25.4 * 72)
    assert min(float(re.search(r"([\d.]+)px", t.get("style"))[1]) for t in svg_texts(path)) == 6


def test_an_svg_clips_outlines_to_their_panel_and_not_away(subject, tmp_path):
    regions = (Region("Tumour", shapely.box(-500, 400, 900, 900)),)
    annotated = replace(subject, annotations=Annotations(subject.slide.path, regions))
    lay_out([annotated], replace(SMALL, panels=("annotations",))).save(path := tmp_path / "a.svg")
    tree = ElementTree.parse(path)
    clip, picture = tree.find(".//{*}clipPath/{*}rect"), tree.find(".//{*}image")
    for side in ("x", "width", "height"):
        assert float(clip.get(side)) == pytest.approx(float(picture.get(side)), abs=0.5)


def test_control_characters_do_not_spoil_an_svg(subject, tmp_path):
    result = replace(subject.result.with_class_names(tuple("\x02ABCD")), slide_id="a\x01b\nc")
    lay_out([replace(subject, result=result)], SMALL).save(path := tmp_path / "a.svg")
    assert "a b c" in [text.text for text in svg_texts(path)]


@needs_poppler
def test_a_pdf_has_real_text_and_looks_like_the_png(subject, tmp_path):
    figure = lay_out([subject], replace(SMALL, dpi=200))
    figure.save(pdf := tmp_path / "a.pdf")
    figure.save(tmp_path / "a.png")
    assert NAME in poppler("pdftotext", pdf, "-")
    assert "TrueType" in poppler("pdffonts", pdf)
    assert "Type 3" not in poppler("pdffonts", pdf)
    poppler("pdftoppm", "-r", "200", "-png", "-singlefile", pdf, tmp_path / "b")
    with Image.open(tmp_path / "a.png") as png, Image.open(tmp_path / "b.png") as printed:
        assert np.abs(np.subtract(png.size, printed.size)).max() <= 1
        one, other = (np.asarray(i.crop((0, 0, *png.size)).reduce(4), int) for i in (png, printed))
    assert (np.abs(one - other)[:-1, :-1].max(axis=2) > 100).mean() < 0.002


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_hidden_names_are_nowhere_in_the_file(subject, tmp_path, suffix):
    def traces(hide_names):
        figure = lay_out([subject], replace(SMALL, hide_names=hide_names))
        figure.save(path := tmp_path / f"a{suffix}")
        assert "may be misplaced" in figure.caption
        content = path.read_bytes().replace(b"\0", b"")  # PDF metadata is in UTF-16
        if suffix == ".pdf" and shutil.which("pdftotext"):
            content += poppler("pdftotext", path, "-").encode()
        return [word in content for word in (b"$x^2$", subject.slide.path.name.encode())]

    assert traces(False) == [True, True]
    assert traces(True) == [False, False]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_figure_is_the_same_whatever_the_users_matplotlib_style(subject, tmp_path, suffix):
    one, other = tmp_path / f"one{suffix}", tmp_path / f"other{suffix}"
    lay_out([subject], SMALL).save(one)
    style = {"text.usetex": True, "savefig.bbox": "tight", "font.size": 3, "text.color": "red"}
    with matplotlib.rc_context(style):
        lay_out([subject], SMALL).save(other)
        assert matplotlib.rcParams["text.usetex"]
    assert one.read_bytes() == other.read_bytes()


def test_letters_that_no_font_has_are_named(subject):
    result = replace(subject.result, slide_id="case \U0010fff0")
    assert "\U0010fff0" in lay_out([replace(subject, result=result)], SMALL).notes[-1]


def test_a_failed_save_leaves_the_earlier_file(subject, tmp_path, monkeypatch):
    def cancel(_, done):
        if done > 0:
            raise CancelledError

    (path := tmp_path / "a.pdf").write_text("earlier")
    with pytest.raises(CancelledError), stage(cancel, "Saving"):
        lay_out([subject], SMALL).save(path)
    monkeypatch.setattr(subject.slide, "_read_level", lambda *_: 1 / 0)
    with pytest.raises(ttis.InputError, match="is damaged"):
        lay_out([subject], SMALL).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_slide_is_never_overwritten(subject):
    with pytest.raises(ttis.InputError, match="is an input"):
        lay_out([subject], SMALL).as_matplotlib().savefig(subject.slide.path, overwrite=True)
