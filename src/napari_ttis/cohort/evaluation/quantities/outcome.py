"""Score a survival model by its concordance, and a regression by its error and correlation."""

import math
from functools import cached_property

import numpy as np

from napari_ttis.cohort.concordance import concordance
from napari_ttis.cohort.evaluation.conditions import Condition
from napari_ttis.cohort.evaluation.metrics import Metric
from napari_ttis.cohort.evaluation.outcomes import Outcome
from napari_ttis.cohort.targets import EVENT
from napari_ttis.core.arrays import Array, Floats
from napari_ttis.core.model.tasks import Quantity

_ROUNDING = 1e-10


class QuantityOutcome(Outcome):
    """The model gives one number, and so does the label."""

    @cached_property
    def numbers(self) -> Floats:
        """Give each row's time, or its label."""
        return np.array([one.case.number for one in self.tested])

    def values(self, condition: Condition) -> Floats:
        """Give each row's risk or value, in the first draw."""
        return self._outputs[condition][:, 0, 0]

    def counts(self, rows: Array) -> dict[str, int]:
        """Count what the score of the rows in this mask rests on."""
        return {f"{self.unit}s": int(rows.sum())}

    def is_high(self, condition: Condition) -> Array:
        """Tell whether each value is above its fold's training median, or else its fold's own."""
        values = self.values(condition)
        is_high = np.zeros(len(values), bool)
        for fold in np.unique(self.folds):
            rows, median = self.folds == fold, self.training_median(int(fold))
            is_high[rows] = values[rows] > (np.median(values[rows]) if median is None else median)
        return is_high

    def training_median(self, fold: int) -> float | None:
        task = self.task_of(fold)
        assert isinstance(task, Quantity)
        return task.median


class RiskOutcome(QuantityOutcome):
    about_scores = (
        ". Harrell's concordance is the share of pairs of patients in which the higher risk had "
        "the event first; chance is 0.5. Differences come"
    )
    about_falls = "The mean shift of the blend's risk away from the side that its map speaks for"

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (Metric("Concordance", decimals=3),)

    @property
    def fall(self) -> Metric:
        return Metric("Fall", decimals=3)

    @property
    def has_event(self) -> Array:
        return self.labels == EVENT

    def counts(self, rows: Array) -> dict[str, int]:
        return super().counts(rows) | {"events": int(self.has_event[rows].sum())}

    @staticmethod
    def common_scale(outputs: Floats) -> tuple[float, float]:
        """Standardise, since each fold's risk has a zero and a scale of its own."""
        return float(outputs.mean()), float(outputs.std()) or 1.0

    def _weighted(self, rows: Array, outputs: Floats, weights: Floats) -> Floats:
        return concordance(self.numbers[rows], self.has_event[rows], outputs[:, 0], weights)[None]


class ValueOutcome(QuantityOutcome):
    about_scores = (
        ". MAE is the mean absolute error, in the labels' unit, so lower is better. The "
        "correlation is Pearson's. Differences come"
    )
    about_falls = "The mean shift of the blend's value away from the side that its map speaks for"

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.fall._replace(name="MAE", is_an_error=True), Metric("Correlation", decimals=3)

    @property
    def fall(self) -> Metric:
        """Write the labels' unit to about a thousandth of their spread."""
        magnitude = math.floor(math.log10(self.numbers.std() or 1))
        return Metric("Fall", decimals=max(3 - magnitude, 0))

    @property
    def error_of_the_median(self) -> float:
        """Give the MAE of a guess that knows only each fold's median label."""
        folds = (self.numbers[self.folds == fold] for fold in np.unique(self.folds))
        return float(np.mean([np.abs(own - np.median(own)).mean() for own in folds]))

    def _weighted(self, rows: Array, outputs: Floats, weights: Floats) -> Floats:
        return error_and_correlation(self.numbers[rows], outputs[:, 0], weights)


def error_and_correlation(labels: Floats, values: Floats, weights: Floats) -> Floats:
    """Give the (2, weightings) mean absolute error and Pearson's r, or NaN where there is none."""
    # Centred first, so that a large offset does not swallow the variances.
    x, y = labels - labels.mean(), values - values.mean()
    with np.errstate(invalid="ignore", divide="ignore"):
        terms = np.stack([np.abs(values - labels), x, y, x * x, y * y, x * y])
        error, mean_x, mean_y, xx, yy, xy = terms @ weights.T / weights.sum(axis=1)
        variance_x, variance_y = xx - mean_x**2, yy - mean_y**2
        correlation = (xy - mean_x * mean_y) / np.sqrt(variance_x * variance_y)
    both_vary = (variance_x > _ROUNDING * xx) & (variance_y > _ROUNDING * yy)
    return np.stack([error, np.where(both_vary, correlation, np.nan)])
