"""The slides that a public cohort's barcode stands for: those of a patient, or of a sample."""

import re
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from napari_ttis.io.ids import IdIndex, id_key, patient_in

# R turns the dashes into dots.
_DOTTED = re.compile(r"tcga(\.\w+)+")
_SAMPLE = r"(?P<sample>tcga-\w\w-\w{4}-(?P<type>\d\d))[a-z]?"
_OF_A_SLIDE = re.compile(rf"{_SAMPLE}-\d\d-(dx|[tbm]s)\w+")
_OF_A_SAMPLE = re.compile(rf"{_SAMPLE}(-\d\d[a-z]?(-\w{{4}}-\d\d)?)?")
"""A vial, a portion and an aliquot stand for their sample, since slides are cut from others."""
_FIRST_NORMAL_TYPE = 10


class Level(IntEnum):
    """What a name stands for, from the closest."""

    SLIDE = 0
    SAMPLE = 1
    PATIENT = 2


class Meaning(NamedTuple):
    level: Level
    slide_ids: list[str]


class BarcodeIndex:
    """Slide ids, looked up as in an `IdIndex`, or else by the barcode with which they start."""

    def __init__(self, slide_ids: Iterable[str]) -> None:
        slide_ids = sorted(slide_ids)
        self._index = IdIndex(slide_ids)
        self._by_barcode: dict[str, list[str]] = defaultdict(list)
        for slide_id in slide_ids:
            key = id_key(slide_id)
            barcodes = [patient_in(key)]
            if sample := re.match(_SAMPLE, key):
                barcodes.append(sample["sample"])
            if slide := _OF_A_SLIDE.match(key):
                barcodes.append(slide[0])
            for barcode in filter(None, barcodes):
                self._by_barcode[barcode].append(slide_id)

    def meaning(self, name: str) -> Meaning:
        if slide_id := self._index.find(name):
            return Meaning(Level.SLIDE, [slide_id])
        key = id_key(name)
        if _DOTTED.fullmatch(key):
            key = key.replace(".", "-")
        if sample := _OF_A_SAMPLE.fullmatch(key):
            return Meaning(Level.SAMPLE, self._by_barcode.get(sample["sample"], []))
        is_patient = key in (patient_in(f"{key}-"), patient_in(f"{key}_node"))
        return Meaning(Level.PATIENT if is_patient else Level.SLIDE, self._by_barcode.get(key, []))


def is_normal_tissue(slide_id: str) -> bool:
    """Tell whether a TCGA barcode's sample is of normal tissue or a control, as -11A is."""
    sample = re.match(_SAMPLE, id_key(slide_id))
    return sample is not None and int(sample["type"]) >= _FIRST_NORMAL_TYPE


def joined_patient(slide_id: str) -> str | None:
    """Give the patient whose prediction a slide is part of, as far as its id tells."""
    return None if is_normal_tissue(slide_id) else patient_in(slide_id)
