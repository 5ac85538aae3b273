"""Every device keeps the same patches, and the accelerator's code launches little."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import napari_ttis as ttis
from napari_ttis.core import engine
from napari_ttis.core.engine import Engine
from napari_ttis.core.explaining.trials import PooledTrials, Trials, quickest_trials
from napari_ttis.core.method.batched.backend import BatchedBackend
from napari_ttis.models.abmil import ABMIL
from napari_ttis.models.clam import MultiBranchCLAM
from tests.cases import OrderedModel, make_bag, make_model, seeded


def assert_same_answer(found, expected):
    np.testing.assert_array_equal(found.subclusters, expected.subclusters)
    for name, view in expected.views.items():
        np.testing.assert_array_equal(found.views[name].indices, view.indices)
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_run_from_scratch_keeps_the_cpus_patches(run, seed):
    bag, model, settings = make_bag(3000, seed=seed), make_model(), ttis.Settings(seed=seed)
    assert_same_answer(run(bag, model, settings), ttis.run(bag, model, settings, device="cpu"))


def test_the_real_bag_from_scratch_keeps_the_cpus_patches(run, real_data):
    bag = ttis.read_bag(real_data / "embeddings/pancreas.h5")
    model = ttis.load_model(real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt")
    assert_same_answer(run(bag, model), ttis.run(bag, model, device="cpu"))


def test_a_whole_run_of_50000_patches_dispatches_under_2000_operations(monkeypatch):
    class Counting(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            self.count += not operation.is_view  # a view launches nothing
            return operation(*arguments, **options or {})

    monkeypatch.setattr(Engine, "backend_for", BatchedBackend)
    bag, model = make_bag(50_000), make_model()
    with Counting() as counting:
        result = ttis.run(bag, model, device="cpu")
    assert result.decisive is not None
    assert 500 < counting.count < 2000


@pytest.mark.parametrize(
    "build",
    [
        make_model,
        lambda: seeded(lambda: ABMIL(16, 1, hidden_width=8)),
        lambda: seeded(lambda: MultiBranchCLAM(16, 3, hidden_width=8)),
    ],
)
def test_removals_by_sums_are_those_by_the_model(build):
    bag, keep = make_bag(), np.arange(30, 400)
    own = Engine(bag, build(), keep=keep)
    result, random = own.run(ttis.Settings(temperature=0.2)), np.random.default_rng(0)
    quick = own.passes("", None, lambda inference: quickest_trials(own, inference, result))
    slow = own.passes("", None, lambda inference: Trials(own, inference, result))
    assert isinstance(quick, PooledTrials)
    order = random.permutation(np.flatnonzero(result.votes))
    heaviest = keep[np.argsort(-result.attention[keep])[:150]]
    for rows in (order[:1], order[:90], heaviest, result.views["class"].indices, order):
        np.testing.assert_allclose(quick.only(rows), slow.only(rows), atol=1e-5)
        np.testing.assert_allclose(quick.without(rows), slow.without(rows), atol=1e-5)
    for count in (0, 1, 50, len(order) - 1):
        found, expected = (each.without_first(order)(count) for each in (quick, slow))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_under_auto_a_model_that_works_only_on_the_cpu_runs_there(monkeypatch):
    class OnlyOnTheCpu(OrderedModel):
        def pool(self, features):
            return super().pool(torch.from_numpy(features.numpy()))

    # Tensors without data stand for a GPU's: NumPy can read neither.
    monkeypatch.setattr(engine, "choose_device", lambda _: (torch.device("meta"), "A card"))
    bag, model = make_bag(60), seeded(OnlyOnTheCpu)
    result = ttis.run(bag, model)
    assert (result.device, result.device_description) == (
        "cpu",
        "CPU (the model does not run on the GPU)",
    )
    with pytest.raises((ttis.InputError, TypeError, RuntimeError)):
        ttis.run(bag, model, device="cuda")
    monkeypatch.undo()
    assert_same_answer(result, ttis.run(bag, model, device="cpu"))
