"""What a run gives: plain arrays, which need no torch to be shown."""

from dataclasses import dataclass, replace

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.correction import Correction
from napari_ttis.core.notes import is_warning
from napari_ttis.core.provenance import ModelInfo, SlideInfo, Source, same_content
from napari_ttis.core.settings import Settings

HELD_OUT, TRAINED_ON, UNKNOWN = "held out", "trained on", "unknown"


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: Floats
    """(C,) class probabilities."""


@dataclass(frozen=True, kw_only=True)
class SplitStatus:
    """What a fold's split file says of a slide."""

    status: str
    """HELD_OUT, TRAINED_ON or UNKNOWN."""
    fold: int
    note: str


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """One view's selection. Without a model, it has no probabilities, entropy or weight."""

    indices: Ints
    """The rows kept, ascending."""
    order: Ints
    """Rows in the order in which a growing ratio adds them, as far as that was worked out."""
    starts: Ints
    """The row at which sampling starts in each sub-cluster."""
    probabilities: Floats | None = None
    entropy: float | None = None
    """Of `probabilities`, in nats."""
    weight: float | None = None
    stand_ins: Ints | None = None
    """(N,) the kept row nearest to each row within its sub-cluster, or -1 if there is none."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A TTIS run. Per-patch arrays have one row for each row of the bag."""

    slide_id: str
    coords: Array | None
    patch_size: float | None

    clusters: Ints
    """(N,) spatial cluster ids; -1 for rows left out by `keep`."""
    subclusters: Ints
    """(N,) sub-cluster ids, unique over the slide; -1 for rows left out by `keep`."""
    appearance: Floats
    """(sub-clusters, 3) principal components of their mean embeddings, which set their colours."""
    views: dict[str, View]

    probabilities: Floats | None
    """(C,) the blend's prediction."""
    baseline: Prediction | None
    """The prediction from all patches."""
    class_names: tuple[str, ...]
    attention: Floats | None
    """(N,) the model's raw score for each patch, on all patches; NaN for rows left out."""
    patch_logits: Floats | None
    """(N, C) the model's evidence in each patch; NaN for rows left out."""
    class_source: str | None
    """What the class view started from."""
    notes: tuple[str, ...]
    """Warnings that change the meaning of the result."""

    settings: Settings
    device: str
    device_description: str
    version: str
    bag_fingerprint: str
    embeddings: Source | None
    encoder: str | None
    model: ModelInfo | None
    slide: SlideInfo | None

    unit: str = "px"
    """Of `coords` and `patch_size`, as in the bag."""
    size_source: str | None = None
    correction: Correction | None = None
    logit_shares: Floats | None = None
    """(N, C) terms that add up to the all-patches logits, if the model has such."""
    class_vectors: ClassVectors | None = None
    class_similarity: Floats | None = None
    """(N, class vectors) the cosines at whose highest the class view starts."""
    original: Prediction | None = None
    """The blend's prediction before any patch was excluded, if that was run."""
    standing: SplitStatus | None = None
    """Whether the model has seen this slide, if its split was given. `notes` says so too."""

    def __repr__(self) -> str:
        return f"Result({self.slide_id!r}, {self.patches:,} patches, views={list(self.views)})"

    def with_split_status(self, standing: SplitStatus | None) -> "Result":
        if standing is None or self.standing is not None:
            return self
        return replace(self, standing=standing, notes=(standing.note, *self.notes))

    def with_split_status_of(self, earlier: "Result | None") -> "Result":
        """A standing holds for any run of the same checkpoint on the same embeddings."""
        if not (earlier and earlier.model and self.model):
            return self
        is_same = same_content(earlier.embeddings, self.embeddings) and same_content(
            earlier.model.source, self.model.source
        )
        return self.with_split_status(earlier.standing if is_same else None)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The notes, less the good news that the slide was held out."""
        return tuple(filter(is_warning, self.notes))

    @property
    def patches(self) -> int:
        """How many patches took part."""
        return int(np.count_nonzero(self.clusters >= 0))

    def kept_by(self, row: int) -> tuple[str, ...]:
        """The views that kept this row."""
        return tuple(name for name, view in self.views.items() if row in view.indices)

    @property
    def votes(self) -> Ints:
        """(N,) how many views kept each row."""
        chosen = np.concatenate([view.indices for view in self.views.values()])
        return np.bincount(chosen, minlength=len(self.clusters))

    @property
    def excluded(self) -> Ints:
        """The rows left out by `keep`."""
        return np.flatnonzero(self.clusters < 0)

    @property
    def has_stand_ins(self) -> bool:
        return all(view.stand_ins is not None for view in self.views.values())

    @property
    def mpp(self) -> float | None:
        """µm per unit of `coords`, if known."""
        return 1.0 if self.unit == "µm" else self.slide.mpp if self.slide else None

    @property
    def can_be_overlaid(self) -> bool:
        return self.coords is not None and self.patch_size is not None

    @property
    def k(self) -> int:
        """The K in use."""
        return self.settings.clusters_for(self.patches)

    @property
    def budget(self) -> int:
        """How many patches each view kept."""
        return self.settings.budget_for(self.patches)
