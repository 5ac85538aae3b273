"""Keep a log of finished work that survives a kill, so that a command can resume."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_ttis.io.files import writing, written_atomically


@dataclass(frozen=True)
class Journal:
    """Keep records in a file: `key` on its first line, and then one JSON list on each.

    The key names whatever the records depend on. A file with another key counts as empty, and the
    next write replaces it. A write that fails raises an OutputError.
    """

    path: Path
    key: str

    def exists(self) -> bool:
        """Tell whether the file can be read, and was begun with this key."""
        with suppress(OSError), self.path.open("rb") as file:
            return file.readline().strip() == self.key.encode()
        return False

    def read(self) -> list[list[Any]]:
        """Return the whole records, oldest first."""
        if not self.exists():
            return []
        records = []
        for line in self.path.read_bytes().splitlines()[1:]:
            # A kill can cut a line short. It then lacks its closing bracket, and does not parse.
            with suppress(ValueError):
                records.append(json.loads(line))
        return records

    def append(self, record: list[Any]) -> None:
        """Add a record, and begin the file if need be."""
        if not self.exists():
            self.rewrite([])
        with writing(self.path.parent), self.path.open("a", encoding="utf-8") as file:
            file.write(_line(record))

    def rewrite(self, records: Iterable[list[Any]]) -> None:
        """Replace all records in one step, so that a kill leaves either the old or the new."""
        with written_atomically(self.path) as scratch:
            scratch.write_text(self.key + "".join(map(_line, records)), encoding="utf-8")

    def delete(self) -> None:
        """Remove the file, if it is there."""
        self.path.unlink(missing_ok=True)


def _line(record: list[Any]) -> str:
    # The break comes first, so that a line cut short does not spoil the next.
    return "\n" + json.dumps(record)
