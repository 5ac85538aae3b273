"""A GPU that torch finds, but cannot compute on."""

import pytest
import torch

import napari_ttis as ttis
from tests.cases import make_bag

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


class WithoutKernels:
    def __add__(self, other):
        raise RuntimeError(f"{NO_KERNELS}\nCUDA kernel errors might be asynchronously reported")


@pytest.fixture(autouse=True)
def old_gpu(monkeypatch):
    zeros = torch.zeros

    def allocate(*shape, device=None, **others):
        return WithoutKernels() if device == "cuda" else zeros(*shape, device=device, **others)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", allocate)


def test_auto_says_so_and_uses_the_cpu():
    result = ttis.run(make_bag(50))
    assert result.device == "cpu"
    assert result.device_description.endswith(f"cannot use the GPU: {NO_KERNELS})")


def test_asking_for_it_is_an_error():
    with pytest.raises(ttis.InputError, match=NO_KERNELS):
        ttis.run(make_bag(50), device="cuda")
