from functools import partial

import pytest
import torch

import napari_ttis as ttis
from napari_ttis.core.engine import Engine
from napari_ttis.core.method.batched.backend import BatchedBackend


@pytest.fixture(scope="module", params=["cpu", "batched", "cuda"])
def run(request):
    """`ttis.run` on each path: numba, the accelerator's code on CPU tensors, and a real GPU."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")

    def on_cpu_tensors(*args, **kwargs):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Engine, "backend_for", BatchedBackend)
            return ttis.run(*args, device="cpu", **kwargs)

    return on_cpu_tensors if request.param == "batched" else partial(ttis.run, device=request.param)
