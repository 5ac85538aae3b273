"""Training on survival times and on numbers."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.cohort.labels import read_cohort
from napari_ttis.cohort.objectives import Hazards
from napari_ttis.cohort.recipes import RECIPES, recipe_for
from napari_ttis.cohort.targets import CENSORED, EVENT, LabelledSlide, Values, by_patient
from napari_ttis.cohort.training import train
from napari_ttis.io.labels import LabelTable
from tests.cohort.labelled import pairwise_concordance, write_measured_cohort

SURVIVAL = {"time_column": "months", "event_column": "event"}
REGRESSION = {"task": "regression", "label_column": "size"}

pytestmark = pytest.mark.usefixtures("on_one_thread")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return write_measured_cohort(tmp_path_factory.mktemp("cohort"), patients=20)


def followed(time, status):
    return LabelledSlide("slide", "patient", status, Path(), number=time)


@pytest.mark.parametrize("status", [EVENT, CENSORED])
@pytest.mark.parametrize(("time", "last"), [(0, 0), (19, 0), (20, 1), (35, 2), (40, 3), (900, 3)])
def test_the_loss_is_minus_the_log_of_the_follow_ups_chance(time, last, status):
    events = [followed(t, EVENT) for t in (10, 20, 30, 40, 50)]
    objective, logits = Hazards([*events, followed(1000, CENSORED)]), [0.3, -1.2, 2.0, -0.4]
    hazards = [1 / (1 + math.exp(-logit)) for logit in logits]
    chance = math.prod(1 - hazard for hazard in hazards[:last])
    chance *= hazards[last] if status == EVENT else 1 - hazards[last]
    loss = objective.loss(torch.tensor(logits), followed(time, status))
    assert loss.item() == pytest.approx(-math.log(chance), rel=1e-5)


@pytest.mark.parametrize("flags", [SURVIVAL, REGRESSION], ids=["bins", "scale"])
def test_the_validation_patients_labels_change_nothing_that_is_learnt(made, flags):
    cohort = read_cohort(made.bags, LabelTable(path=made.labels, **flags))
    recipe, weights = recipe_for("abmil", epochs=1, width=8), []
    for factor in (1, 1000):
        held_out = [case._replace(number=factor * case.number) for case in cohort.cases[12:]]
        model = train(recipe, cohort.cases[:12], held_out, cohort.target, device="cpu").model
        weights.append(torch.cat([weight.flatten() for weight in model.parameters()]))
    assert torch.equal(*weights)


def test_a_patient_is_one_bag_and_counts_once_in_the_bins(made, tmp_path):
    cohort = read_cohort(made.bags, LabelTable(path=made.labels, **SURVIVAL))
    joined = []
    for patient, own in by_patient(cohort.cases).items():
        features = np.concatenate([ttis.read_bag(case.file).features for case in own])
        np.save(file := tmp_path / f"{patient}.npy", features)
        joined.append(own[0]._replace(file=file))
    recipe = recipe_for("abmil", epochs=2, width=8)
    apart, together = (
        train(recipe, cases, (), cohort.target, device="cpu") for cases in (cohort.cases, joined)
    )
    assert apart.history == together.history


@pytest.mark.parametrize("flags", [SURVIVAL, REGRESSION], ids=["survival", "regression"])
@pytest.mark.parametrize("name", RECIPES)
def test_each_model_learns_and_carries_its_patients_numbers(made, name, flags, tmp_path):
    cohort = read_cohort(made.bags, LabelTable(path=made.labels, **flags))
    recipe = recipe_for(name, epochs=6, width=16, learning_rate=0.01)
    trained = train(recipe, cohort.cases, (), cohort.target, device="cpu")
    ttis.save_model(trained.model, tmp_path / "model.safetensors")
    model = ttis.load_model(tmp_path / "model.safetensors")
    patients = by_patient(cohort.cases).values()
    values = [
        ttis.run_patient([case.file for case in own], model, evidence=False).baseline.value
        for own in patients
    ]
    assert model.info.reference == pytest.approx(sorted(values), rel=1e-4)
    assert model.info.joins_slides
    numbers, labels = np.transpose([(own[0].number, own[0].label) for own in patients])
    if flags is SURVIVAL:
        assert pairwise_concordance(numbers, labels, values) > 0.75
    else:
        assert model.info.target == "size"
        assert np.abs(values - numbers).mean() < 0.6 * np.abs(numbers - np.median(numbers)).mean()


def test_a_patient_whose_slides_have_their_own_numbers_counts_once(made):
    cohort = read_cohort(made.bags, LabelTable(path=made.labels, **REGRESSION))
    by_slide = Values("size", are_shared=False)
    model = train(recipe_for("abmil", epochs=1, width=8), cohort.cases, (), by_slide).model
    means = [
        np.mean([ttis.run(case.file, model, evidence=False).baseline.value for case in own])
        for own in by_patient(cohort.cases).values()
    ]
    assert len(means) < len(cohort.cases)
    assert model.info.reference == pytest.approx(sorted(means), rel=1e-4)
