import csv
import datetime
import gzip
import zipfile
from functools import partial

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ttis.core.errors import InputError
from napari_ttis.io import tables
from napari_ttis.io.scores import read_scores
from napari_ttis.io.tables import read_table, write_csv

COLUMNS = {"slide_id": ("slide_id", "slide"), "label": ("label", "diagnosis")}
CLEAN = [("007", "Tumour, invasive"), ("1E5", "NA"), ("é.1", "")]


def read(path):
    return [tuple(row.cells.values()) for row in read_table(path, COLUMNS)]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "text",
    [
        'slide_id,label\n007,"Tumour, invasive"\n1E5,NA\né.1,\n',
        "\ufeffSlide ID;Diagnosis\r\n007;Tumour, invasive\r\n1E5;NA\r\né.1",
        'Slide\nslide_id,label\n007,"Tumour, invasive"\n1E5,NA\né.1,\n',
        "sep=;\nLABEL;slide-id\nTumour, invasive;007\nNA;1E5\n;é.1\n",
        "Study 4, round 2\n\nslide\tlabel\t\n007\tTumour, invasive\t\n\t\t\n1E5\tNA\né.1\t\t\n\n",
        'slide_id , label\r007 , "Tumour, invasive"\r1E5\xa0, NA\rslide_id,label\ré.1,,,\r',
        'n,slide_id,note,label\n1,007,"a\nb;c;d;e;f","Tumour, invasive"\n2,1E5,,NA\n3,é.1,,\n',
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "list.CSV").write_bytes(text.encode())
    assert read(path) == CLEAN


def test_a_workbook_reads_as_excel_shows_it(tmp_path):
    rows = [["Slide"], [], [None, "Slide", "Label"], *([None, *row] for row in CLEAN)]
    book = workbook(path := tmp_path / "list.xlsx", [["Notes"]], [*rows, [None, 12.0, 1]])
    cell = book.worksheets[1]["B4"]
    cell.value, cell.number_format = 7, "000"
    book.save(path)
    assert read(path) == [*CLEAN, ("12", "1")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no column headed slide_id"),
        (b"a,LUAD\nb,LSCC\n", "no column headed slide_id"),
        ("slide_id\né\n".encode("cp1252"), "CSV UTF-8"),
        ("slide_id\na\n".encode("utf-16"), "CSV UTF-8"),
        (b"slide_id,label\na,x\nb,Tumour, invasive\n", "Line 3 .* 3 cells"),
        (b'slide_id,label\na,"x\nb,y\n', "Line 2 .*quotation"),
        (b"slide_id,label,Label\na,x,y\n", "several columns headed label"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(path)


def test_an_ambiguous_or_broken_workbook_is_refused(tmp_path):
    path = tmp_path / "list.xlsx"
    workbook(path, [["slide"], [datetime.date(2024, 3, 12)]])
    with pytest.raises(InputError, match=r"Row 2 .* Excel has converted"):
        read(path)
    workbook(path, [["slide"], ["a"]], [["slide"], ["b"]])
    with pytest.raises(InputError, match="several sheets"):
        read(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="cannot be read as an Excel workbook"):
        read(path)
    with pytest.raises(InputError, match=r"Save it as \.xlsx"):
        read(path.rename(tmp_path / "list.xls"))


def test_a_table_past_the_limits_is_refused(tmp_path):
    (path := tmp_path / "list.csv").write_text("slide\n" + "a\n" * (tables.MAX_ROWS + 1))
    with pytest.raises(InputError, match="more than 100,000 rows"):
        read(path)
    with path.open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(InputError, match="a table may have 20"):
        read(path)


@given(st.lists(st.text('=+-@",; \n07é🔬', min_size=1).map(str.strip).filter(bool), min_size=1))
def test_what_is_written_is_inert_and_reads_back(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_csv(path, [{"slide_id": name, "label": name} for name in names])
    assert read(path) == [(name, name) for name in names]
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row)


@pytest.mark.parametrize("packing", ["zip", "gz", "bz2", "xz"])
def test_a_table_that_pandas_compressed_reads_alike(tmp_path, packing):
    frame = pd.DataFrame(CLEAN, columns=list(COLUMNS))
    frame.to_csv(path := tmp_path / f"list.csv.{packing}")
    assert read(path) == CLEAN


def test_a_table_that_unpacks_past_the_limit_is_refused(tmp_path):
    (path := tmp_path / "list.csv.gz").write_bytes(gzip.compress(bytes(1_000_000), 1) * 101)
    with pytest.raises(InputError, match="unpacks to more than 100 MB"):
        read(path)


@pytest.mark.parametrize("reader", [partial(read_table, columns=COLUMNS), read_scores])
@pytest.mark.parametrize("megabytes", [[101], [60, 60]])
def test_a_workbook_that_unpacks_past_the_limit_is_refused_unread(
    tmp_path, monkeypatch, megabytes, reader
):
    workbook(path := tmp_path / "list.xlsx", [["slide", "patch", "score"], ["a", 0, 1]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, size in enumerate(megabytes, start=2):
            archive.writestr(f"xl/worksheets/sheet{number}.xml", bytes(size * 1_000_000))
    monkeypatch.delattr(openpyxl, "load_workbook")
    with pytest.raises(InputError, match=r"^\S+ unpacks to more than 100 MB"):
        reader(path)


@pytest.mark.parametrize("name", ["list.csv.zip", "list.tsv.gz", "list.txt.bz2", "list.csv.xz"])
def test_the_limits_hold_for_every_compression(tmp_path, monkeypatch, name):
    pd.DataFrame({"slide": range(1000)}).to_csv(path := tmp_path / name, index=False)
    monkeypatch.setattr(tables, "MAX_ROWS", 999)
    with pytest.raises(InputError, match="more than 999 rows"):
        read(path)
    monkeypatch.setattr(tables, "MAX_UNPACKED_BYTES", 3000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(path)


def test_blank_rows_do_not_count_towards_a_workbooks_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 100)
    rows = [row for number in range(100) for row in ([f"s{number}", "x"], [])]
    workbook(path := tmp_path / "list.xlsx", [list(COLUMNS), *rows])
    assert read(path) == [tuple(row) for row in rows if row]
    for extra in (1, 99):
        workbook(path, [list(COLUMNS), *rows, *[["more", "x"]] * extra])
        with pytest.raises(InputError, match="more than 100 rows"):
            read(path)


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    rows = [["Study 4"], list(COLUMNS), ["a", "x"], ["b"], [], ["c"], ["d"]]
    book = workbook(path := tmp_path / "list.xlsx", rows)
    for cells in ("A1:B1", "B3:B6"):
        book.active.merge_cells(cells)
    book.save(path)
    assert read(path) == [("a", "x"), ("b", "x"), ("c", "x"), ("d", "")]
