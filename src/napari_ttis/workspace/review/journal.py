"""A reviewer's entries, kept in step with their file, and kept safe while it cannot be written."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from napari_ttis.core.errors import InputError
from napari_ttis.review.key import Keys
from napari_ttis.review.log import Entry, Log
from napari_ttis.review.record import Record
from napari_ttis.review.worklist import REVIEWS_FOLDER


class Journal:
    def __init__(self, home: Path, reviewer: str) -> None:
        self.log = Log(home / REVIEWS_FOLDER, reviewer)
        place = hashlib.sha256(os.fsencode(home.resolve())).hexdigest()[:12]
        self._spare = Log(platformdirs.user_data_path("napari-ttis") / "unsaved" / place, reviewer)
        self._entries = {e.uid: e for e in (*self.log.entries(), *self._spare.entries())}
        self._stamp: tuple[int, int] | None = None
        self._keys = Keys(home)
        self.record = self._new_record()
        self.trouble: str | None = None
        """Why the entries are not in the reviewer's file, and where they are."""
        self.is_safe = True
        """Whether every entry is on some disk."""

    def add(self, *entries: Entry) -> None:
        self._entries |= {entry.uid: entry for entry in entries}
        self._save()

    def sync(self) -> bool:
        """Take in another window's entries, and retry a failed save. Say if anything was due."""
        is_due = self.trouble is not None or self._stamp != self._stamp_of_file()
        if is_due:
            self._save()
        return is_due

    def _save(self) -> None:
        try:
            self._stamp = self._stamp_of_file()
            self._merge_with(self.log)
        except InputError as error:
            self.trouble = f"{error} {self._keep_spare()}"
        else:
            self.trouble, self.is_safe = None, True
            with suppress(OSError, InputError):
                if self._spare.path.exists():
                    self._take_in(self._spare)
                    self._merge_with(self.log)
                    self._spare.path.unlink()
        self.record = self._new_record()

    def _new_record(self) -> Record:
        """Add up the entries. Those from a blinded pack count once its key is at hand."""
        return Record(map(self._keys.decoded_if_possible, self._entries.values()))

    def _merge_with(self, log: Log) -> None:
        """All that the file lacks is written, so even one that was deleted comes back whole."""
        stored = {entry.uid: entry for entry in log.entries()}
        self._entries = stored | self._entries
        if missing := [entry for uid, entry in self._entries.items() if uid not in stored]:
            log.append(missing)

    def _take_in(self, log: Log) -> None:
        self._entries |= {entry.uid: entry for entry in log.entries()}

    def _keep_spare(self) -> str:
        try:
            self._spare.path.parent.mkdir(parents=True, exist_ok=True)
            self._merge_with(self._spare)
        except (OSError, InputError):
            self.is_safe = False
            return "Your latest entries are NOT SAVED. Keep this window open, and free some space."
        self.is_safe = True
        return (
            f"Your entries are kept in {self._spare.path} instead. Send that file, or make the "
            "worklist's folder writable and they will move there."
        )

    def _stamp_of_file(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self.log.path.stat()
            return status.st_mtime_ns, status.st_size
        return None
