from dataclasses import replace

import pytest
import torch

from napari_ttis.analysis import device_check
from napari_ttis.core.engine import Engine
from napari_ttis.core.method.batched.backend import BatchedBackend


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_cuda_agrees_with_the_cpu_for_every_model():
    found = list(device_check.compare_models(torch.device("cuda")))
    assert {each.model: each.faults for each in found} == {name: [] for name in device_check.MODELS}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_cuda_evidence_holds_when_activations_wait_on_the_host(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    monkeypatch.setattr(device_check, "MODELS", ["TransMIL", "S4MIL"])
    assert [each.faults for each in device_check.compare_models(torch.device("cuda"))] == [[], []]


def test_a_device_that_keeps_other_patches_is_found_out(monkeypatch):
    sample = BatchedBackend.sample
    monkeypatch.setattr(device_check, "MODELS", ["ABMIL"])
    monkeypatch.setattr(
        BatchedBackend, "sample", lambda own, groups, at, n: sample(own, groups, 0 * at, n)
    )
    (found,) = device_check.compare_models(torch.device("cpu"))
    assert "patches" in found.faults
    assert "scores" not in found.faults


@pytest.mark.parametrize(
    ("model", "patches", "is_fault"), [("WiKG", 3, False), ("WiKG", 30, True), ("ABMIL", 1, True)]
)
def test_only_a_few_swapped_neighbours_are_forgiven(monkeypatch, model, patches, is_fault):
    def with_planted_scores(engine, *arguments, **options):
        result = Engine.run(engine, *arguments, **options)
        attention = result.attention.copy()
        attention[:patches] += 1
        return replace(result, attention=attention)

    monkeypatch.setattr(device_check, "MODELS", [model])
    monkeypatch.setattr(device_check._Accelerated, "run", with_planted_scores)
    (found,) = device_check.compare_models(torch.device("cpu"))
    assert found.faults == (["scores"] if is_fault else [])
