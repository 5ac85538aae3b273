"""What a run gives: plain arrays, which need no torch to be shown."""

from dataclasses import dataclass, replace

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.notes import is_warning
from napari_ttis.core.run_inputs import Aspect, RunInputs, same_run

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
class Selection:
    """How the patches were clustered, and which of them each view kept."""

    clusters: Ints
    """(N,) spatial cluster ids; -1 for rows left out by `keep`."""
    subclusters: Ints
    """(N,) sub-cluster ids, unique over the slide; -1 for rows left out by `keep`."""
    appearance: Floats
    """(sub-clusters, 3) principal components of their mean embeddings, which set their colours."""
    views: dict[str, View]

    @property
    def rows(self) -> Ints:
        """The rows that took part."""
        return np.flatnonzero(self.clusters >= 0)

    @property
    def excluded(self) -> Ints:
        """The rows left out by `keep`."""
        return np.flatnonzero(self.clusters < 0)

    @property
    def patches(self) -> int:
        """How many patches took part."""
        return int(np.count_nonzero(self.clusters >= 0))

    @property
    def votes(self) -> Ints:
        """(N,) how many views kept each row."""
        chosen = np.concatenate([view.indices for view in self.views.values()])
        return np.bincount(chosen, minlength=len(self.clusters))

    @property
    def has_stand_ins(self) -> bool:
        return all(view.stand_ins is not None for view in self.views.values())

    def kept_by(self, row: int) -> tuple[str, ...]:
        """The views that kept this row."""
        return tuple(name for name, view in self.views.items() if row in view.indices)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictions:
    """What the model said. Without a model, there are no probabilities and no classes."""

    probabilities: Floats | None
    """(C,) the blend's prediction."""
    baseline: Prediction | None
    """The prediction from all patches."""
    class_names: tuple[str, ...]
    original: Prediction | None = None
    """The blend's prediction before any patch was excluded, if that was run."""
    standing: SplitStatus | None = None
    """Whether the model has seen this slide, if its split was given. `notes` says so too."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation:
    """What is known of each patch. The model's values are NaN for rows left out."""

    attention: Floats | None
    """(N,) the model's raw score for each patch, on all patches."""
    patch_logits: Floats | None
    """(N, C) the model's evidence in each patch."""
    logit_shares: Floats | None = None
    """(N, C) terms that add up to the all-patches logits, if the model has such."""
    class_source: str | None
    """What the class view started from."""
    class_similarity: Floats | None = None
    """(N, class vectors) the cosines at whose highest the class view starts."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Explanation, Predictions, Selection, RunInputs):
    """The outcome of a TTIS run: its inputs, selection, predictions and explanation.

    Per-patch arrays have one row for each row of the bag.

    Attributes
    ----------
    clusters, subclusters : (N,) arrays
        Each patch's spatial cluster and sub-cluster, or -1 if `keep` left it out.
    views : dict
        By name, each view's `indices`, `starts`, `order`, `weight`, `entropy` and `probabilities`.
    probabilities : (C,) array or None
        The blend's prediction, in the order of `class_names`.
    baseline : Prediction or None
        Its `probabilities` are those from all patches.
    attention, patch_logits : (N,) and (N, C) arrays, or None
        The model's score for each patch, and each patch's own logits.
    notes : tuple of str
        What a reader should know of this result.

    Examples
    --------
    >>> result = ttis.run(ttis.Bag(np.eye(10)), settings=ttis.Settings(ratio=0.5))
    >>> len(result.views["centroid"].indices)
    5
    """

    notes: tuple[str, ...]
    device: str
    device_description: str

    def __repr__(self) -> str:
        return f"Result({self.slide_id!r}, {self.patches:,} patches, views={list(self.views)})"

    def with_split_status(self, status: SplitStatus | None) -> "Result":
        if status is None or self.standing is not None:
            return self
        return replace(self, standing=status, notes=(status.note, *self.notes))

    def with_split_status_of(self, earlier: "Result | None") -> "Result":
        """A split status holds for any run of the same checkpoint on the same embeddings."""
        if (
            earlier
            and self.model
            and same_run(self, earlier, Aspect.EMBEDDINGS | Aspect.CHECKPOINT)
        ):
            return self.with_split_status(earlier.standing)
        return self

    @property
    def warnings(self) -> tuple[str, ...]:
        """The notes, less the good news that the slide was held out."""
        return tuple(filter(is_warning, self.notes))

    @property
    def k(self) -> int:
        """The K in use."""
        return self.settings.clusters_for(self.patches)

    @property
    def budget(self) -> int:
        """How many patches each view kept."""
        return self.settings.budget_for(self.patches)
