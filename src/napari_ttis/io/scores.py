"""The user's own values for patches: a table, or a CLAM block map."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.io.faults import check_memory
from napari_ttis.io.files import PathLike, existing_file
from napari_ttis.io.gaps import is_gap_among_numbers
from napari_ttis.io.hdf5 import reading
from napari_ttis.io.numbers import number_in, read_numbers
from napari_ttis.io.tables import Columns, MissingColumnError, Row, Table, is_table, plain_heading

_POSITIONS = {"x": ("x", "coord_x", "x_coord", "left"), "y": ("y", "coord_y", "y_coord", "top")}
_ROWS = {"patch": ("patch", "row", "index")}
_SLIDE_HEADINGS = ("slideid", "slide", "slidename", "wsi")
_FILE_HEADINGS = ("filename", "file", "image", "imagename")
_NO_SCORES = {
    plain_heading(name) for names in (*_POSITIONS.values(), *_ROWS.values()) for name in names
} | {"", "size", "unit", "unnamed0", *_SLIDE_HEADINGS}
_BLOCK_MAP = "_blockmap.h5"
_QUANTITY = re.compile(
    r"""
    [-−–+<>=≤≥~≈(%$€£\s]*
    \d+ ([.,'’\s]\d{3})* ([.,]\d+)?
    # One letter straight after a number makes a name, such as 20x or 1a.
    (\s*[%‰°$€£)] | \s*±.+ | \s*/\D+ | \s+[^\W\d]\S* | [^\W\d_]{2}\D*)?
    """,
    re.VERBOSE,
)


class ScoreFile(NamedTuple):
    columns: dict[str, Floats]
    """By heading; NaN where a cell is blank."""
    positions: Floats | None = None
    """(lines, 2) x and y."""
    rows: Floats | None = None
    """In place of positions, the rows of the embeddings."""
    slides: tuple[str, ...] = ()
    """Each line's slide, if the file names them."""


def read_scores(path: PathLike) -> ScoreFile:
    file = existing_file(path, "scores")
    if is_table(file):
        return _read_table(file)
    with reading(file, "a table of scores, or a CLAM block map") as h5:
        if not {"attention_scores", "coords"} <= h5.keys():
            raise InputError(f"{file} is no CLAM block map: it lacks attention_scores or coords.")
        check_memory(file, h5["attention_scores"].nbytes + h5["coords"].nbytes)
        positions = np.asarray(h5["coords"], float).reshape(-1, 2)
        values = np.asarray(h5["attention_scores"], float).reshape(len(positions))
    slides = (file.name.removesuffix(_BLOCK_MAP),) if file.name.endswith(_BLOCK_MAP) else ()
    return ScoreFile({"CLAM attention": values}, positions, slides=slides * len(positions))


def _read_table(file: Path) -> ScoreFile:
    keys: Columns = _POSITIONS
    try:
        table = Table(file, keys)
    except MissingColumnError:
        try:
            table = Table(file, keys := _ROWS)
        except MissingColumnError:
            raise InputError(
                f"{file} has neither the columns x and y, nor one headed patch. Add the patches' "
                "level-0 positions, or their rows in the embeddings."
            ) from None
    lines = [row._replace(cells=dict(row.others) | row.cells) for row in table.rows(keys)]
    places = np.stack([_numbers(file, lines, key) for key in keys], axis=1)
    if not len(places) or not np.isfinite(places).all():
        raise InputError(f"{file} needs a number under {' and '.join(keys)} in each of its rows.")
    columns = {
        name: _numbers(file, lines, name)
        for name, _ in lines[0].others
        if (plain_heading(name) not in _NO_SCORES or "%" in name)
        and _is_meant_as_numbers([line.cells[name] for line in lines])
    }
    if not columns:
        raise InputError(f"{file} has no column of numbers beside {' and '.join(keys)}. Add one.")
    slides = _slides_in(lines)
    if keys is _POSITIONS:
        return ScoreFile(columns, places, slides=slides)
    return ScoreFile(columns, rows=places[:, 0], slides=slides)


def _slides_in(lines: list[Row]) -> tuple[str, ...]:
    """Give each line's slide. A column of files may instead name each patch's own picture."""
    for title, _ in lines[0].others:
        cells, heading = tuple(line.cells[title] for line in lines), plain_heading(title)
        if heading in _SLIDE_HEADINGS or (heading in _FILE_HEADINGS and len({*cells}) < len(cells)):
            return cells
    return ()


def _is_meant_as_numbers(cells: list[str]) -> bool:
    """Tell scores from text. Cells such as "<0.01" or "3 mm" count, lest their column vanish."""
    if any(number_in(cell) is not None for cell in cells):
        return True
    filled = [cell for cell in cells if not is_gap_among_numbers(cell)]
    return sum(bool(_QUANTITY.fullmatch(cell)) for cell in filled) > len(filled) / 2


def _numbers(file: Path, lines: list[Row], column: str) -> Floats:
    cells = {
        line.line: line.cells[column]
        for line in lines
        if not is_gap_among_numbers(line.cells[column])
    }
    values = read_numbers(file, column, cells)
    return np.array([values.get(line.line, np.nan) for line in lines], float)
