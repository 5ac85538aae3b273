"""Synthetic tables in the layouts of public cohorts and MIL repositories."""

import numpy as np
import openpyxl
import pytest

from napari_ttis import InputError
from napari_ttis.cohort.labels import read_cohort
from napari_ttis.cohort.slide_patients import find_patients
from napari_ttis.io.labels import LabelTable, read_labels
from tests.files import write_embeddings

ONE, TWO, THREE = "TCGA-Z1-A001", "TCGA-Z1-A002", "TCGA-Z2-A003"
FIRST, SECOND, NORMAL = f"{ONE}-01Z-00-DX1.ab-1", f"{ONE}-01Z-00-DX2.ab-2", f"{ONE}-11A-01-TS1.ab-3"
OTHER, BARE = f"{TWO}-01Z-00-DX1.ab-4", f"{THREE}-01Z-00-DX1.ab-5"
TCGA = FIRST, SECOND, NORMAL, OTHER, BARE

BY_PATIENT = {
    "plain.csv": f"case_id,er\n{ONE},Pos\n{TWO},Neg\n{THREE},\n",
    "from_r.csv": f'"","er"\n"{ONE}","Pos"\n"{TWO}","Neg"\n'.replace("-", "."),
    "old_clinical.tsv": "case_id\tcase_submitter_id\ter\ttreatment_type\n"
    + f"u1\t{ONE}\tPos\tDrug\nu1\t{ONE}\tPos\tRays\nu2\t{TWO}\tNeg\t'--\nu3\t{THREE}\t'--\t'--\n",
    "new_clinical.tsv": "cases.case_id\tcases.submitter_id\t"
    + "diagnoses.diagnosis_is_primary_disease\tdiagnoses.er\n"
    + f"u1\t{ONE}\tfalse\tNeg\nu1\t{ONE}\ttrue\tPos\nu2\t{TWO}\ttrue\tNeg\n"
    + f"u3\t{THREE}\ttrue\tNot Reported\nu3\t{THREE}\tfalse\tPos\n",
    "biotab.txt": "bcr_patient_uuid\tbcr_patient_barcode\ter\n"
    + "bcr_patient_uuid\tbcr_patient_barcode\tbreast_er\nCDE_ID:\tCDE_ID:2003301\tCDE_ID:1\n"
    + f"u1\t{ONE}\tPos\nu2\t{TWO}\tNeg\nu3\t{THREE}\t[Not Evaluated]\n",
    "data_clinical_patient.txt": "#Patient ID\tER\n#Who, in all\tStatus\n#STRING\tSTRING\n#1\t1\n"
    + f"PATIENT_ID\tER\n{ONE}\tPos\n{TWO}\tNeg\n{THREE}\t[Not Available]\n",
    "BRCA_clinicalMatrix": f"sampleID\t_PATIENT\ter\n{ONE}-01\t{ONE}\tPos\n{TWO}-01\t{TWO}\tNeg\n",
    "phenotype.tsv": f"submitter_id.samples\ter\n{ONE}-01A\tPos\n{TWO}-01B-11R-A00Z-07\tNeg\n",
}


@pytest.fixture
def read(tmp_path):
    def cohort_of(text, slides=TCGA, name="labels.csv", **columns):
        for slide_id in slides:
            (tmp_path / "bags").mkdir(exist_ok=True)
            write_embeddings(tmp_path / "bags" / f"{slide_id}.h5", np.ones((4, 3)))
        if text is not None:
            (tmp_path / name).write_text(text)
        return read_cohort(tmp_path / "bags", LabelTable(path=tmp_path / name, **columns))

    return cohort_of


def labels_in(cohort):
    return {case.slide_id: cohort.class_names[case.label] for case in cohort.cases}


@pytest.mark.parametrize("name", BY_PATIENT)
def test_a_barcode_labels_its_tumour_slides(read, name):
    cohort = read(BY_PATIENT[name], name=name, label_column="er")
    assert labels_in(cohort) == {FIRST: "Pos", SECOND: "Pos", OTHER: "Neg"}
    assert [case.patient for case in cohort.cases] == [ONE, ONE, TWO]
    assert not any("without embeddings" in note for note in cohort.notes)


def test_a_column_of_patients_may_be_named_as_that_of_slides(read):
    cohort = read(BY_PATIENT["plain.csv"], slide_column="case_id")
    assert labels_in(cohort) == {FIRST: "Pos", SECOND: "Pos", OTHER: "Neg"}


def test_normal_tissue_is_labelled_only_by_sample_or_by_slide(read, tmp_path):
    (slides := tmp_path / "slides.csv").write_text(
        "PATIENT,FILENAME\n" + "".join(f"{name[:12]},{name}.h5\n" for name in TCGA)
    )
    for table in (None, slides):
        cohort = read(BY_PATIENT["plain.csv"], slide_table=table)
        assert labels_in(cohort) == {FIRST: "Pos", SECOND: "Pos", OTHER: "Neg"}
        assert f"do not take their patient's label (1): {NORMAL}" in " ".join(cohort.notes)
    cohort = read(f"_PATIENT,sample,label\n{ONE},{ONE}-01,Tumour\n{ONE},{ONE}-11,Normal\n")
    assert labels_in(cohort) == {FIRST: "Tumour", SECOND: "Tumour", NORMAL: "Normal"}
    sheet = "File ID\tFile Name\tCase ID\tSample ID\tSample Type\n"
    sheet += f"u1\t{FIRST}.svs\t{ONE}\t{ONE}-01Z\tTumour\n"
    sheet += f"u2\t{NORMAL}.svs\t{ONE}\t{ONE}-11A\tNormal\n"
    assert labels_in(read(sheet, label_column="Sample Type")) == {FIRST: "Tumour", NORMAL: "Normal"}


def test_a_slide_does_not_lend_its_label_to_its_patients_others(read):
    text = f"case_id,scan,label\n{ONE},{ONE}-01Z-00-DX1,A\n{TWO},{TWO}-01Z-00-DX1,B\n"
    assert labels_in(read(text)) == {FIRST: "A", OTHER: "B"}


def test_a_patient_with_two_labels_is_refused(read):
    with pytest.raises(InputError, match=r"rows 2 and 5"):
        read(BY_PATIENT["plain.csv"] + f"{ONE},Neg\n")


def test_cptac_cases_label_their_slides_with_a_warning(read):
    slides = "C3L-00001-21", "C3L-00001-22", "C3N-00002-21"
    cohort = read("Case_ID,label\nC3L-00001,A\nC3N-00002,B\n", slides)
    assert labels_in(cohort) == dict(zip(slides, "AAB", strict=True))
    assert "do not tell tumour from normal" in cohort.notes[0]


def test_tcga_cdr_is_read_from_the_sheet_that_has_the_label(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "TCGA-CDR"
    extra = book.create_sheet("ExtraEndpoints")
    for sheet, title, labels in ((book.active, "OS", (1, 0)), (extra, "PFS", (0, 1))):
        sheet.append([None, "bcr_patient_barcode", title])
        for number, row in enumerate(zip((ONE, TWO, THREE), (*labels, "#N/A"), strict=True)):
            sheet.append([number, *row])
    book.save(tmp_path / "cdr.xlsx")
    for title, (one, two) in (("OS", "10"), ("PFS", "01")):
        cohort = read(None, name="cdr.xlsx", label_column=title)
        assert labels_in(cohort) == {FIRST: one, SECOND: one, OTHER: two}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,label\ndata/0-n/a1.csv,0\ndata/1-t/b1.csv,1\n", {"a1": "0", "b1": "1"}),
        (
            ",train,train_label,val,val_label,test,test_label\n0,a,0,b,1.0,c,0.0\n1,d,1,,,,\n",
            {"a": "0", "b": "1", "c": "0", "d": "1"},
        ),
        (
            "test_001,Tumor,IDC,Macro\ntest_003,Normal,DCIS,None\n",
            {"test_001": "Tumor", "test_003": "Normal"},
        ),
        (
            "patient,stage\npatient_000.zip,pN1\npatient_000_node_0.tif,negative\n"
            "patient_000_node_1.tif,macro\n",
            {"patient_000_node_0": "negative", "patient_000_node_1": "macro"},
        ),
        (
            "image_id,data_provider,isup_grade,gleason_score\n0a,x,0,0+0\n0b,y,4,4+4\n",
            {"0a": "0", "0b": "4"},
        ),
        (
            "case_id\tslide_id\tTP53\tfold_0\tfold_1\nP\ta\t0\ttrain\ttest\nQ\tb\t1\ttest\ttrain\n",
            {"a": "0", "b": "1"},
        ),
    ],
    ids=["DSMIL", "TransMIL", "CAMELYON16", "CAMELYON17", "PANDA", "Patho-Bench"],
)
def test_label_files_of_mil_repositories_need_no_flags(read, text, expected):
    assert labels_in(read(text, [*expected, "patient_000_node_2"])) == expected


def test_columns_are_not_guessed(read):
    with pytest.raises(InputError, match="--slide-column"):
        read("case_id,scan,label\n1,2,A\n2,1,B\n", ("1", "2"))
    with pytest.raises(InputError, match="Both he and ihc name slides"):
        read("he,ihc,label\na1,a2,A\nb1,b2,B\n", ("a1", "a2", "b1", "b2"))
    with pytest.raises(InputError, match=r"--label-column \(it has slide_id, er, pr\)"):
        read("slide_id,er,pr\na1,A,B\nb1,B,A\n")


def test_gaps_are_no_classes_unless_they_are_named():
    gaps = ["[Not Evaluated]", "[Discrepancy]", "[Not Available]|[Unknown]", "--", "not_reported"]
    cells = [*gaps, "Unknown", "Equivocal", "None", "Not amplified", "Completed"]
    assert read_labels(cells)[0] == [None] * 6 + cells[6:]
    assert read_labels(cells, ["unknown"])[0] == [None] * 5 + cells[5:]


def test_slides_of_unknown_patients_are_not_one_patients(tmp_path):
    (path := tmp_path / "t.csv").write_text("slide_id,case_id\na,P1\nb,'--\nc,'--\n")
    with pytest.raises(InputError, match=r"Row 3 .* names no patient"):
        find_patients("abc", LabelTable(path=path))
