"""A cohort: the slides that have both embeddings and a label."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.io.embeddings import embedding_files_in
from napari_ttis.io.labels import Entry, LabelTable, counted, folded
from napari_ttis.io.suffixes import EMBEDDINGS, id_of

MAX_CLASSES = 100
_TCGA_PATIENT = re.compile(r"TCGA-\w\w-\w{4}(?=-)", re.IGNORECASE)


class Case(NamedTuple):
    slide_id: str
    patient: str
    label: int
    file: Path


@dataclass(frozen=True)
class Cohort:
    cases: tuple[Case, ...]
    """By slide id, so that the order of a table's rows changes nothing."""
    class_names: tuple[str, ...]
    notes: tuple[str, ...]
    """What was left out or assumed."""
    owners: dict[str, str]
    """The patient of every slide in the table, whether it is a case or not."""

    def patient_of(self, name: str) -> str:
        """Folded. `name` may be a slide's id, or its file."""
        key = folded(name) if folded(name) in self.owners else _key(name)
        return folded(self.owners.get(key) or _barcode(key) or key)

    def describe(self) -> str:
        slides = Counter(case.label for case in self.cases)
        classes = (f"{i} = {name} ({slides[i]:,})" for i, name in enumerate(self.class_names))
        patients = len({case.patient for case in self.cases})
        return f"{len(self.cases):,} slides of {patients:,} patients: {', '.join(classes)}."


class SlideNames:
    """Finds a slide by what a table calls it: its id, or the name or path of one of its files."""

    def __init__(self, slide_ids: Iterable[str]) -> None:
        self._ids: dict[str, list[str]] = defaultdict(list)
        for slide_id in slide_ids:
            self._ids[folded(slide_id)].append(slide_id)

    def find(self, name: str) -> str | None:
        file_name = PureWindowsPath(name).name
        for spelling in (name, file_name, id_of(Path(file_name))):
            alike = self._ids.get(folded(spelling), [])
            if spelling in alike or len(alike) == 1:
                return spelling if spelling in alike else alike[0]
        return None


def read_cohort(folder: Path, table: LabelTable, class_names: Sequence[str] = ()) -> Cohort:
    """Join embeddings and labels. Without `class_names`, every label is a class, in order."""
    files = _files_by_id(folder)
    entries, notes = table.read()
    source = table.slide_table or table.path
    labelled, lost = _by_slide(entries, SlideNames(files), source)
    if not labelled:
        raise InputError(
            f"No labelled slide of {source} has embeddings in {folder}. The table has ids such as "
            f"{entries[0].slide}, and the folder such as {next(iter(files))}. Make them agree, or "
            "name the right columns with --slide-column and --label-column."
        )
    if bare := [slide_id for slide_id in files if slide_id not in labelled]:
        notes.append(f"Slides without a label, left out {counted(bare)}.")
    if lost:
        notes.append(f"Labels without embeddings, left out {counted(lost)}.")
    if padded := [s for s in bare if s.isdigit() and s.lstrip("0") in lost]:
        raise InputError(
            f"{source} lists {padded[0].lstrip('0')}, but the embeddings are called {padded[0]}. "
            "Excel may have dropped the zeros: format the column as Text, and type them again."
        )

    labels = {slide_id: entry.label or "" for slide_id, entry in labelled.items()}
    names = _classes(set(labels.values()), class_names, table.path)
    numbers = {folded(name): number for number, name in enumerate(names)}
    if others := [f"{s} ({label})" for s, label in labels.items() if folded(label) not in numbers]:
        notes.append(f"Slides of other classes, left out {counted(others)}.")
    patients = _patients(labelled, notes)
    cases = tuple(
        Case(slide_id, patients[slide_id], numbers[folded(label)], files[slide_id])
        for slide_id, label in sorted(labels.items())
        if folded(label) in numbers
    )
    if len({case.label for case in cases}) < 2:
        raise InputError(
            f"The slides of {table.path} are labelled {_listed(set(labels.values()))}, but at "
            f"least two of the classes ({', '.join(names)}) must occur. Check --label-column and "
            "--class."
        )
    owners = {_key(entry.slide): entry.patient for entry in entries}
    owners |= {folded(slide_id): patient for slide_id, patient in patients.items()}
    return Cohort(cases, names, tuple(notes), owners)


def _key(name: str) -> str:
    return folded(id_of(Path(PureWindowsPath(name).name)))


def _barcode(slide_id: str) -> str | None:
    found = _TCGA_PATIENT.match(slide_id)
    return found[0] if found else None


def _files_by_id(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in embedding_files_in(folder.expanduser().absolute()):
        if (other := files.setdefault(id_of(file), file)) != file:
            raise InputError(f"{other} and {file} are both the slide {id_of(file)}. Keep one.")
    if not files:
        raise InputError(
            f"{folder} holds no embeddings ({', '.join(EMBEDDINGS)}). Name the folder that does."
        )
    return files


def _by_slide(
    entries: list[Entry], names: SlideNames, source: Path
) -> tuple[dict[str, Entry], list[str]]:
    """The labelled entries by slide id, and the names that have no embeddings."""
    found: dict[str, Entry] = {}
    lost, conflicts = [], []
    for entry in entries:
        if entry.label is None:
            continue
        if (slide_id := names.find(entry.slide)) is None:
            lost.append(entry.slide)
            continue
        first = found.setdefault(slide_id, entry)
        if (first.label, folded(first.patient)) != (entry.label, folded(entry.patient)):
            conflicts.append(f"{slide_id} (rows {first.line} and {entry.line})")
    if conflicts:
        raise InputError(
            f"{source} lists slides twice, with different labels or patients "
            f"{counted(conflicts)}. Keep one row for each."
        )
    return found, lost


def _classes(labels: set[str], given: Sequence[str], table: Path) -> tuple[str, ...]:
    if given:
        if len({folded(name) for name in given}) < len(given):
            raise InputError(f"The classes {', '.join(given)} repeat a name. Give each once.")
        return tuple(name.strip() for name in given)
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"{table} has {len(labels):,} different labels, but there may be {MAX_CLASSES} "
            "classes. Name the column of classes with --label-column."
        )
    return tuple(sorted(labels, key=lambda name: name.zfill(9) if name.isdigit() else folded(name)))


def _listed(labels: set[str]) -> str:
    return ", ".join(sorted(labels)[:8]) + ", …" * (len(labels) > 8)


def _patients(labelled: dict[str, Entry], notes: list[str]) -> dict[str, str]:
    given = {slide_id: entry.patient for slide_id, entry in sorted(labelled.items())}
    if not any(given.values()):
        given = {slide_id: _barcode(slide_id) or slide_id for slide_id in given}
        notes.append(
            "The table names no patients, so they are read from the TCGA barcodes."
            if all(map(_barcode, given))
            else "The table names no patients, so each slide counts as one. If a patient has "
            "several slides, the scores will be too high: add a case_id column."
        )
    spellings: dict[str, str] = {}
    return {slide_id: spellings.setdefault(folded(name), name) for slide_id, name in given.items()}
