"""Each answer against direct computation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

import napari_ttis as ttis
from napari_ttis.analysis import galleries
from napari_ttis.analysis.cluster_table import cluster_table
from napari_ttis.analysis.embedding_space import nearest_rows, projection
from napari_ttis.analysis.stability import DRAWS, stability
from napari_ttis.core.engine import Engine
from napari_ttis.core.method.calibration import Calibration
from napari_ttis.core.records.attention import attention_weights
from napari_ttis.core.records.hotspots import SEPARATION, hotspots
from napari_ttis.wording.patch_facts import step_of
from tests.cases import (
    OrderedModel,
    as_before_blend_evidence,
    make_bag,
    make_model,
    planted,
    seeded,
)

BAG, MODEL = make_bag(), make_model(classes=2)
KEEP = np.arange(400) % 7 > 0


@pytest.fixture(scope="module")
def result():
    return ttis.run(BAG, MODEL, keep=KEEP, device="cpu")


def test_evidence_adds_up_to_the_log_odds(result):
    against, towards = result.probabilities
    assert np.nansum(result.evidence(1)) == pytest.approx(np.log(towards / against), abs=1e-4)
    np.testing.assert_array_equal(result.evidence(0), -result.evidence(1))


@pytest.mark.parametrize("level", ["clusters", "subclusters"])
def test_the_cluster_table(result, level):
    table, ids = cluster_table(result, level), getattr(result, level)
    weights = np.zeros(400)
    weights[KEEP] = torch.tensor(result.attention[KEEP]).softmax(0)
    for cluster in range(ids.max() + 1):
        rows = np.flatnonzero(ids == cluster)
        shares = result.blend.logit_shares
        margin = sum(shares[row, 1] - shares[row, 0] for row in rows)
        assert table.sizes[cluster] == len(rows)
        assert table.kept[cluster] == sum(bool(result.kept_by(row)) for row in rows)
        assert table.attention[cluster] == pytest.approx(weights[rows].sum(), abs=1e-6)
        assert table.leaning[cluster] == (margin > 0)
        assert table.strength[cluster] == pytest.approx(abs(margin), abs=1e-6)


def test_a_score_that_is_not_attention_gets_no_shares_and_is_not_called_so():
    result = ttis.run(BAG, seeded(OrderedModel), device="cpu")
    table = cluster_table(result, "clusters")
    assert attention_weights(result) is table.attention is None
    assert "High score but dropped" in galleries.galleries(result)
    np.testing.assert_allclose(
        table.strength[0], max(result.evidence(c)[result.clusters == 0].sum() for c in range(3))
    )
    oldest = replace(result, baseline=replace(result.baseline, attribution=None))
    table = cluster_table(as_before_blend_evidence(oldest), "clusters")
    logits = result.patch_logits[result.clusters == 0].mean(axis=0)
    assert table.leaning[0] == logits.argmax()
    assert table.strength[0] == pytest.approx(logits.max() - np.sort(logits)[:2].mean(), abs=1e-5)


def test_the_galleries(result):
    found = {title: rows().tolist() for title, rows in galleries.galleries(result).items()}
    by_attention = sorted(np.flatnonzero(KEEP), key=lambda row: -result.attention[row])
    assert found["Top attention"] == by_attention[:35]
    assert found["High attention but dropped"] == [
        row for row in by_attention[:35] if not result.kept_by(row)
    ]
    for index in (0, 1):
        values = result.evidence(index)
        assert found[f"Evidence for Class {index}"] == sorted(
            np.flatnonzero(values > 0), key=lambda row: -values[row]
        )
    for name, view in result.views.items():
        assert sorted(found[f"Kept by the {name} view"]) == view.indices.tolist()
        assert set(found[f"Starts of the {name} view"]) == set(view.starts)
        assert set(found[f"Kept by the {name} view only"]) == {
            row for row in range(400) if result.kept_by(row) == (name,)
        }
    assert all(found.values())


@pytest.mark.parametrize("index", [0, 1])
def test_hotspots_are_the_strongest_that_keep_their_distance(result, index):
    values, expected = result.evidence(index), []
    for row in sorted(np.flatnonzero(values > 0), key=lambda row: -values[row]):
        gaps = [abs(BAG.coords[row] - BAG.coords[other]).max() for other in expected]
        if min(gaps, default=np.inf) >= SEPARATION * 64:
            expected.append(row)
    held = dict.fromkeys(expected, 0)
    for row in np.flatnonzero(values > 0):
        near = (s for s in expected if abs(BAG.coords[row] - BAG.coords[s]).max() < SEPARATION * 64)
        if values[row] >= values[spot := next(near)] / 10:
            held[spot] += values[row]
    least = 0.02 * max(*held.values(), np.nanmax(-values))
    expected = [spot for spot in expected[:10] if held[spot] >= least]
    expected.sort(key=lambda spot: -held[spot])
    expected[5:] = [spot for spot in expected[5:] if held[spot] >= values[values > 0].sum() / 20]
    spots = hotspots(result, index)
    assert [spot.row for spot in spots] == expected != []
    assert [spot.kept_by for spot in spots] == [result.kept_by(row) for row in expected]
    shares = [held[row] / values[values > 0].sum() for row in expected]
    assert [spot.share for spot in spots] == pytest.approx(shares)


def test_the_second_step_is_the_patch_farthest_from_the_start(result):
    for start in result.views["attention"].starts:
        rows = np.flatnonzero(result.subclusters == result.subclusters[start])
        farthest = rows[np.linalg.norm(BAG.features[rows] - BAG.features[start], axis=1).argmax()]
        assert step_of(result, "attention", start) == 1
        assert step_of(result, "attention", farthest) == min(2, len(rows))


def test_similar_patches_are_the_nearest():
    features = make_bag(5000).features
    expected = np.argsort(np.linalg.norm(features.astype(float) - features[4321], axis=1))[:21]
    np.testing.assert_array_equal(nearest_rows(features, 4321, 20), expected)


def test_the_projection_is_scikit_learns_pca():
    features = BAG.features + 100
    expected = PCA(2, svd_solver="full").fit_transform(features.astype(float))
    np.testing.assert_allclose(abs(projection(features)), abs(expected), atol=1e-3)
    for tiny in (np.ones((1, 5)), np.ones((3, 1)), np.eye(2)):
        assert np.isfinite(points := projection(tiny.astype(np.float32))).all()
        assert points.shape == (len(tiny), 2)


def test_stability_equals_separate_runs(result):
    found = stability(Engine(BAG, MODEL, device="cpu", keep=KEEP), result)

    def direct(**changes):
        settings = replace(result.settings, **changes)
        return ttis.run(BAG, MODEL, settings, keep=KEEP, device="cpu").probabilities

    np.testing.assert_array_equal(found.ttis, [direct(ratio=ratio) for ratio in found.ratios])
    rows = np.flatnonzero(KEEP)[np.random.default_rng(0).choice(342, 7, replace=False)]
    first_draw = MODEL(torch.from_numpy(BAG.features[rows])).softmax(-1).detach()
    np.testing.assert_allclose(found.random[0, 0], first_draw, atol=1e-5)
    np.testing.assert_array_equal(found.random[-1], [result.baseline.probabilities] * DRAWS)


def test_a_prediction_that_does_not_hold_is_told(result):
    found = stability(Engine(BAG, MODEL, device="cpu", keep=KEEP), result)
    steady, flipped = np.array([0.9, 0.1]), np.array([0.2, 0.8])
    shaky = replace(
        found,
        ttis=np.array([flipped] * 2 + [steady] * 6),
        of=planted(result, steady),
        random=np.tile([steady, flipped, flipped, flipped], (8, DRAWS // 4, 1)),
    )
    words = shaky.in_words(result.with_class_names(("a", "b"))).replace("\xa0", " ")
    assert "At 30 %, a wins in 5 of 20 random subsets." in words
    assert "Another class wins at 2, 5 %" in words


def test_a_calibrated_class_is_not_compared_with_uncalibrated_ratios():
    engine = Engine(BAG, MODEL, device="cpu")
    plain = engine.run(ttis.Settings())
    offsets = 9.0 * (np.arange(2) != plain.class_index())
    sampling = plain.settings.sampling
    shift = Calibration(offsets=offsets, slides=9, model=plain.model.identity, settings=sampling)
    result = engine.run(ttis.Settings(calibration=shift))
    assert result.class_index() != plain.class_index()
    found = stability(engine, result)
    assert found.verdict(result).startswith("Only 30\xa0% is calibrated")
    assert "Another class wins" not in found.in_words(result)
