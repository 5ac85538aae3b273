from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.records.digest import digest_of
from napari_ttis.io.results import load_digest
from napari_ttis.review.overview import Overview
from napari_ttis.review.worklist import open_worklist
from tests.review.cases import make_result

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def overview(tmp_path):
    lines = ["slide_id;label;Site;Age"]
    for number, (blend, label) in enumerate(
        [(0.95, "normal"), (0.6, "Tumour"), (0.2, "Normal"), (0.8, "")]
    ):
        result = replace(
            make_result(str(number), blend, seed=number),
            mean_embedding=np.array([number**2, 0.0], "f4"),
        )
        ttis.save_result(result, tmp_path / f"{number}.ttis")
        lines.append(f"{number};{label};{10 - 8 * (number % 2)};{50 - number},5")
    (tmp_path / "worklist.csv").write_text("\n".join([*lines, "lost;Normal;2;"]))
    return Overview(open_worklist(tmp_path))


def test_the_stored_digest_is_that_of_the_result_and_old_files_have_one_too(tmp_path):
    ttis.save_result(make_result("a"), tmp_path / "a.ttis")
    for file in (tmp_path / "a.ttis", FIXTURES / "result-v1.ttis"):
        assert load_digest(file) == digest_of(ttis.load_result(file))
    assert np.array_equal(
        load_digest(tmp_path / "a.ttis").mean_embedding, make_result("a").mean_embedding
    )


def test_a_digest_is_read_without_the_result_and_leaves_the_file_closed(tmp_path, monkeypatch):
    ttis.save_result(make_result("a"), tmp_path / "a.ttis")
    monkeypatch.delattr("napari_ttis.io.results.load_result")
    assert load_digest(tmp_path / "a.ttis").prediction == "Tumour"
    h5py.File(tmp_path / "a.ttis", "r+").close()  # which HDF5 refuses while it is open


def test_a_stored_digest_with_the_strongest_patches_is_still_read_quickly(monkeypatch):
    file = FIXTURES / "result-v4.ttis"
    with h5py.File(file) as h5:
        assert b'"peak_rows"' in h5["digest"][()].tobytes()
    expected = digest_of(ttis.load_result(file))
    monkeypatch.delattr("napari_ttis.io.results.load_result")
    assert load_digest(file) == expected


def test_columns_filter_and_count(overview):
    columns = overview.columns
    assert columns["Outcome"].texts == ["wrong", "right", "right", "–", "–"]
    assert columns["Site"].choices == ["2", "10"]
    assert columns["Age"].kinds[0] == "50.5 or more"
    assert overview.matching({"Prediction": "Tumour", "Confidence": "under 70\xa0%"}) == [1]
    assert overview.confusion(range(5)).counts.tolist() == [[1, 1], [0, 1]]
    assert overview.confusion(overview.matching({"Site": "2"})).counts.tolist() == [[0, 0], [0, 1]]


def test_the_map_keeps_distances_and_colours_each_slide_at_its_place(overview):
    assert abs(np.diff(overview.points[:4, 0])) == pytest.approx([1, 3, 5], abs=1e-4)
    assert np.isnan(overview.points[4]).all()
    pixels, legend = overview.map("Prediction", (200, 50), [0, 1, 2])
    colours = {swatch.label: swatch.colour for swatch in legend}
    shown = [tuple(pixels[y, x, :3]) for x, y in overview.places((200, 50))[:4].astype(int)]
    assert shown == [colours["Tumour"], colours["Tumour"], colours["Normal"], (225, 225, 225)]


@pytest.mark.parametrize(
    ("cells", "lowest"),
    [
        (["10.2", "NA", "100.1", "2.5", "9.5"], "under 9.5"),
        # The comma may mark thousands, so these are not put into ranges.
        (["950", "1,024", "385", "120", "2,310"], "120"),
    ],
)
def test_a_column_of_numbers_is_read_as_people_write_it(tmp_path, cells, lowest):
    lines = [f"s{number};{cell}" for number, cell in enumerate(cells)]
    (tmp_path / "worklist.csv").write_text("\n".join(["slide_id;Size", *lines]))
    ttis.save_result(make_result("s0"), tmp_path / "s0.ttis")
    column = Overview(open_worklist(tmp_path)).columns["Size"]
    assert column.kinds[3] == column.choices[0] == lowest
