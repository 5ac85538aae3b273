"""The accelerator path must not loop over clusters, nor wait for the device at every step."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from napari_ttis.core.method.batched.backend import BatchedBackend
from napari_ttis.core.method.batched.kmeans import ROUNDS_PER_CHECK
from napari_ttis.core.method.groups import Groups

WAITS = {
    "cpu",
    "item",
    "tolist",
    "nonzero",
    "unique",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
}


@contextmanager
def counted():
    calls = Counter()

    class Counting(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls[function.__name__] += 1
            masks = args[1] if function.__name__.endswith("etitem__") else ()
            for index in masks if isinstance(masks, tuple) else [masks]:
                calls["nonzero"] += torch.is_tensor(index) and index.dtype == torch.bool
            return function(*args, **kwargs or {})

    with Counting():
        yield calls


def waits(calls):
    return sum(calls[name] for name in WAITS)


def copies_of_one_group(count, size):
    points = np.random.default_rng(0).normal(size=(size, 4)).astype(np.float32)
    return BatchedBackend(torch.tensor(np.tile(points, (count, 1)))), Groups(
        np.arange(count * size) // size
    )


def clustering_calls(count, size):
    backend, groups = copies_of_one_group(count, size)
    draws = np.tile(np.random.default_rng(0).random((5, 8, 4)), (count, 1, 1, 1))
    with counted() as calls:
        backend.cluster_features(groups, draws)
    return calls


def sampling_calls(count, size, views=3):
    backend, groups = copies_of_one_group(count, size)
    with counted() as calls:
        backend.sample(groups, np.full((views, count), -1), groups.sizes)
    return calls


def test_operations_do_not_grow_with_the_number_of_clusters_or_views():
    assert clustering_calls(2, 100) == clustering_calls(40, 100)
    assert clustering_calls(2, 2000) == clustering_calls(6, 2000)  # large, so sampled
    assert sampling_calls(2, 30, views=1) == sampling_calls(200, 30, views=3)


def test_sampling_never_waits_inside_its_loop():
    short, long = sampling_calls(4, 10), sampling_calls(4, 300)
    assert long["argmax"] - short["argmax"] == 290
    assert waits(long) == waits(short) == 2


def test_lloyd_waits_once_in_many_rounds():
    calls = clustering_calls(2, 1500)
    rounds = calls["baddbmm"] - 8
    assert rounds >= 3 * ROUNDS_PER_CHECK >= 30
    assert waits(calls) == rounds / ROUNDS_PER_CHECK + 2
