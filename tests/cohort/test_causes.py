"""What the summary says of folds and subgroups, and which of them it blames."""

import numpy as np
import pytest

from napari_ttis.cohort.evaluation import outcomes, summary
from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.classes import summary as of_classes
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.classes.tables import write_tables
from napari_ttis.cohort.evaluation.conditions import Design
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.targets import Classes, LabelledSlide
from napari_ttis.core.records.settings import Settings
from tests.cohort.labelled import CLASSES, rows_of

DESIGN = Design(Settings(), draws=1)


def outcome_of(wrong, not_learnt=None):
    """Make 72 slides: 8 for each patient, 24 for each fold, and every sixth of an odd grade."""
    tested = []
    for number in range(72):
        label, grade = number // 8 % 2, "<b>|odd" if number % 6 == 0 else "usual"
        others = ("grade", grade), ("serial", str(number)), ("organ", "colon")
        case = LabelledSlide(f"{number:02}", f"P{number // 8}", label, None, others)
        output = np.eye(2)[[label ^ (number in wrong)]]
        score = Score(dict.fromkeys(DESIGN.conditions, output), 1, 1, [], ())
        tested.append(outcomes.Tested(case, number // 24, score))
    return ClassOutcome("M", Classes(CLASSES), tested, DESIGN, None, not_learnt)


@pytest.mark.parametrize(
    ("wrong", "not_learnt", "words"),
    [
        (range(8, 16), None, "8 of those are of one patient, P1. Of these 8 slides 0 % are right"),
        (range(24, 48, 2), None, "12 of those are in fold 1. Of these 24 slides 50 % are right"),
        (range(0, 60, 6), None, r"10 of those have the grade “\<b>\|odd”. Of these 12 slides 17"),
        (range(8, 16), {0: "training"}, "8 of those are in fold 0, which has not learnt."),
        (range(1, 72, 5), None, "15 of 72 wrong. `napari-ttis review"),
    ],
)
def test_the_plainest_cause_is_named_and_none_for_scattered_mistakes(wrong, not_learnt, words):
    text = summary.markdown(StudyResults([outcome_of(wrong, not_learnt)]), of_classes.WORDS, [], [])
    assert words in text
    assert text.count("of those") == words.count("of those")


def test_folds_and_columns_of_few_values_are_tabulated(tmp_path):
    outcome = outcome_of(range(0, 36, 6))
    (tmp_path / "results/m").mkdir(parents=True)
    write_tables(tmp_path, StudyResults([outcome]))
    assert [row["wrong_ttis"] for row in rows_of(tmp_path / "folds.csv")] == ["4", "2", "0"]
    assert [
        (row["column"], row["group"], row["slides"], row["accuracy_ttis"])
        for row in rows_of(tmp_path / "subgroups.csv")
    ] == [("grade", "usual", "60", "1.0"), ("grade", "<b>|odd", "12", "0.5")]
    text = summary.markdown(StudyResults([outcome]), of_classes.WORDS, [], [])
    assert "| M | 0 | 16 | 8 | 83 | 83 |" in text
    assert r"| M | \<b>\|odd | 7 | 5 | 50 | 50 |" in text


@pytest.mark.parametrize(("patients", "each", "is_warned"), [(8, 10, True), (80, 1, False)])
def test_a_signal_must_show_in_patients_and_not_only_in_their_slides(patients, each, is_warned):
    tested = []
    for number in range(patients * each):
        patient = number // each
        label, is_wrong = patient % 2, patient % 8 < 2
        case = LabelledSlide(str(number), str(patient), label, None)
        outputs = dict.fromkeys(DESIGN.conditions, np.eye(2)[[label ^ is_wrong]])
        tested.append(outcomes.Tested(case, 0, Score(outputs, 1, 1, [], ())))
    alerts = of_classes.warnings(ClassOutcome("M", Classes(CLASSES), tested, DESIGN), False)
    words = "M cannot be told from guessing: luck could give its AUC of 75 %."
    assert [words in alert for alert in alerts] == [True] * is_warned
