"""The training patients' risks or values as a histogram, among which a slide's are placed."""

import math
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.result import Result
from napari_ttis.wording.predictions import summarise

_FEWEST_BINS, _MOST_BINS = 5, 24
_MARGIN = 0.04


class Distribution(NamedTuple):
    """Lies on an axis that also spans all of the slide's numbers."""

    low: float
    high: float
    median: float
    outline: Floats
    """(points, 2) around the histogram, as shares of the axis and of the highest bin."""

    def place(self, number: float) -> float:
        """Give a number's place as a share of the axis."""
        return (number - self.low) / (self.high - self.low)


def distribution_of(result: Result) -> Distribution | None:
    """Give None unless the model gives a number, and the training patients' are known to vary."""
    summary = summarise(result)
    if summary is None or not isinstance(task := result.task, Quantity):
        return None
    if task.median is None or min(task.reference) == max(task.reference):
        return None
    own = [each.prediction.number() for each in (*summary.overall, *summary.views.values())]
    numbers = [*task.reference, *own]
    margin = _MARGIN * float(np.ptp(numbers))
    low, high = min(numbers) - margin, max(numbers) + margin
    bins = np.clip(math.isqrt(len(task.reference)), _FEWEST_BINS, _MOST_BINS)
    counts, edges = np.histogram(task.reference, bins)
    across = (edges.repeat(2) - low) / (high - low)
    heights = np.pad(counts.repeat(2), 1) / counts.max()
    return Distribution(low, high, task.median, np.column_stack([across, heights]))
