import numpy as np
import pytest
from sklearn.cluster import KMeans

import napari_ttis as ttis
from napari_ttis.core.method import backend
from napari_ttis.core.method.batched import backend as batched
from tests.cases import make_bag
from tests.core import reference


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


@pytest.mark.parametrize("route", ["usual", "bounded memory"])
@pytest.mark.parametrize("seed", range(3))
def test_both_levels_equal_plain_kmeans(run, seed, route, monkeypatch):
    if route == "bounded memory":
        monkeypatch.setattr(batched, "BATCH_VALUES", 1)
    coords = np.random.default_rng(seed).uniform(0, 5000, (160, 2))
    bag = ttis.Bag(make_bag(160, seed=seed).features, coords, 10)
    result = run(bag, None, ttis.Settings(clusters=4, seed=seed))
    random = np.random.default_rng(seed)
    assert same_partition(result.clusters, reference.kmeans(coords, random.random((10, 4, 3))))
    for cluster, draws in enumerate(random.random((4, 10, 4, 3))):
        rows = result.clusters == cluster
        assert same_partition(result.subclusters[rows], reference.kmeans(bag.features[rows], draws))


def test_inertia_is_within_one_percent_of_scikit_learn(run):
    bag = make_bag(3000, width=32)
    result = run(bag, None, ttis.Settings(clusters=8))
    peer = KMeans(8, n_init=10, random_state=0)
    assert reference.inertia(bag.coords, result.clusters) < 1.01 * peer.fit(bag.coords).inertia_
    theirs = sum(peer.fit(bag.features[result.clusters == c]).inertia_ for c in range(8))
    assert reference.inertia(bag.features, result.subclusters) < 1.01 * theirs


@pytest.mark.parametrize("seed", range(3))
def test_a_large_group_is_started_on_a_sample_and_finished_on_all(run, seed, monkeypatch):
    monkeypatch.setattr(backend, "SAMPLE_ROWS", 64)
    features = make_bag(400, seed=seed).features
    result = run(ttis.Bag(features), None, ttis.Settings(clusters=4, seed=seed))
    draws, points = np.random.default_rng(seed).random((10, 4, 3)), features - features.mean(axis=0)
    rows, weights = backend.starts_sample(reference.squared(points, 0), draws)
    assert len(rows) <= 64
    assert weights.sum() == pytest.approx(400, rel=0.1)
    labels = reference.kmeans(points[rows], draws, weights)
    centres = reference.means(points[rows], labels, weights)
    for overshoot in backend.OVERSHOOTS:
        labels = np.argmin([reference.squared(points, centre) for centre in centres], axis=0)
        centres += (1 + overshoot) * (reference.means(points, labels, np.ones(400)) - centres)
    assert same_partition(result.subclusters, labels)


@pytest.mark.parametrize("artefacts", [0, 1, 3])
def test_a_sample_loses_under_half_a_percent_and_misses_no_artefact(run, artefacts):
    features = make_bag(6000, width=32).features.copy()
    features[:artefacts] += 30
    result = run(ttis.Bag(features), None, ttis.Settings(clusters=8))
    theirs = KMeans(8, n_init=10, random_state=0).fit(features).inertia_
    assert reference.inertia(features, result.subclusters) < 1.005 * theirs
    assert not artefacts or np.count_nonzero(result.subclusters == 0) == artefacts


def test_numbering(run):
    bag = make_bag(500)
    result = run(bag, None, ttis.Settings(clusters=5))
    centres = [tuple(bag.coords[result.clusters == c].mean(axis=0)[::-1]) for c in range(5)]
    assert centres == sorted(centres)
    first_rows = [np.flatnonzero(result.subclusters == s)[0] for s in range(25)]
    keys = [(result.clusters[row], row) for row in first_rows]
    assert keys == sorted(keys)
    assert len(set(zip(result.clusters, result.subclusters, strict=True))) == 25


@pytest.mark.parametrize(
    ("count", "k"), [(1, 1), (39, 1), (40, 2), (294, 5), (2559, 15), (2560, 16), (10**5, 16)]
)
def test_default_k(count, k):
    assert ttis.Settings().clusters_for(count) == k


@pytest.mark.parametrize("distinct", [1, 2, 5])
def test_fewer_distinct_points_give_fewer_clusters(run, distinct):
    kinds = np.arange(203) % distinct
    features = np.random.default_rng(0).normal(50, 1, (distinct, 1023))[kinds]
    result = run(ttis.Bag(features, np.full((203, 2), 7), 1), None, ttis.Settings(clusters=8))
    assert not result.clusters.any()
    np.testing.assert_array_equal(result.subclusters, kinds)


def test_near_twins_still_count_as_distinct(run):
    features = np.array([[1e6, 0], [1e6, 1e-3], [-1e6, 0]])
    result = run(ttis.Bag(features), None, ttis.Settings(clusters=3))
    assert result.subclusters.tolist() == [0, 1, 2]


@pytest.mark.parametrize("far_apart", [0, 3e4])
def test_fine_structure_survives_a_large_offset(run, far_apart):
    kinds = np.arange(240) % 6
    random = np.random.default_rng(0)
    features = random.normal(size=(6, 64))[kinds] + random.normal(0, 0.05, (240, 64))
    features += 1e4 + far_apart * (kinds % 2)[:, None]
    result = run(ttis.Bag(features), None, ttis.Settings(clusters=6))
    np.testing.assert_array_equal(result.subclusters, kinds)


def test_float16_norms_do_not_overflow(run):
    half = (make_bag(200, width=64).features * 300).astype(np.float16)
    narrow, wide = run(ttis.Bag(half)), run(ttis.Bag(half.astype(np.float32)))
    np.testing.assert_array_equal(narrow.subclusters, wide.subclusters)
    assert narrow.subclusters.max() == 3


def test_like_tissue_looks_alike(run):
    bag = make_bag(600)
    kinds = np.arange(600) % 2
    result = run(ttis.Bag(bag.features + 20 * kinds[:, None], bag.coords))
    leading = result.appearance[result.subclusters, 0]
    assert same_partition(leading > 0, kinds)
