"""What a run gives: plain arrays, which need no torch to be shown."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.blending import decision_scores
from napari_ttis.core.errors import InputError
from napari_ttis.core.notes import NoteKind, is_warning, without
from napari_ttis.core.run_inputs import Aspect, RunInputs, same_run

if TYPE_CHECKING:
    from pandas import DataFrame

HELD_OUT, TRAINED_ON, UNKNOWN = "held out", "trained on", "unknown"
EXACT, GRADIENTS = "exact share of the logit", "integrated gradients"
OWN_LOGIT = "each patch's own logit"


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: Floats
    """(C,) class probabilities."""


@dataclass(frozen=True, kw_only=True)
class SplitStatus:
    """What a fold's split file, or the checkpoint itself, says of a slide."""

    status: str
    """HELD_OUT, TRAINED_ON or UNKNOWN."""
    fold: int | None
    """None if no split was given."""
    note: str


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """One view's selection. Without a model, it has no probabilities, entropy or weight."""

    indices: Ints
    """The rows kept, ascending."""
    order: Ints
    """Rows in the order in which a growing ratio adds them, as far as that was worked out.

    A what-if leaves this and `starts` as they were, with the rows that it took out.
    """
    starts: Ints
    """The row at which sampling starts in each sub-cluster."""
    probabilities: Floats | None = None
    entropy: float | None = None
    """Of `probabilities`, in nats."""
    weight: float | None = None
    stand_ins: Ints | None = None
    """(N,) the kept row nearest to each row within its sub-cluster, or -1 if there is none."""


@dataclass(frozen=True, kw_only=True, eq=False)
class HeldClusters:
    """The clusters of the run that a what-if started from, with the patches that it took out."""

    clusters: Ints
    subclusters: Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class Attribution:
    """Integrated gradients of each logit less the first."""

    shares: Floats
    """(N, C) terms that add up to the change from `start` to the bag's own."""
    start: Floats
    """(C,) for a bag in which every patch is the mean embedding."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DecisiveSet:
    """The fewest patches found whose removal changes the blend's class."""

    rows: Ints
    """Empty if none of the removals that were tried does."""
    probabilities: Floats
    """(C,) the blend's prediction without them."""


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
    held: HeldClusters | None = None
    """Set by a what-if."""

    @property
    def clustered(self) -> "Selection | HeldClusters":
        """The clusters as they were made, before any what-if."""
        return self.held or self

    @property
    def sampled_from(self) -> Array:
        """(N,) whether the views could choose a row: those that took part before any what-if."""
        return self.clustered.clusters >= 0

    @property
    def rows(self) -> Ints:
        """The rows that took part."""
        return np.flatnonzero(self.clusters >= 0)

    @property
    def excluded(self) -> Ints:
        """The rows left out by `keep`, or by a what-if."""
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
    original_baseline: Prediction | None = None
    """The prediction from all patches before any was excluded."""
    seeds: dict[int, Floats] | None = None
    """The blend's probabilities by seed, its own first, if others were tried."""
    standing: SplitStatus | None = None
    """Whether the model has seen this slide, if that is known. `notes` says so too."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation:
    """What is known of each patch. The model's values are NaN for rows left out."""

    attention: Floats | None
    """(N,) the model's raw score for each patch, on all patches."""
    patch_logits: Floats | None
    """(N, C) the model's evidence in each patch."""
    logit_shares: Floats | None = None
    """(N, C) terms that add up to the all-patches logits, if the model has such."""
    attribution: Attribution | None = None
    """For a model without `logit_shares`."""
    evidence_is_left_out: bool = False
    """Whether `attribution` is still to be worked out."""
    decisive: DecisiveSet | None = None
    """None unless it was sought."""
    scores: dict[str, Floats] = field(default_factory=dict)
    """The user's own (N,) values by name; NaN for a patch that has none."""
    unfamiliarity: Floats | None = None
    """(N,) if the model's training domain is known. 99 % of its patches stay under 1."""
    mean_embedding: Floats | None = None
    """(D,) of the patches that were sampled from, which places the slide among others."""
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
    original, original_baseline : Prediction or None
        After `what_if`, the blend and all patches as they were before it.
    decisive : DecisiveSet or None
        The fewest `rows` found whose removal changes the class, and the `probabilities` then.
    seeds : dict or None
        The blend's probabilities by seed, if `run` was asked for several.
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
    other: "Result | None" = None
    """A second model's result on this slide, while the two are compared. It is not saved."""

    # These three are put into words and tables further up, which loads only when they are called.
    def __repr__(self) -> str:
        from napari_ttis.overlay.card import as_line

        return as_line(self)

    def _repr_html_(self) -> str:
        from napari_ttis.overlay.card import as_html

        return as_html(self)

    def to_dataframe(self) -> "DataFrame":
        """One row for each patch, in the bag's order, with the columns of the CSV export."""
        from napari_ttis.figures.exports.measurements import as_dataframe

        return as_dataframe(self)

    def evidence(self, for_class: str | int | None = None) -> Floats:
        """How much each patch speaks for a class, in the prediction from all patches.

        Parameters
        ----------
        for_class : str or int, optional
            A class's name or number. By default, the predicted class.

        Returns
        -------
        (N,) array
            Each patch's part of the class's logit less the mean of the other logits: with two
            classes, of the log-odds. NaN for excluded rows. `evidence_method` names the method.

        Raises
        ------
        InputError
            If there is no such class, or the result has no evidence.
        """
        index, values = self.class_index(for_class), self._evidence[1]
        if values is None:
            reason = "its model gives neither gradients nor per-patch logits"
            if self.evidence_is_left_out:
                reason = "it was left out. Run it with evidence=True"
            raise InputError(f"This result has no evidence: {reason}.")
        return margins(values, index)

    @property
    def evidence_method(self) -> str | None:
        """How `evidence` was worked out; None if there is none."""
        method, values = self._evidence
        return None if values is None else method

    @property
    def evidence_is_due(self) -> bool:
        """Whether passes of its model would give it evidence, or better than an old file's."""
        is_settled = self.logit_shares is not None or self.attribution is not None
        return not (self.model is None or is_settled or NoteKind.NO_GRADIENTS() in self.notes)

    @property
    def _evidence(self) -> tuple[str, Floats | None]:
        if self.logit_shares is not None:
            return EXACT, self.logit_shares
        if self.attribution is not None:
            return GRADIENTS, self.attribution.shares
        return OWN_LOGIT, None if self.evidence_is_left_out else self.patch_logits

    def class_index(self, of: str | int | None = None) -> int:
        """The number of a class; by default, of the predicted one."""
        if self.probabilities is None:
            raise InputError("This result was run without a model, so it has no classes.")
        return class_index(self.class_names, self._decision_scores(self.probabilities), of)

    def predicted(self, probabilities: Floats) -> Any:
        """Give the number of the class that its model predicts at (..., C) probabilities."""
        return self._decision_scores(probabilities).argmax(axis=-1)

    def _decision_scores(self, probabilities: Floats) -> Floats:
        return decision_scores(probabilities, self.model.threshold if self.model else None)

    def with_split_status(self, status: SplitStatus | None) -> "Result":
        """Add what a split says, unless the checkpoint knows the slide from its training."""
        own = self.standing
        if status is None or (own is not None and own.fold is not None):
            return self
        if own is not None and status.status != TRAINED_ON:
            status = replace(own, fold=status.fold)
        others = without(self.notes, NoteKind.IN_CHECKPOINT)
        return replace(self, standing=status, notes=(status.note, *others))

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
        """The notes that may change what the result means."""
        return tuple(filter(is_warning, self.notes))

    @property
    def k(self) -> int:
        """The K in use."""
        return self.settings.clusters_for(int(self.sampled_from.sum()))

    @property
    def budget(self) -> int:
        """How many patches each view kept, before any what-if."""
        return self.settings.budget_for(int(self.sampled_from.sum()))


def margins(values: Floats, index: int) -> Floats:
    """(N,) one class's column of (N, C) values, less the mean of the others."""
    return values[:, index] - np.delete(values, index, axis=1).mean(axis=1, dtype=np.float64)


def class_index(names: tuple[str, ...], scores: Floats, of: str | int | None) -> int:
    """The number of a class that is given by its name or number; for None, the highest scoring."""
    if of is None:
        return int(scores.argmax())
    if isinstance(of, str) and of in names:
        return names.index(of)
    if isinstance(of, Integral) and not isinstance(of, bool) and 0 <= int(of) < len(names):
        return int(of)
    raise InputError(
        f"There is no class {of!r}. Give one of {', '.join(names)}, or a number from 0 to "
        f"{len(names) - 1}."
    )
