import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core import stand_ins
from tests.cases import make_bag, make_model


@pytest.mark.parametrize(("clusters", "ratio"), [(4, 0.3), (0, 0.05), (8, 0.02), (3, 1)])
@pytest.mark.parametrize("budget", [1, 1 << 21])
def test_a_stand_in_is_the_nearest_kept_patch_of_the_sub_cluster(
    run, monkeypatch, clusters, ratio, budget
):
    monkeypatch.setattr(stand_ins, "_CACHE_VALUES", budget)
    plain = make_bag(700)
    bag = ttis.Bag(plain.features + 1000, plain.coords, 64)  # far from the origin
    keep = np.arange(700) % 7 != 0
    result = run(bag, make_model(), ttis.Settings(clusters=clusters, ratio=ratio), keep=keep)
    for view in result.views.values():
        expected = np.full(700, -1)
        for row in np.flatnonzero(keep):
            near = view.indices[result.subclusters[view.indices] == result.subclusters[row]]
            if len(near):
                offsets = bag.features[near].astype(float) - bag.features[row]
                expected[row] = near[np.linalg.norm(offsets, axis=1).argmin()]
        np.testing.assert_array_equal(view.stand_ins, expected)


def test_a_kept_twin_stands_for_itself(run):
    view = run(ttis.Bag(np.ones((10, 4))), None, ttis.Settings(ratio=0.5)).views["centroid"]
    assert view.stand_ins.tolist() == [0, 1, 2, 3, 4, 0, 0, 0, 0, 0]
