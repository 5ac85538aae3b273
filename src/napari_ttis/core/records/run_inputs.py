"""What a run is made from, and the one test of whether two runs are the same."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import Flag, auto
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_ttis import __version__
from napari_ttis.core.arrays import Array, Ints, are_equal
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.provenance import (
    ModelInfo,
    SlideInfo,
    Source,
    microns_per_unit,
    same_content,
)
from napari_ttis.core.records.settings import Settings

_FROM_THE_BAG = (
    *("slide_id", "coords", "patch_size", "unit"),
    *("size_source", "correction", "slide", "encoder"),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunInputs:
    """What a run was given, less the features and the weights themselves."""

    slide_id: str
    coords: Array | None
    patch_size: float | None
    unit: str = "px"
    """Of `coords` and `patch_size`, as in the bag."""
    size_source: str | None = None
    correction: Correction | None = None
    slide: SlideInfo | None
    embeddings: Source | None
    encoder: str | None
    bag_fingerprint: str
    model: ModelInfo | None
    class_vectors: ClassVectors | None = None
    settings: Settings
    version: str

    @property
    def rows(self) -> Ints:
        """The rows that take part."""
        raise NotImplementedError

    @property
    def mpp(self) -> float | None:
        """µm per unit of `coords`, if known."""
        return microns_per_unit(self.unit, self.slide)

    @property
    def patch_microns(self) -> float | None:
        """Give the side of a patch in µm, if the scale is known."""
        return self.patch_size and self.mpp and self.patch_size * self.mpp

    @property
    def can_be_overlaid(self) -> bool:
        return self.coords is not None and self.patch_size is not None

    @property
    def input_files(self) -> list[Path]:
        """List the embeddings, the model and the slide, as far as they came from files."""
        sources = [self.embeddings, *(part.source for part in (self.model, self.slide) if part)]
        return [source.path for source in sources if source]

    def input_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(RunInputs)}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PlannedRun(RunInputs):
    """A run that has not been made, to compare with one that has."""

    kept: Ints

    @property
    def rows(self) -> Ints:
        return self.kept

    @classmethod
    def of(
        cls,
        bag: Bag,
        model: ModelInfo | None,
        settings: Settings,
        guidance: ClassVectors | None = None,
        *,
        rows: Ints | None = None,
        fingerprint: str | None = None,
    ) -> Self:
        """Give the bag's `fingerprint` if it is known, since it takes a pass over the features."""
        return cls(
            **{name: getattr(bag, name) for name in _FROM_THE_BAG},
            embeddings=bag.source,
            bag_fingerprint=bag.fingerprint() if fingerprint is None else fingerprint,
            model=model,
            class_vectors=guidance if "class" in settings.views else None,
            settings=settings,
            version=__version__,
            kept=np.arange(len(bag)) if rows is None else rows,
        )


class Aspect(Flag):
    """The ways in which two runs can differ."""

    BAG = auto()
    """The features and their positions, as they were at the run."""
    EMBEDDINGS = auto()
    """The file that they came from."""
    PLACEMENT = auto()
    """The positions and the patch size, as they are now."""
    ROWS = auto()
    CHECKPOINT = auto()
    OPTIONS = auto()
    CLASS_VECTORS = auto()
    CLUSTERING = auto()
    """The K in use, the seed and the number of starts."""
    SETTINGS_BUT_RATIO = auto()
    RATIO = auto()
    DESCRIPTION = auto()
    """What changes no number, but is shown: names, the slide, assumptions and the version."""

    MODEL = CHECKPOINT | OPTIONS
    SETTINGS = SETTINGS_BUT_RATIO | RATIO
    ALL = BAG | EMBEDDINGS | PLACEMENT | ROWS | MODEL | CLASS_VECTORS | SETTINGS | DESCRIPTION


def same_run(one: RunInputs | None, other: RunInputs | None, aspects: Aspect = Aspect.ALL) -> bool:
    """Whether two runs agree in these aspects. Embeddings from no file are not the same file."""
    if one is None or other is None:
        return False
    if Aspect.EMBEDDINGS in aspects and not same_content(one.embeddings, other.embeddings):
        return False
    is_same_model = one.model and other.model and one.model.has_weights_of(other.model)
    if Aspect.CHECKPOINT in aspects and (one.model or other.model) and not is_same_model:
        return False
    return all(are_equal(value(one), value(other)) for a, value in _VALUES.items() if a in aspects)


def _options(run: RunInputs) -> Any:
    # The reference changes numbers too, since the evidence counts from its median.
    model = run.model
    return model and (model.deciding_options, model.threshold, model.reference)


def _class_vectors(run: RunInputs) -> Any:
    if (guidance := run.class_vectors) is None:
        return None
    aligned = guidance.aligned and tuple(vars(guidance.aligned).values())
    return tuple((vars(guidance) | {"aligned": aligned}).values())


def _description(run: RunInputs) -> Any:
    slide, model = run.slide, run.model
    return (
        *(run.slide_id, run.encoder, run.unit, run.size_source, run.correction, run.version),
        slide and (slide.source.fingerprint, slide.mpp, slide.mpp_is_given),
        # A result without a checksum cannot vouch for a large checkpoint.
        model and (replace(model, source=None), model.source and model.source.checksum),
    )


_VALUES: dict[Aspect, Callable[[RunInputs], Any]] = {
    Aspect.BAG: lambda run: run.bag_fingerprint,
    Aspect.PLACEMENT: lambda run: (run.patch_size, run.coords),
    Aspect.ROWS: lambda run: run.rows,
    Aspect.OPTIONS: _options,
    Aspect.CLASS_VECTORS: _class_vectors,
    Aspect.CLUSTERING: lambda run: (
        run.settings.clusters_for(len(run.rows)),
        run.settings.seed,
        run.settings.n_init,
    ),
    Aspect.SETTINGS_BUT_RATIO: lambda run: replace(run.settings, ratio=1),
    Aspect.RATIO: lambda run: run.settings.ratio,
    Aspect.DESCRIPTION: _description,
}
