"""Survival and regression models, against plain references."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.core.model.tasks import Regression, Survival
from napari_ttis.models.transmil import TransMIL
from tests.cases import make_bag, make_quantity_model, seeded

HEADS = ["hazards", "cox:0", "regression:0"]


def value_of(model, embedding):
    with torch.no_grad():
        logits = model.classify(embedding).double().numpy()
    if model.info.options["head"] != "hazards":
        return logits[0]
    alive, risk = 1.0, 0.0
    for logit in logits:
        alive *= 1 - 1 / (1 + np.exp(-logit))
        risk -= alive
    return risk


def pooled(model, features):
    with torch.no_grad():
        return model.pool(torch.from_numpy(features)).embedding


@pytest.mark.parametrize("head", HEADS)
def test_the_views_count_equally_and_there_is_no_probability(run, head):
    bag, model = make_bag(), make_quantity_model(head)
    result = run(bag, model, seeds=2, deletion_curve=True)
    embeddings = [pooled(model, bag.features[view.indices]) for view in result.views.values()]
    for view, embedding in zip(result.views.values(), embeddings, strict=True):
        assert view.value == pytest.approx(value_of(model, embedding), abs=1e-5)
        assert (view.weight, view.probabilities) == (pytest.approx(1 / 3), None)
    assert result.value == pytest.approx(value_of(model, sum(embeddings) / 3), abs=1e-5)
    whole = value_of(model, pooled(model, bag.features))
    assert result.baseline.value == pytest.approx(whole, abs=1e-5)
    assert result.probabilities is result.baseline.probabilities is result.decisive is None
    assert repr(result).count("%") == 1  # of the patches
    assert result.deletion.fall["scores"] > result.deletion.fall_by_luck


@pytest.mark.parametrize("head", HEADS)
def test_evidence_adds_up_to_the_distance_from_the_median_or_else_from_all_patches(head):
    bag = make_bag()
    placed = ttis.run(bag, make_quantity_model(head, reference=(-3.0, -1.5, 2.0)))
    alone = ttis.run(bag, make_quantity_model(head))
    for result, origin in ((placed, -1.5), (alone, alone.baseline.value)):
        for part in (result.baseline, *result.views.values()):
            assert part.evidence().sum() == pytest.approx(part.value - origin, abs=1e-4)
        mean = np.mean([view.evidence() for view in result.views.values()], axis=0)
        assert result.evidence() == pytest.approx(mean, abs=1e-7)
        assert result.evidence("lower") == pytest.approx(-result.evidence("higher"))


@pytest.mark.parametrize("head", HEADS)
def test_without_a_reference_evidence_is_what_removing_a_patch_does(head):
    bag, model = make_bag(), make_quantity_model(head)
    result = ttis.run(bag, model)
    effects = [
        result.baseline.value - value_of(model, pooled(model, np.delete(bag.features, row, 0)))
        for row in range(0, 400, 10)
    ]
    assert result.baseline.evidence()[::10] == pytest.approx(effects, rel=0.05, abs=1e-5)


def test_a_cox_models_arbitrary_zero_changes_no_picture():
    bag, model = make_bag(), make_quantity_model("cox:0")
    before = ttis.run(bag, model)
    with torch.no_grad():
        model.classifier.bias += 7
    after = ttis.run(bag, model)
    assert after.value == pytest.approx(before.value + 7, abs=1e-5)
    assert after.evidence() == pytest.approx(before.evidence(), abs=1e-6)


@pytest.mark.parametrize("median", [-9.0, 9.0])
def test_positive_evidence_means_higher_on_either_side_of_the_median(median):
    result = ttis.run(make_bag(), make_quantity_model("cox:0", reference=(median,)))
    assert np.sign(result.evidence().sum()) == np.sign(result.value - median)
    assert result.class_names[result.class_index()] == ("lower risk", "higher risk")[median < 0]


def test_hotspots_and_what_ifs_give_values():
    bag, model = make_bag(), make_quantity_model()
    result = ttis.run(bag, model)
    for side, sign in (("higher", 1), ("lower", -1)):
        spot, rows = result.hotspots(side).iloc[0], result.hotspot_rows(side)[0]
        after = ttis.what_if(bag, model, result, exclude=rows)
        assert spot["without"] == pytest.approx(after.value, abs=1e-6)
        assert spot["alone"] == pytest.approx(ttis.what_if(bag, model, result, keep=rows).value)
        assert sign * (result.value - after.value) > 0
        assert after.original.value == result.value


def test_a_model_whose_patches_mix_is_explained_by_integrated_gradients():
    bag, model = make_bag(60), seeded(lambda: TransMIL(16, 4, hidden_width=16))
    model.info = replace(model.info, options={"head": "hazards"})
    result = ttis.run(bag, model)
    start = value_of(model, pooled(model, np.tile(bag.features.mean(axis=0), (60, 1))))
    assert result.evidence_method == "integrated gradients"
    assert result.baseline.evidence().sum() == pytest.approx(
        result.baseline.value - start, abs=1e-4
    )


def test_a_patients_risk_is_that_of_the_joined_slides():
    bags, model = [make_bag(90), make_bag(50, seed=1)], make_quantity_model(reference=(-2.0,))
    patient = ttis.run_patient(bags, model)
    joined = pooled(model, np.concatenate([bag.features for bag in bags]))
    assert patient.baseline.value == pytest.approx(value_of(model, joined), abs=1e-5)
    assert patient.probabilities is None
    assert patient.evidence_by_slide().sum() == pytest.approx(patient.value + 2, abs=0.01)


def test_it_runs_in_the_callers_inference_mode():
    bag, model = make_bag(), make_quantity_model()
    with torch.inference_mode():
        result = ttis.run(bag, model)
    assert result.evidence() == pytest.approx(ttis.run(bag, model).evidence())


@pytest.mark.parametrize(
    ("reference", "value", "words"),
    [
        (tuple(range(100)), 81.5, "higher than 82\xa0% of the training patients"),
        ((1, 2, 2, 3), 2, "higher than 50\xa0% of the training patients"),
        ((1, 2), 3, "higher than all of the training patients"),
        ((1, 2), 0, "lower than all of the training patients"),
        ((-0.25,), 0, "above the training patients' median of −0.2500"),
        ((), 0, None),
    ],
)
def test_a_risk_is_placed_among_the_training_patients(reference, value, words):
    assert Survival(reference).standing(value) == words


def test_a_value_is_written_under_its_name_without_an_exponent():
    assert Regression(target="Ki67").verdict(np.array([123456.7])) == "Ki67 at 123457"
    assert Regression().verdict(np.array([-0.000123456])) == "value −0.0001235"
