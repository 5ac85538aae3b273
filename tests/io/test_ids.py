import pytest

from napari_ttis.io.ids import IdIndex, patient_in, same_id

INDEX = IdIndex(["A1", "a.ome", "b.svs", "104", "007", "3.0", "3", "é", "c", "C", "x.1", "x.2"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, ["A1"]) for name in ("A1", "a1", "A1.svs", r"D:\scans\A1.NDPI", "f/A1.svs.h5")),
        *((name, ["a.ome"]) for name in ("a", "a.ome.tif", "a.ome.h5")),
        *((name, ["b.svs"]) for name in ("b", "b.svs", "b.tiff")),
        ("104.0", ["104"]),
        ("3.0", ["3.0"]),
        ("3", ["3"]),
        ("e\u0301", ["é"]),
        ("C.svs", ["C"]),
        *((name, []) for name in ("7", "7.0", "x", "A11", "")),
    ],
)
def test_a_name_finds_its_slide_and_no_other(name, expected):
    assert INDEX.matches(name) == expected


def test_a_name_that_fits_two_slides_finds_neither():
    assert IdIndex(["Ab", "aB"]).find("ab") is None


def test_dropped_zeros_are_recognised():
    assert [INDEX.with_zeros(name) for name in ("7", "7.0", "104")] == ["007", "007", None]


def test_public_cohorts_tell_their_patients():
    names = ["x/TCGA-05-4250-01Z-00-DX1.svs", "C3L-01663-21", "patient_004_node_4", "P1-a"]
    assert list(map(patient_in, names)) == ["TCGA-05-4250", "C3L-01663", "patient_004", None]
    assert same_id("a.ome", "A.ome.tiff")
