"""The record of a deletion test: how a prediction falls as patches are removed."""

from dataclasses import dataclass

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.model.tasks import HIGHER, Task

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
        With the highest-scoring patches removed first. For a risk or a value, C is 1, and this and
        the next two hold that number.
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
    task: Task
    class_index: int
    is_of_blend: bool

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.task.class_names

    @property
    def fall(self) -> dict[str, float]:
        """Give the mean fall of the class's log-odds with 10, 20, 30 and 50 % removed, by order.

        For a risk or a value, it is how far that moves away from the side that is tested.

        The orders are "scores", "attention" and "random". A faithful map's fall is the largest.
        """
        curves = {"scores": self.probabilities, "attention": self.attention, "random": self.random}
        return {name: float(self._falls(c).mean()) for name, c in curves.items() if c is not None}

    @property
    def fall_by_luck(self) -> float:
        """Give the fall that a random order hardly ever exceeds."""
        falls = self._falls(self.random)
        return float(falls.mean() + _LUCK * falls.std(ddof=1))

    def plotted(self, outputs: Floats) -> Floats:
        """Give what a plot shows of a curve: the class's log-odds, or the number itself."""
        return self.task.score(outputs, self.class_index if self.task.has_classes else HIGHER)

    @property
    def plotted_name(self) -> str:
        if self.task.has_classes:
            return f"Log-odds of {self.class_names[self.class_index]}"
        return self.task.score_name.capitalize()

    def _falls(self, probabilities: Floats) -> Floats:
        scores = self.task.score(probabilities, self.class_index)
        is_scored = np.isin(self.fractions, SCORED_FRACTIONS)
        return (scores[..., :1] - scores[..., is_scored]).mean(axis=-1)
