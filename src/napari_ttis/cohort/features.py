"""The embeddings of the slides that a model trains on."""

import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from napari_ttis.cohort.labels import LabelledSlide
from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.encoder_names import are_different
from napari_ttis.core.model.mismatch import Extraction, cohort_mismatches, refuse_mismatches
from napari_ttis.core.progress import report
from napari_ttis.core.records.bag import Bag
from napari_ttis.io.embeddings import read_embeddings

_SHARE_OF_MEMORY = 0.5
_FAULTS_SHOWN = 10


class Features:
    """Reads every file once, to name all the bad ones, and keeps as many as memory allows."""

    def __init__(
        self,
        cases: Sequence[LabelledSlide],
        *,
        keep: bool = True,
        allow_mismatch: bool = False,
        microns_of: Callable[[Bag], float | None] = lambda bag: bag.patch_microns,
    ) -> None:
        self._kept: dict[Path, Floats] = {}
        # Asked anew for each file, since other workers on this machine are filling it too.
        reserve = psutil.virtual_memory().available * (1 - _SHARE_OF_MEMORY)
        widths: dict[int, Path] = {}
        encoders: dict[str, Path] = {}
        sides: list[tuple[float, str]] = []
        self.checksums: list[str] = []
        """Of the slides' features, if these are kept for training."""
        faults = []
        for done, case in enumerate(cases):
            report(done / len(cases))
            try:
                bag = read_embeddings(case.file)
            except InputError as error:
                faults.append(f"{case.slide_id}: {error}")
                continue
            widths.setdefault(bag.features.shape[1], case.file)
            if bag.encoder and all(are_different(bag.encoder, known) for known in encoders):
                encoders[bag.encoder] = case.file
            if (microns := microns_of(bag)) is not None:
                sides.append((microns, case.slide_id))
            if keep:
                self.checksums.append(bag.checksum())
            if keep and psutil.virtual_memory().available > reserve:
                self._kept[case.file] = bag.features
        if faults:
            raise InputError(
                f"{len(faults):,} of {len(cases):,} slides cannot be read. Mend them, or take them "
                "out of the label table.\n  " + "\n  ".join(faults[:_FAULTS_SHOWN])
            )
        for kinds in (
            [f"{file.name} has {width} features per patch" for width, file in widths.items()],
            [f"{file.name} is from {encoder}" for encoder, file in encoders.items()],
        ):
            if len(kinds) > 1:
                raise InputError(f"{kinds[0]}, but {kinds[1]}. Use one encoder for all slides.")
        self.width = next(iter(widths))
        self.encoder = next(iter(encoders), None)
        self.mismatches: list[str] = []
        if sides:
            ends = (Extraction(name, None, side) for side, name in (min(sides), max(sides)))
            self.mismatches = cohort_mismatches(*ends)
        refuse_mismatches(self.mismatches, allow_mismatch)
        self.patch_microns: float | None = None
        if sides and not self.mismatches:
            self.patch_microns = statistics.median_low(side for side, _ in sides)

    def of(self, case: LabelledSlide) -> Floats:
        kept = self._kept.get(case.file)
        return read_embeddings(case.file).features if kept is None else kept
