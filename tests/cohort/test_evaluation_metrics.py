from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from napari_ttis import Settings
from napari_ttis.cohort.evaluation import metrics, outcomes, summary
from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.classes import summary as of_classes
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.conditions import BASELINE, Design
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.targets import Classes, LabelledSlide

DESIGN = Design(Settings(), draws=2)
NAMES = ("A", "B", "C")


def by_scikit_learn(labels, probabilities):
    calls = probabilities.argmax(axis=1)
    auc = (
        roc_auc_score(labels, probabilities[:, 1])
        if probabilities.shape[1] == 2
        else roc_auc_score(labels, probabilities, multi_class="ovr")
    )
    return accuracy_score(labels, calls), f1_score(labels, calls, average="macro"), auc


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_a_weighted_score_is_scikit_learns_on_the_resample_itself(seed, classes):
    random = np.random.default_rng(seed)
    labels = np.arange(30) % classes
    coarse = random.integers(1, 4, (30, classes))  # so that probabilities tie
    probabilities = coarse / coarse.sum(axis=1, keepdims=True)
    counts = np.concatenate([np.ones(classes, int), random.integers(0, 3, 30 - classes)])
    expected = by_scikit_learn(labels.repeat(counts), probabilities.repeat(counts, axis=0))
    assert metrics.weighted(labels, probabilities, counts[None] * 1.0)[:, 0] == pytest.approx(
        expected
    )


def test_folds_and_draws_are_scored_apart_and_then_averaged():
    random = np.random.default_rng(0)
    labels, folds = np.arange(40) % 3, np.repeat([0, 5], [12, 28])
    probabilities = random.dirichlet(np.ones(3), (40, 2))
    parts = [(labels[folds == f], probabilities[folds == f, d]) for f in (0, 5) for d in (0, 1)]

    def score(rows, outputs, weights):
        return metrics.weighted(labels[rows], outputs, weights)

    found = metrics.mean_over_folds(score, probabilities, folds, np.ones((1, 40)))
    assert found[:, 0] == pytest.approx(np.mean([by_scikit_learn(*p) for p in parts], axis=0))


def test_a_fold_of_one_class_has_no_auc():
    scores = metrics.weighted(np.zeros(3, int), np.tile([0.8, 0.2], (3, 1)), np.ones((2, 3)))
    assert metrics.estimate(scores[0]) == (1, 1, 1)
    assert np.isnan(metrics.estimate(scores[2])).all()


def outcome_of(rows, copies=1, names=NAMES):
    """From each patient's label, and the calls with all patches, TTIS and two random draws."""
    certain = np.eye(3)
    tested = []
    for patient, (label, before, after, *draws) in enumerate(rows):
        calls = {BASELINE: [before], DESIGN.ttis: [after], DESIGN.random: draws or [before] * 2}
        score = Score({c: certain[called] for c, called in calls.items()}, 10, 5, [], ())
        for copy in range(copies):
            case = LabelledSlide(f"{patient}.{copy}", str(patient), label, Path())
            tested.append(outcomes.Tested(case, 0, score))
    return ClassOutcome("ABMIL", Classes(names), tested, DESIGN)


def test_changes_are_counted_by_the_true_class():
    outcome = outcome_of([(0, 1, 0, 0, 1), (0, 0, 2, 0, 0), (0, 0, 1, 1, 1), (1, 0, 2), (2, 2, 2)])
    assert [outcome.changes(DESIGN.ttis, c) for c in range(3)] == [
        (3, 1, 2, 0),
        (1, 0, 0, 1),
        (1, 0, 0, 0),
    ]
    assert outcome.changes(DESIGN.random) == (5, 0.5, 1, 0)
    assert "fixed 1 (A 1, B 0, C 0) and broke 2 (A 2, B 0, C 0)" in of_classes.headline(outcome)


def test_intervals_are_paired_and_resample_patients_not_slides():
    rows = [(0, 0, 0)] * 160 + [(1, 0, 0)] * 160 + [(1, 0, 1)] * 60 + [(0, 0, 1)] * 20
    gain = outcome_of(rows).gains(DESIGN.ttis)[0]
    margin = 1.96 * np.std([0] * 320 + [1] * 60 + [-1] * 20) / np.sqrt(400)
    assert gain == pytest.approx((0.1, 0.1 - margin, 0.1 + margin), abs=0.004)
    assert outcome_of(rows, copies=4).gains(DESIGN.ttis)[0] == pytest.approx(gain)


@pytest.mark.parametrize(
    ("changed", "verdict"),
    [
        ([(1, 0, 1)] * 5, "no clear difference"),
        ([(1, 0, 1)] * 9, "a gain"),
        ([(1, 1, 0)] * 9, "a loss"),
    ],
)
def test_a_handful_of_fixed_slides_is_not_called_a_gain(changed, verdict):
    outcome = outcome_of([(0, 0, 0)] * 50 + changed)
    assert of_classes.headline(outcome).endswith(f"{verdict}.")


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([0, 1, 2], None),
        ([0, 0, 0], None),
        ([1, 2, 0], "below the 33 % of chance. Are the class names swapped? In the order C, A, B"),
        ([0, 2, 1], "In the order A, C, B it would be 100 %"),
    ],
)
def test_swapped_names_are_noticed_even_among_the_small_classes(calls, expected):
    labels = np.repeat([0, 1, 2], [90, 5, 5])
    doubt = metrics.doubt_about_classes(labels, np.array(calls)[labels], NAMES)
    assert doubt is None if expected is None else expected in doubt


def test_names_stay_text_in_markdown():
    names = ("a|b", "<img src=x>", "![x](y)")
    text = summary.markdown(
        StudyResults([outcome_of([(0, 0, 0), (1, 1, 1)], names=names)]),
        of_classes.WORDS,
        [],
        ["_x_ slide_id"],
    )
    for escaped in (r"| a\|b |", r"| \<img src=x> |", r"| !\[x\](y) |", r"- \_x\_ slide_id"):
        assert escaped in text


def test_only_a_model_that_has_learnt_is_asked_about_its_class_names():
    def warned(calls, may_be_swapped=True):
        rows = [(label, call, call) for label, call in zip(labels, calls, strict=True)]
        return "".join(of_classes.warnings(outcome_of(rows), may_be_swapped))

    random, labels = np.random.default_rng(0), np.repeat([0, 1, 2], 10)
    guessing = {warned(random.integers(0, 3, 30)) for _ in range(20)} - {""}
    assert guessing
    assert all(text.endswith("do not show that it has learnt.") for text in guessing)
    assert "swapped" not in "".join(guessing)
    assert "swapped" in warned((labels + 1) % 3)
    assert warned((labels + 1) % 3, may_be_swapped=False).endswith("of chance.")
