"""The panel of each view's first picks in one sub-cluster."""

from dataclasses import replace

import numpy as np
import pytest

from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.io.files import source_of
from tests.figures.figure_cases import make_subject
from tests.files import write_embeddings


@pytest.mark.parametrize("padding", [0, 5])
def test_the_embedding_maps_need_a_file_with_the_results_own_rows(tmp_path, padding):
    # An older result counts rows of padding that its file is now read without.
    subject = make_subject(tmp_path)
    result = subject.result
    features = np.random.default_rng(0).normal(size=(result.patches, 16)).astype(np.float32)
    features[result.patches - padding :] = 0
    file = write_embeddings(tmp_path / "case.h5", features, result.coords)
    subject = replace(subject, result=replace(result, embeddings=source_of(file)))

    figure = lay_out([subject], FigureOptions(panels=("sampling",)))
    assert "Each view's first picks" in figure.caption
    assert ("principal axes" in figure.caption) == (padding == 0)
    assert figure.preview(600, 600).width > 0
