"""TTIS from end to end: cluster, sample, blend."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.backend import Backend
from napari_ttis.core.bag import Bag, as_numbers
from napari_ttis.core.batched.backend import BatchedBackend
from napari_ttis.core.class_scores import class_similarity, evidence_scores
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.clustering import appearance_of, cluster
from napari_ttis.core.cpu.backend import CpuBackend
from napari_ttis.core.devices import CPU, choose_device, is_out_of_memory, on_device
from napari_ttis.core.domain import Domain
from napari_ttis.core.errors import InputError
from napari_ttis.core.groups import Groups
from napari_ttis.core.inference import Inference, Reading
from napari_ttis.core.mismatch import Allowed, model_mismatches, refuse_mismatches
from napari_ttis.core.notes import NoteKind
from napari_ttis.core.own_model import OwnModel, describe
from napari_ttis.core.progress import Progress, stage
from napari_ttis.core.result import (
    TRAINED_ON,
    Attribution,
    Prediction,
    Result,
    SplitStatus,
    View,
    margins,
)
from napari_ttis.core.run_inputs import Aspect, PlannedRun, same_run
from napari_ttis.core.sampling import order_views
from napari_ttis.core.settings import Settings
from napari_ttis.core.stand_ins import with_stand_ins

_Outcome = TypeVar("_Outcome")


def backend_for(features: torch.Tensor) -> Backend:
    return CpuBackend(features.numpy()) if features.device == CPU else BatchedBackend(features)


class Analysis:
    """A bag and a model, kept ready on a device so that further runs skip the model's pass."""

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
        self._mismatches: list[str] = []
        if model is not None:
            info = describe(model)
            info.check_width(bag.features.shape[1], bag.name)
            self._mismatches = model_mismatches(info, bag.encoder, bag.patch_microns)
        self._bag, self._model = bag, model
        self._device, self._device_description = choose_device(device)
        self._rows = np.arange(len(bag))
        if keep is not None:
            self._rows = np.flatnonzero(as_mask(keep, len(bag), "keep"))
        if not len(self._rows):
            raise InputError("'keep' leaves no patch. Keep at least one row.")
        self._kept = bag
        if len(self._rows) < len(bag):
            coords = None if bag.coords is None else bag.coords[self._rows]
            self._kept = replace(bag, features=bag.features[self._rows], coords=coords)
        self._guidance = guidance = as_class_vectors(guidance)
        self._similarity: Floats | None = None
        self._doubts: tuple[str, ...] = ()
        if guidance is not None:
            self._similarity, self._doubts = class_similarity(bag, guidance)
        refuse_mismatches([*self._mismatches, *self._doubts], allow_mismatch)
        self._fingerprint, checksum = bag.fingerprint_and_checksum()
        self.fell_back = False
        self._ready: tuple[torch.Tensor, Backend, Inference | None] | None = None
        self._attribution: Attribution | None = None
        """Of all the kept rows."""
        own = model.module if isinstance(model, OwnModel) else model
        self._domain: Domain | None = getattr(own, "training_domain", None)
        seen = getattr(own, "training_slides", None)
        self._split_status: SplitStatus | None = None
        if seen is not None and seen.includes(bag.slide_id, checksum):
            note = NoteKind.IN_CHECKPOINT()
            self._split_status = SplitStatus(status=TRAINED_ON, fold=None, note=note)

    @cached_property
    def _unfamiliarity(self) -> Any:
        return self._domain.unfamiliarity(self._kept.features) if self._domain else None

    @cached_property
    def _mean_embedding(self) -> Floats:
        return self._kept.features.mean(axis=0)

    def run(
        self,
        settings: Settings,
        *,
        reuse: Result | None = None,
        progress: Progress | None = None,
        stand_ins: bool = True,
    ) -> Result:
        """Stand-ins cost more than a change of ratio does, so they can be left for later."""
        result = self._on_any_device(lambda: self._run(settings, reuse, progress))
        return self.with_stand_ins(result, progress) if stand_ins else result

    def with_stand_ins(self, result: Result, progress: Progress | None = None) -> Result:
        def work() -> Result:
            features, rows = self._prepared(progress)[0], self._among_kept(result.rows)
            with stage(progress, "Finding stand-ins"):
                return with_stand_ins(result, features if result.held is None else features[rows])

        return self._on_any_device(work)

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
        self._ready = None
        torch.cuda.empty_cache()
        outcome: Any = attempt()
        if isinstance(outcome, Result) and NoteKind.GPU_MEMORY() not in outcome.notes:
            return replace(outcome, **self._device_fields(outcome.notes))  # type: ignore[return-value]
        return outcome

    def _device_fields(self, notes: tuple[str, ...]) -> dict[str, Any]:
        return {
            "device": str(self._device),
            "device_description": self._device_description,
            "notes": (*notes, NoteKind.GPU_MEMORY()) if self.fell_back else notes,
        }

    def _run(self, settings: Settings, reuse: Result | None, progress: Progress | None) -> Result:
        _, backend, inference = self._prepared(progress)
        if reuse and self._attribution is None and self._is_same_pass(reuse):
            self._attribution = reuse.attribution
        if inference and inference.has_only_forward and self._attribution is None:
            with stage(progress, "Weighing the evidence"):
                found = inference.attribution(np.arange(len(self._rows)))
            self._attribution = found and replace(found, shares=self._spread(found.shares, np.nan))
        scores, class_source, notes = self._view_scores(settings, inference)

        bag, info = self._bag, inference.info if inference else None
        planned = PlannedRun.of(
            bag, info, settings, self._guidance, rows=self._rows, fingerprint=self._fingerprint
        )
        if reuse and reuse.held:
            reuse = replace(reuse, **vars(reuse.held), held=None)
        if reuse and same_run(planned, reuse, Aspect.BAG | Aspect.ROWS | Aspect.CLUSTERING):
            clusters, subclusters = reuse.clusters[self._rows], reuse.subclusters[self._rows]
        else:
            reuse = None
            kept = self._kept
            clusters, subclusters = cluster(backend, kept.features, kept.coords, settings, progress)

        budget = settings.budget_for(len(self._rows))
        groups = Groups(subclusters)
        with stage(progress, "Sampling"):
            views, appearance = self._select(backend, groups, clusters, scores, budget, reuse)
        if "class" in views:
            notes += self._doubts
        notes += self._mismatches
        if budget < len(groups):
            notes.append(NoteKind.FEW_PATCHES_KEPT(kept=budget, subclusters=len(groups)))

        if info and settings.calibration:
            own = settings.calibration_for(info, self._guidance)
            notes.append(
                NoteKind.CALIBRATED(slides=own.slides) if own else NoteKind.NOT_CALIBRATED()
            )
        if self._domain and self._domain.is_far(self._unfamiliarity):
            notes.append(NoteKind.UNFAMILIAR())

        probabilities = None
        if inference is not None:
            with stage(progress, "Blending"):
                views, probabilities = self._blend(inference, views, settings)

        return Result(
            **planned.input_fields(),
            clusters=self._spread(clusters, -1),
            subclusters=self._spread(subclusters, -1),
            appearance=appearance,
            views=views,
            probabilities=probabilities,
            class_names=(info.class_names or ()) if info else (),
            unfamiliarity=self._spread(self._unfamiliarity, np.nan),
            mean_embedding=self._mean_embedding,
            class_source=class_source,
            class_similarity=self._similarity if "class" in views else None,
            **self._fields_of(
                inference.whole if inference else None, self._rows, self._attribution
            ),
            **self._device_fields(
                (
                    *bag.notes,
                    *(info.notes if info else ()),
                    *(inference.notes if inference else ()),
                    *notes,
                )
            ),
        ).with_split_status(self._split_status)

    def _fields_of(
        self, reading: Reading | None, rows: Ints, attribution: Attribution | None
    ) -> dict[str, Any]:
        """The fields of a result that come from the pass over its rows."""
        if reading is None:
            return dict.fromkeys(("baseline", "attention", "patch_logits"))
        return {
            "baseline": Prediction(reading.probabilities.copy()),
            "attention": self._spread(reading.scores, np.nan, rows),
            "patch_logits": self._spread(reading.patch_logits, np.nan, rows),
            "logit_shares": self._spread(reading.logit_shares, np.nan, rows),
            "attribution": attribution,
            "evidence_is_left_out": reading.logit_shares is None and attribution is None,
        }

    def _is_same_pass(self, result: Result) -> bool:
        """By the pass's outcome, to the last bit: a model's weights can change in memory."""
        inference = self._prepared(None)[2]
        if inference is None or result.baseline is None or result.attribution is None:
            return False
        return (
            result.bag_fingerprint == self._fingerprint
            and np.array_equal(
                np.flatnonzero(~np.isnan(result.attribution.shares[:, 0])), self._rows
            )
            and np.array_equal(result.baseline.probabilities, inference.whole.probabilities)
        )

    def _prepared(
        self, progress: Progress | None
    ) -> tuple[torch.Tensor, Backend, Inference | None]:
        if self._ready is None:
            features, inference = on_device(self._kept.features, self._device), None
            if self._model is not None:
                with stage(progress, "Scoring all patches"):
                    inference = Inference(self._model, features)
            self._ready = features, self._backend_for(features), inference
        return self._ready

    def _backend_for(self, features: torch.Tensor) -> Backend:
        return backend_for(features)

    def _view_scores(
        self, settings: Settings, inference: Inference | None
    ) -> tuple[dict[str, Floats | None], str | None, list[str]]:
        """Each possible view's starting scores, the class view's source, and what was lost."""
        possible: dict[str, Floats | None] = {"centroid": None}
        class_source = None
        scores, logits = inference.whole[1:3] if inference else (None, None)
        if inference and inference.has_only_forward and self._attribution is not None:
            logits = self._attribution.shares[self._rows]
            scores = margins(logits, int(inference.decision_scores(inference.whole).argmax()))
        if scores is not None:
            possible["attention"] = scores
        if "class" in settings.views:
            if self._guidance is not None and self._similarity is not None:
                possible["class"] = self._similarity[self._rows].max(axis=1)
                class_source = self._guidance.source
                if self._guidance.aligned is not None:
                    class_source += ", matched with aligned embeddings"
            elif logits is not None:
                possible["class"] = evidence_scores(logits)
                class_source = "the patches' own logits"
        needs = {
            "attention": "a model that gives per-patch scores",
            "class": "class vectors, or a model that gives per-patch logits",
        }
        lost: list[str] = [
            NoteKind.NO_VIEW(view=v, needs=needs[v]) for v in settings.views if v not in possible
        ]
        if len(lost) == len(settings.views):
            raise InputError(f"{' '.join(lost)} Choose the centroid view, or another model.")
        return {v: possible[v] for v in settings.views if v in possible}, class_source, lost

    def _select(
        self,
        backend: Backend,
        groups: Groups,
        clusters: Ints,
        scores: dict[str, Floats | None],
        budget: int,
        reuse: Result | None,
    ) -> tuple[dict[str, View], Floats]:
        rows = self._rows
        keeps_all = budget == len(rows)
        starts = {name: None if s is None else groups.best(s) for name, s in scores.items()}
        orders = {
            name: view.order
            for name, view in (reuse.views.items() if reuse else ())
            if name in starts
            and (keeps_all or len(view.order) >= budget)
            and (name == "centroid" or np.array_equal(view.starts, rows[starts[name]]))
        }
        missing = [name for name in starts if name not in orders]
        if reuse is not None and not missing:
            appearance = reuse.appearance
        else:
            new, means = order_views(
                backend, groups, clusters, [starts[n] for n in missing], budget
            )
            orders.update(zip(missing, rows[new], strict=True))
            appearance = appearance_of(means)

        subclusters = self._spread(groups.labels, -1)
        views = {}
        for name in starts:
            order = orders[name]
            firsts = order[: len(groups)]  # every sub-cluster has its turn before any has two
            views[name] = View(
                indices=rows.copy() if keeps_all else np.flatnonzero(np.bincount(order[:budget])),
                order=order,
                starts=firsts[np.argsort(subclusters[firsts])],
            )
        return views, appearance

    def _blend(
        self, inference: Inference, views: dict[str, View], settings: Settings
    ) -> tuple[dict[str, View], Floats]:
        subsets = [self._among_kept(view.indices) for view in views.values()]
        blend = inference.blend(subsets, settings.temperature)
        is_sampled = any(len(rows) < len(self._rows) for rows in subsets)
        if is_sampled and (calibration := settings.calibration_for(inference.info, self._guidance)):
            blend = blend._replace(probabilities=calibration.applied_to(blend.probabilities))
        own = zip(views.items(), blend.each, blend.entropies, blend.weights, strict=True)
        return {
            name: replace(view, probabilities=probabilities, entropy=entropy, weight=weight)
            for (name, view), probabilities, entropy, weight in own
        }, blend.probabilities

    def _among_kept(self, rows: Ints) -> Ints:
        """The bag's rows, numbered among the kept ones."""
        return rows if self._kept is self._bag else np.searchsorted(self._rows, rows)

    def _spread(self, values: Array | None, fill: float, rows: Ints | None = None) -> Any:
        """Per-patch values of some rows, by default the kept ones, laid out over all the bag's."""
        if values is None:
            return None
        spread = np.full((len(self._bag), *values.shape[1:]), fill, values.dtype)
        spread[self._rows if rows is None else rows] = values
        return spread


def as_class_vectors(guidance: Any) -> ClassVectors | None:
    if guidance is None or isinstance(guidance, ClassVectors):
        return guidance
    return ClassVectors(vectors=as_numbers(guidance, "class vectors").astype(float))


def as_mask(rows: Any, count: int, name: str) -> Array:
    """(count,) booleans, from row numbers or booleans."""
    given, mask = as_numbers(rows, f"rows to {name}"), np.zeros(count, bool)
    if given.dtype == bool and given.shape == (count,):
        return given
    if not given.size:
        return mask
    if given.dtype.kind not in "iu" or given.ndim != 1 or given.min() < 0 or given.max() >= count:
        raise InputError(
            f"'{name}' must be row numbers from 0 to {count - 1}, or {count} booleans."
        )
    mask[given] = True
    return mask
