"""Track what is up to date in a folder of results, and write its table."""

import csv
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis import __version__
from napari_ttis.cohort.batch.changes import stamp
from napari_ttis.cohort.batch.recipe import Done, Recipe, row_of, without_mark
from napari_ttis.cohort.journal import Journal
from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.io.files import checksum_of
from napari_ttis.io.overwriting import OverwriteError, holds_work
from napari_ttis.io.results import is_marked, load_result, mark_out_of_date
from napari_ttis.io.tables import write_csv

TABLE, INDEX = "predictions.csv", ".napari-ttis-index"
# Raise it whenever the index's records or the table's columns change.
_INDEX_VERSION = 2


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
    row: dict[str, Any]


class ResultFolder:
    """Keep a folder's results, its table and its index in step.

    The index spares reading results and inputs again. Without it, a run only takes longer.
    """

    def __init__(self, path: Path, recipe: Recipe) -> None:
        self.path, self._recipe = path, recipe
        self._entries: dict[str, _Entry] = {}
        self._table_checksum: str | None = None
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
        for slide_id, file in self._results():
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
            self._entries[slide_id] = entry or _Entry(None, None, stamp([file]), row_of(result))
        table = self.path / TABLE
        if holds_work(table) and not self._recipe.overwrite and not self._is_as_written(table):
            raise OverwriteError(f"{table} exists, and is not as 'run' left it.")

    def mark(self, slide_id: str, *, is_out_of_date: bool) -> None:
        if os.path.exists(target := self.target(slide_id)):  # noqa: PTH110, which never raises
            mark_out_of_date(target, is_out_of_date)

    def add(self, slide_id: str, key: Key, done: Done) -> None:
        """Record that a slide's result is up to date."""
        entry = self._entries[slide_id] = _Entry(key, self._recipe.identity, done.stamp, done.row)
        self.mark(slide_id, is_out_of_date=False)
        with suppress(OutputError):  # the index is only a cache
            self._index.append([slide_id, *entry])
        if done.was_run:
            # After a kill, no table is better than one that contradicts the results.
            with suppress(OSError):
                (self.path / TABLE).unlink()

    def write_table(self) -> None:
        """List every result in the folder, reading only those that the index does not know."""
        entries = {}
        for slide_id, file in self._results():
            with suppress(InputError):
                entries[slide_id] = self._valid_entry(slide_id) or _Entry(
                    None, None, stamp([file]), row_of(without_mark(load_result(file)))
                )
        self._entries = entries
        if not entries:
            return
        # First without the table's checksum, so that a kill cannot leave that of an earlier table.
        self._index.rewrite([slide_id, *entry] for slide_id, entry in entries.items())
        write_csv(self.path / TABLE, list(map(self._row_of, entries)))
        with suppress(OSError, OutputError):
            self._index.append([checksum_of(self.path / TABLE)])

    def _results(self) -> list[tuple[str, Path]]:
        files = sorted(self.path.glob("*.ttis"))
        return [(file.name.removesuffix(".ttis"), file) for file in files]

    def _is_as_written(self, table: Path) -> bool:
        """Go by the index's checksum, or without one, by whether the results give its cells."""
        if self._table_checksum is not None:
            return checksum_of(table) == self._table_checksum
        with (
            suppress(csv.Error),
            table.open(encoding="utf-8", errors="replace", newline="") as file,
        ):
            rows = list(csv.DictReader(file))
            known = [row for row in rows if row.get("slide_id") in self._entries]
            return bool(known) and all(map(self._is_our_row, known))
        return False

    def _is_our_row(self, cells: dict[str, str]) -> bool:
        row = self._row_of(cells["slide_id"])
        return all(cell == ("" if row.get(c) is None else str(row[c])) for c, cell in cells.items())

    def _row_of(self, slide_id: str) -> dict[str, Any]:
        row = self._entries[slide_id].row
        if is_marked(self.target(slide_id)):
            return row | {"notes": f"{NoteKind.OUT_OF_DATE()} {row['notes']}".strip()}
        return row

    def _valid_entry(self, slide_id: str) -> _Entry | None:
        entry = self._entries.get(slide_id)
        return entry if entry and entry.stamp == stamp([self.target(slide_id)]) else None

    def _read_index(self) -> None:
        """Take the entries and the table's checksum from the index. Later records win."""
        with suppress(OSError):
            for record in self._index.read():
                match record:
                    case [checksum]:
                        self._table_checksum = checksum
                    case [slide_id, None, recipe, file_stamp, row]:
                        self._entries[slide_id] = _Entry(None, recipe, file_stamp, row)
                    case [slide_id, [embeddings, rest], recipe, file_stamp, row]:
                        key = Key(embeddings, rest)
                        self._entries[slide_id] = _Entry(key, recipe, file_stamp, row)
