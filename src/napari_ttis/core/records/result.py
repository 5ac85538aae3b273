"""What a run gives: plain arrays, which need no torch to be shown."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.blending import Blending
from napari_ttis.core.model.tasks import Task
from napari_ttis.core.records.columns import patch_columns
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.headline import headline
from napari_ttis.core.records.hotspots import Hotspot, HotspotTest, Rows, hotspots
from napari_ttis.core.records.notes import NoteKind, has, is_warning, without
from napari_ttis.core.records.patient import Patient
from napari_ttis.core.records.prediction import Prediction, blend_of
from napari_ttis.core.records.run_inputs import Aspect, RunInputs, same_run
from napari_ttis.core.records.tissue_types import PatchTypes
from napari_ttis.core.words import counted

if TYPE_CHECKING:
    from pandas import DataFrame

HELD_OUT, TRAINED_ON, UNKNOWN = "held out", "trained on", "unknown"
BLEND, ALL_PATCHES = "blend", "all patches"
"""With the views' own names, these say whose a prediction is."""
OVERALL_PREDICTIONS = ("blend", "baseline", "original", "original_baseline")
"""The fields of a result that hold a prediction. Each view holds one more."""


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
    """One view's selection. Without a model, it has no prediction or weight."""

    indices: Ints
    """The rows kept, ascending."""
    order: Ints
    """Rows in the order in which a growing ratio adds them, as far as that was worked out.

    A what-if leaves this and `starts` as they were, with the rows that it took out.
    """
    starts: Ints
    """The row at which sampling starts in each sub-cluster."""
    prediction: Prediction | None = None
    weight: float | None = None

    @property
    def probabilities(self) -> Floats | None:
        return None if self.prediction is None else self.prediction.probabilities

    @property
    def value(self) -> float | None:
        return None if self.prediction is None else self.prediction.value

    @property
    def entropy(self) -> float | None:
        """Give the entropy of `probabilities`, in nats."""
        if self.prediction is None or not self.prediction.task.has_classes:
            return None
        return self.prediction.task.uncertainty(self.prediction.output)

    def evidence(self, for_class: str | int | None = None) -> Floats:
        """Give each patch's evidence in this view's prediction, by default for its own class."""
        if self.prediction is None:
            raise InputError("This result was run without a model, so it has no evidence.")
        return self.prediction.evidence(for_class)


def with_predictions(
    views: dict[str, View], predictions: list[Prediction], output: Floats
) -> tuple[dict[str, View], Prediction]:
    """Give weighted views with these predictions, and their blend, which has this output."""
    pairs = zip(views.items(), predictions, strict=True)
    predicted = {name: replace(view, prediction=own) for (name, view), own in pairs}
    return predicted, blend_of(predictions, [view.weight or 0 for view in views.values()], output)


@dataclass(frozen=True, kw_only=True, eq=False)
class HeldClusters:
    """The clusters of the run that a what-if started from, with the patches that it took out."""

    clusters: Ints
    subclusters: Ints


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
        """Give the clusters as they were made, before any what-if."""
        return self.held or self

    @property
    def sampled_from(self) -> Array:
        """Tell for each row whether the views could choose it, before any what-if."""
        return self.clustered.clusters >= 0

    @property
    def rows(self) -> Ints:
        """List the rows that took part."""
        return np.flatnonzero(self.clusters >= 0)

    @property
    def excluded(self) -> Ints:
        """List the rows that `keep` or a what-if left out."""
        return np.flatnonzero(self.clusters < 0)

    @property
    def patches(self) -> int:
        """Count the patches that took part."""
        return int(np.count_nonzero(self.clusters >= 0))

    @property
    def votes(self) -> Ints:
        """Count, for each row, the views that kept it."""
        chosen = np.concatenate([view.indices for view in self.views.values()])
        return np.bincount(chosen, minlength=len(self.clusters))

    def kept_by(self, row: int) -> tuple[str, ...]:
        """Name the views that kept this row."""
        ends = {
            name: view.indices.searchsorted([row, row + 1]) for name, view in self.views.items()
        }
        return tuple(name for name, (first, last) in ends.items() if first < last)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictions:
    """What the model said. Without a model, there are no predictions and no classes."""

    blend: Prediction | None
    """The prediction of TTIS, from the views together."""
    baseline: Prediction | None
    """The prediction from all patches."""
    original: Prediction | None = None
    """The blend's prediction before any patch was excluded, if that was run."""
    original_baseline: Prediction | None = None
    """The prediction from all patches before any was excluded."""
    seeds: dict[int, Floats] | None = None
    """The blend's probabilities by seed, its own first, if others were tried."""
    split_status: SplitStatus | None = None
    """Whether the model has seen this slide, if that is known. `notes` says so too."""
    patient: Patient | None = None
    """The prediction from this slide with the patient's others, if there are any."""

    @property
    def probabilities(self) -> Floats | None:
        """Give the blend's (C,) class probabilities."""
        return None if self.blend is None else self.blend.probabilities

    @property
    def value(self) -> float | None:
        """Give the blend's risk or value, if the model gives one in place of probabilities."""
        return None if self.blend is None else self.blend.value

    @property
    def has_classes(self) -> bool:
        """Tell whether it was run with a classifier."""
        return self.blend is not None and self.blend.task.has_classes

    @property
    def class_names(self) -> tuple[str, ...]:
        return () if self.blend is None else self.blend.task.class_names

    @property
    def task(self) -> Task:
        return self._blend.task

    @property
    def patch_logits(self) -> Floats | None:
        """Give each patch's own (N, C) logits, from the pass over all patches."""
        return None if self.baseline is None else self.baseline.patch_logits

    @property
    def explained(self) -> Prediction | None:
        """Give the prediction whose evidence is shown by default, if any has evidence.

        It is the blend. An older result has evidence only for the prediction from all patches.
        """
        is_to_come = self.blend is not None and self.blend.needs_attribution
        candidates = () if is_to_come else (self.blend, self.baseline)
        return next((each for each in candidates if each and each.evidence_method), None)

    @property
    def whose_is_explained(self) -> str:
        return ALL_PATCHES if self.predates_blend_evidence else BLEND

    @property
    def predates_blend_evidence(self) -> bool:
        """Tell whether it is from a version that explained only all patches' prediction."""
        return self.baseline is not None and self.explained is self.baseline

    def class_index(self) -> int:
        """Give the number of the class that the blend predicts, which pictures lead with."""
        return self._blend.class_index

    @property
    def _blend(self) -> Prediction:
        if self.blend is None:
            raise InputError("This result was run without a model, so it has no classes.")
        return self.blend


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation:
    """What is known of each patch. The model's values are NaN for rows left out."""

    attention: Floats | None
    """(N,) the model's raw score for each patch, on all patches."""
    decisive: DecisiveSet | None = None
    """None unless it was sought."""
    hotspot_tests: dict[Rows, HotspotTest] = field(default_factory=dict)
    """By the hotspot's rows, so that a test never stands for other patches than it removed."""
    deletion: DeletionCurve | None = None
    """The deletion test of the evidence, if it was made."""
    scores: dict[str, Floats] = field(default_factory=dict)
    """The user's own (N,) values by name; NaN for a patch that has none."""
    tissue_types: PatchTypes | None = None
    """If the result's folder has types. They are saved there, and not with the result."""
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
        By name, each view's `indices`, `starts`, `order`, `weight`, `entropy`, `probabilities`
        and `evidence()`.
    probabilities : (C,) array or None
        Those of the blend, in the order of `class_names`.
    value : float or None
        The blend's risk or value, from a survival or regression model. It then has no
        `probabilities`, and its `class_names` are the two sides for which evidence can speak.
    blend, baseline : Prediction or None
        The prediction of TTIS, and that from all patches. Each has `probabilities` or
        `value`, and `evidence()`.
    attention, patch_logits : (N,) and (N, C) arrays, or None
        The model's score for each patch, and each patch's own logits.
    original, original_baseline : Prediction or None
        After `what_if`, the blend and all patches as they were before it.
    decisive : DecisiveSet or None
        The fewest `rows` found whose removal changes the class, and the `probabilities` then.
    deletion : DeletionCurve or None
        The deletion test of the evidence, if `run` was asked for it.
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

    def __repr__(self) -> str:
        words = headline(self).replace("\xa0", " ")
        return f"Result({self.slide_id!r}, {counted(self.patches, 'patch')}: {words})"

    def _repr_html_(self) -> str:
        # The one import from above `core`. It happens only in a notebook.
        from napari_ttis.wording.card import as_html

        return as_html(self)

    def to_dataframe(self) -> "DataFrame":
        """Give one row for each patch, in the bag's order, with the columns of the CSV export."""
        from pandas import DataFrame  # slow to import

        return DataFrame(patch_columns(self))

    def evidence(self, for_class: str | int | None = None) -> Floats:
        """Say how much each patch speaks for a class, in the blend that `probabilities` gives.

        Parameters
        ----------
        for_class : str or int, optional
            A class's name or number. By default, the predicted class. For a risk or a value it is
            "higher", as by default, or "lower".

        Returns
        -------
        (N,) array
            Each patch's part of the class's logit less the mean of the other logits: with two
            classes, of the log-odds. It is the weighted sum of the views' evidence: 0 where no view
            kept the patch, and NaN for excluded rows. `evidence_method` names the method.

        Raises
        ------
        InputError
            If there is no such class, or the result has no evidence.
        """
        index = self._blend.index_of(for_class)
        if self.predates_blend_evidence:
            raise InputError(
                "An earlier version saved this result, with evidence only for the prediction from "
                "all patches. Use result.baseline.evidence(), or run it again."
            )
        return self._blend.evidence(index)

    @property
    def evidence_method(self) -> str | None:
        """Say how `evidence` is worked out, or give None if there is none."""
        return None if self.blend is None else self.blend.evidence_method

    def hotspots(self, for_class: str | int | None = None) -> "DataFrame":
        """List the spots that hold most of the blend's evidence for a class, strongest first.

        Parameters
        ----------
        for_class : str or int, optional
            A class's name or number. By default, the predicted class.

        Returns
        -------
        DataFrame
            `row`, `x` and `y` are a hotspot's strongest patch and its top-left corner, and `share`
            is the hotspot's part of the evidence. `without` and `alone` are the value, or the
            class's probability, when its patches are removed, and when only they are left. They
            are NaN if it was not tested, as only those of the predicted class and the runner-up's
            large ones are.

        Raises
        ------
        InputError
            If there is no such class, or the result has no evidence or no positions.
        """
        from pandas import DataFrame  # slow to import

        index, lines = self._blend.index_of(for_class), []
        for spot in self._hotspots(index):
            assert self.coords is not None
            effects = self.task.number(np.array(spot.test), index) if spot.test else [np.nan] * 2
            lines.append((spot.row, *self.coords[spot.row].tolist(), spot.share, *effects))
        return DataFrame(lines, columns=["row", "x", "y", "share", "without", "alone"])

    def hotspot_rows(self, for_class: str | int | None = None) -> list[Ints]:
        """Give the rows of each hotspot's patches, in the order of `hotspots`."""
        return [np.array(spot.rows) for spot in self._hotspots(self._blend.index_of(for_class))]

    def _hotspots(self, class_index: int) -> list[Hotspot]:
        self.evidence(class_index)  # which says why, if the blend has none
        if not self.can_be_overlaid:
            raise InputError("Hotspots need the patches' positions and size, which are not known.")
        return hotspots(self, class_index)

    @property
    def predictions(self) -> dict[str, Prediction]:
        """Give the blend, the prediction from all patches and each view's, by whose they are."""
        found = {BLEND: self.blend, ALL_PATCHES: self.baseline}
        found |= {name: view.prediction for name, view in self.views.items()}
        return {whose: each for whose, each in found.items() if each is not None}

    def with_class_names(self, names: tuple[str, ...]) -> "Result":
        """Give the result with its classes renamed in the model and in every prediction."""
        assert self.model is not None
        model = replace(self.model, class_names=names)

        def renamed(prediction: Prediction | None) -> Any:
            return None if prediction is None else replace(prediction, task=model.task)

        views = {n: replace(v, prediction=renamed(v.prediction)) for n, v in self.views.items()}
        overall = {name: renamed(getattr(self, name)) for name in OVERALL_PREDICTIONS}
        deletion = self.deletion and replace(self.deletion, task=model.task)
        return replace(self, model=model, views=views, deletion=deletion, **overall)

    def with_split_status(self, status: SplitStatus | None) -> "Result":
        """Add what a split says, unless the checkpoint knows the slide from its training."""
        own = self.split_status
        if status is None or (own is not None and own.fold is not None):
            return self
        if own is not None and status.status != TRAINED_ON:
            status = replace(own, fold=status.fold)
        others = without(self.notes, NoteKind.IN_CHECKPOINT)
        return replace(self, split_status=status, notes=(status.note, *others))

    def with_split_status_of(self, earlier: "Result | None") -> "Result":
        """Take over the status from an earlier run of the same checkpoint and embeddings."""
        if (
            earlier
            and self.model
            and same_run(self, earlier, Aspect.EMBEDDINGS | Aspect.CHECKPOINT)
        ):
            return self.with_split_status(earlier.split_status)
        return self

    @property
    def warnings(self) -> tuple[str, ...]:
        """Give the notes that may change what the result means."""
        return tuple(filter(is_warning, self.notes))

    @property
    def blending(self) -> Blending:
        """Give the temperature, and the settings' calibration if the run found that it holds."""
        is_calibrated = has(self.notes, NoteKind.CALIBRATED)
        calibration = self.settings.calibration if is_calibrated else None
        return Blending(self.settings.temperature, calibration)

    @property
    def k(self) -> int:
        """Give the K in use."""
        return self.settings.clusters_for(int(self.sampled_from.sum()))

    @property
    def budget(self) -> int:
        """Count the patches that each view kept, before any what-if."""
        return self.settings.budget_for(int(self.sampled_from.sum()))
