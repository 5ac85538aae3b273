"""Tables: reading CSV and Excel as people save them, and writing them so that text stays text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.suffixes import COMPRESSED, unpacked_name
from napari_ttis.io.files import PathLike, existing_file, unpacked_bytes, written_atomically
from napari_ttis.io.ids import folded

WORKBOOKS = (".xlsx", ".xlsm")
_TEXT = (".csv", ".tsv", ".txt")
TABLES = (*_TEXT, *WORKBOOKS, *(f".csv{packing}" for packing in COMPRESSED))
_XENA_ENDINGS = ("clinicalMatrix", "_xena_sp")
"""UCSC Xena's tables have no suffix."""
MAX_TABLE_BYTES, MAX_UNPACKED_BYTES = 20_000_000, 100_000_000
MAX_ROWS = 100_000

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_FORMULA_STARTS = ("=", "+", "-", "@")
_LITERAL_PERCENT = re.compile(r'"\s*%\s*"|\\%')
_KEEP_LESS = "Keep only the rows and columns that are needed."

Columns = Mapping[str, Sequence[str]]
"""For each column wanted, the headings that it may have, best first. The first is required."""
Sheet = tuple[Sequence[str], Sequence[Sequence[Any]]]
"""Headings and rows."""
_Line = tuple[int, list[Any]]
_Lines = Callable[[], Iterator[_Line]]


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """Text for every column wanted; empty where the table has none."""
    others: tuple[tuple[str, str], ...] = ()
    """The title and the text of each other column that has a heading."""


class MissingColumnError(InputError):
    """No row at the top of a table has a heading of the required column."""


def read_table(path: PathLike, columns: Columns) -> list[Row]:
    """The rows under the header. Cells are text: "007" and "NA" stay what they are."""
    return Table(path, columns).rows(columns)


def is_table(path: Path) -> bool:
    unpacked = unpacked_name(path)
    is_text = unpacked.suffix.lower() in _TEXT or unpacked.name.endswith(_XENA_ENDINGS)
    return is_text or path.suffix.lower() in WORKBOOKS


class Table:
    """A table whose header has been found, as the row that best fits `columns`."""

    def __init__(self, path: PathLike, columns: Columns) -> None:
        self.path = file = existing_file(path, "a table")
        if unpacked_name(file).suffix.lower() == ".tar":
            raise InputError(f"{file} is an archive. Unpack it, and choose a table in it.")
        if not is_table(file):
            raise InputError(f"{file} is not a table that can be read. Save it as .xlsx or .csv.")
        if (size := file.stat().st_size) > MAX_TABLE_BYTES:
            raise InputError(
                f"{file} has {size / 1e6:,.0f} MB, but a table may have "
                f"{MAX_TABLE_BYTES / 1e6:.0f}. {_KEEP_LESS}"
            )
        self._is_workbook = file.suffix.lower() in WORKBOOKS
        self._lines = (_workbook_lines if self._is_workbook else _text_lines)(file, columns)
        if (header := _header(self._lines(), columns)) is None:
            best, *others = next(iter(columns.values()))
            raise MissingColumnError(
                f"{file} has no column headed {best} (or {', '.join(others)}) in its first "
                f"{_HEADER_WITHIN} rows. Put that heading above the column."
            )
        self.header_line = header[0]
        self.headings: list[str] = header[1]
        """In lower case, without spaces or punctuation."""
        cells = next(cells for line, cells in self._lines() if line == self.header_line)
        self.titles = [str(cell).strip() for cell in cells]
        """The headings as they are written."""

    def head_with(self, titles: Sequence[str]) -> None:
        """Read the line that was found as the first row, of a table that has no header."""
        rest = (f"column {place + 1}" for place in range(len(titles), len(self.titles)))
        self.titles = [*titles, *rest]
        self.headings = list(map(plain_heading, self.titles))
        self.header_line -= 1

    def columns(self) -> dict[str, list[str]]:
        """Give each column's cells, by its title."""
        body = (cells for line, cells in self._lines() if line > self.header_line)
        rows = list(islice(body, MAX_ROWS))
        return {
            title: [_plain(cells[place]) if place < len(cells) else "" for cells in rows]
            for place, title in enumerate(self.titles)
        }

    def rows(self, columns: Columns) -> list[Row]:
        file, header, places = self.path, self.headings, {}
        for column, names in columns.items():
            if headed := [name for name in names if plain_heading(name) in header]:
                if header.count(plain_heading(headed[0])) > 1:
                    raise InputError(f"{file} has several columns headed {headed[0]}. Keep one.")
                places[column] = header.index(plain_heading(headed[0]))
        others: dict[str, int] = {}
        for place, title in enumerate(self.titles):
            if title and place not in places.values():
                others[f"{title} ({place + 1})" if title in others else title] = place
        rows = []
        for line, cells in self._lines():
            if line <= self.header_line:
                continue
            if not self._is_workbook and "".join(cells[len(header) :]).strip():
                raise InputError(
                    f"Line {line} of {file} has {len(cells)} cells, but the header has "
                    f"{len(header)}. Put quotation marks around a cell that holds the separator."
                )
            found = {c: _text(file, line, cells[i]) for c, i in places.items() if i < len(cells)}
            is_header = all(plain_heading(found.get(c, "")) == header[i] for c, i in places.items())
            if any(found.values()) and not is_header:
                rest = ((t, _plain(cells[i]) if i < len(cells) else "") for t, i in others.items())
                rows.append(Row(line, dict.fromkeys(columns, "") | found, tuple(rest)))
            if len(rows) > MAX_ROWS:
                raise _too_long(file)
        return rows


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]+", "", folded(heading))


def _too_long(file: Path) -> InputError:
    return InputError(f"{file} has more than {MAX_ROWS:,} rows, the limit. Split it.")


def _check_unpacked_size(file: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{file} unpacks to more than {MAX_UNPACKED_BYTES / 1e6:.0f} MB, the limit. "
            f"{_KEEP_LESS}"
        )


def _text_lines(file: Path, columns: Columns) -> _Lines:
    content = unpacked_bytes(file, MAX_UNPACKED_BYTES + 1)
    _check_unpacked_size(file, len(content))
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file} is not UTF-8 text, so its letters could be misread. In Excel, save it as "
            "“CSV UTF-8” or as a workbook (.xlsx)."
        ) from error
    top = [line[:10_000] for line in text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]]

    def header_width(separator: str) -> int:
        cells = (next(csv.reader([line], delimiter=separator), []) for line in top)
        header = _header(enumerate(cells), columns)
        return len(header[1]) if header else 0

    separator = max(_SEPARATORS, key=header_width)

    def lines() -> Iterator[_Line]:
        stream, start = io.StringIO(text), 1
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"Line {start} of {file} cannot be read ({error}). Check its quotation marks."
            ) from error

    return lines


def _workbook_lines(file: Path, columns: Columns) -> _Lines:
    sheets = {}
    with _workbook(file, read_only=True) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            every = enumerate(([*map(_shown, row)] for row in sheet.iter_rows()), start=1)
            filled = (line for line in every if any(line[1]))
            top = list(islice(filled, _HEADER_WITHIN))
            if sheet.sheet_state == "visible" and (header := _header(top, columns)):
                sheets[sheet.title] = header, dict([*top, *islice(filled, MAX_ROWS + 1)])
    if "TCGA-CDR" in sheets:  # Its other sheets add endpoints for the same patients.
        fullest = max(sheets, key=lambda title: _count_of(columns, sheets[title][0][1]))
        sheets = {fullest: sheets[fullest]}
    if len(sheets) > 1:
        raise InputError(
            f"{file} has a table on several sheets ({', '.join(sheets)}), but one is expected. "
            "Hide the others, or save that sheet by itself."
        )
    for title, ((first, headings), lines) in sheets.items():
        if len(lines) > MAX_ROWS + _HEADER_WITHIN:
            raise _too_long(file)
        places = [place for place, heading in enumerate(headings) if heading]
        body = (cells for line, cells in lines.items() if line > first)
        if not all(place < len(cells) and cells[place] for cells in body for place in places):
            _fill_merged_cells(file, title, lines)
    return lambda: (line for _, lines in sheets.values() for line in lines.items())


def _fill_merged_cells(file: Path, title: str, lines: dict[int, list[Any]]) -> None:
    """Only a merged cell's first row holds its value, and only the slow reader knows the rest."""
    with _workbook(file, read_only=False) as book:
        merged = [cells.bounds for cells in book[title].merged_cells.ranges]
    for column, first, _, last in merged:
        value = lines.get(first, [])[column - 1 : column]
        for line in lines.keys() & range(first + 1, last + 1) if value else ():
            lines[line] += [""] * (column - len(lines[line]))
            lines[line][column - 1] = value[0]


@contextmanager
def _workbook(file: Path, *, read_only: bool) -> Iterator[Any]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), file.open("rb") as opened:
            # The stated sizes can be trusted, since zipfile unpacks no more than they say.
            with zipfile.ZipFile(opened) as archive:
                _check_unpacked_size(file, sum(part.file_size for part in archive.infolist()))
            yield openpyxl.load_workbook(opened, read_only=read_only, data_only=True)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except Exception as error:  # the zip and XML readers raise errors of every kind
        raise InputError(
            f"{file} cannot be read as an Excel workbook ({error}). Save it again as .xlsx, "
            "without a password."
        ) from error


def _shown(cell: Any) -> Any:
    """A number as Excel shows it: 7 in the format 000 is "007"."""
    # Unlike a true percentage, which holds 0.12 for 12%, this holds the number that it shows.
    if type(cell.value) in (int, float) and _LITERAL_PERCENT.search(cell.number_format or ""):
        return f"{cell.value}%"
    if type(cell.value) in (int, float) and cell.value == int(cell.value):
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(cell.value)).zfill(len(padded[0]) if padded else 0)
    return "" if cell.value is None else cell.value


def _header(top: Iterable[_Line], columns: Columns) -> _Line | None:
    """The line with the most and best headings, since a title such as “Slides” has one too."""
    required = [plain_heading(name) for name in next(iter(columns.values()))]
    lines = list(islice(top, _HEADER_WITHIN))
    comments = {line for line, cells in lines if cells and str(cells[0]).startswith("#")}
    found = []
    for line, cells in lines:
        headings = [plain_heading(str(cell)) for cell in cells]
        if ranks := [rank for rank, name in enumerate(required) if name in headings]:
            # cBioPortal describes its columns in a block of comments above the header.
            is_in_block = {line, line + 1} <= comments
            found.append((is_in_block, -_count_of(columns, headings), ranks[0], line, headings))
    return min(found)[3:] if found else None


def _count_of(columns: Columns, headings: Sequence[str]) -> int:
    """Count the wanted columns that these plain headings have."""
    return sum(not set(map(plain_heading, own)).isdisjoint(headings) for own in columns.values())


def _text(file: Path, line: int, cell: Any) -> str:
    if isinstance(cell, date | time | timedelta):
        raise InputError(
            f"Row {line} of {file} holds the date {cell}, where a name is expected: Excel has "
            "converted what was typed. Format the column as Text, and type it again."
        )
    return _plain(cell)


def _plain(cell: Any) -> str:
    text = str(cell).strip()
    return text[1:] if text.startswith("'") and _inert(text[1:]) == text else text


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
