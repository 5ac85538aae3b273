"""How a small cohort is trained, and what is said of a model that has not learnt."""

from dataclasses import replace

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.cohort.evaluation import fold_training
from napari_ttis.cohort.labels import read_cohort
from napari_ttis.cohort.learning_check import ClassAnswers, part_not_learnt
from napari_ttis.cohort.recipes import recipe_for
from napari_ttis.cohort.splitting import with_validation, without_idle_validation
from napari_ttis.cohort.targets import Classes, LabelledSlide
from napari_ttis.cohort.training import Epoch, Trained, train
from napari_ttis.io.labels import LabelTable
from napari_ttis.io.splits import read_split
from tests.cohort.labelled import CLASSES, command, rows_of, write_cohort

QUICK = ("--arch", "abmil", "--width", 8, "--epochs", 4, "--learning-rate", 0.02)


pytestmark = pytest.mark.usefixtures("on_one_thread")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("few"), patients=12, tumour=32)


def slides(labels, each=1):
    """Give a patient of each label, with this many slides."""
    return [
        LabelledSlide(f"{patient:03}.{number}", str(patient), label, None)
        for patient, label in enumerate(labels)
        for number in range(each)
    ]


def answers(labels, log_odds, each=1):
    odds = np.repeat(np.array(log_odds, float), each)
    return ClassAnswers(slides(labels, each), np.stack([np.zeros_like(odds), odds], axis=1))


@pytest.mark.parametrize(("patients", "aside"), [(16, 0), (60, 0), (64, 10), (200, 30)])
def test_patients_are_set_aside_only_if_they_are_enough_to_validate(patients, aside):
    cases = slides([0, 1] * (patients // 2), each=3)
    split = without_idle_validation(with_validation(cases, Classes(CLASSES), seed=0))
    assert len(split.validation) == 3 * aside
    assert sorted(split.train + split.validation) == cases


def test_a_few_odd_validation_patients_neither_choose_the_epoch_nor_raise_an_alarm(cohort):
    cases = read_cohort(cohort.bags, LabelTable(path=cohort.labels)).cases
    odd = [case._replace(label=1 - case.label) for case in cases[12:]]
    recipe = recipe_for("abmil", width=8, epochs=4, learning_rate=0.02)
    trained = train(recipe, cases[:12], odd, Classes(CLASSES), device="cpu")
    assert min(trained.history, key=lambda epoch: epoch.validation_loss).number == 1
    assert (trained.best.number, trained.model.info.notes) == (4, ())


@pytest.mark.parametrize(
    ("losses", "has_stalled"),
    [([0.7, 0.7], False), ([0.7, 0.1, 0.09, 0.08], False), ([0.7, 0.009, 0.004, 0.001], True)],
)
def test_a_training_loss_that_only_creeps_ends_the_training(losses, has_stalled):
    history = [Epoch(number, loss) for number, loss in enumerate(losses, start=1)]
    assert Trained(None, history, "training").has_stalled(patience=2) == has_stalled


@pytest.mark.parametrize(
    ("labels", "log_odds", "part"),
    [
        ([0, 1] * 5, [0.1] * 10, "training"),
        ([0, 1] * 5, [2, -2] * 5, "training"),
        ([0] * 9 + [1], [-2.2] * 10, "training"),  # 90 % right, by the classes' sizes alone
        ([0, 1] * 5, [-0.01, 0.01] * 5, None),  # right, but unsure
        ([0] * 9 + [1], [-4] * 9 + [-0.1], None),  # it knows the rare class, but never calls it
    ],
)
def test_a_model_must_beat_guessing_on_its_training_slides(labels, log_odds, part):
    assert part_not_learnt(answers(labels, log_odds), None) == part


@pytest.mark.parametrize(("patients", "each", "part"), [(12, 9, None), (40, 1, "validation")])
def test_validation_at_chance_counts_only_with_enough_patients(patients, each, part):
    half_right = answers([0, 1] * (patients // 2), [1, 1, -1, -1] * (patients // 4), each)
    assert part_not_learnt(answers([0, 1], [-3, 3]), half_right) == part


def test_a_fold_that_has_not_learnt_leads_the_answer_and_is_marked(cohort, tmp_path, monkeypatch):
    begun = []

    def second_fails(recipe, *others, **options):
        begun.append(recipe)
        if len(begun) == 2:
            recipe = replace(recipe, learning_rate=0)
        return train(recipe, *others, **options)

    monkeypatch.setattr(fold_training, "train", second_fails)
    monkeypatch.setattr("napari_ttis.cohort.evaluation.reports.write_plots", lambda *_: [])
    flags = (*cohort.flags, "--no-evidence", "--draws", 1)
    done = command("evaluate", *flags, *QUICK, "--out", out := tmp_path / "study")
    assert done.status == 0, done.err
    warning = "Warning: ABMIL has not learnt in fold 1: on its own training slides"
    assert done.out.startswith(warning)
    assert "The others alone give 100.0 %" in done.out
    summary = (out / "summary.md").read_text(encoding="utf-8")
    assert summary.split("\n\n")[1].startswith(f"**{warning}")
    assert "| ABMIL † | 1 (has not learnt) |" in summary
    assert "| ABMIL |" not in summary

    folds, overall = rows_of(out / "folds.csv"), rows_of(out / "metrics.csv")[0]
    assert [fold["not_learnt_on"] for fold in folds] == ["", "training", ""]
    mean = np.mean([float(fold["accuracy_all_patches"]) for fold in folds])
    assert float(overall["value"]) == pytest.approx(mean)
    assert (mean < 1, overall["folds_not_learnt"]) == (True, "1")
    for row in rows_of(out / "predictions.csv"):
        result = ttis.load_result(out / f"results/abmil/{row['slide_id']}.ttis")
        is_warned = any("has not learnt" in warning for warning in result.warnings)
        assert is_warned == bool(row["not_learnt_on"]) == (row["fold"] == "1")
    assert not read_split(out / "splits/splits_0.csv").val

    ready = "--model", out / "models/abmil", "--splits", out / "splits"
    assert command("evaluate", *flags, *ready, "--out", tmp_path / "again").out.startswith(warning)


def test_train_uses_every_patient_and_warns_of_a_model_that_has_not_learnt(cohort, tmp_path):
    flags = (*QUICK, "--learning-rate", 1e-9, "--out", file := tmp_path / "m.safetensors")
    done = command("train", *cohort.flags, *flags)
    assert done.status == 0, done.err
    assert done.out.startswith("Warning: The model has not learnt")
    assert ttis.load_model(file).info.not_learnt_on == "training"
    assert len(read_split(tmp_path / "m.split.csv").train) == len(cohort.rows)
