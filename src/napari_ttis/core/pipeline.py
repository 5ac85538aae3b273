"""TTIS from end to end: cluster, sample, blend."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.backend import Backend
from napari_ttis.core.bag import Bag, as_numbers
from napari_ttis.core.batched.backend import BatchedBackend
from napari_ttis.core.blending import entropy, view_weights
from napari_ttis.core.class_scores import class_similarity, evidence_scores
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.clustering import appearance_of, cluster
from napari_ttis.core.cpu.backend import CpuBackend
from napari_ttis.core.devices import CPU, choose_device, is_out_of_memory, on_device
from napari_ttis.core.encoder_names import training_warning
from napari_ttis.core.errors import InputError
from napari_ttis.core.groups import Groups
from napari_ttis.core.inference import Inference, describe
from napari_ttis.core.notes import NoteKind
from napari_ttis.core.progress import Progress, report, stage
from napari_ttis.core.protocol import Model
from napari_ttis.core.result import Prediction, Result, View
from napari_ttis.core.run_inputs import Aspect, PlannedRun, same_run
from napari_ttis.core.sampling import order_views
from napari_ttis.core.settings import Settings
from napari_ttis.core.stand_ins import with_stand_ins


def run(
    bag: Bag,
    model: Model | None = None,
    settings: Settings | None = None,
    *,
    device: str | torch.device = "auto",
    guidance: Any = None,
    keep: Any = None,
    reuse: Result | None = None,
    progress: Progress | None = None,
) -> Result:
    """Run Test-Time Instance Selection on a bag.

    The same input, seed and device give the same result, and no argument is changed.

    Parameters
    ----------
    bag : Bag
        The slide's patch embeddings.
    model : torch module, optional
        From `load_model`, or any module with `pool` and `classify`. Without one there are
        clusters and selections, but no prediction.
    settings : Settings, optional
        How to cluster, sample and blend.
    device : str or torch.device
        "auto" takes CUDA if there is one. If the device runs out of memory the run finishes on
        the CPU, and the result's notes say so.
    guidance : (C, D) array, or class vectors from `load_class_vectors`, optional
        Class vectors at which the class view starts, in place of the model's own evidence.
    keep : array of row numbers or (N,) booleans, optional
        Run on these rows alone. The result keeps the bag's row numbers.
    reuse : Result, optional
        An earlier result, whose clusters and orderings are taken over as far as they apply.
    progress : callable, optional
        Called with a stage's name and its finished share. Raising from it cancels the run.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the model, the class vectors or `keep` do not fit the bag, or the device cannot be used.

    Examples
    --------
    >>> bag = ttis.Bag(np.random.default_rng(0).normal(size=(100, 8)))
    >>> result = ttis.run(bag)
    >>> more = ttis.run(bag, settings=ttis.Settings(ratio=0.5), reuse=result)
    >>> result.budget, more.budget
    (30, 50)
    """
    analysis = Analysis(bag, model, device=device, guidance=guidance, keep=keep)
    return analysis.run(settings or Settings(), reuse=reuse, progress=progress)


def backend_for(features: torch.Tensor) -> Backend:
    return CpuBackend(features.numpy()) if features.device == CPU else BatchedBackend(features)


class Analysis:
    """A bag and a model, kept ready on a device so that further runs skip the model's pass."""

    def __init__(
        self,
        bag: Bag,
        model: Model | None,
        *,
        device: str | torch.device = "auto",
        guidance: Any = None,
        keep: Any = None,
    ) -> None:
        if model is not None:
            describe(model).check_width(bag.features.shape[1], bag.name)
        self._bag, self._model = bag, model
        self._device, self._device_description = choose_device(device)
        self._rows = _kept_rows(keep, len(bag))
        self._kept = bag
        if len(self._rows) < len(bag):
            coords = None if bag.coords is None else bag.coords[self._rows]
            self._kept = replace(bag, features=bag.features[self._rows], coords=coords)
        if guidance is not None and not isinstance(guidance, ClassVectors):
            guidance = ClassVectors(vectors=as_numbers(guidance, "class vectors").astype(float))
        self._guidance: ClassVectors | None = guidance
        self._similarity: Floats | None = None
        self._doubts: tuple[str, ...] = ()
        if guidance is not None:
            self._similarity, self._doubts = class_similarity(bag, guidance)
        self._fingerprint = bag.fingerprint()
        self.fell_back = False
        self._ready: tuple[torch.Tensor, Backend, Inference | None] | None = None

    def run(
        self,
        settings: Settings,
        *,
        reuse: Result | None = None,
        progress: Progress | None = None,
        stand_ins: bool = True,
    ) -> Result:
        """Stand-ins cost more than a change of ratio does, so they can be left for later."""

        def attempt() -> Result:
            result = self._run(settings, reuse, progress)
            if not stand_ins:
                return result
            with stage(progress, "Finding stand-ins"):
                return with_stand_ins(result, self._prepared(progress)[0])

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
        return attempt()

    def predict(self, subset: Ints) -> Floats:
        """Class probabilities from some of the kept rows, numbered among those and ascending."""
        inference = self._prepared(None)[2]
        assert inference is not None
        report(0.0)
        if len(subset) == len(self._rows):
            return inference.baseline
        return inference.classify(inference.embed(subset[None])[0])

    def _run(self, settings: Settings, reuse: Result | None, progress: Progress | None) -> Result:
        _, backend, inference = self._prepared(progress)
        scores, class_source, notes = self._view_scores(settings, inference)

        bag, info = self._bag, inference.info if inference else None
        planned = PlannedRun.of(
            bag, info, settings, self._guidance, rows=self._rows, fingerprint=self._fingerprint
        )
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
        if self.fell_back:
            notes.append(NoteKind.GPU_MEMORY())
        if "class" in views:
            notes += self._doubts
        if inference and (warning := training_warning(inference.info.encoder, self._bag.encoder)):
            notes.append(warning)
        if budget < len(groups):
            notes.append(NoteKind.FEW_PATCHES_KEPT(kept=budget, subclusters=len(groups)))

        probabilities = None
        if inference is not None:
            with stage(progress, "Blending"):
                views, probabilities = self._blend(inference, views, settings.temperature)

        return Result(
            **planned.input_fields(),
            clusters=self._spread(clusters, -1),
            subclusters=self._spread(subclusters, -1),
            appearance=appearance,
            views=views,
            probabilities=probabilities,
            baseline=Prediction(inference.baseline.copy()) if inference else None,
            class_names=(info.class_names or ()) if info else (),
            attention=self._spread(inference.scores, np.nan) if inference else None,
            patch_logits=self._spread(inference.patch_logits, np.nan) if inference else None,
            class_source=class_source,
            notes=(*bag.notes, *(info.notes if info else ()), *notes),
            device=str(self._device),
            device_description=self._device_description,
            logit_shares=self._spread(inference.logit_shares, np.nan) if inference else None,
            class_similarity=self._similarity if "class" in views else None,
        )

    def _prepared(
        self, progress: Progress | None
    ) -> tuple[torch.Tensor, Backend, Inference | None]:
        if self._ready is None:
            features, inference = on_device(self._kept.features, self._device), None
            if self._model is not None:
                with stage(progress, "Scoring all patches"):
                    inference = Inference(self._model, features)
            self._ready = features, backend_for(features), inference
        return self._ready

    def _view_scores(
        self, settings: Settings, inference: Inference | None
    ) -> tuple[dict[str, Floats | None], str | None, list[str]]:
        """Each possible view's starting scores, the class view's source, and what was lost."""
        possible: dict[str, Floats | None] = {"centroid": None}
        class_source = None
        if inference is not None and inference.scores is not None:
            possible["attention"] = inference.scores
        if "class" in settings.views:
            if self._guidance is not None and self._similarity is not None:
                possible["class"] = self._similarity[self._rows].max(axis=1)
                class_source = self._guidance.source
                if self._guidance.aligned is not None:
                    class_source += ", matched with aligned embeddings"
            elif inference is not None and inference.patch_logits is not None:
                possible["class"] = evidence_scores(inference.patch_logits)
                class_source = "the model's own evidence"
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
        self, inference: Inference, views: dict[str, View], temperature: float
    ) -> tuple[dict[str, View], Floats]:
        subsets = np.stack([view.indices for view in views.values()])
        embeddings: list[torch.Tensor] = []
        if subsets.shape[1] < len(self._rows):
            embeddings = list(
                inference.embed(self._spread(np.arange(len(self._rows)), -1)[subsets])
            )
        # Views that keep every patch are the baseline itself, not a rounded copy of it.
        each = [inference.classify(e) for e in embeddings] or [inference.baseline] * len(views)
        entropies = [entropy(probabilities) for probabilities in each]
        weights = view_weights(entropies, temperature).tolist()
        blend = inference.baseline.copy()
        if embeddings:
            weighted = [weight * e for weight, e in zip(weights, embeddings, strict=True)]
            blend = inference.classify(torch.stack(weighted).sum(dim=0))
        return {
            name: replace(
                view, probabilities=each[i].copy(), entropy=entropies[i], weight=weights[i]
            )
            for i, (name, view) in enumerate(views.items())
        }, blend

    def _spread(self, values: Array | None, fill: float) -> Any:
        """Per-patch values of the kept rows, laid out over all the bag's rows."""
        if values is None:
            return None
        spread = np.full((len(self._bag), *values.shape[1:]), fill, values.dtype)
        spread[self._rows] = values
        return spread


def _kept_rows(keep: Any, count: int) -> Ints:
    if keep is None:
        return np.arange(count)
    rows = as_numbers(keep, "rows to keep")
    if rows.dtype == bool and rows.shape == (count,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise InputError("'keep' leaves no patch. Keep at least one row.")
    if rows.dtype.kind not in "iu" or rows.ndim != 1 or rows.min() < 0 or rows.max() >= count:
        raise InputError(f"'keep' must be row numbers from 0 to {count - 1}, or {count} booleans.")
    return np.unique(rows).astype(np.int64)
