"""Intervals and exact paired tests for answers of which several may be about one patient.

scipy.special is imported late, and scipy.stats not at all, so that `summary` starts quickly.
"""

from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array, Ints

LEVEL = 0.05
"""Tests are significant below this, and intervals cover the rest."""

_DRAWS, _SEED = 20_000, 0


class Interval(NamedTuple):
    """A value with its 95 % interval."""

    value: float
    low: float
    high: float


def share_interval(hits: Array, patients: Ints) -> Interval:
    """Give the share of answers that are hits."""
    sums, sizes = _by_patient(hits, patients)
    if sizes.max() == 1:
        return _clopper_pearson(int(hits.sum()), len(hits))
    return _bootstrap(sums, sizes, worst=0, best=sizes.mean())


def gain_interval(gains: Ints, patients: Ints) -> Interval:
    """Give the mean of the answers' gains, each of which is -1, 0 or 1."""
    nets, sizes = _by_patient(gains, patients)
    # Reviewers seldom all change at once, so the added patient changes as much as those who did.
    # Among them counts one whose every answer changed, which decides while few are known.
    changes = np.append(nets[nets != 0], sizes.mean())
    typical = min(np.sqrt(np.mean(changes**2)), sizes.mean())
    return _bootstrap(nets, sizes, worst=-typical, best=typical)


def mcnemar(helped: int, harmed: int) -> float:
    """Give the exact two-sided p, taking every answer as independent."""
    from scipy.special import bdtr

    if helped == harmed:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(helped, harmed), helped + harmed, 0.5)))


def sign_flip_test(gains: Ints, patients: Ints) -> float:
    """Give the exact two-sided p, if each patient's net gain were as likely to be a loss."""
    nets, _ = _by_patient(gains, patients)
    lesser_side = min(nets[nets > 0].sum(), -nets[nets < 0].sum())
    # The chance of each sum that one side can have, as far as the sum that was seen.
    chances = np.zeros(lesser_side + 1)
    chances[0] = 1
    for size in np.abs(nets[nets != 0]):
        chances[size:] = chances[size:] + chances[:-size]
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def _clopper_pearson(hits: int, count: int) -> Interval:
    """Give what `_bootstrap` tends to with one answer a patient, without its random error."""
    from scipy.special import betaincinv

    misses = count - hits
    low = betaincinv(hits, misses + 1, LEVEL / 2) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - LEVEL / 2) if misses else 1
    return Interval(hits / count, float(low), float(high))


def _by_patient(values: Array, patients: Ints) -> tuple[Ints, Ints]:
    """Give each patient's sum, and their number of answers."""
    _, owners = np.unique(patients, return_inverse=True)
    return np.bincount(owners, values).astype(int), np.bincount(owners)


def _bootstrap(sums: Ints, sizes: Ints, worst: float, best: float) -> Interval:
    """Give the mean of all answers, by a Bayesian bootstrap of the patients.

    A plain bootstrap is too narrow with few patients, and has no width if all are alike. So each
    limit allows for one more patient of average size, whose sum is the `worst` or the `best`.
    """
    # The exponential weights of patients who are alike add up to one gamma weight.
    kinds, counts = np.unique(np.column_stack([sums, sizes]), axis=0, return_counts=True)
    random = np.random.default_rng(_SEED)
    total, size = (random.standard_gamma(counts, (_DRAWS, len(counts))) @ kinds).T
    added = random.standard_exponential(_DRAWS)
    size += added * sizes.mean()
    low = np.quantile((total + added * worst) / size, LEVEL / 2)
    high = np.quantile((total + added * best) / size, 1 - LEVEL / 2)
    return Interval(float(sums.sum() / sizes.sum()), float(low), float(high))
