"""Removing patches, to test what a prediction rests on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.progress import part
from napari_ttis.core.result import DecisiveSet, Result

FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
SCORED_FRACTIONS = (0.1, 0.2, 0.3, 0.5)
"""Those over which `DeletionCurve.fall` takes its mean."""
MOST_EVIDENCE = 0.9
_TRIED_ALONE = 3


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
        """The mean fall of the class's log-odds with 10, 20, 30 and 50 % removed, by order.

        The orders are "scores", "attention" and "random". A faithful map's fall is the largest.
        """
        is_scored = np.isin(self.fractions, SCORED_FRACTIONS)
        curves = {"scores": self.probabilities, "attention": self.attention, "random": self.random}
        odds = {n: log_odds(c, self.class_index) for n, c in curves.items() if c is not None}
        return {n: float((o[..., :1] - o[..., is_scored]).mean()) for n, o in odds.items()}


def log_odds(probabilities: Floats, class_index: int) -> Floats:
    """From the other classes' sum, since 1 − p is lost to rounding when p is near 1."""
    floored = probabilities.clip(np.finfo(float).tiny)
    others = np.delete(floored, class_index, axis=-1).sum(axis=-1)
    return np.log(floored[..., class_index]) - np.log(others)


def descending(scores: Array) -> Ints:
    """Rows from the highest score down. Ties go to the lowest row, and NaN comes last."""
    return np.argsort(-scores, kind="stable")


def curves_of(
    predict: Callable[[Ints], Floats], orders: list[Ints], fractions: tuple[float, ...]
) -> tuple[Ints, Floats]:
    """The (steps,) numbers removed, and the (orders, steps, C) probabilities. One patch stays."""
    count = len(orders[0])
    removed = np.ceil(np.round(np.array(fractions) * count, 6)).clip(max=count - 1).astype(int)
    numbers, steps = np.unique(removed, return_inverse=True)
    probabilities, total = list[Floats](), len(orders) * len(numbers)
    for order in orders:
        for number in numbers:
            with part(len(probabilities) / total, (len(probabilities) + 1) / total):
                probabilities.append(predict(np.sort(order[number:])))
    return removed, np.reshape(probabilities, (len(orders), len(numbers), -1))[:, steps]


def decisive_set(result: Result, blend_without: Callable[[Ints], Floats]) -> DecisiveSet:
    """Remove patches from the most evidence down, until the blend's class changes.

    The number doubles until it does, and is then bisected. The strongest are also tried alone.
    """
    assert result.probabilities is not None
    winner = result.class_index()
    rival = next(index for index in descending(result.probabilities).tolist() if index != winner)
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
        if result.predicted(after) == winner:
            return None
        return DecisiveSet(rows=rows, probabilities=after)

    for end in ends[:_TRIED_ALONE].tolist():
        if found := without(end - 1, end):
            return found
    holds, changes = 0, 1
    while holds < len(ends) and not without(0, ends[changes - 1]):
        holds, changes = changes, min(2 * changes, len(ends))
    if holds == len(ends):
        return DecisiveSet(rows=order[:0], probabilities=result.probabilities)
    while changes - holds > 1:
        middle = (holds + changes) // 2
        holds, changes = (holds, middle) if without(0, ends[middle - 1]) else (middle, changes)
    found = without(0, ends[changes - 1])
    assert found is not None
    return found


def strongest_rows(result: Result, class_index: int) -> Ints:
    """The rows with evidence for a class, strongest first."""
    values = result.evidence(class_index)
    rows = np.flatnonzero(values > 0)
    return rows[descending(values[rows])]


def main_rows(result: Result) -> Ints:
    """The fewest rows, ascending, that hold `MOST_EVIDENCE` of that for the predicted class."""
    values = result.evidence()
    # Sorting values is ten times as fast as sorting rows, and the dock asks at every step.
    if not len(ranked := np.sort(values[values > 0])[::-1]):
        return np.zeros(0, np.int64)
    held = ranked.cumsum()
    last = held.searchsorted(MOST_EVIDENCE * held[-1])
    above, tied = np.flatnonzero(values > ranked[last]), np.flatnonzero(values == ranked[last])
    return np.sort(np.concatenate([above, tied[: last + 1 - len(above)]]))
