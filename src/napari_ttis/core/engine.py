"""The engine: a bag and a model kept ready on a device, and TTIS from end to end on them."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.devices import (
    CPU,
    choose_device,
    is_interruption,
    is_out_of_memory,
    on_device,
)
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.backend import Backend
from napari_ttis.core.method.batched.backend import BatchedBackend
from napari_ttis.core.method.blending import Blending
from napari_ttis.core.method.class_scores import class_similarity
from napari_ttis.core.method.clustering import spatial_clusters, subclusters_of
from napari_ttis.core.method.cpu.backend import CpuBackend
from napari_ttis.core.method.groups import Groups
from napari_ttis.core.method.selection import select_views
from napari_ttis.core.method.starts import StartingScores, starting_scores
from napari_ttis.core.model.domain import Domain
from napari_ttis.core.model.inference import Blend, Inference
from napari_ttis.core.model.mismatch import Allowed, model_mismatches, refuse_mismatches
from napari_ttis.core.model.own_model import describe, module_of
from napari_ttis.core.model.positions import positions_for
from napari_ttis.core.model.quantities import inference_for
from napari_ttis.core.progress import Progress, stage
from napari_ttis.core.records.bag import Bag, as_mask, part_of
from napari_ttis.core.records.class_vectors import as_class_vectors
from napari_ttis.core.records.notes import NoteKind, has
from napari_ttis.core.records.prediction import Attribution, Prediction
from napari_ttis.core.records.result import TRAINED_ON, Result, SplitStatus, View, with_predictions
from napari_ttis.core.records.run_inputs import Aspect, PlannedRun, same_run
from napari_ttis.core.records.settings import Settings

_Outcome = TypeVar("_Outcome")


class _Loaded(NamedTuple):
    """What the engine holds on its device."""

    backend: Backend
    inference: Inference | None
    mean_embedding: Floats
    unfamiliarity: Floats | None


class Engine:
    """Runs TTIS on one bag with one model, and keeps the model's pass for further runs.

    `run` gives the prediction as soon as it can. The functions in `core.explaining` then question
    a result with the engine that made it, and `completion` there says what it still lacks.
    """

    def __init__(
        self,
        bag: Bag,
        model: torch.nn.Module | None,
        *,
        device: str | torch.device = "auto",
        guidance: Any = None,
        keep: Any = None,
        allow_mismatch: Allowed = False,
    ) -> None:
        self._bag, self._model = bag, model
        self._mismatches: list[str] = []
        if model is not None:
            info = describe(model)
            info.check_width(bag.features.shape[1], bag.name)
            self._mismatches = model_mismatches(info, bag.encoder, bag.patch_microns)
        self._device, self._device_description = choose_device(device)
        self._is_auto = str(device).strip().lower() == "auto"
        self.rows, self._kept = _kept_part(bag, keep)
        self._positions = positions_for(model, self._kept)

        self._guidance = as_class_vectors(guidance)
        self._similarity: Floats | None = None
        self._guidance_notes: tuple[str, ...] = ()
        if self._guidance is not None:
            self._similarity, self._guidance_notes = class_similarity(bag, self._guidance)
        refuse_mismatches([*self._mismatches, *self._guidance_notes], allow_mismatch)

        self._fingerprint, checksum = bag.fingerprint_and_checksum()
        own = module_of(model)
        self._domain: Domain | None = getattr(own, "training_domain", None)
        self._split_status: SplitStatus | None = None
        seen = getattr(own, "training_slides", None)
        if seen is not None and seen.includes(bag.slide_id, checksum):
            note = NoteKind.IN_CHECKPOINT()
            self._split_status = SplitStatus(status=TRAINED_ON, fold=None, note=note)

        self.fell_back = False
        """Whether the device ran out of memory, so that the CPU has taken over."""
        self.runs_by_seed: dict[int, Result] = {}
        """The runs with other seeds, whose clusters serve any other ratio."""
        self._loaded: _Loaded | None = None
        self._attribution: Attribution | None = None

    @staticmethod
    def backend_for(features: torch.Tensor) -> Backend:
        """Choose the code that clusters and samples on the features' device."""
        if features.device == CPU:
            return CpuBackend(features.numpy())
        return BatchedBackend(features)

    def run(
        self, settings: Settings, *, reuse: Result | None = None, progress: Progress | None = None
    ) -> Result:
        """Cluster, sample and blend. What still holds of `reuse` is taken over."""
        return self._on_any_device(lambda: self._run(settings, reuse, progress))

    def passes(
        self, name: str, progress: Progress | None, work: Callable[[Inference], _Outcome]
    ) -> _Outcome:
        """Make further passes of the model, as a stage of this name."""

        def attempt() -> _Outcome:
            inference = self._load(progress).inference
            assert inference is not None
            with stage(progress, name):
                return work(inference)

        return self._on_any_device(attempt)

    def whole_output(self, progress: Progress | None = None) -> Floats | None:
        """Give the model's output from all of `rows`, or None without a model."""
        inference = self._on_any_device(lambda: self._load(progress)).inference
        return None if inference is None else inference.whole.output

    def predict(self, rows: Ints) -> Floats:
        """Give the model's output from some of `rows`, which ascend."""
        inference = self._load(None).inference
        assert inference is not None
        return inference.predict(self.among_kept(rows))

    def blend(
        self, inference: Inference, views: dict[str, View], blending: Blending, rows: Ints
    ) -> tuple[dict[str, View], Prediction]:
        """Give the views with their predictions and weights, and the prediction of their blend.

        `rows` are those that are not excluded.
        """
        found = self._blend(inference, views, blending, with_shares=True)
        weighted = {
            name: replace(view, weight=weight)
            for (name, view), weight in zip(views.items(), found.weights, strict=True)
        }
        predictions = [
            Prediction(
                inference.info.task,
                output,
                logit_shares=self._of_view(shares, view, rows),
                needs_attribution=shares is None,
            )
            for view, output, shares in zip(
                views.values(), found.each, found.logit_shares, strict=True
            )
        ]
        return with_predictions(weighted, predictions, found.output)

    def blend_output(
        self, inference: Inference, views: dict[str, View], blending: Blending
    ) -> Floats:
        """Give the output of the views' blend alone, which is quicker."""
        return self._blend(inference, views, blending, with_shares=False).output

    def baseline(self, inference: Inference, rows: Ints) -> tuple[Prediction, Floats | None]:
        """Give the prediction from all of these rows, and their (N,) attention."""
        reading = inference.read(self.among_kept(rows))
        attribution = self._attribution if len(rows) == len(self.rows) else None
        prediction = Prediction(
            inference.info.task,
            reading.output.copy(),
            patch_logits=self._spread(reading.patch_logits, np.nan, rows),
            logit_shares=self._spread(reading.logit_shares, np.nan, rows),
            attribution=attribution,
            needs_attribution=reading.logit_shares is None and attribution is None,
        )
        return prediction, self._spread(reading.scores, np.nan, rows)

    def attributed_baseline(
        self, baseline: Prediction, rows: Ints, progress: Progress | None
    ) -> Prediction:
        """Give the prediction from all of these rows with its pass attributed."""
        found = self.passes(
            "Weighing the evidence of all patches",
            progress,
            lambda inference: self._attribute(inference, rows),
        )
        return replace(baseline, attribution=found, needs_attribution=False)

    def attributed_view(self, inference: Inference, view: View, rows: Ints) -> Prediction:
        """Give a view's prediction with its pass attributed, or else with its own patch logits."""
        assert view.prediction is not None
        prediction = replace(view.prediction, needs_attribution=False)
        if (found := self._attribute(inference, view.indices)) is not None:
            shares = self._of_view(found.shares[view.indices], view, rows)
            return replace(prediction, attribution=replace(found, shares=shares))
        own_logits = inference.read(self.among_kept(view.indices)).patch_logits
        return replace(prediction, patch_logits=self._of_view(own_logits, view, rows))

    def among_kept(self, rows: Ints) -> Ints:
        """Number some of the bag's rows as the model knows them, which sees only `rows`."""
        return rows if self._kept is self._bag else np.searchsorted(self.rows, rows)

    def _run(self, settings: Settings, reuse: Result | None, progress: Progress | None) -> Result:
        if reuse is not None and reuse.held is not None:
            reuse = replace(reuse, **vars(reuse.held), held=None)
        planned = self._planned(settings, None)
        has_clusters = same_run(planned, reuse, Aspect.BAG | Aspect.ROWS | Aspect.CLUSTERING)
        clustered = reuse if has_clusters else None
        if clustered is not None:
            clusters, subclusters = clustered.clusters[self.rows], clustered.subclusters[self.rows]
        else:
            clusters, subclusters = self._cluster(settings, progress)
        backend, inference, mean_embedding, unfamiliarity = self._load(progress)
        attributed = reuse if inference and self._has_this_pass(reuse, inference) else None
        if inference is not None and self._attribution is None:
            if attributed is not None and attributed.baseline is not None:
                self._attribution = attributed.baseline.attribution
            # Such a model has no scores, so its evidence must start two of the views.
            if inference.has_only_forward and self._attribution is None:
                with stage(progress, "Weighing the evidence"):
                    self._attribute(inference, self.rows)
        scores, class_source, notes = self._starting_scores(settings, inference)

        budget, groups = settings.budget_for(len(self.rows)), Groups(subclusters)
        with stage(progress, "Sampling"):
            views, appearance = select_views(
                backend, self.rows, groups, clusters, scores, budget, clustered
            )
        if "class" in views:
            notes += self._guidance_notes
        notes += self._mismatches
        if budget < len(groups):
            notes.append(NoteKind.FEW_PATCHES_KEPT(kept=budget, subclusters=len(groups)))

        blend, baseline, attention = None, None, None
        if inference is not None:
            calibration = settings.calibration_for(inference.info, self._guidance)
            blending = Blending(settings.temperature, calibration)
            with stage(progress, "Blending"):
                views, blend = self.blend(inference, views, blending, self.rows)
            if attributed is not None:
                views, blend = _with_attributions_of(attributed, views, blend)
            baseline, attention = self.baseline(inference, self.rows)
            notes = [*inference.info.notes, *inference.notes, *notes]
            if calibration is not None:
                notes.append(NoteKind.CALIBRATED(slides=calibration.slides))
            elif settings.calibration is not None:
                notes.append(NoteKind.NOT_CALIBRATED())
        if self._domain and unfamiliarity is not None and self._domain.is_far(unfamiliarity):
            notes.append(NoteKind.UNFAMILIAR())

        result = Result(
            **self._planned(settings, inference).input_fields(),
            clusters=self._spread(clusters, -1),
            subclusters=self._spread(subclusters, -1),
            appearance=appearance,
            views=views,
            blend=blend,
            baseline=baseline,
            attention=attention,
            unfamiliarity=self._spread(unfamiliarity, np.nan),
            mean_embedding=mean_embedding,
            class_source=class_source,
            class_similarity=self._similarity if "class" in views else None,
            **self._device_fields((*self._bag.notes, *notes)),
        )
        return result.with_split_status(self._split_status)

    def _planned(self, settings: Settings, inference: Inference | None) -> PlannedRun:
        info = inference.info if inference else None
        return PlannedRun.of(
            self._bag, info, settings, self._guidance, rows=self.rows, fingerprint=self._fingerprint
        )

    def _cluster(self, settings: Settings, progress: Progress | None) -> tuple[Ints, Ints]:
        """Give the spatial clusters, which are made while the features upload, and sub-clusters."""
        features, coords = self._kept.features, self._kept.coords
        with ThreadPoolExecutor(1) as uploader:
            upload = None if self._loaded else uploader.submit(on_device, features, self._device)
            clusters = spatial_clusters(len(features), coords, settings, progress)
        backend, has_positions = self._load(progress, upload).backend, coords is not None
        return clusters, subclusters_of(
            backend, features, clusters, has_positions, settings, progress
        )

    def _blend(
        self, inference: Inference, views: dict[str, View], blending: Blending, *, with_shares: bool
    ) -> Blend:
        subsets = [self.among_kept(view.indices) for view in views.values()]
        found = inference.blend(subsets, blending.temperature, with_shares=with_shares)
        # The shift undoes what sampling does, so views that keep every patch get none.
        is_sampled = any(len(rows) < len(self.rows) for rows in subsets)
        if not is_sampled:
            return found
        return found._replace(output=blending.calibrated(found.output))

    def _attribute(self, inference: Inference, rows: Ints) -> Attribution | None:
        """Attribute the pass over these rows, unless the model gives no gradients."""
        if len(rows) == len(self.rows) and self._attribution is not None:
            return self._attribution
        if (found := inference.attribution(self.among_kept(rows))) is None:
            return None
        found = replace(found, shares=self._spread(found.shares, np.nan, rows))
        if len(rows) == len(self.rows):  # no setting changes it, so later runs have it at once
            self._attribution = found
        return found

    def _starting_scores(self, settings: Settings, inference: Inference | None) -> StartingScores:
        scores, logits = None, None
        if inference is not None:
            scores, logits = inference.whole.scores, inference.whole.patch_logits
            if inference.has_only_forward and self._attribution is not None:
                task, logits = inference.info.task, self._attribution.shares[self.rows]
                scores = task.margins(logits, int(task.winner(inference.whole.output)))
        similarity = None if self._similarity is None else self._similarity[self.rows]
        return starting_scores(settings.views, scores, logits, self._guidance, similarity)

    def _has_this_pass(self, earlier: Result | None, inference: Inference) -> bool:
        """Tell whether an earlier result holds an attribution of this very pass."""
        if earlier is None or earlier.baseline is None or earlier.baseline.attribution is None:
            return False
        shares = earlier.baseline.attribution.shares
        return (
            earlier.bag_fingerprint == self._fingerprint
            and np.array_equal(np.flatnonzero(~np.isnan(shares[:, 0])), self.rows)
            # To the last bit, since a model's weights can change in memory.
            and np.array_equal(earlier.baseline.output, inference.whole.output)
        )

    def _load(
        self, progress: Progress | None, upload: Future[torch.Tensor] | None = None
    ) -> _Loaded:
        """Put the features on the device and pass them through the model, the first time."""
        if self._loaded is None:
            features = upload.result() if upload else on_device(self._kept.features, self._device)
            inference = None
            if self._model is not None:
                with stage(progress, "Scoring all patches"):
                    features, inference = self._first_pass(self._model, features)
            mean = features.mean(dim=0).cpu().numpy()
            unfamiliarity = self._domain.unfamiliarity(features) if self._domain else None
            self._loaded = _Loaded(self.backend_for(features), inference, mean, unfamiliarity)
        return self._loaded

    def _first_pass(
        self, model: torch.nn.Module, features: torch.Tensor
    ) -> tuple[torch.Tensor, Inference]:
        """Pass the features through the model. Under "auto", one that fails is tried on the CPU."""
        try:
            return features, inference_for(model, features, self._positions)
        except Exception as error:
            may_move = self._is_auto and self._device != CPU
            if not may_move or is_interruption(error):
                raise
        self._device, self._device_description = CPU, "CPU (the model does not run on the GPU)"
        features = on_device(self._kept.features, CPU)
        return features, inference_for(model, features, self._positions)

    def _on_any_device(self, attempt: Callable[[], _Outcome]) -> _Outcome:
        """Do the work, and again on the CPU if the device runs out of memory."""
        try:
            return attempt()
        except RuntimeError as error:
            if not is_out_of_memory(error) or self.fell_back:
                raise
        # Outside the handler, so that the traceback no longer holds the device's tensors.
        self.fell_back = True
        self._device, self._device_description = CPU, "CPU (the GPU ran out of memory)"
        self._loaded = None
        torch.cuda.empty_cache()
        outcome: Any = attempt()
        if isinstance(outcome, Result) and not has(outcome.notes, NoteKind.GPU_MEMORY):
            outcome = replace(outcome, **self._device_fields(outcome.notes))
        return outcome

    def _device_fields(self, notes: tuple[str, ...]) -> dict[str, Any]:
        return {
            "device": str(self._device),
            "device_description": self._device_description,
            "notes": (*notes, NoteKind.GPU_MEMORY()) if self.fell_back else notes,
        }

    def _spread(self, values: Array | None, fill: float, rows: Ints | None = None) -> Any:
        """Lay the values of some rows, by default those that take part, out over all the bag's."""
        if values is None:
            return None
        rows = self.rows if rows is None else rows
        spread = np.full((len(self._bag), *values.shape[1:]), fill, values.dtype)
        spread[slice(None) if len(rows) == len(spread) else rows] = values  # a slice is quicker
        return spread

    def _of_view(self, values: Floats | None, view: View, rows: Ints) -> Any:
        """Lay a view's values out over the bag, with 0 in those of `rows` that it dropped."""
        if values is None:
            return None
        spread = self._spread(np.zeros((1, values.shape[1]), values.dtype), np.nan, rows)
        spread[view.indices] = values
        return spread


def _with_attributions_of(
    earlier: Result, views: dict[str, View], blend: Prediction
) -> tuple[dict[str, View], Prediction]:
    """Take over the views' attributions from the same model's run, if they kept the same rows."""
    predictions = []
    for name, view in views.items():
        known = earlier.views.get(name)
        if known is None or not np.array_equal(known.indices, view.indices):
            return views, blend
        if known.prediction is None or known.prediction.attribution is None:
            return views, blend
        predictions.append(replace(known.prediction, task=blend.task))
    return with_predictions(views, predictions, blend.output)


def _kept_part(bag: Bag, keep: Any) -> tuple[Ints, Bag]:
    """Give the rows that `keep` leaves, and a bag of only those."""
    rows = np.arange(len(bag))
    if keep is not None:
        rows = np.flatnonzero(as_mask(keep, len(bag), "keep"))
    if not len(rows):
        raise InputError("'keep' leaves no patch. Keep at least one row.")
    if len(rows) == len(bag):
        return rows, bag
    return rows, part_of(bag, rows)
