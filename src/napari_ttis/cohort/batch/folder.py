"""The folder of results: what is up to date in it, and its table."""

import json
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis import __version__
from napari_ttis.cohort.batch.changes import stamp
from napari_ttis.cohort.batch.recipe import Done, row_of, without_mark
from napari_ttis.core.errors import InputError
from napari_ttis.core.notes import NoteKind
from napari_ttis.io.files import check_writable, is_owner_running, own_file, written_atomically
from napari_ttis.io.results import is_marked, load_result, mark_out_of_date
from napari_ttis.io.tables import write_csv

TABLE, INDEX = "predictions.csv", ".napari-ttis-index"

_CLAIM = ".running"
_CLAIM_SILENT_SECONDS = 600


class _Entry(NamedTuple):
    key: str | None
    """The digest of all that the result was made from, if a run has vouched for it."""
    stamp: str
    """Of the result's own file."""
    row: dict[str, Any]


class ResultFolder:
    """Its index spares reading results and inputs again. Without it, a run only takes longer."""

    def __init__(self, path: Path) -> None:
        self.path = check_writable(path)
        self._entries = self._read_index()
        self._claim = own_file(path, _CLAIM)

    def target(self, slide_id: str) -> Path:
        return self.path / f"{slide_id}.ttis"

    def is_current(self, slide_id: str, key: str) -> bool:
        entry = self._valid_entry(slide_id)
        return entry is not None and entry.key == key

    @contextmanager
    def claimed(self, recipe: str, slide_ids: Collection[str]) -> Iterator[None]:
        """Runs may share the folder, unless they would write different results of one slide."""
        try:
            with written_atomically(self._claim) as scratch:
                scratch.write_text(json.dumps([recipe, list(slide_ids)]))
            for other_recipe, other_ids in self._other_claims():
                if other_recipe != recipe and not set(slide_ids).isdisjoint(other_ids):
                    raise InputError(
                        f"Another run is writing these slides into {self.path}, with another model "
                        "or other settings. Wait for it, or choose another --out."
                    )
            yield
        finally:
            with suppress(OSError):
                self._claim.unlink()

    def mark(self, slide_id: str, *, is_out_of_date: bool) -> None:
        if os.path.exists(target := self.target(slide_id)):  # noqa: PTH110, which never raises
            mark_out_of_date(target, is_out_of_date)

    def add(self, slide_id: str, key: str, done: Done) -> None:
        entry = self._entries[slide_id] = _Entry(key, done.stamp, done.row)
        self.mark(slide_id, is_out_of_date=False)
        with suppress(OSError), (self.path / INDEX).open("a", encoding="utf-8") as index:
            index.write(_line(slide_id, entry))
            self._claim.touch()
        if done.was_run:
            # After a kill, no table is better than one that contradicts the results.
            with suppress(OSError):
                (self.path / TABLE).unlink()

    def write_table(self) -> None:
        """List every result in the folder, reading only those that the index does not know."""
        entries = {}
        for file in sorted(self.path.glob("*.ttis")):
            slide_id = file.name.removesuffix(".ttis")
            with suppress(InputError):
                entries[slide_id] = self._valid_entry(slide_id) or _Entry(
                    None, stamp([file]), row_of(without_mark(load_result(file)))
                )
        self._entries = entries
        if not entries:
            return
        with written_atomically(self.path / INDEX) as scratch:
            scratch.write_text("".join(_line(*pair) for pair in entries.items()), encoding="utf-8")
        rows = [dict(entry.row) for entry in entries.values()]
        for slide_id, row in zip(entries, rows, strict=True):
            if is_marked(self.target(slide_id)):
                row["notes"] = f"{NoteKind.OUT_OF_DATE()} {row['notes']}".strip()
        write_csv(self.path / TABLE, rows)

    def models(self) -> list[tuple[str, str]]:
        """For each result in the table, its model's name and `model_id`."""
        return [(entry.row["model"], entry.row["model_id"]) for entry in self._entries.values()]

    def _other_claims(self) -> Iterator[tuple[str, list[str]]]:
        for claim in set(self.path.glob(f".{'[0-9a-f]' * 32}{_CLAIM}")) - {self._claim}:
            with suppress(OSError, ValueError):
                if (is_running := is_owner_running(claim)) is None:
                    is_running = time.time() < claim.stat().st_mtime + _CLAIM_SILENT_SECONDS
                if is_running:
                    yield json.loads(claim.read_bytes())
                else:
                    claim.unlink()

    def _valid_entry(self, slide_id: str) -> _Entry | None:
        entry = self._entries.get(slide_id)
        return entry if entry and entry.stamp == stamp([self.target(slide_id)]) else None

    def _read_index(self) -> dict[str, _Entry]:
        entries = {}
        with suppress(OSError):
            for line in (self.path / INDEX).read_bytes().splitlines():
                with suppress(ValueError, TypeError, IndexError):  # a kill can cut a line short
                    version, slide_id, *entry = json.loads(line)
                    if version == __version__ and "model_id" in entry[-1]:
                        entries[slide_id] = _Entry(*entry)
        return entries


def _line(slide_id: str, entry: _Entry) -> str:
    # The break comes first, so that a line cut short does not spoil the next.
    return "\n" + json.dumps([__version__, slide_id, *entry])
