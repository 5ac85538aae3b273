"""What became of each annotated focus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from napari_ttis.analysis.foci import Focus, foci, rows_within
from napari_ttis.case.scales import Scales
from napari_ttis.cohort.labels import Cohort
from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.result import Result
from napari_ttis.core.suffixes import is_annotations
from napari_ttis.core.words import count_and_first
from napari_ttis.io.annotations import read_annotations
from napari_ttis.io.files import existing_folder
from napari_ttis.io.ids import IdIndex, folded

SIZES = ("≤ 0.2 mm", "0.2–2 mm", "> 2 mm")
_SIZE_LIMITS = (0.2, 2.0)


class FocusOutcome(NamedTuple):
    label: str
    x: float
    y: float
    diameter_mm: float
    patches: int
    kept_by: tuple[str, ...]
    chance: float
    """That a random sample as large as one view's includes a patch of it."""
    chance_of_all_views: float
    """The same, for a sample as large as all the views' together."""

    @property
    def size(self) -> str:
        # Rounded, so that a focus of exactly 0.2 mm is not a hair wider.
        return SIZES[int(np.searchsorted(_SIZE_LIMITS, round(self.diameter_mm, 9)))]


@dataclass(frozen=True)
class Annotated:
    files: dict[str, Path]
    labels: frozenset[str]
    """Folded. Regions with other labels are no foci."""
    scales: Scales
    notes: tuple[str, ...]

    def scale_of(self, patches: Bag | Result) -> float:
        """The µm/px of an annotated slide. Refuses one whose foci cannot be placed or measured."""
        name = self.files[patches.slide_id].name
        if patches.coords is None or patches.patch_size is None or patches.unit != "px":
            raise InputError(
                f"{name} is in level-0 pixels, but where the patches of {patches.slide_id} lie in "
                "pixels is unknown. Use embeddings with positions; if in µm, add --slides."
            )
        mpp = patches.slide.mpp if patches.slide else self.scales.of(patches.slide_id)
        if mpp is None:
            raise InputError(
                f"The sizes of the foci in {name} need the slide's µm/px. Put the slide in "
                "--slides, or give --mpp."
            )
        return mpp

    def focus_outcomes(self, result: Result) -> list[FocusOutcome]:
        """The slide's foci, the widest first."""
        if result.slide_id not in self.files:
            return []
        mpp, kept = self.scale_of(result), np.count_nonzero(result.votes)
        return [
            FocusOutcome(
                focus.label,
                focus.geometry.centroid.x,
                focus.geometry.centroid.y,
                focus.diameter * mpp / 1000,
                len(focus.rows),
                focus.kept_by,
                focus.chance,
                float(hypergeom.sf(0, result.patches, len(focus.rows), kept)),
            )
            for focus in self._foci(result)
        ]

    def outlined(self, result: Result) -> Array | None:
        """(N,) whether a patch belongs to a focus. None for a slide without annotations."""
        if result.slide_id not in self.files:
            return None
        inside = np.zeros(len(result.clusters), bool)
        for focus in self._foci(result):
            inside[rows_within(result, focus.geometry)] = True
        return inside

    def _foci(self, result: Result) -> list[Focus]:
        origin = result.slide.origin if result.slide else (0, 0)
        drawn = read_annotations(self.files[result.slide_id], origin=origin)
        wanted = tuple(region for region in drawn.regions if folded(region.label) in self.labels)
        return foci(replace(drawn, regions=wanted), result) if wanted else []


def find_annotated(
    folder: Path, cohort: Cohort, labels: Sequence[str], scales: Scales
) -> Annotated:
    """Pair the folder's files with slides, and read each once, before any long work."""
    names = IdIndex(case.slide_id for case in cohort.cases)
    files: dict[str, Path] = {}
    strays = []
    for file in sorted(existing_folder(folder, "annotations").absolute().glob("[!.]*")):
        if not is_annotations(file):
            continue
        if (slide_id := names.find(file.name)) is None:
            strays.append(file.name)
        elif (other := files.setdefault(slide_id, file)) != file:
            raise InputError(f"{other} and {file.name} both annotate {slide_id}. Keep one there.")
    if not files:
        raise InputError(
            f"{folder} holds no annotations named after a slide of the cohort, such as "
            f"{cohort.cases[0].slide_id}.geojson or .xml. Name the folder that does."
        )
    found = {
        folded(region.label): region.label
        for file in files.values()
        for region in read_annotations(file).regions
    }
    wanted = frozenset(map(folded, labels) if labels else found)
    if not wanted <= found.keys() or (not labels and len(found) != 1):
        raise InputError(
            f"The regions in {folder} are labelled {', '.join(sorted(found.values())) or 'nothing'}"
            ". Name each label that marks a focus with --focus."
        )
    notes = [f"Annotations of no slide in the cohort {count_and_first(strays)}."] if strays else []
    return Annotated(files, wanted, scales, tuple(notes))
