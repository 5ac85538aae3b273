"""The ways in which people write a column of scores."""

import numpy as np
import openpyxl
import pytest

from napari_ttis.core.errors import InputError
from napari_ttis.io.scores import read_scores


def columns(folder, cells):
    lines = [f"{patch};1;{cell}" for patch, cell in enumerate(cells)]
    (path := folder / "s.csv").write_text("\n".join(["patch;other;Ki-67", *lines]), "utf-8")
    return read_scores(path).columns


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12%", "12.3%", "", "100%"], [0.12, 0.123, np.nan, 1]),
        (["12,5 %", "−3\xa0%", "0", "7\N{FULLWIDTH PERCENT SIGN}"], [0.125, -0.03, 0, 0.07]),
        (["1 234,5", "12\u202f000", "1'000"], [1234.5, 12000, 1000]),
        ([".5", "5.", "+1E-3", "NA"], [0.5, 5, 0.001, np.nan]),
    ],
)
def test_numbers_are_read_as_people_write_them(tmp_path, cells, values):
    np.testing.assert_array_equal(columns(tmp_path, cells)["Ki-67"], values)


@pytest.mark.parametrize(
    ("value", "number_format"),
    [(0.123, "0.0%"), (12.3, '0.0" %"'), (12.3, r"0.0\%"), ("12.3%", "@")],
)
def test_a_workbooks_percentage_equals_its_text(tmp_path, value, number_format):
    book = openpyxl.Workbook()
    for row in (["patch", "Ki-67"], [0, value], [1, 1]):
        book.active.append(row)
    book.active["B2"].number_format, book.active["B3"].number_format = number_format, "0%"
    book.save(path := tmp_path / "s.xlsx")
    twin = columns(tmp_path, ["12.3%", "100%"])
    np.testing.assert_array_equal(read_scores(path).columns["Ki-67"], twin["Ki-67"])


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        (["12%", "13%", "high"], 4),
        (["12%", "15", "13%"], 3),
        (["12%", "0.5", "13%"], 3),
        (["1", "#DIV/0!", "2"], 3),
        (["1", "inf", "2"], 3),
        (["1", "1_0", "2"], 3),
        (["0,5", "1.500"], 3),
        (["1,250%", "2,500%"], 2),
        (["1,234.5", "2,000.0"], 2),
        (["1.234,5", "2.000,0"], 2),
        (["", "<0.01", ">0.5", "none found"], 3),
        (["3 mm²", "4.5mm²"], 2),
        (["120/mm²", "80/mm²"], 2),
        (["$5", "(6)", "7‰"], 2),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(tmp_path, cells, line):
    with pytest.raises(InputError, match=f"Line {line} of .* under Ki-67"):
        columns(tmp_path, cells)


@pytest.mark.parametrize(
    "cell", ["stroma", "20x", "3+4", "1024_2048", "12_34.png", "2024-03-12", "12.03.2024", ""]
)
def test_a_column_of_names_is_no_score(tmp_path, cell):
    assert list(columns(tmp_path, [cell] * 3)) == ["other"]


@pytest.mark.parametrize("heading", ["%", "Size (%)"])
def test_a_percent_sign_in_its_heading_makes_a_column_a_score(tmp_path, heading):
    (path := tmp_path / "s.csv").write_text(f"#,patch,size,{heading}\n1,0,256,12%\n")
    assert list(read_scores(path).columns) == [heading]
