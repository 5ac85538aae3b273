import numpy as np
import pytest
import torch

import napari_ttis as ttis
from tests.cases import OrderedModel, make_bag, make_model

ONES = np.ones((4, 3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones((0, 3))], "empty"),
        ([np.ones(3)], "one row per patch"),
        ([[["a"]]], "real numbers"),
        ([[[1], [1, 2]]], "not an array"),
        ([[[1, 2], [1, np.nan]]], "non-finite.*row 1"),
        ([[[np.inf, 2]]], "non-finite"),
        ([[[1e200, 2]]], "enormous"),
        ([np.broadcast_to(1.0, (2_000_001, 4096))], "limits"),
        ([ONES, np.ones((3, 2))], r"\(4, 2\)"),
        ([ONES, np.full((4, 2), np.nan)], "coordinates.*non-finite"),
        ([ONES, np.ones((4, 2)), 0], "patch size"),
        ([ONES, np.ones((4, 2)), "256"], "patch size"),
    ],
)
def test_bad_bags(arguments, message):
    with pytest.raises(ttis.InputError, match=message):
        ttis.Bag(*arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("ratio", value) for value in (0, 30, float("nan"), "0.3")),
        *(("clusters", value) for value in (-1, 2.5, 10**6, True)),
        *(("views", value) for value in ((), ["middle"])),
        ("seed", -1),
        ("n_init", 0),
        ("temperature", 0),
    ],
)
def test_bad_settings(name, value):
    with pytest.raises(ttis.InputError, match=name):
        ttis.Settings(**{name: value})


class Overflowing(OrderedModel):
    def classify(self, embedding):
        return torch.tensor([torch.nan, 0, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": make_model(width=20)}, "expects 20 features.* has 16"),
        ({"model": OrderedModel(width=20)}, "cannot take 16 features"),
        ({"model": make_model().state_dict()}, "load_model"),
        ({"model": Overflowing()}, "non-finite logits"),
        ({"device": "gpu please"}, "device"),
        ({"device": "cuda:99"}, "device"),
        ({"device": "meta"}, "device"),
        ({"guidance": np.ones((2, 5))}, "class vectors"),
        ({"guidance": np.zeros((2, 16))}, "zero"),
        ({"keep": []}, "no patch"),
        ({"keep": [-1]}, "row numbers"),
        ({"keep": [True]}, "booleans"),
        ({"settings": ttis.Settings(views=["attention"])}, "needs a model"),
    ],
)
def test_bad_runs(arguments, message):
    with pytest.raises(ttis.InputError, match=message):
        ttis.run(make_bag(50), **arguments)


def test_a_fault_inside_a_model_is_not_blamed_on_the_encoder():
    class Misshapen(OrderedModel):
        def pool(self, features):
            return self.project(features).mean(dim=0).view(4, 4)

    with pytest.raises(RuntimeError, match="shape"):
        ttis.run(make_bag(50), Misshapen())


def test_patch_size_is_inferred_across_unrelated_grids():
    grid = np.stack(np.meshgrid(range(4), range(4)), axis=-1).reshape(-1, 2) * 256
    coords = np.concatenate([grid + np.array([37, 91]), grid + np.array([1100, 1530])])
    bag = ttis.Bag(np.ones((32, 2)), coords)
    assert bag.patch_size == 256
    assert "256 px is inferred" in bag.notes[0]


def test_patch_size_is_not_invented_without_a_grid():
    bag = ttis.Bag(np.ones((300, 2)), np.random.default_rng(0).integers(0, 9000, (300, 2)))
    assert bag.patch_size is None
    assert "unknown" in bag.notes[0]
