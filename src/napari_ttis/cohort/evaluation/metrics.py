"""Scores for the cohort and for thousands of resamples of its patients at once."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import kruskal, rankdata
from sklearn.metrics import confusion_matrix

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.model.tasks import Classification

METRICS = ("Accuracy", "F1", "AUC")
RESAMPLES = 2000
_BETTER_BY, _BY_LUCK = 0.1, 0.01


class Estimate(NamedTuple):
    """A value with its 95 % bootstrap interval. NaN where it is not defined."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


class Metric(NamedTuple):
    """Name a score, and write its values."""

    name: str
    decimals: int
    is_in_per_cent: bool = False
    is_an_error: bool = False
    """This is true if lower is better."""

    @property
    def scale(self) -> int:
        return 100 if self.is_in_per_cent else 1

    def write(self, value: float, sign: str = "") -> str:
        if math.isnan(value):
            return "–"
        return f"{value * self.scale:{sign}.{self.decimals}f}".replace("-", "−")

    def with_interval(self, score: Estimate) -> str:
        if math.isnan(score.value):
            return "–"
        return "{} ({} to {})".format(*map(self.write, score))

    def gain(self, gain: Estimate) -> str:
        if math.isnan(gain.value):
            return "–"
        return "{} ({} to {})".format(*(self.write(n, "+") if n else "0" for n in gain))


def estimate(values: Floats) -> Estimate:
    """From the cohort's value, followed by those of the resamples."""
    resampled = values[1:][np.isfinite(values[1:])]
    low, high = np.percentile(resampled, (2.5, 97.5)) if len(resampled) else (np.nan, np.nan)
    # Equal scores that were summed in another order must not count as a difference.
    return Estimate(*(round(float(number), 12) + 0.0 for number in (values[0], low, high)))


def patient_weights(patients: Sequence[str] | Sequence[int], seed: int) -> Floats:
    """Give how often each slide counts, as (1 + resamples, slides). The first row is the cohort.

    A patient's slides are drawn together. Larger groups can be given in the patients' place.
    """
    names, owners = np.unique(patients, return_inverse=True)
    count = len(names)
    drawn = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), drawn])[:, owners]


def mean_over_folds(
    score: Callable[[Array, Floats, Floats], Floats], outputs: Floats, folds: Ints, weights: Floats
) -> Floats:
    """(metrics, weightings) from (slides, draws, C). Each fold and draw is scored on its own.

    One fold's outputs are not on another's scale, and averaging the draws' outputs would turn
    random sampling into an ensemble. `score` is given a mask of rows, their outputs and weights.
    """
    scores = []
    for fold in np.unique(folds):
        rows = (folds == fold) & weights.any(axis=0)
        shares = weights[:, rows]
        if rows.any():
            scores += [score(rows, drawn, shares) for drawn in outputs[rows].swapaxes(0, 1)]
    return _mean_of_defined(np.array(scores))


def weighted(labels: Ints, probabilities: Floats, weights: Floats) -> Floats:
    """(metrics, weightings): accuracy, and the means over the classes of F1 and one-vs-rest AUC."""
    classes = np.eye(probabilities.shape[1])
    true, called = classes[labels], classes[Classification().winner(probabilities)]
    hits = weights @ (true * called)
    # With two classes, the second's AUC is the first's.
    ranked = range(len(classes) == 2, len(classes))
    with np.errstate(invalid="ignore"):
        accuracy = hits.sum(axis=1) / weights.sum(axis=1)
        f1 = 2 * hits / (weights @ (true + called))
        auc = np.array([_auc(labels == c, probabilities[:, c], weights) for c in ranked])
    return np.stack([accuracy, _mean_of_defined(f1.T), _mean_of_defined(auc)])


def _auc(is_positive: Array, scores: Floats, weights: Floats) -> Floats:
    """The weighted share of (positive, negative) pairs in the right order; a tie is half."""
    negatives = np.flatnonzero(~is_positive)
    negatives = negatives[np.argsort(scores[negatives])]
    below = np.cumulative_sum(weights[:, negatives], axis=1, include_initial=True)
    beaten = sum(
        below[:, np.searchsorted(scores[negatives], scores[is_positive], side)]
        for side in ("left", "right")
    )
    positives = weights[:, is_positive]
    return np.vecdot(positives, beaten) / (2 * positives.sum(axis=1) * below[:, -1])


def _mean_of_defined(values: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)


def has_learnt(labels: Ints, probabilities: Floats, folds: Ints, patients: Sequence[str]) -> bool:
    """Tell whether (slides, C) probabilities depend on the labels, in any order of the classes.

    A patient's slides of one label count once, since they are alike with or without a signal.
    """
    ranks: Floats = np.empty(probabilities.shape)
    for rows in (folds == fold for fold in np.unique(folds)):
        ranks[rows] = rankdata(probabilities[rows], axis=0) / (rows.sum() + 1)
    groups, owners = [], np.array(patients)
    for rows in (labels == label for label in np.unique(labels)):
        means = [ranks[rows & (owners == one)].mean(axis=0) for one in np.unique(owners[rows])]
        groups.append(np.array(means))
    if len(groups) < 2:
        return False
    varying = np.flatnonzero(np.ptp(np.vstack(groups), axis=0))
    tests = (kruskal(*(group[:, column] for group in groups)) for column in varying)
    # With two classes, the second's test is the first's.
    tries = 1 if ranks.shape[1] == 2 else ranks.shape[1]
    return any(test.pvalue < _BY_LUCK / tries for test in tests)


def doubt_about_classes(
    labels: Ints, calls: Ints, class_names: Sequence[str], may_be_swapped: bool = True
) -> str | None:
    """A warning if the calls agree with the labels below chance, or better under other names."""
    count = len(class_names)
    counts = confusion_matrix(labels, calls, labels=np.arange(count))
    sizes = counts.sum(axis=1, keepdims=True)
    # By recall, since one class can outnumber the others so far that accuracy hides a swap.
    shares = counts / np.maximum(sizes, 1) / np.count_nonzero(sizes)
    outputs, classes = linear_sum_assignment(shares.T, maximize=True)
    agreement, best = shares.trace(), shares[classes, outputs].sum()
    is_below_chance = round(agreement * count, 9) < 1
    is_better = is_below_chance or best >= agreement + _BETTER_BY
    chance = f", below the {100 / count:.0f} % of chance" if is_below_chance else ""
    fact = (
        f"agrees with the labels on {agreement * 100:.0f} % of a class's slides on average{chance}."
    )
    if may_be_swapped and is_better:
        order = ", ".join(class_names[c] for c in classes)
        return (
            f"{fact} Are the class names swapped? In the order {order} it would be "
            f"{best * 100:.0f} %."
        )
    return fact if is_below_chance else None
