"""Track what is up to date in a folder of results, and write its tables."""

import csv
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_ttis import __version__
from napari_ttis.cohort.batch.changes import stamp
from napari_ttis.cohort.batch.patients import Row, patient_row
from napari_ttis.cohort.batch.recipe import Done, Recipe, patient_cells, row_of, without_mark
from napari_ttis.cohort.journal import Journal
from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.result import Result
from napari_ttis.io.files import checksum_of
from napari_ttis.io.overwriting import OverwriteError, holds_work
from napari_ttis.io.results import is_marked, load_result, mark_out_of_date
from napari_ttis.io.tables import write_csv

TABLE, PATIENTS, INDEX = "predictions.csv", "patients.csv", ".napari-ttis-index"
# Raise it whenever the index's records or the table's columns change.
_INDEX_VERSION = 3


class Key(NamedTuple):
    """Identify all that a result was made from, by two digests."""

    embeddings: str
    rest: str


class _Entry(NamedTuple):
    key: Key | None
    """This is None unless a run has vouched for the result."""
    recipe: str | None
    """This is that run's `Recipe.identity`."""
    stamp: str
    """This changes when the result's own file does."""
    row: Row
    patient_cells: Row | None

    @classmethod
    def of(cls, result: Result, file: Path) -> "_Entry":
        return cls(None, None, stamp([file]), row_of(result), patient_cells(result))


def results_in(folder: Path) -> dict[str, Path]:
    """List a folder's results by their slides' ids."""
    return {file.name.removesuffix(".ttis"): file for file in sorted(folder.glob("*.ttis"))}


class ResultFolder:
    """Keep a folder's results, its tables and its index in step.

    The index spares reading results and inputs again. Without it, a run only takes longer.
    """

    def __init__(self, path: Path, recipe: Recipe, patients: Mapping[str, str]) -> None:
        self.path, self._recipe, self._patients = path, recipe, patients
        self._has_patients = bool(recipe.models) and len(set(patients.values())) < len(patients)
        self._entries: dict[str, _Entry] = {}
        self._table_checksums: dict[str, str] = {}
        self._tables = (TABLE, PATIENTS) if self._has_patients else (TABLE,)
        self._replaced_tables: set[str] = set()
        self._index = Journal(path / INDEX, f"napari-ttis {__version__}, index {_INDEX_VERSION}")
        self._read_index()

    def target(self, slide_id: str) -> Path:
        return self.path / f"{slide_id}.ttis"

    def key_of(self, slide_id: str) -> Key | None:
        """Return what a slide's result was made from, unless its file has changed since."""
        entry = self._valid_entry(slide_id)
        return entry.key if entry else None

    def check(self, redone: Collection[str]) -> None:
        """Refuse a run that would replace the user's work, or leave two recipes in the folder."""
        for slide_id, file in results_in(self.path).items():
            entry = self._valid_entry(slide_id)
            if entry is not None and entry.recipe == self._recipe.identity:
                continue
            try:
                result = without_mark(load_result(file))
            except InputError:
                if slide_id in redone and holds_work(file) and not self._recipe.overwrite:
                    raise OverwriteError(
                        f"{file} exists, and this version cannot read it."
                    ) from None
                continue
            if slide_id in redone:
                self._recipe.check_replacing(result, file)
            else:
                self._recipe.check_joining(result, file)
            self._entries[slide_id] = entry or _Entry.of(result, file)
        for name in self._tables:
            table = self.path / name
            if holds_work(table) and not self._recipe.overwrite and not self._is_as_written(name):
                raise OverwriteError(f"{table} exists, and is not as 'run' left it.")
        # An earlier run may have known patients that this one does not.
        self._replaced_tables = {*self._tables, *filter(self._is_as_written, [PATIENTS])}

    def mark(self, slide_id: str, *, is_out_of_date: bool) -> None:
        if os.path.exists(target := self.target(slide_id)):  # noqa: PTH110, which never raises
            mark_out_of_date(target, is_out_of_date)

    def add(self, slide_id: str, key: Key | None, done: Done) -> None:
        """Record that a slide's result is up to date."""
        earlier = self._entries.get(slide_id)
        entry = _Entry(key, self._recipe.identity, done.stamp, done.row, done.patient_cells)
        self._entries[slide_id] = entry
        self.mark(slide_id, is_out_of_date=False)
        with suppress(OutputError):  # the index is only a cache
            self._index.append([slide_id, *entry])
        if done.was_run or done.patient_cells != (earlier and earlier.patient_cells):
            # After a kill, no table is better than one that contradicts the results.
            self._delete_tables()

    def write_tables(self) -> None:
        """List every result in the folder, reading only those that the index does not know."""
        entries = {}
        for slide_id, file in results_in(self.path).items():
            with suppress(InputError):
                entry = self._valid_entry(slide_id)
                entries[slide_id] = entry or _Entry.of(without_mark(load_result(file)), file)
        self._entries = entries
        if not entries:
            return
        # First without the tables' checksums, so that a kill cannot leave those of earlier tables.
        self._index.rewrite([slide_id, *entry] for slide_id, entry in entries.items())
        self._delete_tables()
        for name in self._tables:
            write_csv(self.path / name, self._rows_of(name))
            with suppress(OSError, OutputError):
                self._index.append([name, checksum_of(self.path / name)])

    def _delete_tables(self) -> None:
        for name in self._replaced_tables:
            with suppress(OSError):
                (self.path / name).unlink()

    def _rows_of(self, table: str) -> list[Row]:
        if table == TABLE:
            return list(map(self._row_of, self._entries))
        groups: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for slide_id in self._entries:
            # A slide of an unknown patient joins nobody, whoever else has its name.
            groups[self._patients.get(slide_id, slide_id), slide_id in self._patients] += [slide_id]
        return [
            patient_row(
                name,
                list(map(self._row_of, slide_ids)),
                [self._entries[slide_id].patient_cells for slide_id in slide_ids],
            )
            for (name, _), slide_ids in sorted(groups.items())
        ]

    def _is_as_written(self, name: str) -> bool:
        """Go by the index's checksum, or without one, by whether the results give its cells."""
        table = self.path / name
        if not table.is_file():
            return False
        if name in self._table_checksums:
            return checksum_of(table) == self._table_checksums[name]
        ours = {row["slide_id"]: row for row in self._rows_of(name)}
        with (
            suppress(csv.Error),
            table.open(encoding="utf-8", errors="replace", newline="") as file,
        ):
            known = [row for row in csv.DictReader(file) if row.get("slide_id") in ours]
            return bool(known) and all(_has_cells(ours[row["slide_id"]], row) for row in known)
        return False

    def _row_of(self, slide_id: str) -> Row:
        row = self._entries[slide_id].row
        if is_marked(self.target(slide_id)):
            row = row | {"notes": f"{NoteKind.OUT_OF_DATE()} {row['notes']}".strip()}
        if self._has_patients:
            row = row | {"case_id": self._patients.get(slide_id, slide_id)}
        return row

    def _valid_entry(self, slide_id: str) -> _Entry | None:
        entry = self._entries.get(slide_id)
        return entry if entry and entry.stamp == stamp([self.target(slide_id)]) else None

    def _read_index(self) -> None:
        """Take the entries and the tables' checksums from the index. Later records win."""
        with suppress(OSError):
            for record in self._index.read():
                match record:
                    case [table, checksum]:
                        self._table_checksums[table] = checksum
                    case [slide_id, key, *rest]:
                        self._entries[slide_id] = _Entry(key and Key(*key), *rest)


def _has_cells(row: Row, cells: dict[str, str]) -> bool:
    return all(cell == ("" if row.get(c) is None else str(row[c])) for c, cell in cells.items())
