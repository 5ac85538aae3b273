"""Further passes of the model that question a result: evidence, what-ifs, seeds and removals."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.errors import InputError, NoViewLeftError
from napari_ttis.core.inference import Inference
from napari_ttis.core.notes import NoteKind, without
from napari_ttis.core.pipeline import Analysis, as_mask
from napari_ttis.core.progress import Progress, held_at, stage
from napari_ttis.core.removal import FRACTIONS, DeletionCurve, curves_of, decisive_set, descending
from napari_ttis.core.result import HeldClusters, Prediction, Result, View, class_index
from napari_ttis.core.settings import Settings

_RANDOM_ORDERS = 5
_Outcome = TypeVar("_Outcome")


class Explainer(Analysis):
    """Its methods take a result that was sampled from this analysis's rows."""

    @cached_property
    def _by_seed(self) -> dict[int, Result]:
        """The runs with other seeds, whose clusters serve any other ratio."""
        return {}

    def explained_run(
        self,
        settings: Settings,
        *,
        reuse: Result | None = None,
        evidence: bool = True,
        seeds: int = 1,
        progress: Progress | None = None,
    ) -> Result:
        result = self.run(settings, reuse=reuse, progress=progress)
        if evidence:
            result = self.explained(result, progress)
        return self.with_seeds(result, seeds, progress) if seeds > 1 else result

    def explained(self, result: Result, progress: Progress | None = None) -> Result:
        """The result with its evidence, and with the patches that decide it."""
        return self.with_decisive_set(self.with_evidence(result, progress), progress)

    def with_evidence(self, result: Result, progress: Progress | None = None) -> Result:
        if not result.evidence_is_due:
            return result
        rows, inference = self._among_kept(result.rows), self._prepared(progress)[2]
        if inference and inference.whole.logit_shares is not None:  # which an old file lacks
            shares = self._spread(inference.read(rows).logit_shares, np.nan, result.rows)
            return replace(result, logit_shares=shares)
        found = self._passes("Weighing the evidence", progress, lambda i: i.attribution(rows))
        result = replace(result, evidence_is_left_out=False)
        if found is None:
            return replace(result, notes=(*result.notes, NoteKind.NO_GRADIENTS()))
        found = replace(found, shares=self._spread(found.shares, np.nan, result.rows))
        if result.held is None:
            self._attribution = found
        return replace(result, attribution=found, decisive=None)

    def with_decisive_set(self, result: Result, progress: Progress | None = None) -> Result:
        if result.evidence_method is None or result.decisive is not None:
            return result

        def search(inference: Inference) -> Result:
            def blend_without(rows: Ints) -> Floats:
                views = _views_within(result.views, ~as_mask(rows, len(self._bag), "rows"))
                return self._blend(inference, views, result.settings)[1]

            return replace(result, decisive=decisive_set(result, blend_without))

        return self._passes("Seeking the patches that decide", progress, search)

    def with_seeds(self, result: Result, count: int, progress: Progress | None = None) -> Result:
        """The result with the blends of `count` seeds, from its own on."""
        if result.probabilities is None:
            return result
        blends, reruns = {}, self._by_seed
        seeds = [(result.settings.seed + step) % 2**32 for step in range(count)]
        for unused in reruns.keys() - seeds:
            del reruns[unused]
        for step, seed in enumerate(seeds[1:]):
            steady = held_at(progress, "Trying other seeds", step / (count - 1))
            settings = replace(result.settings, seed=seed)
            reruns[seed] = self.run(
                settings, reuse=reruns.get(seed), progress=steady, stand_ins=False
            )
            if (blend := self.blend_within(reruns[seed], result, steady)) is not None:
                blends[seed] = blend
        return replace(result, seeds={seeds[0]: result.probabilities} | blends)

    def blend_within(
        self, rerun: Result, like: Result, progress: Progress | None = None
    ) -> Floats | None:
        """A run's blend without the patches that `like` took out. None if no view is left."""
        if like.held is None:
            return rerun.probabilities
        if not (views := _views_within(rerun.views, like.clusters >= 0)):
            return None
        return self._passes("Blending", progress, lambda i: self._blend(i, views, rerun.settings))[
            1
        ]

    def what_if(self, result: Result, keep: Array, progress: Progress | None = None) -> Result:
        """The result with only the rows of the mask `keep`, its clusters and selections held."""
        keep = keep & (result.clusters >= 0)
        if not keep.any():
            raise InputError("That would leave no patch. Keep at least one.")
        if not (views := _views_within(result.views, keep)):
            raise NoViewLeftError(
                "No view kept any of the patches that would be left, so they have no blend. Keep "
                "more of them, or run TTIS afresh on them."
            )
        emptied = (NoteKind.VIEW_EMPTIED(view=name) for name in result.views if name not in views)
        after = replace(
            result,
            other=None,  # a second model's result is of the patches as they were
            clusters=np.where(keep, result.clusters, -1),
            subclusters=np.where(keep, result.subclusters, -1),
            views=views,
            held=result.held
            or HeldClusters(clusters=result.clusters, subclusters=result.subclusters),
            notes=(*without(result.notes, NoteKind.NO_GRADIENTS), *emptied),
        )
        self._on_any_device(lambda: self._check_model_of(result, progress))
        if result.probabilities is None:
            return after
        if result.held is None:
            before = Prediction(result.probabilities)
            after = replace(after, original=before, original_baseline=result.baseline)

        def predict(inference: Inference) -> Result:
            blended, probabilities = self._blend(inference, views, result.settings)
            reading = inference.read(self._among_kept(after.rows))
            return replace(
                after,
                **self._fields_of(reading, after.rows, None),
                views=blended,
                probabilities=probabilities,
                decisive=None,
                seeds=None,
            )

        return self._passes("Predicting without them", progress, predict)

    def deletion_curve(
        self,
        scores: Floats,
        *,
        like: Result | None = None,
        for_class: str | int | None = None,
        seed: int = 0,
        fractions: tuple[float, ...] = FRACTIONS,
        progress: Progress | None = None,
    ) -> DeletionCurve:
        """Of the rows that took part in `like`, or else of all the kept rows."""
        rows = self._rows if like is None else like.rows
        own, random = self._among_kept(rows), np.random.default_rng(seed)
        shuffles = [random.permutation(own) for _ in range(_RANDOM_ORDERS)]

        def trace(inference: Inference) -> DeletionCurve:
            reading, names = inference.read(own), inference.info.class_names or ()
            index = class_index(names, inference.decision_scores(reading), for_class)
            maps = [m for m in (scores[rows], reading.scores) if m is not None]
            orders = [own[descending(each)] for each in maps] + shuffles
            removed, curves = curves_of(inference.predict, orders, (0, *fractions))
            return DeletionCurve(
                fractions=np.array((0, *fractions)),
                removed=removed,
                probabilities=curves[0],
                attention=curves[1] if len(maps) > 1 else None,
                random=curves[len(maps) :],
                class_names=names,
                class_index=index,
            )

        return self._passes("Removing patches", progress, trace)

    def predict(self, rows: Ints) -> Floats:
        """Class probabilities from some of the kept rows, in ascending order."""
        inference = self._prepared(None)[2]
        assert inference is not None
        return inference.predict(self._among_kept(rows))

    def _passes(
        self, name: str, progress: Progress | None, work: Callable[[Inference], _Outcome]
    ) -> _Outcome:
        """A stage of further passes of the model."""

        def attempt() -> _Outcome:
            inference = self._prepared(progress)[2]
            assert inference is not None
            with stage(progress, name):
                return work(inference)

        return self._on_any_device(attempt)

    def _check_model_of(self, result: Result, progress: Progress | None) -> None:
        """By what it predicts, since a model that was built in Python has no file."""
        inference = self._prepared(progress)[2]
        known = result.original_baseline if result.held else result.baseline
        if inference is None or known is None:
            is_same = inference is None and known is None
        else:
            own, theirs = inference.whole.probabilities, known.probabilities
            is_same = own.shape == theirs.shape and np.allclose(own, theirs, 0.01, 1e-30)
        if not is_same:
            name = result.model.name if result.model else "no model"
            raise InputError(f"The result was run with {name}. A what-if needs the same.")


def _views_within(views: dict[str, View], keep: Array) -> dict[str, View]:
    """The views without the rows outside a mask, and without those that this leaves empty."""
    return {
        name: replace(view, indices=indices, stand_ins=None)
        for name, view in views.items()
        if len(indices := view.indices[keep[view.indices]])
    }
