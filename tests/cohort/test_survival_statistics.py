"""The statistics of survival and regression, against libraries and slow references."""

import math

import numpy as np
import pytest
from scipy.stats import pearsonr, somersd
from sklearn.metrics import mean_absolute_error

from napari_ttis.cohort.concordance import concordance
from napari_ttis.cohort.evaluation.quantities.outcome import error_and_correlation
from napari_ttis.cohort.evaluation.quantities.risk_groups import RiskGroup, log_rank_p
from tests.cohort.labelled import pairwise_concordance

# Risks tie, events tie, and events tie with censoring. The expected values were recorded from
# lifelines 0.30.3 and scikit-survival 0.28, which would hold back pandas and scikit-learn.
TIMES = np.array([0, 2, 2, 2, 3, 5, 5, 5, 7, 8, 8, 11, 11, 12.0])
HAS_EVENT = np.array([1, 1, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 0, 0], bool)
RISKS = np.array([3, 4, 2, 4, 1, 2, 2, 3, 0, 3, 1, 1, 0, 1.0])


def concordance_of(times, has_event, risks):
    return concordance(times, has_event, risks, np.ones((1, len(times))))[0]


def test_concordance_is_that_of_lifelines_and_scikit_survival():
    assert concordance_of(TIMES, HAS_EVENT, RISKS) == pytest.approx(0.725)


@pytest.mark.parametrize("seed", range(5))
def test_without_censoring_concordance_follows_from_scipys_somers_d(seed):
    times, risks = np.random.default_rng(seed).integers(6, size=(2, 40)).astype(float)
    expected = (1 - somersd(times, risks).statistic) / 2
    assert concordance_of(times, np.full(40, True), risks) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_weighting_scores_as_its_resample_does(seed):
    random = np.random.default_rng(seed)
    times, risks = random.integers(6, size=(2, 25)).astype(float)
    has_event, weights = random.random(25) < 0.6, random.integers(3, size=(3, 25))
    expected = [
        pairwise_concordance(*(np.repeat(own, counts) for own in (times, has_event, risks)))
        for counts in weights
    ]
    assert concordance(times, has_event, risks, weights) == pytest.approx(expected)


def test_without_an_event_there_is_no_concordance():
    assert math.isnan(concordance_of(TIMES, np.zeros(len(TIMES), bool), RISKS))


def test_the_curve_and_the_log_rank_test_are_those_of_lifelines():
    everyone, times = RiskGroup(TIMES, HAS_EVENT), np.array([0, 1, 2, 5, 8, 11, 12.0])
    expected = [0.9285714, 0.9285714, 0.7857143, 0.6111111, 0.4074074, 0.2716049, 0.2716049]
    assert everyone.survival(times) == pytest.approx(expected)
    assert everyone.at_risk(times).tolist() == [14, 13, 13, 9, 5, 3, 1]
    low, high = (RiskGroup(TIMES[rows], HAS_EVENT[rows]) for rows in (RISKS < 2, RISKS >= 2))
    assert log_rank_p(low, high) == pytest.approx(0.0797879052)
    assert math.isnan(log_rank_p(everyone, RiskGroup(TIMES[:0], HAS_EVENT[:0])))


@pytest.mark.parametrize("offset", [0, 1e8])
def test_error_and_correlation_are_those_of_scikit_learn_and_scipy(offset):
    random = np.random.default_rng(0)
    labels = offset + random.integers(5, size=30)
    values, weights = labels + random.normal(size=30), random.integers(3, size=(3, 30))
    found = error_and_correlation(labels, values, weights.astype(float))
    for scores, counts in zip(found.T, weights, strict=True):
        drawn = np.repeat(labels, counts), np.repeat(values, counts)
        assert scores == pytest.approx([mean_absolute_error(*drawn), pearsonr(*drawn).statistic])


def test_a_constant_answer_has_an_error_but_no_correlation():
    error, correlation = error_and_correlation(np.arange(3.0), np.full(3, 0.1), np.ones((1, 3)))
    assert error == pytest.approx([2.9 / 3])
    assert np.isnan(correlation).all()
