"""Smoothing, colour maps and ranges, measured in the pixels."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps
from scipy import ndimage

import napari_ttis as ttis
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import Picture
from napari_ttis.figures.smoothing import smoothed
from napari_ttis.overlay.raster import Window
from tests.figures.figure_cases import SIDE, make_subject, texts, with_evidence
from tests.files import write_marked_slide


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    """The slide is blank, so that only the map shows."""
    folder = tmp_path_factory.mktemp("shading")
    subject = make_subject(folder)
    blank = write_marked_slide(folder / "blank.tiff", subject.slide.info.size, [(0, 0)], 1)
    return replace(subject, slide=ttis.open_slide(blank))


def drawn(subject, *panels, **options):
    """Give the figure, and the pixels of its maps and ramps without the marks on them."""
    figure = lay_out([subject], FigureOptions(panels=panels, width=85, **options))
    return figure, [
        mark.pixels(*(round(side * 300 / 25.4) for side in mark.box[2:]), 300).astype(int)
        for mark in figure.page.marks
        if isinstance(mark, Picture)
    ]


def test_smoothing_is_the_gaussian_mean_of_patches_off_any_grid():
    random = np.random.default_rng(0)
    coords, values = random.integers(0, 200, (60, 2)), random.normal(size=60)
    values[:10] = np.nan
    field = smoothed(coords, 20, values, 1.5, Window(-3, 5, 70, 60, 3.0))
    points = (np.indices((60, 70))[::-1].transpose(1, 2, 0) + (-3, 5) + 0.5) * 3
    offsets = points[:, :, None] - (coords[10:] + 10)
    weights = np.exp(-np.square(offsets).sum(axis=3) / (2 * 30**2))
    is_tiled = ((offsets >= -10) & (offsets < 10)).all(axis=3).any(axis=2)
    expected = np.where(is_tiled, weights @ values[10:] / weights.sum(axis=2), np.nan)
    np.testing.assert_allclose(field, expected, atol=2e-3)


def test_smoothing_shifts_nothing_and_keeps_to_the_patches(subject):
    distances = np.hypot(*(subject.result.coords - (333 + 9 * SIDE, 205 + 12 * SIDE)).T)
    lone = with_evidence(subject, 1.0 * (distances == distances.min()))
    (_, (sharp, _)), (figure, (soft, _)) = (drawn(lone, "evidence:B", smoothing=n) for n in (0, 1))
    patch, blob = (sharp < 250).any(axis=2), (soft < 250).any(axis=2)
    assert blob.sum() > 5 * patch.sum()
    left, top, right, bottom = np.subtract(*(bounds(mask) for mask in (blob, patch)))
    assert (left + right, top + bottom) == pytest.approx((0, 0), abs=0.15 * np.sqrt(patch.sum()))
    assert "Gaussian of σ = 1 patch width" in figure.caption

    sharp, soft = (drawn(subject, "attention", smoothing=n)[1][0] for n in (0, 3))
    assert ((sharp < 255).any(axis=2) == (soft < 255).any(axis=2)).all()
    assert ndimage.label((sharp == 255).all(axis=2))[1] > 10  # the holes between patches


def bounds(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


@pytest.mark.parametrize("smoothing", [0, 1])
@pytest.mark.parametrize("colour_map", [None, "viridis"])
@pytest.mark.parametrize("value", [-0.5, 2, 9])
def test_a_value_has_the_colour_at_its_place_in_the_legend(subject, value, colour_map, smoothing):
    even = with_evidence(subject, np.full(subject.result.patches, float(value)))
    options = {"colour_map": colour_map, "smoothing": smoothing, "value_range": (-1, 3)}
    figure, (panel, ramp) = drawn(even, "evidence:B", **options)
    colours, counts = np.unique(panel[::9, ::9].reshape(-1, 3), axis=0, return_counts=True)
    place = min(int((value + 1) / 4 * ramp.shape[1]), ramp.shape[1] - 1)
    assert colours[counts.argmax()] == pytest.approx(ramp[0, place], abs=5)
    assert ramp[0, place].min() < 230
    assert {"for A ≤−1", "≥3 for B"} <= set(texts(figure.page))


def test_a_range_is_for_the_first_map_and_a_colour_map_for_all(subject):
    options = {"colour_map": "magma", "value_range": (50, 100)}
    figure, (panel, ramp, *_) = drawn(subject, "attention", "raw-attention", "clusters", **options)
    lowest, highest = colormaps["magma"]([0.0, 1.0], bytes=True)[:, :3]
    assert ramp[0, [0, -1]] == pytest.approx(np.array([lowest, highest], int), abs=3)
    share = (panel == lowest).all(axis=2).sum() / (panel < 255).any(axis=2).sum()
    assert share == pytest.approx(0.5, abs=0.03)
    first, second, third = figure.page.descriptions.values()
    assert first.endswith("in the colour map magma, on a scale clipped to the range 50 to 100")
    assert second.endswith("in the colour map magma")
    assert third == "Spatial clusters"


def test_python_takes_the_options_and_refuses_others(subject):
    options = {"smoothing": 2, "colour_map": "jet", "value_range": np.array([-1, 1])}
    caption = ttis.figure(subject.result, panels="hotspots", dpi=50, **options).caption
    assert all(words in caption for words in ("σ = 2 patch widths", "map jet", "range −1 to 1"))
    for name, value in (("smoothing", "much"), ("colour_map", 3), ("value_range", 1)):
        with pytest.raises(ttis.InputError, match=name.replace("_", " ")):
            ttis.figure(subject.result, **{name: value})
