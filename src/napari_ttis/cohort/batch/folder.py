"""The folder of results: what is up to date in it, and its table."""

import json
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis import __version__
from napari_ttis.cohort.batch.changes import stamp
from napari_ttis.cohort.batch.recipe import Done, row_of
from napari_ttis.core.errors import InputError
from napari_ttis.io.files import written_atomically
from napari_ttis.io.results import load_result
from napari_ttis.io.tables import write_csv

TABLE, INDEX = "predictions.csv", ".napari-ttis-index"
OUT_OF_DATE = "Out of date: the last run did not finish this slide, so this is an earlier result."

_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_WRITER_SILENT_SECONDS = 3


class _Entry(NamedTuple):
    key: str | None
    """The digest of all that the result was made from, if a run has vouched for it."""
    stamp: str
    """Of the result's own file."""
    row: dict[str, Any]


class ResultFolder:
    """Its index spares reading results and inputs again. Without it, a run only takes longer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create the folder {path}: {error.strerror}.") from error
        self._entries = self._read_index()
        self._is_table_removed = False

    def target(self, slide_id: str) -> Path:
        return self.path / f"{slide_id}.ttis"

    def is_current(self, slide_id: str, key: str) -> bool:
        entry = self._valid_entry(slide_id)
        return entry is not None and entry.key == key

    def add(self, slide_id: str, key: str, done: Done) -> None:
        entry = self._entries[slide_id] = _Entry(key, done.stamp, done.row)
        with suppress(OSError), (self.path / INDEX).open("a", encoding="utf-8") as index:
            index.write(_line(slide_id, entry))
        if done.was_run and not self._is_table_removed:
            # After a kill, no table is better than one that contradicts the results.
            self._is_table_removed = True
            with suppress(OSError):
                (self.path / TABLE).unlink()

    def write_table(self, unfinished: set[str]) -> None:
        """List every result in the folder, reading only those that the index does not know."""
        entries = {}
        for file in sorted(self.path.glob("*.ttis")):
            slide_id = file.name.removesuffix(".ttis")
            with suppress(InputError):
                entries[slide_id] = self._valid_entry(slide_id) or _Entry(
                    None, stamp([file]), row_of(load_result(file))
                )
        if not entries:
            return
        with written_atomically(self.path / INDEX) as scratch:
            scratch.write_text("".join(_line(*pair) for pair in entries.items()), encoding="utf-8")
        rows = {slide_id: dict(entry.row) for slide_id, entry in entries.items()}
        for slide_id in unfinished & rows.keys():
            rows[slide_id]["notes"] = f"{OUT_OF_DATE} {rows[slide_id]['notes']}".strip()
        write_csv(self.path / TABLE, list(rows.values()))

    def remove_partial_files(self) -> None:
        """Those that a killed process left. One that still grows belongs to another run."""
        found = {f: stamp([f]) for f in self.path.glob(".*.partial") if _PARTIAL.fullmatch(f.name)}
        if found:
            time.sleep(_WRITER_SILENT_SECONDS)
        for file, earlier in found.items():
            if stamp([file]) == earlier:
                with suppress(OSError):
                    file.unlink()

    def _valid_entry(self, slide_id: str) -> _Entry | None:
        entry = self._entries.get(slide_id)
        return entry if entry and entry.stamp == stamp([self.target(slide_id)]) else None

    def _read_index(self) -> dict[str, _Entry]:
        entries = {}
        with suppress(OSError):
            for line in (self.path / INDEX).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a kill can cut a line short
                    version, slide_id, *entry = json.loads(line)
                    if version == __version__:
                        entries[slide_id] = _Entry(*entry)
        return entries


def _line(slide_id: str, entry: _Entry) -> str:
    # The break comes first, so that a line cut short does not spoil the next.
    return "\n" + json.dumps([__version__, slide_id, *entry])
