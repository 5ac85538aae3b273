import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.analysis.embedding_space import stand_ins
from tests.cases import make_bag, make_model


@pytest.mark.parametrize(("clusters", "ratio"), [(4, 0.3), (0, 0.05), (8, 0.02), (3, 1)])
def test_a_stand_in_is_the_nearest_kept_patch_of_the_sub_cluster(clusters, ratio):
    plain, model = make_bag(700), make_model()
    bag = ttis.Bag(plain.features + 1000, plain.coords, 64)  # far from the origin
    keep = np.arange(700) % 7 != 0
    result = ttis.run(bag, model, ttis.Settings(clusters=clusters, ratio=ratio))
    result = ttis.what_if(bag, model, result, keep=keep)
    for row in range(700):
        expected = {}
        for name, view in result.views.items():
            if keep[row] and row not in view.indices:
                near = view.indices[result.subclusters[view.indices] == result.subclusters[row]]
                distances = np.linalg.norm(
                    bag.features[near].astype(float) - bag.features[row], axis=1
                )
                expected[name] = near[distances.argmin()] if len(near) else None
        assert stand_ins(result, bag.features, row) == expected


def test_a_kept_twin_needs_no_stand_in():
    bag = ttis.Bag(np.ones((10, 4)))
    result = ttis.run(bag, None, ttis.Settings(ratio=0.5))
    found = [stand_ins(result, bag.features, row) for row in range(10)]
    assert found == [{}] * 5 + [{"centroid": 0}] * 5
