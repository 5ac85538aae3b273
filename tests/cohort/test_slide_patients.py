import pytest

from napari_ttis import InputError
from napari_ttis.cohort.slide_patients import find_patients
from napari_ttis.io.files import source_of
from napari_ttis.io.labels import LabelTable
from napari_ttis.io.remembered import remember

BARCODES = ("TCGA-05-4250-01Z-00-DX1", "tcga-05-4250-01Z-00-DX2")


def patients_of(slide_ids, table):
    return find_patients(slide_ids, table)[0]


@pytest.fixture
def table(tmp_path):
    def written(text, name="labels.csv", **options):
        (tmp_path / name).write_text(text)
        return LabelTable(path=tmp_path / name, **options)

    return written


def test_barcodes_tell_patients_in_one_spelling(table):
    expected = dict.fromkeys(BARCODES, "TCGA-05-4250")
    assert patients_of([*BARCODES, "a"], None) == expected
    assert patients_of(BARCODES, table("case_id,label\nTCGA-05-4250,A\n")) == expected


def test_a_table_tells_patients_without_labels(table):
    slides = table("PATIENT,FILENAME\nP1,a.h5\np1,b.h5\nP2,gone.h5\n", "slides.csv")
    clinical = table("PATIENT,age\nP1,70\n", slide_table=slides.path)
    for given in (slides, clinical):
        assert patients_of("abc", given) == {"a": "P1", "b": "P1"}


def test_a_slide_has_one_patient(table):
    with pytest.raises(InputError, match="a to both P1 and P2"):
        patients_of("a", table("case_id,slide_id\nP1,a\nP2,a.svs\n"))


def test_the_column_that_training_was_told_still_names_the_patients(table):
    given = table("slide_id,code\na,K1\nb,K1\n")
    assert patients_of("ab", given) == {}
    remember("tables", source_of(given.path), patient_column="code")
    assert patients_of("ab", given) == {"a": "K1", "b": "K1"}


def test_normal_tissue_joins_its_patient_only_if_a_table_names_it(table):
    slides = [*BARCODES, normal := "TCGA-05-4250-11A-01-TS1"]
    assert normal not in patients_of(slides, None)
    assert normal not in patients_of(slides, table("case_id,label\nTCGA-05-4250,A\n"))
    assert normal in patients_of(slides, table(f"case_id,slide_id\nTCGA-05-4250,{normal}\n"))


def test_a_patients_slides_are_those_that_the_table_lists(table):
    rows = f"case_id,slide_id\nTCGA-05-4250,{BARCODES[0]}\nTCGA-05-4250,gone\nP2,other\n"
    patients, (omitted, absent) = find_patients(BARCODES, table(rows))
    assert list(patients) == [BARCODES[0]]
    assert omitted.endswith(f"(1): {BARCODES[1]}.")
    assert absent == "Slides without embeddings, left out of their patients (1): gone."
