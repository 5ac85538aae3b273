"""Tables: reading CSV and Excel as people save them, and writing them so that text stays text."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.result import Result
from napari_ttis.io.files import PathLike, existing_file, written_atomically

WORKBOOKS = (".xlsx", ".xlsm")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
MAX_TABLE_BYTES = 20_000_000
MAX_ROWS = 100_000

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_FORMULA_STARTS = ("=", "+", "-", "@")

Columns = Mapping[str, Sequence[str]]
"""For each column wanted, the headings that it may have, best first. The first is required."""
Sheet = tuple[Sequence[str], Sequence[Sequence[Any]]]
"""Headings and rows."""
_Line = tuple[int, list[Any]]


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """Text for every column wanted; empty where the table has none."""


def read_table(path: PathLike, columns: Columns) -> list[Row]:
    """The rows under the header. Cells are text: "007" and "NA" stay what they are."""
    file = existing_file(path, "a table")
    if file.suffix.lower() not in TABLES:
        raise InputError(f"{file} is not a table that can be read. Save it as .xlsx or .csv.")
    if (size := file.stat().st_size) > MAX_TABLE_BYTES:
        raise InputError(
            f"{file} has {size / 1e6:,.0f} MB, but a table may have {MAX_TABLE_BYTES / 1e6:.0f}. "
            "Keep only the rows and columns that are needed."
        )
    if file.suffix.lower() in WORKBOOKS:
        return _rows(file, _workbook_lines(file, columns), columns)
    return _rows(file, _text_lines(file, columns), columns)


def _text_lines(file: Path, columns: Columns) -> Iterator[_Line]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file} is not UTF-8 text, so its letters could be misread. In Excel, save it as "
            "“CSV UTF-8” or as a workbook (.xlsx)."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error

    def header_width(separator: str) -> int:
        top = (line[:10_000] for line in text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN])
        lines = (next(csv.reader([line], delimiter=separator), []) for line in top)
        header = _header(enumerate(lines), columns)
        return len(header[1]) if header else 0

    separator = max(_SEPARATORS, key=header_width)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {start} of {file} cannot be read ({error}). Check its quotation marks."
        ) from error


def _workbook_lines(file: Path, columns: Columns) -> Iterator[_Line]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), file.open("rb") as opened:
            sheets = {}
            for sheet in openpyxl.load_workbook(opened, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state them wrongly
                rows = islice(sheet.iter_rows(), MAX_ROWS + _HEADER_WITHIN + 1)
                lines = list(enumerate(([*map(_shown, row)] for row in rows), start=1))
                if sheet.sheet_state == "visible" and _header(lines, columns):
                    sheets[sheet.title] = lines
    except Exception as error:  # the zip and XML readers raise errors of every kind
        raise InputError(
            f"{file} cannot be read as an Excel workbook ({error}). Save it again as .xlsx, "
            "without a password."
        ) from error
    if len(sheets) > 1:
        raise InputError(
            f"{file} has a table on several sheets ({', '.join(sheets)}), but one is expected. "
            "Hide the others, or save that sheet by itself."
        )
    return iter(next(iter(sheets.values()), []))


def _shown(cell: Any) -> Any:
    """A number as Excel shows it: 7 in the format 000 is "007"."""
    if type(cell.value) in (int, float) and cell.value == int(cell.value):
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(cell.value)).zfill(len(padded[0]) if padded else 0)
    return "" if cell.value is None else cell.value


def _header(top: Iterable[_Line], columns: Columns) -> _Line | None:
    """The line with the most and best headings, since a title such as “Slides” has one too."""
    wanted = [[_plain(name) for name in names] for names in columns.values()]
    found = []
    for line, cells in islice(top, _HEADER_WITHIN):
        headings = [_plain(str(cell)) for cell in cells]
        if ranks := [rank for rank, name in enumerate(wanted[0]) if name in headings]:
            count = sum(not set(names).isdisjoint(headings) for names in wanted)
            found.append((-count, ranks[0], line, headings))
    return min(found)[2:] if found else None


def _rows(file: Path, lines: Iterator[_Line], columns: Columns) -> list[Row]:
    top = list(islice(lines, _HEADER_WITHIN))
    if (found_header := _header(top, columns)) is None:
        best, *others = next(iter(columns.values()))
        raise InputError(
            f"{file} has no column headed {best} (or {', '.join(others)}) in its first "
            f"{_HEADER_WITHIN} rows. Put that heading above the column."
        )
    (header_line, header), places = found_header, {}
    for column, names in columns.items():
        if heading := next((name for name in names if _plain(name) in header), None):
            if header.count(_plain(heading)) > 1:
                raise InputError(f"{file} has several columns headed {heading}. Keep one.")
            places[column] = header.index(_plain(heading))
    rows = []
    for line, cells in chain((row for row in top if row[0] > header_line), lines):
        if file.suffix.lower() not in WORKBOOKS and "".join(cells[len(header) :]).strip():
            raise InputError(
                f"Line {line} of {file} has {len(cells)} cells, but the header has {len(header)}. "
                "Put quotation marks around a cell that holds the separator."
            )
        found = {c: _text(file, line, cells[i]) for c, i in places.items() if i < len(cells)}
        is_header_again = all(_plain(found.get(c, "")) == header[i] for c, i in places.items())
        if any(found.values()) and not is_header_again:
            rows.append(Row(line, dict.fromkeys(columns, "") | found))
        if len(rows) > MAX_ROWS:
            raise InputError(f"{file} has more than {MAX_ROWS:,} rows, the limit. Split it.")
    return rows


def _text(file: Path, line: int, cell: Any) -> str:
    if isinstance(cell, date | time | timedelta):
        raise InputError(
            f"Row {line} of {file} holds the date {cell}, where a name is expected: Excel has "
            "converted what was typed. Format the column as Text, and type it again."
        )
    text = str(cell).strip()
    return text[1:] if text.startswith("'") and _inert(text[1:]) == text else text


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


def prediction_row(result: Result) -> dict[str, Any]:
    row: dict[str, Any] = {"slide_id": result.slide_id}
    if result.probabilities is not None and result.baseline is not None:
        for suffix, probabilities in (
            ("", result.probabilities),
            ("_all_patches", result.baseline.probabilities),
        ):
            row[f"prediction{suffix}"] = result.class_names[probabilities.argmax()]
            for name, probability in zip(result.class_names, probabilities, strict=True):
                row[f"p{suffix}({name})"] = float(probability)
        row |= {f"weight_{name}": view.weight for name, view in result.views.items()}
    return row | {
        "patches": result.patches,
        "kept_per_view": result.budget,
        "clusters": result.k,
        "model": result.model.name if result.model else "",
        "notes": " ".join(result.notes),
    }


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_sheet(path, (columns, [[row.get(column) for column in columns] for row in rows]))


def write_sheet(path: Path, sheet: Sheet, encoding: str = "utf-8") -> None:
    """Write headings and rows as CSV."""
    with (
        written_atomically(path) as scratch,
        scratch.open("w", encoding=encoding, errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_inert, row) for row in (sheet[0], *sheet[1]))


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell
