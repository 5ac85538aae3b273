"""What a prediction rests on, in numbers and in words."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis.analysis.evidence import area_mm2, hotspots, views_that_miss
from napari_ttis.wording.captions import before_and_after
from napari_ttis.wording.robustness import cautions, rests_on, seed_range
from tests.cases import Planted, make_bag, make_model, planted, planted_bag


def plain(text):
    return text.replace("\xa0", " ")


@pytest.fixture(scope="module")
def result():
    return ttis.run(make_bag(), make_model(classes=2))


def with_evidence(result, values):
    shares = np.stack([np.zeros(len(values)), values], axis=1)
    return replace(planted(result, np.array([0.1, 0.9]), logit_shares=shares), decisive=None)


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), min_size=1, max_size=30))
def test_overlapping_patches_are_measured_once(result, corners):
    coords = np.array(corners)
    placed = replace(result, coords=coords, unit="µm")
    union = shapely.union_all(shapely.box(*coords.T, *(coords + 64).T))
    assert area_mm2(placed, np.arange(len(coords))) == pytest.approx(union.area / 1e6)


def test_the_line_counts_the_fewest_patches_with_nine_tenths_of_the_evidence(result):
    values = np.r_[-50, 50, 30, 11, 9, np.zeros(395)]
    assert plain(rests_on(replace(with_evidence(result, values), unit="µm"))) == (
        "3 of 400 patches (0.012 mm²) hold 90 % of the evidence for Class 1."
    )
    assert rests_on(with_evidence(result, -abs(values))) == "No patch holds evidence for Class 1."
    assert rests_on(ttis.run(make_bag())) is None


def test_one_deciding_patch_is_warned_of_and_its_absence_is_said():
    bag = planted_bag([17])
    result = ttis.run(bag, Planted())
    assert plain(rests_on(result)) == (
        "1 of 300 patches holds 90 % of the evidence for Tumour; removing 1 patch turns it to "
        "Normal."
    )
    assert cautions(result) == ["One patch decides: without patch 17, the prediction is Normal."]
    after = ttis.what_if(bag, Planted(), result, exclude=[17])
    assert rests_on(after).endswith("no removal that was tried changes the class.")
    assert cautions(after) == []
    assert before_and_after(after).splitlines() == [
        "Excluded: 1, with the selections held.",
        f"p(Tumour), blend: {result.probabilities[1]:.3f} → {after.probabilities[1]:.3f}",
        f"p(Tumour), all patches: {result.baseline.probabilities[1]:.3f} → "
        f"{after.baseline.probabilities[1]:.3f}",
    ]


def test_the_seeds_range_and_a_class_that_depends_on_them(result):
    seeds = {seed: np.array([1 - p, p]) for seed, p in enumerate([0.9, 0.71, 0.4])}
    varied = replace(with_evidence(result, np.ones(400)), seeds=seeds)
    assert plain(seed_range(varied)) == "Over 3 seeds: Class 1 at 40 % to 90 %."
    assert "The class depends on the seed: 1 of 3 seeds change it." in cautions(varied)
    assert seed_range(result) is None


def test_only_a_view_that_drops_what_matters_is_named(result):
    assert views_that_miss(replace(result, attention=np.zeros(400))) == {}
    views = result.views
    row = np.setdiff1d(
        np.intersect1d(views["attention"].indices, views["class"].indices),
        views["centroid"].indices,
    )[0]
    weights = np.full(400, 0.2 / 399)
    weights[row] = 0.8
    said = cautions(replace(result, attention=np.log(weights), decisive=None))
    assert list(map(plain, said)) == [
        "The centroid view left out patches with 94 % of the attention."
    ]


def test_hotspots_are_those_that_matter_with_their_shares(result):
    coords = np.stack([np.arange(400), np.zeros(400, int)], axis=1) * 64
    values = np.full(400, 1e-9)
    values[[10, 50, 51, 52, 200]], values[300] = (4, 3, 2, 1, 1e-3), -1e-3
    spotted = replace(with_evidence(result, values), coords=coords)
    spots = hotspots(spotted, 1)
    assert [spot.row for spot in spots] == [10, 50]
    assert [spot.share for spot in spots] == pytest.approx([0.4, 0.6], abs=1e-3)
    assert hotspots(spotted, 0) == []


def test_the_lung_case_owns_up_to_its_seed_and_its_dropped_patch(real_data):
    bag = ttis.read_bag(real_data / "embeddings/clam/C3L-01663-21.h5")
    model = ttis.load_model(
        real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt", class_names=["LUAD", "LSCC"]
    )
    result = ttis.run(bag, model, seeds=5)
    assert plain(seed_range(result)) == "Over 5 seeds: LSCC 71 % to 80 %."
    weights = np.exp(result.attention) / np.exp(result.attention).sum()
    lost = [100 * np.delete(weights, result.views[v].indices).sum() for v in ("centroid", "class")]
    assert plain(cautions(result)[-1]) == (
        f"The centroid and class views left out patches with {lost[0]:.0f} % and {lost[1]:.0f} % "
        "of the attention."
    )
