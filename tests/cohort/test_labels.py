from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ttis import InputError
from napari_ttis.cohort.labels import Cohort, read_cohort
from napari_ttis.cohort.splitting import cross_validation, with_validation
from napari_ttis.cohort.targets import Classes, LabelledSlide
from napari_ttis.io.labels import LabelTable
from tests.files import write_embeddings

CLEAN = "case_id,slide_id,label\nP1,007,LUAD\nP1,a.1,LUAD\nP2,NA,LUSC\n"
EXPECTED = [("007", "P1", "LUAD"), ("NA", "P2", "LUSC"), ("a.1", "P1", "LUAD")]


@pytest.fixture
def read(tmp_path):
    def cohort_of(text, slides=("007", "a.1", "NA"), classes=(), **columns):
        (tmp_path / "bags").mkdir(exist_ok=True)
        for name in slides:
            write_embeddings(tmp_path / "bags" / f"{name}.h5", np.ones((4, 3)))
        path = text
        if isinstance(text, str):
            (path := tmp_path / "labels.csv").write_text(text, encoding="utf-8", newline="")
        return read_cohort(tmp_path / "bags", LabelTable(path=path, **columns), classes)

    return cohort_of


def listed(cohort):
    return [(case.slide_id, case.patient, cohort.class_names[case.label]) for case in cohort.cases]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        "\ufeffLung cohort\r\n\r\n" + CLEAN.replace(",", "; ").replace("\n", "\r\n;;\r\n"),
        ",Case ID,Slide ID,LABEL\n0,P2,NA,LUSC\n1,P1,007,LUAD\n2,p1,A.1,LUAD\n",
        "PATIENT,FILENAME,label\nP1,007.h5,LUAD\nP1,D:\\scans\\a.1.svs,LUAD\nP2,x/NA.pt,LUSC\n",
        CLEAN + "P1,007,LUAD\nP1,007,\n",
    ],
)
def test_tables_as_people_save_them_give_one_cohort(read, text):
    cohort = read(text)
    assert listed(cohort) == EXPECTED
    assert not cohort.notes


def test_a_workbook_keeps_the_zeros_that_it_shows(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [line.split(",") for line in CLEAN.splitlines()]:
        book.active.append(row)
    book.active["B2"], book.active["B2"].number_format = 7, "000"
    book.save(tmp_path / "labels.xlsx")
    assert listed(read(tmp_path / "labels.xlsx")) == EXPECTED


def test_stamp_labels_patients_and_lists_their_slides_apart(read, tmp_path):
    slides = tmp_path / "slides.csv"
    slides.write_text("PATIENT,FILENAME\nP1,007.h5\nP1,a.1.h5\nP2,NA.h5\nP3,b.h5\n")
    clinical = "PATIENT,label,isMSIH\nP1,x,LUAD\nP2,x,LUSC\nP3,x,NA\nP4,x,LUSC\n"
    options = {"slide_table": slides, "label_column": "isMSIH"}
    cohort = read(clinical, slides=("007", "a.1", "NA", "b"), **options)
    assert listed(cohort) == EXPECTED
    assert cohort.notes == (
        "Labelled patients who are not in slides.csv (1): P4.",
        "Slides without a label, left out (1): b.",
    )
    with pytest.raises(InputError, match=r"Rows 2 and 6 .* P1 both LUAD and LUSC"):
        read(clinical + "P1,x,LUSC\n", **options)
    with pytest.raises(InputError, match="--slide-table"):
        read(clinical)


def test_columns_can_be_named(read):
    text = "who,scan,label,subtype\nP1,007,x,LUAD\nP1,a.1,x,LUAD\nP2,NA,x,LUSC\n"
    columns = {"slide_column": "scan", "patient_column": "Who", "label_column": "subtype"}
    assert listed(read(text, **columns)) == EXPECTED
    for flag in columns:
        with pytest.raises(InputError, match=f"headed typo.*--{flag.replace('_', '-')}"):
            read(text, **columns | {flag: "typo"})


def test_what_is_left_out_or_merged_is_named(read):
    text = CLEAN.replace("a.1,LUAD", "a.1,luad") + "P3,gone,LUAD\nP4,b,n/a\nP5,c,Other\n"
    cohort = read(text, slides=("007", "a.1", "NA", "b", "c"), classes=["LUSC", "LUAD"])
    assert listed(cohort) == EXPECTED
    assert cohort.class_names == ("LUSC", "LUAD")
    assert cohort.notes == (
        "The labels LUAD and luad are read as one class, LUAD.",
        "Slides without a label, left out (1): b.",
        "Labels without embeddings, left out (1): gone.",
        "Slides of other classes, left out (1): c (Other).",
    )
    assert cohort.patient_of("gone.svs") == "p3"


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (("10", "2.0", "2"), ("2", "10")),
        (("+", "-", "+"), ("+", "-")),
        (("b", "-", "A"), ("A", "b")),
        (("1+", "-", "–"), ("-", "1+")),
    ],
)
def test_classes_are_ordered_as_people_count(read, labels, classes):
    text = "slide_id,label\n007,{}\na.1,{}\nNA,{}\n".format(*labels)
    assert read(text).class_names == classes


def test_without_patients_the_barcode_tells_them_or_a_note_warns(read):
    names = ("TCGA-05-4250-01Z-DX1", "TCGA-05-4250-01Z-DX2", "TCGA-05-4382-01Z-DX1")
    cohort = read("slide_id,label\n{},A\n{},A\n{},B\n".format(*names), slides=names)
    assert [case.patient for case in cohort.cases] == [name[:12] for name in names]
    assert "each slide counts as one" in read("slide_id,label\n007,A\nNA,B\n").notes[-1]


def test_slide_ids_in_the_column_of_patients_are_no_patients(read):
    names = ("TCGA-05-4250-01Z-DX1", "TCGA-05-4250-01Z-DX2", "TCGA-05-4382-01Z-DX1")
    text = "case_id,label\n{},A\n{},A\n{},B\n".format(*names)
    cohort = read(text, slides=names, slide_column="case_id")
    assert [case.patient for case in cohort.cases] == [name[:12] for name in names]
    cohort = read("case_id,slide_id,label\n007,007.svs,A\nNA,NA.svs,B\n")
    assert "each slide counts as one" in cohort.notes[-1]


def test_ids_match_as_tools_spell_them(read):
    text = "case_id,slide_id,label\n1.0,a,A\n1,104.0,A\n2.0,b.ome.tif,B\n"
    cohort = read(text, slides=("a.ome", "104", "b.ome"))
    assert listed(cohort) == [("104", "1", "A"), ("a.ome", "1", "A"), ("b.ome", "2.0", "B")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "P1,007.svs,LUSC\n", r"007 \(rows 2 and 5\)"),
        (CLEAN + "P9,007,LUAD\n", "different labels or patients"),
        (CLEAN.replace("007", "7"), "dropped the zeros"),
        (CLEAN.replace("P2", ""), "Row 4 .* names no patient"),
        (CLEAN.replace("NA", ""), "Row 4 .* names no slide"),
        (CLEAN.replace("LUSC", "LUAD"), "at least two"),
        ("slide_id,label\nx,A\ny,B\n", "ids such as x, and the folder such as 007"),
        ("slide_id,label\n", "has no slides"),
    ],
)
def test_bad_tables_are_refused_by_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def cohort_with(slides_of_patients):
    cases = (
        LabelledSlide(f"{patient}.{number}", str(patient), label, Path())
        for patient, labels in enumerate(slides_of_patients)
        for number, label in enumerate(labels)
    )
    return Cohort(tuple(cases), Classes(("A", "B", "C")), (), {})


@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), max_size=30),
    st.integers(2, 4),
    st.integers(0, 99),
)
def test_folds_test_each_slide_once_and_never_share_a_patient(extra, folds, seed):
    cohort = cohort_with([[0], [1], [2]] * 4 + extra)
    splits = cross_validation(cohort, folds, seed)
    assert sorted(case for split in splits for case in split.test) == sorted(cohort.cases)
    for split in splits:
        assert sorted(sum(split, ())) == sorted(cohort.cases)
        patients = [{case.patient for case in part} for part in split]
        assert sum(map(len, patients)) == len(set().union(*patients))
        assert all({case.label for case in part} == {0, 1, 2} for part in split)


def test_folds_are_stratified_and_follow_the_seed():
    cohort = cohort_with([[0]] * 60 + [[1]] * 30 + [[2]] * 9)
    splits = cross_validation(cohort, 3, seed=0)
    for split in splits:
        assert Counter(case.label for case in split.test) == {0: 20, 1: 10, 2: 3}
        assert Counter(case.label for case in split.validation) == {0: 6, 1: 3, 2: 1}
    assert splits == cross_validation(cohort, 3, seed=0) != cross_validation(cohort, 3, seed=1)


def test_a_class_needs_enough_patients_however_many_slides_they_have():
    cohort = cohort_with([[0]] * 5 + [[1] * 9] * 2 + [[2]])
    with pytest.raises(InputError, match=r"3 folds need at least 3 .* B has 2, C has 1"):
        cross_validation(cohort, 3, seed=0)
    with pytest.raises(InputError, match=r"at least 2 .* but C has 1"):
        with_validation(cohort.cases, cohort.target, seed=0)


def test_patients_with_a_slide_of_each_class_count_for_all():
    for split in cross_validation(cohort_with([[0, 1, 2]] * 6), 3, seed=0):
        assert Counter(case.label for case in split.test) == {0: 2, 1: 2, 2: 2}
