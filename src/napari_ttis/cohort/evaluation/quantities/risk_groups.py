"""Compare the survival of the patients with a high risk and those with a low one."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import CensoredData, ecdf, logrank

from napari_ttis.cohort.evaluation.conditions import Condition
from napari_ttis.cohort.evaluation.quantities.outcome import RiskOutcome
from napari_ttis.core.arrays import Array, Floats, Ints

_SMALLEST_P = 0.0001


class RiskGroup(NamedTuple):
    times: Floats
    has_event: Array

    @property
    def follow_ups(self) -> CensoredData:
        return CensoredData.right_censored(self.times, ~self.has_event)

    def survival(self, times: Floats) -> Floats:
        """Give Kaplan and Meier's share without the event, just after each of these times."""
        return ecdf(self.follow_ups).sf.evaluate(times)

    def at_risk(self, times: Floats) -> Ints:
        return np.count_nonzero(self.times[:, None] >= times, axis=0)


def risk_groups(outcome: RiskOutcome, condition: Condition) -> tuple[RiskGroup, RiskGroup]:
    """Give the low and the high group. A patient whom several folds test counts only once."""
    firsts = np.unique([one.case.patient for one in outcome.tested], return_index=True)[1]
    is_high = outcome.is_high(condition)[firsts]
    low, high = (
        RiskGroup(outcome.numbers[rows], outcome.has_event[rows])
        for rows in (firsts[~is_high], firsts[is_high])
    )
    return low, high


def log_rank_p(low: RiskGroup, high: RiskGroup) -> float:
    """Give the two-sided p of the log-rank test, or NaN if the groups cannot be compared."""
    if not (len(low.times) and len(high.times) and (low.has_event.any() or high.has_event.any())):
        return math.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(logrank(low.follow_ups, high.follow_ups).pvalue)


def p_in_words(p: float) -> str:
    if math.isnan(p):
        return "p unknown"
    return f"p < {_SMALLEST_P:g}" if p < _SMALLEST_P else f"p = {p:.2g}"
