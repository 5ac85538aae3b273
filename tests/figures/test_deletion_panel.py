from dataclasses import replace

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.model.tasks import Classification
from napari_ttis.core.records.deletion import FRACTIONS, DeletionCurve
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import BLACK, Area, Outline, Text
from napari_ttis.figures.subjects import Subject
from napari_ttis.palettes import class_colours
from tests.cases import make_bag, make_model
from tests.figures.figure_cases import texts

REMOVED = np.array((0, *FRACTIONS))


def falling(slope):
    """Give the probabilities whose log-odds for the second class fall from 2."""
    second = 1 / (1 + np.exp(slope * REMOVED - 2))
    return np.stack([1 - second, second], axis=1)


@pytest.mark.parametrize(("is_of_blend", "owner"), [(True, "the blend"), (False, "all patches")])
def test_the_curves_read_true_off_the_axes(is_of_blend, owner):
    curve = DeletionCurve(
        fractions=REMOVED,
        removed=(100 * REMOVED).astype(int),
        probabilities=falling(4),
        attention=falling(6),
        random=np.stack([falling(1), falling(-1), *[falling(0)] * 3]),
        task=Classification(("A", "B")),
        class_index=1,
        is_of_blend=is_of_blend,
    )
    result = ttis.run(make_bag(30), make_model(classes=2)).with_class_names(("A", "B"))
    subject = Subject(replace(result, deletion=curve))
    figure = lay_out([subject], FigureOptions(panels=("deletion",)))
    marks = figure.page.marks
    words = [mark for mark in marks if isinstance(mark, Text)]
    heights = {word.text: word.baseline - 0.74 for word in words if word.align == "right"}
    half = next(word.x for word in words if word.text == "50")

    def odds_at_half(points):
        y = points[np.isclose(points[:, 0], half), 1]
        return 2 * (y - heights["0"]) / (heights["2"] - heights["0"])

    for colour, expected in ((class_colours("AB")[1], 0), (BLACK, -1)):
        line = next(mark for mark in marks if isinstance(mark, Outline) and mark.colour == colour)
        assert odds_at_half(line.lines[0]) == pytest.approx([expected], abs=0.02)
    band = next(mark for mark in marks if isinstance(mark, Area))
    assert odds_at_half(band.points) == pytest.approx([1.5, 2.5], abs=0.02)
    assert {f"Deletion test of {owner}", "Log-odds of B"} <= set(texts(figure.page))
    assert "attention finds the patches that matter better" in figure.caption
    assert f"Deletion test of {owner}" in texts(lay_out([subject], FigureOptions()).page)
