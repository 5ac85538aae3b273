"""Intervals and exact paired tests for answers of which several may be about one patient.

scipy.special is imported late, and scipy.stats not at all, so that `summary` starts quickly.
"""

from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array, Ints

LEVEL = 0.05
"""Tests are significant below this, and intervals cover the rest."""


class Interval(NamedTuple):
    """Hold a value with its 95 % interval."""

    value: float
    low: float
    high: float


def share_interval(hits: Array, patients: Ints) -> Interval:
    """Give the share of answers that are hits, with Korn and Graubard's (1998) interval.

    That is Clopper and Pearson's for as many independent answers as would be as precise. They are
    taken to be no fewer than the patients, which is also all that 0 % or 100 % can show.
    """
    from scipy.special import betaincinv

    sums, sizes = _by_patient(hits, patients)
    share, count = float(hits.mean()), float(len(sizes))
    if 0 < share < 1 and 1 < len(sizes) < len(hits):
        variance = _variance_of_mean(sums, sizes)
        effective = share * (1 - share) / variance if variance else np.inf
        effective = min(effective, len(hits)) * (_t(len(hits)) / _t(len(sizes))) ** 2
        count = max(count, effective)
    found, missed = share * count, (1 - share) * count
    low = betaincinv(found, missed + 1, LEVEL / 2) if found else 0
    high = betaincinv(found + 1, missed, 1 - LEVEL / 2) if missed else 1
    return Interval(share, float(low), float(high))


def gain_interval(gains: Ints, patients: Ints) -> Interval:
    """Give the mean of the answers' gains, each of which is -1, 0 or 1, with a t interval.

    As in Bonett and Price (2012), one helped and one harmed answer are added, so that it keeps its
    width when few answers changed.
    """
    nets, sizes = _by_patient(gains, patients)
    if len(sizes) < 2:
        return Interval(float(gains.mean()), -1, 1)
    padded = np.append(nets, [1, -1]), np.append(sizes, [1, 1])
    middle = nets.sum() / (len(gains) + 2)
    reach = _t(len(sizes)) * _variance_of_mean(*padded) ** 0.5
    return Interval(float(gains.mean()), *np.clip([middle - reach, middle + reach], -1, 1).tolist())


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


def _by_patient(values: Array, patients: Ints) -> tuple[Ints, Ints]:
    """Give each patient's sum, and their number of answers."""
    _, owners = np.unique(patients, return_inverse=True)
    return np.bincount(owners, values).astype(int), np.bincount(owners)


def _variance_of_mean(sums: Ints, sizes: Ints) -> float:
    """Give the cluster-robust variance of the mean of all answers, from each patient's sum."""
    residuals = sums - sizes * sums.sum() / sizes.sum()
    return float(len(sizes) * residuals.var(ddof=1) / sizes.sum() ** 2)


def _t(count: int) -> float:
    """Give Student's critical value for a mean of so many."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 1 - LEVEL / 2))
