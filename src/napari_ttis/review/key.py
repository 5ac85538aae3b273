"""The codes of a blinded pack, and the key that turns them back into slide ids.

A code holds its pack's id, so a review file tells which key it needs. docs/results.md has both.
"""

import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.tables import read_table, write_sheet
from napari_ttis.review.log import Entry
from napari_ttis.review.ordering import aliases
from napari_ttis.review.portable import RESULTS_FOLDER
from napari_ttis.review.worklist import Item, Worklist
from napari_ttis.wording.notes import Caveat

KEYS_FOLDER = "pack-keys"

_CODE = re.compile(r"(pack-[0-9a-f]{8})-[0-9a-f]{6}$")
_COLUMNS = {"code": ("code",), "slide_id": ("slide_id",)}
_STILL_CODED = (
    "This is a blinded pack, so its ids are codes and it has no labels. To put both back, give the "
    "worklist that was packed, and this pack's reviews folder with --reviews."
)


def new_pack_id() -> str:
    return f"pack-{secrets.token_hex(4)}"


def new_codes(pack_id: str, slide_ids: list[str]) -> dict[str, str]:
    """Draw a code for each slide. A hash would not do, since anybody could try likely ids."""
    numbers = secrets.SystemRandom().sample(range(16**6), len(slide_ids))
    return {slide: f"{pack_id}-{n:06x}" for slide, n in zip(slide_ids, numbers, strict=True)}


def key_file(home: Path, pack_id: str) -> Path:
    return home / KEYS_FOLDER / f"{pack_id}.csv"


def write_key(file: Path, packed_ids: dict[str, str]) -> None:
    """Write what each slide is called in the pack, and in a blinded review of it."""
    names = aliases(Item(slide_id=code, result_path=None) for code in packed_ids.values())
    rows = [[code, slide_id, names[code]] for slide_id, code in packed_ids.items()]
    write_sheet(file, ((*_COLUMNS, "blinded_name"), rows), "utf-8-sig")


def decoded(entries: Iterable[Entry], home: Path) -> list[Entry]:
    """Give the entries with their slides' own ids. In the pack itself, the codes stay.

    A key that is missing or damaged is an InputError.
    """
    keys = Keys(home)
    return [keys.decoded(entry) for entry in entries]


def notes_on_codes(worklist: Worklist) -> list[str]:
    """Say how to put the ids back, if this worklist is a blinded pack."""
    is_coded = all(_CODE.fullmatch(item.slide_id) for item in worklist.items)
    return [Caveat.of(_STILL_CODED)] if is_coded else []


class Keys:
    """Decode entries with the keys of a worklist's folder, each of which is read once."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._keys: dict[str, dict[str, str] | None] = {}
        self._faults: dict[str, str] = {}

    def decoded(self, entry: Entry) -> Entry:
        if (code := _CODE.search(entry.slide_id)) is None or (key := self._key(code[1])) is None:
            return entry
        if entry.slide_id not in key:
            raise InputError(
                f"The key {code[1]}.csv lacks the code {entry.slide_id}, so it has been changed. "
                "Restore it from a backup."
            )
        return replace(entry, slide_id=key[entry.slide_id])

    def decoded_if_possible(self, entry: Entry) -> Entry:
        with suppress(InputError):
            return self.decoded(entry)
        return entry

    def _key(self, pack_id: str) -> dict[str, str] | None:
        """Give a pack's slide ids by their codes, or None within that pack."""
        if pack_id not in self._keys and pack_id not in self._faults:
            try:
                self._keys[pack_id] = None if self._is_pack(pack_id) else self._read(pack_id)
            except InputError as error:
                self._faults[pack_id] = str(error)
        if pack_id in self._faults:
            raise InputError(self._faults[pack_id])
        return self._keys[pack_id]

    def _is_pack(self, pack_id: str) -> bool:
        folders = (self._home, self._home / RESULTS_FOLDER)
        return any(any(folder.glob(f"*{pack_id}-*.ttis")) for folder in folders)

    def _read(self, pack_id: str) -> dict[str, str]:
        file = key_file(self._home, pack_id)
        # A table of the same results may lie in the folder above them, so either may be `home`.
        nearby = (
            file,
            key_file(self._home.absolute().parent, pack_id),
            *self._home.glob(f"*/{KEYS_FOLDER}/{file.name}"),
        )
        if (found := next(filter(Path.is_file, nearby), None)) is None:
            raise InputError(
                f"A review is of a pack with coded ids, and its key {file} is missing. 'pack' "
                f"wrote it into the folder {KEYS_FOLDER} beside the worklist that was packed: give "
                "that worklist, or copy the key here from there or from a backup. Without it, the "
                "pack itself can still be summed up, by its codes and without labels."
            )
        return {row.cells["code"]: row.cells["slide_id"] for row in read_table(found, _COLUMNS)}
