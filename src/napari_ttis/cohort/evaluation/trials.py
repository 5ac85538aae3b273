"""A trial is one fold's model, with the slides that it has never seen."""

import re
import unicodedata
from dataclasses import replace
from typing import NamedTuple

from napari_ttis.cohort.folds import Assignment, Fold, Part
from napari_ttis.cohort.targets import LabelledSlide
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.provenance import ModelInfo
from napari_ttis.core.records.result import SplitStatus


class Trial(NamedTuple):
    model: str
    fold: Fold
    test: tuple[LabelledSlide, ...]
    validation: tuple[LabelledSlide, ...]
    info: ModelInfo
    is_external: bool = False
    """This is true if its slides are of another cohort, which all the folds then test."""
    part: Part = "test"
    """Its split lists the tested slides under this part."""

    @property
    def split_status(self) -> SplitStatus:
        status = Assignment(self.fold, self.part).split_status
        return replace(status, note=NoteKind.EXTERNAL()) if self.is_external else status


def folder_name(model: str) -> str:
    return re.sub(r"\W+", "-", unicodedata.normalize("NFKC", model).lower()).strip("-")
