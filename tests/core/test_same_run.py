from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.provenance import Source
from napari_ttis.core.records.run_inputs import Aspect, PlannedRun, same_run
from tests.cases import make_bag, make_model


@pytest.fixture(scope="module")
def run():
    bag, model = replace(make_bag(60), source=Source(Path("a.h5"), "a")), make_model()
    model.info = replace(model.info, source=Source(Path("m.pt"), "m"))
    return bag, ttis.run(bag, model)


def differences(one, other):
    return {aspect.name for aspect in Aspect if not same_run(one, other, aspect)}


def test_a_result_is_the_run_that_was_planned_wherever_its_files_lie(run):
    bag, result = run
    moved = replace(bag, source=Source(Path("elsewhere/a.h5"), "a"))
    assert same_run(PlannedRun.of(moved, result.model, ttis.Settings()), result)
    assert not same_run(result, None)


def test_each_change_shows_in_its_own_aspect(run):
    _, result = run
    model, clusters = result.model, result.clusters.copy()
    clusters[0] = -1
    for change, expected in [
        ({"bag_fingerprint": "other"}, {"BAG"}),
        ({"embeddings": None}, {"EMBEDDINGS"}),
        ({"coords": result.coords + 1}, {"PLACEMENT"}),
        ({"clusters": clusters}, {"ROWS"}),
        ({"model": replace(model, source=Source(Path("m.pt"), "n"))}, {"CHECKPOINT"}),
        ({"model": replace(model, options={"act": "gelu"})}, {"OPTIONS", "DESCRIPTION"}),
        ({"model": replace(model, class_names=("x", "y", "z"))}, {"DESCRIPTION"}),
        ({"class_vectors": ClassVectors(vectors=np.eye(2))}, {"CLASS_VECTORS"}),
        ({"settings": ttis.Settings(ratio=0.5)}, {"RATIO"}),
        ({"settings": ttis.Settings(seed=1)}, {"CLUSTERING", "SETTINGS_BUT_RATIO"}),
        ({"settings": ttis.Settings(clusters=result.k)}, {"SETTINGS_BUT_RATIO"}),
        ({"device": "cuda"}, set()),
    ]:
        assert differences(result, replace(result, **change)) == expected, change
