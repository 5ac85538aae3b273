"""A folder's tissue types and their names. docs/results.md describes the two files."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.measure import Measure, Origin
from napari_ttis.core.records.tissue_types import (
    Members,
    PatchTypes,
    Removal,
    TypeCensus,
    TypeCentres,
    TypeNames,
)
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.files import written_atomically
from napari_ttis.io.signatures import Format

TYPES_FILE, NAMES_FILE = "tissue.types", "type-names.json"
FORMAT = "napari-ttis tissue types"
FORMAT_VERSION = 2
_VERSION_FOR_CLASSES = 1
"""A classifier's types need nothing newer, so earlier releases can still open them."""

_ADVICE = "Move it away, and find the types again. The same count and seed keep their names."


@dataclass(frozen=True, kw_only=True, eq=False)
class SavedTypes:
    """Holds all of a types file but each patch's type."""

    centres: TypeCentres
    census: TypeCensus
    removals: dict[Members, Removal]
    worklist: Path
    """The folder, study or table whose slides were counted."""
    is_applied: bool = False
    """Whether the centres were found in other slides than these."""


def save_types(folder: Path, saved: SavedTypes, patch_types: Iterable[Array]) -> None:
    """Write the types file. Each slide's `patch_types` are taken in turn, and none is kept."""
    census = {name: value for name, value in vars(saved.census).items() if name != "measure"}
    parts = {"centres": vars(saved.centres), "census": census}
    record: dict[str, Any] = {
        **{name: _without_arrays(values) for name, values in parts.items()},
        "removals": list(saved.removals.items()),
        "worklist": Path(os.path.relpath(saved.worklist, folder)).as_posix(),
        "is_applied": saved.is_applied,
    }
    version = _VERSION_FOR_CLASSES
    if measure := saved.census.measure:
        record["measure"], version = measure._asdict(), FORMAT_VERSION
    head = {"format": FORMAT, "format_version": version}
    head |= {"digest": saved.centres.digest, "count": len(saved.centres.centres)}
    with (
        written_atomically(folder / TYPES_FILE) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):

        def write(name: str, array: Array) -> None:
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)

        archive.writestr("head.json", json.dumps(head))
        archive.writestr("record.json", json.dumps(record))
        for part, values in parts.items():
            for name in values.keys() - record[part].keys():
                write(f"{part}/{name}", values[name])
        written = set[str]()
        for fingerprint, types in zip(saved.census.bag_fingerprints, patch_types, strict=True):
            if fingerprint not in written:  # two slides may have the same embeddings
                write(f"patches/{fingerprint}", types.astype(np.uint8))
                written.add(fingerprint)


def load_types(folder: Path) -> SavedTypes | None:
    """Give None if the folder has no types."""
    if not (folder / TYPES_FILE).is_file():
        return None
    with _opened(folder) as (archive, _):
        record = json.loads(archive["record.json"])

        def part(name: str, kind: Any, **plain: Any) -> Any:
            plain |= {k: tuple(v) if isinstance(v, list) else v for k, v in record[name].items()}
            others = (field.name for field in fields(kind) if field.name not in plain)
            return kind(**plain, **{key: archive[f"{name}/{key}"] for key in others})

        return SavedTypes(
            centres=part("centres", TypeCentres),
            census=part("census", TypeCensus, measure=_measure(record.get("measure"))),
            removals={tuple(members): Removal(*found) for members, found in record["removals"]},
            worklist=Path(os.path.normpath(folder / record["worklist"])),
            is_applied=record["is_applied"],
        )


def saved_patch_types(folder: Path, bag_fingerprints: Iterable[str]) -> Iterator[Array]:
    """Yield the unmerged types of these slides' patches."""
    with _opened(folder) as (archive, _):
        for fingerprint in bag_fingerprints:
            yield archive[f"patches/{fingerprint}"]


def patch_types_near(result_file: Path, bag_fingerprint: str) -> PatchTypes | None:
    """Look for a bag's types in its result's folder, and in the one above, where a table may lie.

    They go by the embeddings alone, so they outlast a new run with another model.
    """
    for folder in result_file.absolute().parents[:2]:
        if os.path.isfile(folder / TYPES_FILE):  # noqa: PTH113, which never raises
            with _opened(folder) as (archive, head):
                if (name := f"patches/{bag_fingerprint}") in archive:
                    return PatchTypes(archive[name], _names(folder, head))
    return None


def load_names(folder: Path) -> TypeNames:
    """Give the names of the folder's types, which must exist."""
    with _opened(folder) as (_, head):
        return _names(folder, head)


def save_names(folder: Path, centres: TypeCentres, names: TypeNames) -> None:
    given = {str(number): name for number, name in enumerate(names.given, start=1)}
    with written_atomically(folder / NAMES_FILE) as scratch:
        text = json.dumps({"types": centres.digest, "names": given}, indent=1, ensure_ascii=False)
        scratch.write_text(text, "utf-8")


def _measure(stored: dict[str, Any] | None) -> Measure | None:
    if stored is None:
        return None
    return Measure(stored["noun"], stored["target"], Origin(stored["origin"]))


def _names(folder: Path, head: dict[str, Any]) -> TypeNames:
    """Read the names. Those of earlier types are no names of these."""
    given: dict[str, str] = {}
    if (file := folder / NAMES_FILE).is_file():
        try:
            stored = json.loads(file.read_bytes())
            given = dict(stored["names"]) if stored["types"] == head["digest"] else {}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} cannot be read ({error}). Mend it, or delete it.") from error
    return TypeNames(tuple(str(given.get(str(n), "")) for n in range(1, head["count"] + 1)))


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[Mapping[str, Any], dict[str, Any]]]:
    file = folder / TYPES_FILE
    with (
        naming_faults(file, "tissue types", [Format.ZIP], _ADVICE),
        file.open("rb") as opened,
        np.load(opened) as archive,
    ):
        head = json.loads(archive["head.json"])
        if head["format"] != FORMAT or head["format_version"] > FORMAT_VERSION:
            raise InputError(f"{file} is from a later napari-ttis. Upgrade to open it.")
        yield archive, head


def _without_arrays(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}
