"""Patients are found under their usual headings, and asked for under any other."""

import numpy as np
import pytest

from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.conditions import BASELINE, Design
from napari_ttis.cohort.evaluation.outcomes import Tested as Scored
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.labels import read_cohort
from napari_ttis.cohort.shortcuts import SlideGroups
from napari_ttis.cohort.targets import Classes, LabelledSlide
from napari_ttis.core.errors import QuestionError
from napari_ttis.core.records.settings import Settings
from napari_ttis.io.labels import LabelTable
from napari_ttis.io.tables import write_csv
from tests.files import write_embeddings

SLIDES = np.arange(60)
PATIENTS = SLIDES // 3
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    for slide in SLIDES:
        write_embeddings(folder / f"S{slide}.h5", np.ones((2, 4)))
    return folder


@pytest.fixture
def patients(bags, tmp_path):
    def count(columns, labels=PATIENTS % 2, group_column=None, **named):
        rows = [
            {"slide_id": f"S{i}", "label": "AB"[labels[i]]} | {t: c[i] for t, c in columns.items()}
            for i in SLIDES
        ]
        write_csv(tmp_path / "labels.csv", rows)
        table = LabelTable(path=tmp_path / "labels.csv", **named)
        return len({case.patient for case in read_cohort(bags, table, (), group_column).cases})

    return count


@pytest.mark.parametrize("heading", ["subject_id", "MRN", "Participant ID", "bcr_patient_barcode"])
def test_a_usual_heading_needs_no_flag(patients, heading):
    assert patients({heading: PATIENTS}) == 20


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ({"Fall": PATIENTS}, PATIENTS % 2),
        ({"who": [f"K{p:03}" for p in PATIENTS]}, SLIDES % 2),
        ({"Hospital Number": PATIENTS}, PATIENTS % 2),
        ({"Fall": PATIENTS, "case_id": [f"C{i}" for i in SLIDES]}, PATIENTS % 2),
        ({"Studien-Nr": PATIENTS}, SLIDES % 2),
        ({"MRN": PATIENTS, "case_id": [f"S{i}" for i in SLIDES]}, PATIENTS % 2),
        ({"patient_id": PATIENTS, "case_id": [f"C{i}" for i in SLIDES * 2 // 3]}, PATIENTS % 2),
    ],
)
def test_a_column_that_looks_like_patients_is_asked_about_once(patients, columns, labels):
    with pytest.raises(QuestionError, match="names the patients") as caught:
        patients(columns, labels)
    as_patients, as_before = (answer.keywords for answer in caught.value.answers)
    assert patients(columns, labels, **as_before) in (40, 60)
    assert patients(columns, labels, **as_patients) == 20
    assert patients(columns, labels) == 20


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"age": 40 + PATIENTS, "sex": PATIENTS % 2, "grade": PATIENTS % 8},
        {"TNM": [f"T{p % 4}N{p % 3}" for p in PATIENTS]},
        {"site": [f"H{p % 8}" for p in PATIENTS]},
        {"size_mm": RANDOM.integers(5, 30, 60), "ki67": RANDOM.random(60).round(1)},
        {"path": [f"scans/S{i}.svs" for i in SLIDES], "remark": [""] * 60},
    ],
)
def test_other_columns_ask_nothing(patients, columns):
    assert patients(columns) == 60


def test_a_column_that_is_held_out_whole_is_not_asked_about(patients):
    assert patients({"Fall": PATIENTS}, group_column="fall") == 60


def test_a_column_that_was_named_once_does_not_displace_the_usual_one(patients):
    columns = {"case_id": PATIENTS, "site": PATIENTS % 4}
    assert (patients(columns, patient_column="site"), patients(columns)) == (4, 20)


def outcome(probabilities, groups=None, threshold=None):
    design = Design(Settings(), draws=1)
    tested = []
    for slide, p in enumerate(probabilities):
        each = dict.fromkeys(design.conditions, np.array([[1 - p, p]]))
        case = LabelledSlide(f"S{slide}", f"P{slide}", slide % 2, None)
        tested.append(Scored(case, 0, Score(each, 1, 1, [], (), threshold=threshold)))
    return ClassOutcome("M", Classes(("A", "B")), tested, design, groups).scores(BASELINE)


def test_intervals_resample_whole_groups():
    # Three sites are always right, and the fourth is always wrong.
    probabilities = [0.9 if (slide % 2) != (slide < 15) else 0.1 for slide in SLIDES]
    sites = SlideGroups("site", {f"S{slide}": str(slide // 15) for slide in SLIDES})
    by_patient, by_site = outcome(probabilities)[0], outcome(probabilities, sites)[0]
    assert by_patient.low > 0.6
    # Of four draws, three or more are the wrong site 5.1 % of the time, and all four 0.4 %.
    assert by_site == (0.75, 0.25, 1.0)


def test_a_threshold_decides_the_accuracy_and_not_the_auc():
    probabilities = [0.3 if slide % 2 else 0.1 for slide in SLIDES]
    plain, shifted = outcome(probabilities), outcome(probabilities, threshold=0.2)
    assert [plain[0].value, shifted[0].value, plain[2].value, shifted[2].value] == [0.5, 1, 1, 1]
