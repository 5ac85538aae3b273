"""What a prediction rests on, in numbers and in words."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis.analysis.evidence import area_mm2, dropped_evidence
from napari_ttis.core.model.tasks import Classification
from napari_ttis.core.records.deletion import FRACTIONS, DeletionCurve
from napari_ttis.core.records.hotspots import HotspotTest, hotspots
from napari_ttis.wording.captions import before_and_after, changed_class
from napari_ttis.wording.robustness import (
    cautions,
    hotspot_effect,
    map_verdict,
    rests_on,
    seed_range,
)
from tests.cases import (
    Planted,
    as_before_blend_evidence,
    make_bag,
    make_model,
    planted,
    planted_bag,
)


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
    assert (
        rests_on(with_evidence(result, -abs(values)))
        == "No patch holds any of the evidence for Class 1."
    )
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


def test_only_the_views_that_drop_what_matters_to_all_patches_are_named(result):
    def said(row, sign=1):
        values = np.full(400, 0.2 / 399)
        values[row] = sign * 0.8
        shares = np.stack([np.zeros(400), values], axis=1)
        whole = replace(result.baseline, output=np.array([0.1, 0.9]), logit_shares=shares)
        changed = replace(result, baseline=whole, decisive=None)
        if dropped := dropped_evidence(changed):
            assert dropped.rows.tolist() == [row]
        return list(map(plain, cautions(changed)))

    by_two = np.setdiff1d(np.flatnonzero(result.votes == 2), result.views["centroid"].indices)
    tail = "of the evidence for Class {} from all patches."
    assert said(by_two[0]) == ["The centroid view dropped 1 patch with 80 % " + tail.format(1)]
    assert said(result.votes.argmin()) == ["Every view dropped 1 patch with 80 % " + tail.format(1)]
    assert said(result.votes.argmin(), -1) == [
        "Every view dropped 1 patch with >99 % " + tail.format(0)
    ]
    assert said(result.votes.argmax()) == []


def test_an_older_result_names_the_number_that_its_evidence_explains(result):
    older = as_before_blend_evidence(result)
    whole = result.baseline
    number = f"{whole.class_name} at {100 * whole.number():.0f} %"
    assert f"for {whole.class_name} from all patches ({number})" in plain(rests_on(older))


def test_a_changed_class_is_said_with_the_other_number(result):
    def with_whole(*output):
        blend = planted(result, np.array([0.1, 0.9]))
        return replace(blend, baseline=replace(result.baseline, output=np.array(output)))

    assert changed_class(with_whole(0.3, 0.7)) is None
    assert plain(changed_class(with_whole(0.7, 0.3))) == (
        "The selection changes the class: all patches say Class 0 at 70 %."
    )


@pytest.mark.parametrize(
    ("without", "index", "words"),
    [
        ([0.2, 0.8], 1, "Without it, Class 1 at 80 %: the rest of the slide says the same."),
        ([0.6, 0.4], 1, "Without it, Class 0 at 60 %: it decides the prediction."),
        ([0.05, 0.95], 0, "Without it, Class 1 at 95 %: the prediction stays."),
        ([np.nan, np.nan], 1, "The views kept nothing else, so the prediction is its alone."),
    ],
)
def test_a_hotspots_effect_in_words(result, without, index, words):
    spotted = with_evidence(result, np.arange(400.0))
    spot = hotspots(spotted, 1)[0]
    assert hotspot_effect(spotted, spot._replace(test=None), index) == []
    test = HotspotTest(np.array(without), np.array([0.03, 0.97]))
    lines = list(map(plain, hotspot_effect(spotted, spot._replace(test=test), index)))
    assert lines[0] == words
    assert lines[1:] == ([] if np.isnan(without[0]) else ["From it alone, Class 1 at 97 %."])


@pytest.mark.parametrize(
    ("evidence", "attention", "words"),
    [
        (0.2, 0.5, "The map of evidence is true to the model."),
        (0.5, 0.2, "attention finds the patches that matter better"),
        (0.85, 0.2, "Do not rely on the map of evidence"),
        (0.95, 0.95, "Do not rely on the map of evidence"),
    ],
)
def test_the_verdict_on_a_map_goes_by_its_fall(evidence, attention, words):
    def falling_to(end):
        own = np.r_[0.9, np.full(len(FRACTIONS), end)]
        return np.stack([1 - own, own], axis=1)

    curve = DeletionCurve(
        fractions=np.array((0, *FRACTIONS)),
        removed=np.arange(10),
        probabilities=falling_to(evidence),
        attention=falling_to(attention),
        random=np.array([falling_to(0.88), falling_to(0.91)]),
        task=Classification(("A", "B")),
        class_index=1,
        is_of_blend=True,
    )
    assert words in map_verdict(curve, "evidence")


def test_hotspots_are_those_that_matter_with_their_shares(result):
    coords = np.stack([np.arange(400), np.zeros(400, int)], axis=1) * 64
    values = np.full(400, 1e-9)
    values[[10, 50, 51, 52, 200]], values[300] = (4, 3, 2, 1, 1e-3), -1e-3
    spotted = replace(with_evidence(result, values), coords=coords)
    spots = hotspots(spotted, 1)
    assert [spot.row for spot in spots] == [50, 10]
    assert spots[0].rows == (50, 51, 52)
    assert [spot.share for spot in spots] == pytest.approx([0.6, 0.4], abs=1e-3)
    assert hotspots(spotted, 0) == []


def test_the_lung_case_owns_up_to_its_seed_and_its_dropped_patch(real_data):
    bag = ttis.read_bag(real_data / "embeddings/clam/C3L-01663-21.h5")
    model = ttis.load_model(
        real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt", class_names=["LUAD", "LSCC"]
    )
    result = ttis.run(bag, model, seeds=5)
    assert plain(seed_range(result)) == "Over 5 seeds: LSCC 71 % to 80 %."
    assert plain(cautions(result)[-1]) == (
        "The centroid and class views dropped 1 patch with 81 % of the evidence for LSCC from all "
        "patches."
    )
