"""Each prediction's evidence explains its own number, and each hotspot's test is a what-if."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.core.method.calibration import Calibration, vectors_digest
from napari_ttis.core.model.own_model import describe
from napari_ttis.core.model.tasks import Classification
from napari_ttis.core.records.class_vectors import as_class_vectors
from napari_ttis.models.abmil import ABMIL
from napari_ttis.models.clam import MultiBranchCLAM, SingleBranchCLAM
from napari_ttis.models.dsmil import DSMIL
from napari_ttis.models.rrtmil import RRTMIL
from napari_ttis.models.wikg import WiKG
from tests.cases import (
    OrderedModel,
    Planted,
    as_before_blend_evidence,
    make_bag,
    make_model,
    planted_bag,
    seeded,
)


def margin(prediction, index):
    logits = np.log(prediction.probabilities)
    return logits[index] - np.delete(logits, index).mean()


def assert_adds_up(result):
    for whose, prediction in result.predictions.items():
        for index in range(len(result.class_names)):
            total = np.nansum(prediction.evidence(index))
            assert total == pytest.approx(margin(prediction, index), abs=2e-4), whose


@pytest.mark.parametrize(
    ("architecture", "classes"),
    [
        (ABMIL, 1),
        (ABMIL, 3),
        (SingleBranchCLAM, 2),
        (MultiBranchCLAM, 3),
        (DSMIL, 2),
        (WiKG, 3),
        (RRTMIL, 2),
    ],
)
def test_exact_shares_add_up_to_each_prediction_also_in_a_what_if(run, architecture, classes):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = architecture(16, classes, hidden_width=64).eval()
    bag = make_bag(80)
    result = run(bag, model)
    after = ttis.what_if(bag, model, result, exclude=np.arange(30), device="cpu")
    for each in (result, after):
        assert each.evidence_method == "exact share of the logit"
        assert_adds_up(each)
        weighted = sum(view.weight * view.evidence(1) for view in each.views.values())
        np.testing.assert_allclose(each.evidence(1), weighted, atol=1e-5)
        np.testing.assert_array_equal(np.flatnonzero(np.isnan(each.evidence())), each.excluded)
        assert not each.evidence()[(each.votes == 0) & (each.clusters >= 0)].any()


@pytest.mark.parametrize("model", [make_model(), seeded(OrderedModel)])
def test_a_views_evidence_is_that_of_its_patches_as_a_bag(model):
    bag = make_bag(120)
    for view in ttis.run(bag, model, keep=np.arange(20, 120)).views.values():
        alone = ttis.run(ttis.Bag(bag.features[view.indices]), model).baseline
        np.testing.assert_allclose(view.evidence()[view.indices], alone.evidence(), atol=1e-5)
        assert np.isnan(view.evidence()[:20]).all()
        assert not np.delete(view.evidence(), view.indices)[20:].any()


def test_with_every_patch_kept_the_blends_evidence_is_that_of_all_patches():
    for model in make_model(), seeded(OrderedModel):
        result = ttis.run(make_bag(60), model, ttis.Settings(ratio=1))
        np.testing.assert_allclose(result.evidence(), result.baseline.evidence(), atol=1e-6)


@pytest.mark.parametrize("has_vectors", [False, True])
def test_a_calibrated_blend_is_explained_and_stays_calibrated_in_a_what_if(has_vectors):
    bag, model = make_bag(), make_model()
    guidance = bag.features[:3] if has_vectors else None
    plain = ttis.run(bag, model, guidance=guidance)
    shift = Calibration(
        offsets=(1, -2, 1),
        slides=9,
        model=plain.model.identity,
        settings=plain.settings.sampling,
        class_vectors=vectors_digest(plain.class_vectors),
    )
    result = ttis.run(bag, model, replace(plain.settings, calibration=shift), guidance=guidance)
    assert margin(result.blend, 1) == pytest.approx(margin(plain.blend, 1) - 3)
    assert_adds_up(result)
    assert not result.evidence()[result.votes == 0].any()
    unseen = ttis.what_if(bag, model, result, exclude=[result.votes.argmin()])
    np.testing.assert_allclose(unseen.probabilities, result.probabilities, atol=1e-6)


def calibrated_for(settings, model, guidance):
    shift = Calibration(
        offsets=(1, -2, 1),
        slides=9,
        model=describe(model).identity,
        settings=settings.sampling,
        class_vectors=vectors_digest(as_class_vectors(guidance)),
    )
    return replace(settings, calibration=shift)


@pytest.mark.parametrize("is_learnt_with_them", [True, False])
def test_a_patient_is_calibrated_just_if_the_slides_are(is_learnt_with_them):
    bags, model = [make_bag(90, seed=1), make_bag(60, seed=2)], make_model()
    guidance = bags[0].features[:3]
    settings = calibrated_for(ttis.Settings(), model, guidance if is_learnt_with_them else None)
    plain = ttis.run_patient(bags, model, guidance=guidance)
    patient = ttis.run_patient(bags, model, settings, guidance=guidance)
    shift = -3 if is_learnt_with_them else 0
    for before, after in zip([plain, *plain.slides], [patient, *patient.slides], strict=True):
        assert margin(after.blend, 1) == pytest.approx(margin(before.blend, 1) + shift)


def test_a_what_if_stays_calibrated_where_no_view_used_the_class_vectors():
    bag, model = make_bag(), make_model()
    guidance = bag.features[:3]
    settings = calibrated_for(ttis.Settings(views=["centroid"]), model, guidance)
    result = ttis.run(bag, model, settings, guidance=guidance)
    unseen = ttis.what_if(bag, model, result, exclude=[result.votes.argmin()])
    np.testing.assert_allclose(unseen.probabilities, result.probabilities, atol=1e-6)


@pytest.mark.parametrize("model", [make_model(), seeded(OrderedModel)])
def test_a_hotspots_numbers_are_those_of_two_what_ifs(model):
    bag = make_bag()
    whole = ttis.run(bag, model)
    result = ttis.what_if(bag, model, whole, exclude=np.arange(40))
    ranked = np.argsort(-result.probabilities).tolist()
    for index in ranked[:2]:
        table, values = result.hotspots(index), result.evidence(index)
        assert list(table) == ["row", "x", "y", "share", "without", "alone"]
        assert len(table) > 1
        assert table.share.is_monotonic_decreasing
        for spot, rows in zip(table.itertuples(), result.hotspot_rows(index), strict=True):
            assert (spot.row, spot.x, spot.y) == (
                rows[values[rows].argmax()],
                *bag.coords[spot.row],
            )
            assert spot.share == pytest.approx(values[rows].sum() / values[values > 0].sum())
            if index != ranked[0] and spot.share < 0.1:
                assert np.isnan([spot.without, spot.alone]).all()
                continue
            for change, found in (("exclude", spot.without), ("keep", spot.alone)):
                after = ttis.what_if(bag, model, result, **{change: rows}, evidence=False)
                assert found == pytest.approx(after.probabilities[index], abs=1e-6)
    assert ttis.run(bag, make_model(), evidence=False).hotspots().without.isna().all()


def test_a_test_does_not_outlive_the_patches_that_it_removed():
    result = ttis.run(make_bag(), make_model())
    assert result.hotspots().alone.notna().all()
    larger = replace(result, patch_size=10 * result.patch_size)
    assert larger.hotspots().alone.isna().all()
    with pytest.raises(ttis.InputError, match="Hotspots need the patches' positions"):
        ttis.run(ttis.Bag(make_bag().features), make_model()).hotspots()


def test_the_blends_deletion_curve_is_made_of_what_ifs():
    bag, model = make_bag(200), seeded(OrderedModel)
    result = ttis.run(bag, model, deletion_curve=True)
    curve, kept = result.deletion, np.flatnonzero(result.votes)
    assert (curve.is_of_blend, curve.class_index) == (True, result.class_index())
    assert curve.removed[6] == np.ceil(0.3 * len(kept))
    for values, found in (
        (result.evidence(), curve.probabilities),
        (result.attention, curve.attention),
    ):
        order = kept[np.argsort(-values[kept], kind="stable")]
        for count, output in zip(curve.removed, found, strict=True):
            after = ttis.what_if(bag, model, result, exclude=order[:count], evidence=False)
            np.testing.assert_allclose(output, after.probabilities, atol=1e-6)
    assert ttis.deletion_curve(bag, model, result.evidence(), result=result).fall == curve.fall
    assert ttis.what_if(bag, model, result, exclude=[0]).deletion is None
    with pytest.raises(ttis.InputError, match="Give the same model"):
        ttis.deletion_curve(bag, make_model(), result.evidence(), result=result)


def test_a_decisive_set_holds_only_patches_that_a_view_kept():
    bag = planted_bag([5, 120, 121, 290])
    for result in ttis.run(bag, Planted()), ttis.run(make_bag(seed=3), make_model(seed=3)):
        assert len(result.decisive.rows)
        assert result.votes[result.decisive.rows].all()


def test_no_hotspot_changes_the_class_with_fewer_patches_than_the_decisive_set():
    deciding = 0
    for seed in (92, 118):
        result = ttis.run(
            make_bag(40, seed=seed), seeded(partial(OrderedModel, classes=2 + seed % 3), seed)
        )
        for rows, test in result.hotspot_tests.items():
            if test.without.argmax() != result.class_index():
                deciding += 1
                assert 0 < len(result.decisive.rows) <= len(rows)
    assert deciding


def test_names_that_built_in_models_use_mean_nothing_in_a_users_own():
    class WithNamesakes(OrderedModel):
        attribution_steps = 1

        def slide_embedding(self, features):
            return 0 * self.pool(features)[0]

    bag = make_bag(60)
    plain, named = (ttis.run(bag, seeded(kind)) for kind in (OrderedModel, WithNamesakes))
    np.testing.assert_array_equal(named.evidence(), plain.evidence())
    assert named.hotspots().equals(plain.hotspots())


def test_an_older_result_never_passes_off_other_evidence_as_the_blends():
    result = ttis.run(make_bag(), make_model())
    older = as_before_blend_evidence(result)
    assert (older.explained, older.evidence_method) == (older.baseline, None)
    for call in older.evidence, older.hotspots:
        with pytest.raises(ttis.InputError, match=r"Use result\.baseline\.evidence\(\)"):
            call()


def test_the_lung_blend_rests_on_other_patches_than_all_patches_do(real_data):
    bag = ttis.read_bag(real_data / "embeddings/clam/C3L-01663-21.h5")
    model = ttis.load_model(real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt")
    result = ttis.run(bag, model)
    assert result.evidence().sum() == pytest.approx(1.404476, abs=1e-5)
    assert Classification().score(result.probabilities, 1) == pytest.approx(1.404476, abs=1e-5)
    assert np.argsort(-result.evidence())[:3].tolist() == [84, 240, 265]
    assert result.baseline.evidence().argmax() == 265
    without = result.hotspots().set_index("row").without
    assert without[[84, 265]].tolist() == pytest.approx([0.763, 0.835], abs=5e-4)  # lone patches
