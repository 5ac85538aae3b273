"""Trial removals: the blend's output alone, for the many what-ifs of a search or a test."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.explaining.what_if import views_within
from napari_ttis.core.method.blending import view_weights
from napari_ttis.core.records.result import Result

if TYPE_CHECKING:  # they load torch, which a saved result does without
    from napari_ttis.core.engine import Engine
    from napari_ttis.core.model.inference import Inference

_LEAST_REMAINDER = 1e-6
"""A difference of sums below this share of them has lost too many digits."""


class Trials:
    """Tries removals from a result's views by passes of the model.

    An output is NaN if no view is left with a patch.
    """

    is_quick = False

    def __init__(self, engine: "Engine", inference: "Inference", result: Result) -> None:
        self._engine, self._inference, self._result = engine, inference, result
        self._blending = result.blending

    def only(self, rows: Ints) -> Floats:
        """Give the output with only these rows left."""
        keep = np.zeros(len(self._result.clusters), bool)
        keep[rows] = True
        if not (views := views_within(self._result.views, keep)):
            return np.full_like(self._inference.whole.output, np.nan)
        return self._engine.blend_output(self._inference, views, self._blending)

    def without(self, rows: Ints) -> Floats:
        return self.only(np.delete(np.arange(len(self._result.clusters)), rows))

    def without_first(self, order: Ints) -> Callable[[int], Floats]:
        """Give the output as a function of how many are removed, in an order of all kept rows."""
        return lambda count: self.only(order[count:])


class PooledTrials(Trials):
    """Tries removals by sums alone, where the logits are a weighted mean of the patches' own."""

    is_quick = True

    def __init__(
        self, engine: "Engine", inference: "Inference", result: Result, terms: Floats
    ) -> None:
        """Take `Inference.pooling_terms`, which are those of the engine's rows."""
        super().__init__(engine, inference, result)
        self._terms = terms
        self._is_kept = np.zeros((len(result.views), len(terms)), bool)
        for is_kept, view in zip(self._is_kept, result.views.values(), strict=True):
            is_kept[engine.among_kept(view.indices)] = True
        self._totals = self._is_kept @ terms

    def only(self, rows: Ints) -> Floats:
        return self._output(self._sums(rows))

    def without(self, rows: Ints) -> Floats:
        rest = self._totals - self._sums(rows)
        if (_weights_of(rest) > _LEAST_REMAINDER * _weights_of(self._totals)).all():
            return self._output(rest)
        return self.only(np.delete(self._engine.rows, self._engine.among_kept(rows)))

    def without_first(self, order: Ints) -> Callable[[int], Floats]:
        own = self._engine.among_kept(order)
        places = [np.flatnonzero(is_kept[own]) for is_kept in self._is_kept]
        # From the end, with a last row of zeros, so that nothing is subtracted.
        ends = [np.pad(self._terms[own[at[::-1]]], ((1, 0), (0, 0))) for at in places]
        remainders = [terms.cumsum(axis=0)[::-1] for terms in ends]

        def output(count: int) -> Floats:
            each = zip(places, remainders, strict=True)
            return self._output(np.array([sums[at.searchsorted(count)] for at, sums in each]))

        return output

    def _sums(self, rows: Ints) -> Floats:
        own = self._engine.among_kept(rows)
        return self._is_kept[:, own] @ self._terms[own]

    def _output(self, sums: Floats) -> Floats:
        """Blend the views from their sums of the terms."""
        task, blending = self._result.task, self._blending
        sums = sums[_weights_of(sums).all(axis=1)]
        if not len(sums):
            return np.full(len(task.class_names), np.nan)
        weights, weighted_logits = np.split(sums, 2, axis=1)
        logits = weighted_logits / weights
        uncertainties = [task.uncertainty(task.output_of(own)) for own in logits]
        output = task.output_of(view_weights(uncertainties, blending.temperature) @ logits)
        return blending.calibrated(output)


def _weights_of(sums: Floats) -> Floats:
    return sums[:, : sums.shape[1] // 2]


def quickest_trials(engine: "Engine", inference: "Inference", result: Result) -> Trials:
    if (terms := inference.pooling_terms) is None:
        return Trials(engine, inference, result)
    return PooledTrials(engine, inference, result, terms)
