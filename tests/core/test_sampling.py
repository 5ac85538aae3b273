import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis.core.method import sampling
from napari_ttis.core.method.batched import backend as batched
from napari_ttis.core.method.cpu import backend as cpu
from napari_ttis.core.method.cpu import farthest
from tests.cases import make_bag, make_model
from tests.core import reference

MODEL = make_model()


@pytest.fixture
def small_limits(monkeypatch):
    """Make sub-clusters of over 20 patches count as huge."""
    for module in (sampling, cpu, batched):
        monkeypatch.setattr(module, "MATRIX_ROWS", 20)
    monkeypatch.setattr(farthest, "_FETCHED_ROWS", 4)
    monkeypatch.setattr(farthest, "_BLOCK_ROWS", 16)


def assert_selections_equal_reference(bag, result):
    scores = {
        "centroid": None,
        "attention": result.attention,
        "class": reference.evidence(result.patch_logits),
    }
    assert list(result.views) == list(scores)
    for name, view in result.views.items():
        rows, starts = reference.select(
            bag.features, result.clusters, result.subclusters, result.settings.ratio, scores[name]
        )
        assert view.indices.tolist() == rows
        assert view.starts.tolist() == starts


@given(
    count=st.integers(1, 120),
    k=st.sampled_from([None, 0, 2, 3, 7]),
    percent=st.integers(1, 100),
    seed=st.integers(0, 1000),
    ties=st.booleans(),
)
def test_selections_equal_the_reference(run, count, k, percent, seed, ties):
    bag = make_bag(count, seed=seed)
    if ties:
        bag = ttis.Bag(np.sign(bag.features) * (np.arange(16) < 3), bag.coords, 64)
    result = run(bag, MODEL, ttis.Settings(clusters=k, ratio=percent / 100, seed=seed, n_init=2))
    assert_selections_equal_reference(bag, result)
    for view in result.views.values():
        assert (
            len(set(view.indices)) == len(view.indices) == math.ceil(Fraction(percent * count, 100))
        )
        assert len(set(view.order)) == len(view.order)


@pytest.mark.parametrize("k", [0, 4])
@pytest.mark.parametrize("ratio", [0.004, 0.3, 0.99, 1.0])
def test_huge_subclusters_equal_the_reference(run, small_limits, k, ratio):
    bag = make_bag(300)
    assert_selections_equal_reference(bag, run(bag, MODEL, ttis.Settings(clusters=k, ratio=ratio)))


def test_a_huge_subcluster_is_ordered_only_as_far_as_needed(run, small_limits):
    bag = make_bag(300)
    short = run(bag, MODEL, ttis.Settings(clusters=0, ratio=0.1))
    assert len(short.views["centroid"].order) == 30
    assert_selections_equal_reference(
        bag, run(bag, MODEL, ttis.Settings(clusters=0, ratio=0.5), reuse=short)
    )


def test_selections_nest_across_ratios(run):
    bag = make_bag(257)
    results = [run(bag, MODEL, ttis.Settings(ratio=r)) for r in (0.01, 0.1, 0.3, 0.31, 0.9)]
    for name in results[0].views:
        kept = [set(result.views[name].indices) for result in results]
        assert kept[0] < kept[1] < kept[2] < kept[3] < kept[4]


def whole_order(run, bag):
    """An accelerator orders only what a view keeps, until the ratio grows."""
    short = run(bag, None, ttis.Settings(clusters=0, ratio=0.01))
    return run(bag, None, ttis.Settings(clusters=0, ratio=0.5), reuse=short).views["centroid"].order


def test_known_answer_on_a_line(run):
    bag = ttis.Bag(np.array([[0.0], [1], [4], [9], [10]]))
    assert whole_order(run, bag).tolist() == [2, 4, 0, 1, 3]


def test_a_pair_starts_at_its_lower_row(run):
    for seed in range(20):
        pair = np.random.default_rng(seed).normal(3, 1, (2, 1024))
        assert run(ttis.Bag(pair)).views["centroid"].indices.tolist() == [0]


def test_identical_rows_are_taken_in_row_order(run):
    features = np.tile(np.random.default_rng(0).normal(size=16), (50, 1))
    result = run(ttis.Bag(features), MODEL, ttis.Settings(views=["centroid"]))
    assert result.views["centroid"].indices.tolist() == list(range(15))
    np.testing.assert_allclose(result.probabilities, result.baseline.probabilities, atol=1e-6)


def test_duplicates_are_taken_last(run):
    distinct = np.random.default_rng(0).normal(size=(37, 1024))
    order = whole_order(run, ttis.Bag(np.tile(distinct, (3, 1))))
    assert sorted(order[:37]) == list(range(37))
    assert order[37:].tolist() == list(range(37, 111))


def test_a_small_budget_is_spread_over_the_slide_and_noted(run):
    coords = np.repeat([[0, 0], [0, 100], [0, 200]], 3, axis=0)
    bag = ttis.Bag(np.arange(9.0)[:, None], coords, 10)
    result = run(bag, None, ttis.Settings(clusters=3, ratio=1 / 3))
    assert result.views["centroid"].indices.tolist() == [0, 3, 6]
    assert any("fewer than the 9 sub-clusters" in note for note in result.notes)


def test_class_vectors_choose_the_class_views_starts(run):
    bag, vectors = make_bag(200), np.random.default_rng(1).normal(size=(3, 16)) * [[1], [9], [0.1]]
    result = run(bag, None, guidance=vectors)
    cosines = [
        max(row @ v / np.linalg.norm(row) / np.linalg.norm(v) for v in vectors)
        for row in bag.features
    ]
    rows, _ = reference.select(
        bag.features, result.clusters, result.subclusters, 0.3, np.array(cosines)
    )
    assert list(result.views) == ["centroid", "class"]
    assert result.views["class"].indices.tolist() == rows
    assert result.class_source == "class vectors"
