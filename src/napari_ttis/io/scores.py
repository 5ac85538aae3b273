"""The user's own values for patches: a table, or a CLAM block map."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.io.faults import check_memory
from napari_ttis.io.files import PathLike, existing_file
from napari_ttis.io.hdf5 import reading
from napari_ttis.io.tables import Columns, MissingColumnError, Row, Table, is_table, plain_heading

_POSITIONS = {"x": ("x", "coord_x", "x_coord", "left"), "y": ("y", "coord_y", "y_coord", "top")}
_ROWS = {"patch": ("patch", "row", "index")}
_NO_SCORES = {
    plain_heading(name) for names in (*_POSITIONS.values(), *_ROWS.values()) for name in names
} | {"", "slideid", "size", "unit", "unnamed0"}
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-"}


class ScoreFile(NamedTuple):
    columns: dict[str, Floats]
    """By heading; NaN where a cell is blank."""
    positions: Floats | None = None
    """(lines, 2) x and y."""
    rows: Floats | None = None
    """In place of positions, the rows of the embeddings."""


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
    return ScoreFile({"CLAM attention": values}, positions)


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
        if plain_heading(name) not in _NO_SCORES
        and any(_number(line.cells[name]) is not None for line in lines)
    }
    if not columns:
        raise InputError(f"{file} has no column of numbers beside {' and '.join(keys)}. Add one.")
    return (
        ScoreFile(columns, places) if keys is _POSITIONS else ScoreFile(columns, rows=places[:, 0])
    )


def _numbers(file: Path, lines: list[Row], column: str) -> Floats:
    cells = [line.cells[column] for line in lines]
    # 1,024 is a thousand or about one, unless another cell shows what the comma is for.
    with_commas = [cell for cell in cells if "," in cell]
    if with_commas and all(
        re.fullmatch(r"[-−+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", c) for c in with_commas
    ):
        raise InputError(
            f"In {file}, the comma of {with_commas[0]} may mark decimals or thousands. Save the "
            "numbers without separators of thousands, and with a decimal point."
        )
    if with_commas and (with_point := next((cell for cell in cells if "." in cell), None)):
        raise InputError(
            f"In {file}, {column} has both {with_commas[0]} and {with_point}, so one mark may be "
            "of thousands. Save the numbers without separators of thousands."
        )
    values = [np.nan if cell.lower() in _BLANKS else _number(cell) for cell in cells]
    for line, cell, value in zip(lines, cells, values, strict=True):
        if value is None:
            raise InputError(
                f"Line {line.line} of {file} has “{cell}” under {column}, where "
                "a number is expected. Mend it, or leave the cell blank."
            )
    return np.array(values, float)


def _number(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if np.isfinite(value) else None
