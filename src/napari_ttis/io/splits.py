"""CLAM's split files: which slides a fold was trained, validated and tested on."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.files import PathLike
from napari_ttis.io.tables import read_table

_PARTS = {"train": ("train", "training"), "val": ("val", "validation"), "test": ("test", "testing")}
# pandas leaves the ids without a heading, and a heading of punctuation alone matches that.
_IDS = ("slide_id", "Unnamed: 0", "_")
_TRUTH = {"true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True)
class Split:
    path: Path = field(compare=False)
    train: frozenset[str]
    val: frozenset[str]
    test: frozenset[str]


def read_split(path: PathLike) -> Split:
    """Read three lists of slide ids, or one row of True and False for each slide."""
    file = Path(path).expanduser().absolute()
    rows = read_table(file, _PARTS)
    cells = [cell.lower() for row in rows for cell in row.cells.values() if cell]
    # No list names a slide True, nor has more than two slides with only the ids 0 and 1.
    if {"true", "false"} & set(cells) or (len(cells) > 2 and set(cells) <= {"0", "1"}):
        parts = _flagged(file)
    else:
        parts = {part: {row.cells[part] for row in rows} - {""} for part in _PARTS}
    if not parts["train"]:
        raise InputError(f"{file} lists no slide under train. Choose a split file of the training.")
    if leaked := sorted(parts["train"] & parts["test"]):
        raise InputError(
            f"{file} has {leaked[0]} under both train and test ({len(leaked):,} such in all), "
            "so it cannot tell what was held out. Choose the file that the training wrote."
        )
    return Split(file, **{part: frozenset(ids) for part, ids in parts.items()})


def _flagged(file: Path) -> dict[str, set[str]]:
    parts: dict[str, set[str]] = {part: set() for part in _PARTS}
    try:
        rows = read_table(file, _PARTS | {"id": _IDS})
    except InputError as error:  # all else about the table has been read already
        raise InputError(
            f"Several columns of {file} could hold the slide ids, such as ones without a heading. "
            "Head the ids, and only them, slide_id."
        ) from error
    for line, cells in rows:
        if not cells["id"]:
            raise InputError(
                f"Line {line} of {file} has no slide id. Put the ids in a column headed slide_id."
            )
        for part, ids in parts.items():
            if (flag := _TRUTH.get(cells[part].lower() or "false")) is None:
                raise InputError(
                    f"Line {line} of {file} has “{cells[part]}” under {part}. Write True or False."
                )
            if flag:
                ids.add(cells["id"])
    return parts
