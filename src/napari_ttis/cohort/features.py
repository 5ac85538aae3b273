"""Check that a cohort's embeddings can be read, and that they go together."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from napari_ttis.cohort.read_ahead import read_ahead, readers_for
from napari_ttis.cohort.targets import LabelledSlide
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.encoder_names import are_different
from napari_ttis.core.model.mismatch import Extraction, cohort_mismatches, refuse_mismatches
from napari_ttis.core.progress import report
from napari_ttis.core.records.bag import Bag
from napari_ttis.io.embeddings import read_embeddings

_FAULTS_SHOWN = 10


class Features:
    """Read every file once, to name all the bad ones, and say what their features share."""

    def __init__(
        self,
        cases: Sequence[LabelledSlide],
        *,
        read: Callable[[Path], Bag] = read_embeddings,
        allow_mismatch: bool = False,
        microns_of: Callable[[Bag], float | None] = lambda bag: bag.patch_microns,
    ) -> None:
        def attempt(file: Path) -> Bag | str:
            try:
                return read(file)
            except InputError as error:
                return str(error)

        widths: dict[int, Path] = {}
        encoders: dict[str, Path] = {}
        sides: list[tuple[float, str]] = []
        self.checksums: list[str] = []
        self.patches: dict[str, int] = {}
        faults, files = [], [case.file for case in cases]
        with closing(read_ahead(attempt, files, readers_for(files))) as bags:
            for done, (case, bag) in enumerate(zip(cases, bags, strict=True)):
                report(done / len(cases))
                if isinstance(bag, str):
                    faults.append(f"{case.slide_id}: {bag}")
                    continue
                widths.setdefault(bag.features.shape[1], case.file)
                if bag.encoder and all(are_different(bag.encoder, known) for known in encoders):
                    encoders[bag.encoder] = case.file
                if (microns := microns_of(bag)) is not None:
                    sides.append((microns, case.slide_id))
                self.checksums.append(bag.checksum())
                self.patches[case.slide_id] = len(bag)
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
