"""Split files: which slides or patients a fold was trained, validated and tested on."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from napari_ttis.core.errors import InputError
from napari_ttis.core.suffixes import unpacked_name
from napari_ttis.io.files import PathLike, as_path, unpacked_bytes
from napari_ttis.io.ids import without_decimals
from napari_ttis.io.labels import HEADINGS
from napari_ttis.io.tables import (
    MAX_TABLE_BYTES,
    MissingColumnError,
    Row,
    Table,
    is_table,
    plain_heading,
)

_WORDS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev", "tune", "tuning"),
    "test": ("test", "testing", "holdout", "heldout"),
}
_PART_OF = {word: part for part, words in _WORDS.items() for word in words}
_ENDINGS = ("", "id", "ids", "set", "slide", "slides", "slideid", "slidepath", "case", "caseid")
_PART_HEADED = {word + end: part for word, part in _PART_OF.items() for end in _ENDINGS}
_PART_COLUMNS = ("split", "splits", "set", "subset", "partition", "phase")
# pandas leaves its index without a heading, and a heading of punctuation alone matches that.
_INDEX = ("Unnamed: 0", "_")
_NAMES = {"slide": (*HEADINGS["slide"], "slide_path"), "patient": HEADINGS["patient"]}
_TRUTH = {"true": True, "false": False, "1": True, "0": False}

_FOLD_IN_NAME = re.compile(r"(?:^|_)(?:splits?|fold|k)[_=-]?(\d+)(?:_bool)?$|_(\d+)fold$", re.I)
_PART_IN_NAME = re.compile(rf"({'|'.join(_PART_OF)})(?:_(\d+)|_.+)?", re.I)

_ALL_FOLDS = ("splits.json", "k=all.tsv")
"""STAMP's and Patho-Bench's one file for a whole cross-validation."""

_Listed = list[tuple[str, str, str]]
"""A part, a name in it, and that name's patient if it is given."""


@dataclass(frozen=True)
class Split:
    """The names as the file spells them. They are of slides, or of patients."""

    path: Path = field(compare=False)
    train: frozenset[str]
    val: frozenset[str]
    test: frozenset[str]
    patients: dict[str, str] = field(default_factory=dict, compare=False)
    """By name, if the file has a column of them."""

    @property
    def test_may_choose_epoch(self) -> bool:
        """Tell a split of STAMP's, whose cross-validation stops early on the test fold."""
        return _is_json(self.path)


class _StampFold(BaseModel, coerce_numbers_to_str=True):
    train_patients: list[str]
    test_patients: list[str]


class _StampSplits(BaseModel):
    splits: list[_StampFold] = Field(min_length=1)


def read_split(path: PathLike, fold: int | None = None) -> Split:
    """Read one file, or a folder with a file for each part. `fold` chooses among several."""
    place = as_path(path)
    listed = _read_folder(place, fold) if place.is_dir() else _read_file(place, fold)
    # A blank row of a label table comes out as a row without an id.
    if listed and not any(name for _, name, _ in listed):
        raise InputError(f"{place} has no slide ids. Put them in a column headed slide_id.")
    listed = [(part, name, patient) for part, name, patient in listed if name]
    parts = {part: frozenset(name for own, name, _ in listed if own == part) for part in _WORDS}
    if not parts["train"]:
        raise InputError(
            f"{place} lists no slide under train. Choose a split file of the training."
        )
    if leaked := sorted(parts["train"] & parts["test"]):
        raise InputError(
            f"{place} has {leaked[0]} under both train and test ({len(leaked):,} such in all), "
            "so it cannot tell what was held out. Choose the file that the training wrote."
        )
    return Split(place, **parts, patients={name: patient for _, name, patient in listed if patient})


def split_source(place: Path) -> Path:
    """Give the file in a folder that holds all the folds, or else `place` itself."""
    files = [place / name for name in _ALL_FOLDS if (place / name).is_file()]
    # STAMP's split-K folders hold models, so only files are rivals.
    rivals = [path for own in numbered_splits(place).values() for path in own if path.is_file()]
    if not files:
        return place
    if others := [*files[1:], *rivals]:
        raise InputError(
            f"{place} holds both {files[0].name} and {others[0].name}. Keep the one that the "
            "training used."
        )
    return files[0]


def numbered_splits(place: Path) -> dict[int, list[Path]]:
    """What to give `read_split` for each fold that a name in `place`, or its own, numbers."""
    found = defaultdict(list)
    for path in sorted(place.glob("[!.]*")) if place.is_dir() else [place]:
        if (is_table(path) or path.is_dir()) and (number := _fold_named(path)) is not None:
            found[number].append(path)
    for number in {number for _, _, number in _part_files(place) if number is not None}:
        found[number].append(place)
    if not found and place.is_dir() and (number := _fold_named(place)) is not None:
        found[number].append(place)
    return dict(found)


def folds_in(place: Path) -> set[int]:
    """The folds of a table that holds several."""
    if place.is_dir():
        return set()
    if _is_json(place):
        return set(range(len(_stamp_folds(place))))
    table = _table(place)
    if "fold" in table.headings and not set(_PART_COLUMNS).isdisjoint(table.headings):
        numbers = (without_decimals(row.cells["fold"]) for row in table.rows({"fold": ["fold"]}))
    else:
        numbers = (heading[4:] for heading in table.headings if heading.startswith("fold"))
    return {int(number) for number in numbers if number.isdecimal()}


def has_parts(folder: Path) -> bool:
    """Whether a folder holds one fold, as a file for each part."""
    return any(number is None for _, _, number in _part_files(folder))


def _fold_named(path: Path) -> int | None:
    found = _FOLD_IN_NAME.search(path.name if path.is_dir() else unpacked_name(path).stem)
    return int(found[1] or found[2]) if found else None


def _part_files(folder: Path) -> list[tuple[Path, str, int | None]]:
    """Files such as train.csv, val_0.csv and test_cptac.csv, with their part and fold."""
    return [
        (file, _PART_OF[found[1].lower()], int(found[2]) if found[2] else None)
        for file in filter(is_table, sorted(folder.glob("*")))
        if (found := _PART_IN_NAME.fullmatch(unpacked_name(file).stem))
    ]


def _read_folder(folder: Path, fold: int | None) -> _Listed:
    names = {"any": (*_NAMES["slide"], *_NAMES["patient"])}
    return [
        (part, *_named(row))
        for file, part, number in _part_files(folder)
        if number in (None, fold)
        for row in Table(file, names).rows(_NAMES)
    ]


def _table(file: Path) -> Table:
    # The long form comes first, since its rows hold the very words that head the other forms.
    with suppress(MissingColumnError):
        table = Table(file, {"part": (*_PART_COLUMNS, "fold0", "fold1")} | _NAMES)
        if _has_names(table):
            return table
    train = [heading for heading, part in _PART_HEADED.items() if part == "train"]
    try:
        return Table(file, _WORDS | {"train": train})
    except MissingColumnError as error:
        raise InputError(
            f"{file} has no column headed train, split or fold_0, so it does not say which slides "
            "were trained on. Give lists under train, val and test, or those words under split. "
            "If each part has a file of its own, give their folder."
        ) from error


def _read_file(file: Path, fold: int | None) -> _Listed:
    if fold is None and len(folds_in(file)) > 1:
        raise InputError(
            f"{file} holds several folds. Put the checkpoint's fold in its name, as in "
            "s_0_checkpoint.pt."
        )
    if _is_json(file):
        return _stamp_folds(file)[fold or 0]
    table = _table(file)
    if any(heading in table.headings for heading in _PART_COLUMNS) or folds_in(file):
        return _read_long_form(table, fold)
    columns = {heading: [heading] for heading in table.headings if heading in _PART_HEADED}
    rows = table.rows(columns)
    cells = [_flag(cell) for row in rows for cell in row.cells.values() if cell]
    # No list names a slide True, nor has more than two slides with only the ids 0 and 1.
    are_flags = {"true", "false"} & set(cells) or (len(cells) > 2 and set(cells) <= {"0", "1"})
    if "descriptor" in file.name.lower() or (not are_flags and _are_counts(table, cells)):
        raise InputError(
            f"{file} counts each class's slides, but does not name them. Choose the split itself, "
            "such as splits_0.csv."
        )
    if are_flags:
        return _read_flags(table, columns)
    _check_no_part_is_missed(table, {_PART_HEADED[heading] for heading in columns})
    return [(_PART_HEADED[h], name, "") for row in rows for h, name in row.cells.items() if name]


def _is_json(file: Path) -> bool:
    return file.suffix.lower() == ".json"


def _stamp_folds(file: Path) -> list[_Listed]:
    """Read STAMP's splits.json, in which each fold lists patients."""
    content = unpacked_bytes(file, MAX_TABLE_BYTES)
    try:
        folds = _StampSplits.model_validate_json(content.removeprefix(BOM_UTF8)).splits
    except ValidationError as error:
        raise InputError(
            f"{file} is not STAMP's splits.json, which has train_patients and test_patients for "
            f"each of its splits ({error.errors()[0]['msg']}). Give that file, or a table."
        ) from error
    return [
        [("train", name, "") for name in fold.train_patients]
        + [("test", name, "") for name in fold.test_patients]
        for fold in folds
    ]


def _read_long_form(table: Table, fold: int | None) -> _Listed:
    """One row a slide, with its part in a word."""
    own = [heading for heading in table.headings if re.fullmatch(r"fold\d+", heading)]
    own = [heading for heading in own if fold in (None, int(heading.removeprefix("fold")))]
    listed = []
    for row in table.rows({"part": (*own, *_PART_COLUMNS), "fold": ["fold"]} | _NAMES):
        word, number = row.cells["part"], without_decimals(row.cells["fold"])
        if not word or (fold is not None and number not in ("", str(fold))):
            continue
        if (part := _PART_OF.get(plain_heading(word))) is None:
            raise InputError(
                f"Line {row.line} of {table.path} has “{word}” as its part of the split. "
                "Write train, val or test, or leave it empty."
            )
        listed.append((part, *_named(row)))
    return listed


def _read_flags(table: Table, columns: dict[str, list[str]]) -> _Listed:
    """One row a slide, with True or False under each part."""
    is_headed = _has_names(table)
    if not is_headed and table.headings.count("") > 1:
        raise InputError(
            f"Several columns of {table.path} could hold the slide ids, such as ones without a "
            "heading. Head the ids, and only them, slide_id."
        )
    listed = []
    for row in table.rows(columns | _NAMES | ({} if is_headed else {"slide": _INDEX})):
        name = _named(row)
        for heading in columns:
            if (flag := _TRUTH.get(_flag(row.cells[heading]) or "false")) is None:
                raise InputError(
                    f"Line {row.line} of {table.path} has “{row.cells[heading]}” under {heading}. "
                    "Write True or False."
                )
            if flag:
                listed.append((_PART_HEADED[heading], *name))
    return listed


def _has_names(table: Table) -> bool:
    return any(plain_heading(h) in table.headings for names in _NAMES.values() for h in names)


def _flag(cell: str) -> str:
    return without_decimals(cell).lower()


def _named(row: Row) -> tuple[str, str]:
    """The row's slide and its patient, or else its patient alone."""
    slide, patient = row.cells["slide"], row.cells["patient"]
    return (slide, patient) if slide else (patient, "")


def _are_counts(table: Table, cells: Iterable[str]) -> bool:
    """Numbers beside class names, where lists of ids have row numbers."""
    if not all(map(str.isdecimal, cells)) or table.headings.count("") > 1:
        return False
    return not all(row.cells["index"].isdecimal() for row in table.rows({"index": _INDEX}))


def _check_no_part_is_missed(table: Table, parts: set[str]) -> None:
    """Slides under a heading that is not understood would pass for unseen."""
    known = {*_PART_HEADED, *map(plain_heading, _INDEX), "index", "fold"}
    others = [heading for heading in table.headings if heading not in known]
    if "val" not in parts and (odd := [heading for heading in others if "label" not in heading]):
        raise InputError(
            f"{table.path} has a column headed {odd[0]}, which is none of train, val and test. "
            "Give it one of those headings, or delete it."
        )
