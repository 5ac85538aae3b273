"""A reviewer's file: an SQLite log that only grows. docs/results.md describes the layout."""

import json
import re
import sqlite3
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum
from pathlib import Path
from typing import Any

from napari_ttis.core.errors import InputError

SCHEMA_VERSION = 1
SUFFIX = ".sqlite"
MAX_NAME = 60

_APPLICATION_ID = int.from_bytes(b"TTIS")
_LOCK_WAIT_SECONDS = 5
_FIELDS = "uid, time, slide_id, fingerprint, blinded, kind, subject, data"
_PREDICTION_ONLY = "prediction_only"
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
    "CREATE TABLE reviewer (name TEXT NOT NULL)",
    """CREATE TABLE entries (
        number INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, time TEXT NOT NULL,
        slide_id TEXT NOT NULL, fingerprint TEXT NOT NULL, blinded INTEGER NOT NULL,
        kind TEXT NOT NULL, subject TEXT NOT NULL, data TEXT NOT NULL)""",
    *(
        f"CREATE TRIGGER never_{verb} BEFORE {verb} ON entries "
        "BEGIN SELECT RAISE(ABORT, 'entries are only ever appended'); END"
        for verb in ("update", "delete")
    ),
)
_REASONS = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full or no longer connected",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "its folder is read-only or gone",
    sqlite3.SQLITE_BUSY: "another program has locked it",
    sqlite3.SQLITE_NOTADB: "it is not a review file",
    sqlite3.SQLITE_CORRUPT: "it is damaged",
}


class ReviewStep(IntEnum):
    """Say how much of the model's work is on show. An unblinded review has only the last step."""

    ALONE = 1
    PREDICTION = 2
    EXPLANATION = 3


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True, kw_only=True)
class Entry:
    kind: str
    data: dict[str, Any] = field(default_factory=dict)
    slide_id: str = ""
    """Empty for an entry about the whole review."""
    fingerprint: str = ""
    """Of the result that was on screen."""
    step: ReviewStep = ReviewStep.EXPLANATION
    """This was on show. For a "reveal", it is what is shown from then on."""
    subject: str = ""
    """Which of a slide's marks, measurements or stars it is about."""
    time: str = field(default_factory=_now)
    uid: str = field(default_factory=lambda: uuid.uuid4().hex)


class Log:
    """Each call opens the file anew, so nothing is ever written to a file that has been moved."""

    def __init__(self, folder: Path, reviewer: str) -> None:
        self.reviewer = _tidied(reviewer)
        if not 0 < len(self.reviewer) <= MAX_NAME:
            raise InputError(f"Give the reviewer's name, in at most {MAX_NAME} characters.")
        safe = re.sub(r"[^\w.-]", lambda odd: f"%{ord(odd[0]):x}", _dashed(self.reviewer))
        self.path = folder / f"review-{safe}{SUFFIX}"

    def entries(self) -> list[Entry]:
        return read_log(self.path)[1] if self.path.exists() else []

    def append(self, entries: Iterable[Entry]) -> None:
        """Once this returns, the entries are on the disk. One that is there already is skipped."""
        rows = list(map(_row_of, entries))
        try:
            self.path.parent.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot save to {self.path.name}: {error.strerror}.") from error
        with _connected(self.path, "rwc", f"Cannot save to {self.path.name}") as database:
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA fullfsync = ON")
            database.execute("BEGIN IMMEDIATE")
            if _is_blank(database, self.path):
                for statement in _SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO reviewer VALUES (?)", [self.reviewer])
            database.executemany(
                f"INSERT OR IGNORE INTO entries ({_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows
            )
            database.execute("COMMIT")


def read_log(path: Path) -> tuple[str, list[Entry]]:
    """The reviewer's name, and their entries in the order of writing."""
    # Not read-only, so that SQLite can undo a write that a crash cut short.
    with _connected(path, "rw", f"Cannot read {path}") as database:
        database.execute("BEGIN")
        if _is_blank(database, path):
            return "", []
        (name,) = database.execute("SELECT name FROM reviewer").fetchone()
        database.row_factory = sqlite3.Row
        rows = database.execute(f"SELECT {_FIELDS} FROM entries ORDER BY number").fetchall()
        return name, [_entry_of(**row) for row in rows]


def same_reviewer(one: str, other: str) -> bool:
    return _dashed(_tidied(one)) == _dashed(_tidied(other))


def _tidied(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _dashed(name: str) -> str:
    """Windows and macOS ignore a file name's case, so every system must."""
    return name.casefold().replace(" ", "-")


def _row_of(entry: Entry) -> tuple[object, ...]:
    """Give the values of `_FIELDS`. Their column `blinded` tells only the first step."""
    step = {_PREDICTION_ONLY: True} if entry.step is ReviewStep.PREDICTION else {}
    data = json.dumps(entry.data | step, separators=(",", ":"))
    shown = entry.slide_id, entry.fingerprint, entry.step is ReviewStep.ALONE
    return entry.uid, entry.time, *shown, entry.kind, entry.subject, data


def _entry_of(blinded: int, data: str, **fields: str) -> Entry:
    values, step = json.loads(data), ReviewStep.EXPLANATION
    if blinded:
        step = ReviewStep.ALONE
    elif values.pop(_PREDICTION_ONLY, False):
        step = ReviewStep.PREDICTION
    return Entry(step=step, data=values, **fields)


@contextmanager
def _connected(path: Path, mode: str, failure: str) -> Iterator[sqlite3.Connection]:
    # SQLite refuses a host in a URI, so a Windows share's must stay part of the path.
    uri = re.sub("^file://(?!/)", "file:////", path.absolute().as_uri())
    try:
        with closing(
            sqlite3.connect(
                f"{uri}?mode={mode}", _LOCK_WAIT_SECONDS, isolation_level=None, uri=True
            )
        ) as database:
            yield database
    except (sqlite3.Error, json.JSONDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        raise InputError(f"{failure}: {_REASONS.get(code, error)}.") from error


def _is_blank(database: sqlite3.Connection, path: Path) -> bool:
    """Whether the file is still empty. One that is not ours to change is refused."""
    application, version, tables = (
        database.execute(query).fetchone()[0]
        for query in (
            "PRAGMA application_id",
            "PRAGMA user_version",
            "SELECT count(*) FROM sqlite_master",
        )
    )
    if not (application or version or tables):
        return True
    if application != _APPLICATION_ID:
        raise InputError(f"{path} is not a napari-ttis review. Move it out of that folder.")
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{path} has schema version {version}, but this napari-ttis reads up to "
            f"{SCHEMA_VERSION}. Upgrade napari-ttis to open it. The file is unchanged."
        )
    return False
