"""Removing patches, to test what a prediction rests on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.explaining.what_if import views_within
from napari_ttis.core.progress import Progress, part
from napari_ttis.core.records.result import DecisiveSet, Result

if TYPE_CHECKING:  # they load torch, which a saved result does without
    from napari_ttis.core.engine import Engine
    from napari_ttis.core.model.inference import Inference

FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
SCORED_FRACTIONS = (0.1, 0.2, 0.3, 0.5)
"""Those over which `DeletionCurve.fall` takes its mean."""
MOST_EVIDENCE = 0.9
_TRIED_ALONE, _RANDOM_ORDERS = 3, 5


@dataclass(frozen=True, kw_only=True, eq=False)
class DeletionCurve:
    """The prediction from all remaining patches, as more and more are removed.

    Attributes
    ----------
    fractions, removed : (steps,) arrays
        The share and the number of the patches that are gone. The first step removes none.
    probabilities : (steps, C) array
        With the highest-scoring patches removed first.
    attention : (steps, C) array or None
        The same in the order of the model's attention, if it has any.
    random : (draws, steps, C) array
        The same in random orders.
    class_names : tuple of str
    class_index : int
        The class that `fall` is about.
    """

    fractions: Floats
    removed: Ints
    probabilities: Floats
    attention: Floats | None
    random: Floats
    class_names: tuple[str, ...]
    class_index: int

    @property
    def fall(self) -> dict[str, float]:
        """Give the mean fall of the class's log-odds with 10, 20, 30 and 50 % removed, by order.

        The orders are "scores", "attention" and "random". A faithful map's fall is the largest.
        """
        is_scored = np.isin(self.fractions, SCORED_FRACTIONS)
        curves = {"scores": self.probabilities, "attention": self.attention, "random": self.random}
        odds = {n: log_odds(c, self.class_index) for n, c in curves.items() if c is not None}
        return {n: float((o[..., :1] - o[..., is_scored]).mean()) for n, o in odds.items()}


def log_odds(probabilities: Floats, class_index: int) -> Floats:
    """Give a class's log-odds from the others' sum, since 1 − p is lost to rounding near 1."""
    floored = probabilities.clip(np.finfo(float).tiny)
    others = np.delete(floored, class_index, axis=-1).sum(axis=-1)
    return np.log(floored[..., class_index]) - np.log(others)


def descending(scores: Array) -> Ints:
    """Order rows from the highest score down. Ties go to the lowest row, and NaN comes last."""
    return np.argsort(-scores, kind="stable")


def deletion_curve(
    engine: "Engine",
    scores: Floats,
    *,
    like: Result | None = None,
    for_class: str | int | None = None,
    seed: int = 0,
    fractions: tuple[float, ...] = FRACTIONS,
    progress: Progress | None = None,
) -> DeletionCurve:
    """Remove patches by their scores, from those that took part in `like`, or else the engine's."""
    rows = engine.rows if like is None else like.rows
    own, random = engine.among_kept(rows), np.random.default_rng(seed)
    shuffles = [random.permutation(own) for _ in range(_RANDOM_ORDERS)]

    def trace(inference: "Inference") -> DeletionCurve:
        reading, task = inference.read(own), inference.info.task
        index = int(task.winner(reading.output)) if for_class is None else task.index_of(for_class)
        maps = [each for each in (scores[rows], reading.scores) if each is not None]
        orders = [own[descending(each)] for each in maps] + shuffles
        removed, curves = _curves_of(inference.predict, orders, (0, *fractions))
        return DeletionCurve(
            fractions=np.array((0, *fractions)),
            removed=removed,
            probabilities=curves[0],
            attention=curves[1] if len(maps) > 1 else None,
            random=curves[len(maps) :],
            class_names=task.class_names,
            class_index=index,
        )

    return engine.passes("Removing patches", progress, trace)


def _curves_of(
    predict: Callable[[Ints], Floats], orders: list[Ints], fractions: tuple[float, ...]
) -> tuple[Ints, Floats]:
    """Give the (steps,) numbers removed and the (orders, steps, C) outputs. One patch stays."""
    count = len(orders[0])
    removed = np.ceil(np.round(np.array(fractions) * count, 6)).clip(max=count - 1).astype(int)
    numbers, steps = np.unique(removed, return_inverse=True)
    probabilities, total = list[Floats](), len(orders) * len(numbers)
    for order in orders:
        for number in numbers:
            with part(len(probabilities) / total, (len(probabilities) + 1) / total):
                probabilities.append(predict(np.sort(order[number:])))
    return removed, np.reshape(probabilities, (len(orders), len(numbers), -1))[:, steps]


def with_decisive_set(engine: "Engine", result: Result, progress: Progress | None = None) -> Result:
    """Add the fewest patches found whose removal changes the blend's class."""

    def search(inference: "Inference") -> Result:
        def blend_without(rows: Ints) -> Floats:
            keep = np.ones(len(result.clusters), bool)
            keep[rows] = False
            views = views_within(result.views, keep)
            return engine.blend(inference, views, result.settings)[1].output

        return replace(result, decisive=decisive_set(result, blend_without))

    return engine.passes("Seeking the patches that decide", progress, search)


def decisive_set(result: Result, blend_without: Callable[[Ints], Floats]) -> DecisiveSet:
    """Remove patches from the most evidence down, until the blend's class changes.

    The number doubles until it does, and is then bisected. The strongest are also tried alone.
    """
    assert result.blend is not None
    task, before = result.blend.task, result.blend.output
    winner, rival = result.blend.class_index, task.runner_up(before)
    order = descending(result.evidence(winner) - result.evidence(rival))[: result.patches]
    # Only the removal of a patch that some view kept changes the blend, and one must stay.
    ends = np.flatnonzero(result.votes[order] > 0)[:-1] + 1
    most_tries = _TRIED_ALONE + 2 * len(ends).bit_length() + 1
    tried = 0

    @cache
    def without(start: int, end: int) -> DecisiveSet | None:
        nonlocal tried
        rows, tried = np.sort(order[start:end]), tried + 1
        with part((tried - 1) / most_tries, tried / most_tries):
            after = blend_without(rows)
        if not task.differ(after, before):
            return None
        return DecisiveSet(rows=rows, probabilities=after)

    for end in ends[:_TRIED_ALONE].tolist():
        if found := without(end - 1, end):
            return found
    # Double the number removed until the class changes, and then bisect.
    holds, changes = 0, 1
    while holds < len(ends) and not without(0, ends[changes - 1]):
        holds, changes = changes, min(2 * changes, len(ends))
    if holds == len(ends):
        return DecisiveSet(rows=order[:0], probabilities=before)
    while changes - holds > 1:
        middle = (holds + changes) // 2
        if without(0, ends[middle - 1]):
            changes = middle
        else:
            holds = middle
    found = without(0, ends[changes - 1])
    assert found is not None
    return found


def strongest_rows(result: Result, class_index: int) -> Ints:
    """List the rows with evidence for a class, strongest first."""
    values = result.evidence(class_index)
    rows = np.flatnonzero(values > 0)
    return rows[descending(values[rows])]


def main_rows(result: Result) -> Ints:
    """List the fewest rows, ascending, that hold `MOST_EVIDENCE` for the predicted class."""
    values = result.evidence()
    # Sorting values is ten times as fast as sorting rows, and the dock asks at every step.
    if not len(ranked := np.sort(values[values > 0])[::-1]):
        return np.zeros(0, np.int64)
    held = ranked.cumsum()
    last = held.searchsorted(MOST_EVIDENCE * held[-1])
    above, tied = np.flatnonzero(values > ranked[last]), np.flatnonzero(values == ranked[last])
    return np.sort(np.concatenate([above, tied[: last + 1 - len(above)]]))
