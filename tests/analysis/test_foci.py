from dataclasses import replace
from math import comb
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from shapely import box

import napari_ttis as ttis
from napari_ttis.analysis.foci import foci
from napari_ttis.io.annotations import Annotations, Region
from tests.cases import make_bag, make_model


@pytest.fixture(scope="module")
def result():
    return ttis.run(
        make_bag(), make_model(), ttis.Settings(ratio=0.1), device="cpu", keep=np.arange(30, 400)
    )


def drawn(*regions):
    return Annotations(Path("a.geojson"), tuple(Region(*region) for region in regions))


@given(seed=st.integers(0, 10**6), reach=st.sampled_from([20, 150, 900]))
def test_a_focus_equals_brute_force(result, seed, reach):
    random = np.random.default_rng(seed)
    turns = np.linspace(0, 2 * np.pi, random.integers(3, 40), endpoint=False)
    spokes = np.stack([np.cos(turns), np.sin(turns)], 1) * random.uniform(0.3, 1, (len(turns), 1))
    centre = random.uniform(0, 1600, 2)
    shape = shapely.Polygon(centre + reach * spokes) - shapely.Point(centre).buffer(reach / 10)
    (focus,) = foci(drawn(("Tumor", shape)), result)

    patches = [box(x, y, x + 64, y + 64) for x, y in result.coords]
    rows = [row for row, patch in enumerate(patches) if (patch & shape).area > 0]
    assert focus.rows.tolist() == rows
    assert focus.kept_by == tuple(n for n, v in result.views.items() if set(v.indices) & set(rows))
    assert focus.diameter == pytest.approx(pdist(shapely.get_coordinates(shape)).max())
    kept, hits = len(result.views["centroid"].indices), sum(row >= 30 for row in rows)
    assert focus.chance == pytest.approx(1 - comb(370 - hits, kept) / comb(370, kept), abs=1e-12)


def test_a_patch_is_not_overlapped_by_its_neighbour(result):
    row = int(result.views["attention"].indices[0])
    x, y = result.coords[row]
    (focus,) = foci(drawn(("a", box(x, y, x + 64, y + 64))), result)
    assert (focus.rows.tolist(), focus.kept_by) == ([row], result.kept_by(row))
    assert (focus.chance, focus.diameter_mm) == (pytest.approx(0.1), None)


def test_touching_parts_of_one_label_are_one_focus(result, case):
    annotations = drawn(
        ("a", box(5000, 0, 5300, 400) | box(7000, 0, 7030, 40)),
        ("a", box(5300, 400, 5600, 800)),
        ("b", box(5000, 0, 5060, 80)),
    )
    found = foci(annotations, replace(result, slide=ttis.open_slide(case.slide).info))
    assert [(f.label, f.diameter) for f in found] == [("a", 1000), ("b", 100), ("a", 50)]
    assert [f.diameter_mm for f in found] == pytest.approx([0.5, 0.05, 0.025])
    assert {(len(f.rows), f.kept_by, f.chance) for f in found} == {(0, (), 0)}
    assert foci(drawn(), result) == []


@pytest.mark.parametrize("change", [{"coords": None}, {"patch_size": None}, {"unit": "µm"}])
def test_patches_must_be_in_pixels(result, change):
    with pytest.raises(ttis.InputError, match=r"a\.geojson is in level-0 pixels"):
        foci(drawn(("a", box(0, 0, 9, 9))), replace(result, **change))
