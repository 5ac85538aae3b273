"""The record of a deletion test: how a prediction falls as patches are removed."""

from dataclasses import dataclass

import numpy as np

from napari_ttis.core.arrays import Floats, Ints

FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
SCORED_FRACTIONS = (0.1, 0.2, 0.3, 0.5)
"""Those over which `DeletionCurve.fall` takes its mean."""

_LUCK = 3
"""In standard deviations. With five random orders, about 1 in 40 further ones goes beyond."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DeletionCurve:
    """A prediction, as more and more of the patches that it saw are removed.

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
    is_of_blend : bool
        Whether the prediction is the blend, which saw the patches that a view kept. If not, it is
        that from all patches.
    """

    fractions: Floats
    removed: Ints
    probabilities: Floats
    attention: Floats | None
    random: Floats
    class_names: tuple[str, ...]
    class_index: int
    is_of_blend: bool

    @property
    def fall(self) -> dict[str, float]:
        """Give the mean fall of the class's log-odds with 10, 20, 30 and 50 % removed, by order.

        The orders are "scores", "attention" and "random". A faithful map's fall is the largest.
        """
        curves = {"scores": self.probabilities, "attention": self.attention, "random": self.random}
        return {name: float(self._falls(c).mean()) for name, c in curves.items() if c is not None}

    @property
    def fall_by_luck(self) -> float:
        """Give the fall that a random order hardly ever exceeds."""
        falls = self._falls(self.random)
        return float(falls.mean() + _LUCK * falls.std(ddof=1))

    def _falls(self, probabilities: Floats) -> Floats:
        odds = log_odds(probabilities, self.class_index)
        is_scored = np.isin(self.fractions, SCORED_FRACTIONS)
        return (odds[..., :1] - odds[..., is_scored]).mean(axis=-1)


def log_odds(probabilities: Floats, class_index: int) -> Floats:
    """Give a class's log-odds from the others' sum, since 1 − p is lost to rounding near 1."""
    floored = probabilities.clip(np.finfo(float).tiny)
    others = np.delete(floored, class_index, axis=-1).sum(axis=-1)
    return np.log(floored[..., class_index]) - np.log(others)
