"""The one rule by which a name in a table, a split or a folder is matched with a slide."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from napari_ttis.core.suffixes import UNNAMED_BAGS, store_of, without_suffix

# TCGA, CPTAC and CAMELYON17 start a slide's id with its patient's.
_PATIENT = re.compile(r"TCGA-\w\w-\w{4}(?=-)|C3[LN]-\d{5}(?=-)|patient_\d+(?=_node)", re.IGNORECASE)
# pandas writes whole numbers as 104.0 once a column has a gap.
_WHOLE_FLOAT = re.compile(r"(-?[1-9]\d*|0)[.,]0+")
_FOLDERS_LOOKED_AT = 20


class IdIndex:
    """Slide ids, looked up by their own spelling or by any that `id_key` makes equal to it."""

    def __init__(self, slide_ids: Iterable[str]) -> None:
        self._ids = dict.fromkeys(slide_ids)
        self._by_key: dict[str, list[str]] = defaultdict(list)
        self._unpadded: dict[str, str] = {}
        for slide_id in self._ids:
            key = id_key(slide_id)
            self._by_key[key].append(slide_id)
            if key.isdigit() and key.startswith("0"):
                self._unpadded[key.lstrip("0") or "0"] = slide_id

    def matches(self, name: str) -> list[str]:
        """List the slides that `name` can mean. A closer spelling rules out the others."""
        for spelling in (name, without_suffix(_file_name(name)), without_decimals(name)):
            if spelling in self._ids:
                return [spelling]
        return self._by_key.get(id_key(name)) or self._by_key.get(
            id_key(without_decimals(name)), []
        )

    def find(self, name: str) -> str | None:
        """Give the slide that `name` means, if there is just one."""
        found = self.matches(name)
        return found[0] if len(found) == 1 else None

    def with_zeros(self, name: str) -> str | None:
        """Give the slide that a number would mean with the zeros that a spreadsheet dropped."""
        return self._unpadded.get(patient_key(name))


def id_key(name: str) -> str:
    """Give what an id has in common with the names and paths of its slide's files."""
    name = _file_name(name)
    # Tools name the embeddings of a.ome.tif a.ome.h5, and those of a.svs a.svs.h5.
    while (shorter := without_suffix(name)) not in (name, ""):
        name = shorter
    return folded(name).removesuffix(".ome")


def same_id(one: str, other: str) -> bool:
    return id_key(one) == id_key(other)


def patient_key(name: str) -> str:
    """Give what all spellings of a patient have in common."""
    return folded(without_decimals(name))


def patient_in(slide_id: str) -> str | None:
    """Give the patient, if the id is of a public cohort that spells it out."""
    found = _PATIENT.match(_file_name(slide_id))
    return found[0] if found else None


def named_patient(slide_id: str, cell: str) -> str:
    """Give the patient that a table's cell names, or "". Some repeat the slide's own id there."""
    if same_id(cell, slide_id):
        return ""
    return patient_in(cell) or cell


def beginnings_of(slide_id: str) -> set[str]:
    """Give what its patient or block could be called: P7 and P7-A, for P7-A-1."""
    key = id_key(slide_id)
    return {key[: separator.start()] for separator in re.finditer(r"[-_. ]", key)}


def site_in(slide_id: str) -> str | None:
    """Give the tissue source site, if the id is a TCGA barcode."""
    patient = (patient_in(slide_id) or "").upper()
    return patient.split("-")[1] if patient.startswith("TCGA") else None


def folded(name: str) -> str:
    """macOS stores accents apart from their letters, and people vary case, width and spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def without_decimals(text: str) -> str:
    whole = _WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else text


def _file_name(path: str) -> str:
    """Give the last part of a path from any system."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def id_of(path: Path) -> str:
    """Give the id of the slide that a file belongs to."""
    if path.name in UNNAMED_BAGS and _has_a_folder_a_slide(path := path.absolute()):
        return path.parent.name
    return without_suffix(store_of(path).name)


def _has_a_folder_a_slide(file: Path) -> bool:
    """Tell whether most folders beside this file's hold a file of the same name."""
    with suppress(OSError), os.scandir(file.parent.parent) as entries:
        folders = islice((entry for entry in entries if entry.is_dir()), _FOLDERS_LOOKED_AT)
        held = [os.path.isfile(Path(folder, file.name)) for folder in folders]  # noqa: PTH113
        return sum(held) > max(1, len(held) / 2)
    return False
