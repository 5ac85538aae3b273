"""The figure of two models on one slide."""

from dataclasses import replace

import numpy as np
import pytest

from napari_ttis.analysis.comparison import Agreement, agreements
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import Picture
from napari_ttis.palettes import class_colours
from tests.figures.figure_cases import SIDE, make_subject, texts, with_evidence
from tests.figures.test_figure_layout import assert_tidy

FIRST, SECOND = [40, 85, 130, 220, 300], [60, 130, 175, 220, 260]
NAMES = ("Tumour", "Normal")


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    return make_subject(tmp_path_factory.mktemp("two"), classes=NAMES)


def pair(subject, names):
    """The second model's evidence is a hundredth of the first's, and its classes are `names`."""
    rows = np.arange(subject.result.patches)
    sign = -1 if names[0] == "Normal" else 1
    second = with_evidence(subject, sign * 0.01 * np.isin(rows, SECOND))
    result = second.result.with_class_names(names)
    result = replace(result, model=replace(result.model, weights_digest="another"))
    return [with_evidence(subject, 1.0 * np.isin(rows, FIRST)), replace(second, result=result)]


@pytest.mark.parametrize("names", [NAMES, NAMES[::-1], ("Class 0", "Class 1")])
def test_the_patches_outlined_in_both_are_those_that_both_are_for(subject, names):
    first, second = pair(subject, names)
    page = lay_out([first, second], FigureOptions()).page
    contour, outlined = np.array(class_colours(NAMES)[1]) // 2, []
    for panel in [mark for mark in page.marks if isinstance(mark, Picture) and mark.scale][:2]:
        pixels = panel.pixels(*(round(side * 300 / 25.4) for side in panel.box[2:]), 300)
        rows, columns = np.nonzero(pixels.min(axis=2) < 128)
        corner = np.array([columns.min(), rows.min()])
        points = np.argwhere((pixels == contour).all(axis=2))[:, ::-1] - corner
        coords = subject.result.coords - subject.result.coords.min(axis=0)
        offsets = (points[:, None] + 0.5) * panel.scale * 25.4 / 300 - coords - SIDE / 2
        nearest = np.abs(offsets).max(axis=2).argmin(axis=1)
        outlined.append(np.flatnonzero(np.bincount(nearest) > len(points) / 10).tolist())
    assert outlined == [FIRST, SECOND]
    both = agreements(replace(first.result, other=second.result), 1)[Agreement.BOTH_FOR]
    assert sorted(both) == [130, 220]
    assert {"both for: 2", "+1 for Normal", "+0.01 for Normal"} <= set(texts(page))


@pytest.mark.parametrize("width", [85, 180])
def test_they_share_one_heading_and_fill_the_width(subject, width):
    options = FigureOptions(width=width)
    page = lay_out(pair(subject, NAMES), options).page
    assert_tidy(page, options)
    assert texts(page).count("case") == 1
    panels = [mark.box for mark in page.marks if isinstance(mark, Picture) and mark.scale]
    for top in {box.top for box in panels}:
        assert sum(box.width for box in panels if box.top == top) > 0.9 * width


def test_a_note_that_both_have_is_given_once(subject):
    shared = NoteKind.NO_TISSUE_SHOWN()
    both = [
        replace(one, result=replace(one.result, notes=(shared,))) for one in pair(subject, NAMES)
    ]
    assert lay_out(both, FigureOptions()).notes.count(f"case: {shared}") == 1


def test_a_panel_that_is_the_same_for_both_is_drawn_once(subject):
    options = FigureOptions(panels=("slide", "attention", "comparison"))
    descriptions = lay_out(pair(subject, NAMES), options).page.descriptions.values()
    assert [words.split()[0:2] for words in descriptions] == [
        ["The", "slide"],
        ["ABMIL", "A:"],
        ["ABMIL", "B:"],
        ["Two", "models'"],
    ]
