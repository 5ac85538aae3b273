"""Two models' evidence, on results whose evidence is set by hand."""

from dataclasses import replace

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.analysis.comparison import Agreement, agreements, other_evidence, why_no_comparison
from tests.cases import make_model, planted


def with_evidence(values, coords, size, names=("A", "B"), seed=0):
    """Its evidence for the second class is `values`."""
    features = np.random.default_rng(seed).normal(size=(len(values), 16))
    result = ttis.run(ttis.Bag(features, coords, size), make_model(classes=2), evidence=False)
    shares = np.stack([np.zeros(len(values)), values], axis=1)
    return planted(result, logit_shares=shares).with_class_names(names)


def in_a_row(values, **named):
    return with_evidence(values, [(10 * i, 0) for i in range(len(values))], 10, **named)


def test_each_strong_patch_is_of_one_kind_and_each_model_has_its_own_scale():
    first = in_a_row([1, -1, 1, 0, 1, 0.01, 0.9])
    second = in_a_row(100 * np.array([1, -1, 0, 1, -1, 0.01, 0.5]))
    found = agreements(replace(first, other=second), 1)
    assert {kind: rows.tolist() for kind, rows in found.items()} == {
        Agreement.BOTH_FOR: [0, 6],
        Agreement.BOTH_AGAINST: [1],
        Agreement.ONLY_FIRST: [2],
        Agreement.ONLY_SECOND: [3],
        Agreement.OPPOSED: [4],
    }


def test_classes_are_matched_by_name_and_not_by_place():
    result = replace(in_a_row([1, 2, 3]), other=in_a_row([1, 2, 3], names=("b", "a")))
    assert other_evidence(result, 1).tolist() == [-1, -2, -3]
    strange = replace(result, other=in_a_row([1, 2, 3], names=("A", "C")))
    assert why_no_comparison(strange) == "the two models have different classes"


def test_other_tilings_are_matched_by_place():
    small = with_evidence([1, 3, 5, 7], [(10, 10), (0, 0), (20, 0), (90, 90)], 10)
    large = with_evidence([8, 9, 4], [(20, 0), (0, 0), (40, 40)], 20, seed=1)
    assert other_evidence(replace(small, other=large), 1) == pytest.approx(
        [9, 9, 8, np.nan], nan_ok=True
    )
    assert other_evidence(replace(large, other=small), 1) == pytest.approx(
        [5, 2, np.nan], nan_ok=True
    )
