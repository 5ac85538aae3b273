"""Whole runs with ABMIL: their memory on the CPU, and their time on a GPU."""

from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import torch
from torch.autograd.graph import saved_tensors_hooks

import napari_ttis as ttis
from benchmarks.bags import inertia, synthetic_bag
from benchmarks.measuring import Table, host_peak_bytes, in_new_process, tensor_peak_bytes, timed
from napari_ttis.core.engine import Engine
from napari_ttis.core.method.batched.backend import BatchedBackend
from napari_ttis.io.layouts import ARCHITECTURES
from napari_ttis.models.abmil import ABMIL


def abmil(width: int = 1024) -> ABMIL:
    torch.manual_seed(0)
    return ABMIL(width, 2).eval()


def measure_memory() -> Iterator[Table]:
    yield [in_new_process(_memory, 200_000, ttis.Settings(clusters=16))]
    yield in_new_process(_counted_memory)


def measure_cuda() -> Iterator[Table]:
    if torch.cuda.is_available():
        yield [_on_cuda(count) for count in (20_000, 50_000, 200_000)]
    else:
        yield [{"CUDA": "not measured: there is no GPU"}]


def _memory(count: int, settings: ttis.Settings) -> dict[str, str]:
    bag, model = synthetic_bag(count), abmil()
    seconds, peak = timed(
        lambda: host_peak_bytes(lambda: ttis.run(bag, model, settings, device="cpu"))
    )
    return {
        "Run": f"{count:,} patches, K = {settings.clusters}, r = {settings.ratio:.0%}",
        "Peak beyond the features": f"{peak / 1e9:.2f} GB",
        "Time": f"{seconds:.1f} s",
    }


def _counted_memory() -> Table:
    """What the accelerator's code would hold on a GPU for 200,000 patches, features included."""
    bag = synthetic_bag(200_000)
    with patch.object(Engine, "backend_for", BatchedBackend):
        peak = tensor_peak_bytes(lambda: ttis.run(bag, abmil(), device="cpu"))
    peaks = {"A run with ABMIL": peak}
    # Tensors without data stand for the GPU's, and activations that wait on the host are dropped.
    on_host = saved_tensors_hooks(
        lambda tensor: (tensor.shape, tensor.dtype),
        lambda kept: torch.empty(kept[0], dtype=kept[1], device="meta"),
    )

    def one_gradient(model: torch.nn.Module) -> None:
        features, places = torch.empty(bag.features.shape), torch.empty(len(bag), 1)
        with torch.no_grad():
            inputs = model.project(features)
        with on_host:
            embedding = model.slide_embedding(
                torch.lerp(inputs[0], inputs, places.requires_grad_())
            )
        torch.autograd.grad(model.classify(embedding)[0], places)

    with torch.device("meta"), patch.object(torch.Tensor, "is_cuda", True):
        for name in ("TransMIL", "S4MIL", "ABMIL (TRIDENT)"):
            model = ARCHITECTURES[name](1024, 2).eval()
            peaks[f"Evidence with {name}"] = tensor_peak_bytes(partial(one_gradient, model))
    return [{"200,000 patches": n, "Tensors": f"{p / 1e9:.1f} GB"} for n, p in peaks.items()]


def _on_cuda(count: int) -> dict[str, str]:
    bag, model = synthetic_bag(count), abmil()

    def from_host_arrays(device: str) -> ttis.Result:
        return ttis.run(ttis.Bag(bag.features, bag.coords, 256), model, device=device)

    from_host_arrays("cuda")
    torch.cuda.reset_peak_memory_stats()
    seconds, result = timed(lambda: from_host_arrays("cuda"), 9)
    peak = torch.cuda.max_memory_allocated()
    engine = Engine(bag, model, device="cuda")
    slider, _ = timed(lambda: engine.run(ttis.Settings(ratio=0.5), reuse=result), 9)
    ttis.run(synthetic_bag(500), device="cpu")  # compiles the kernels
    cpu_seconds, on_cpu = timed(lambda: from_host_arrays("cpu"))
    ratio = inertia(bag.features, result.subclusters) / inertia(bag.features, on_cpu.subclusters)
    return {
        "Patches": f"{count:,}",
        "CUDA": f"{seconds:.3f} s",
        "Same machine's CPU": f"{cpu_seconds:.2f} s",
        "Inertia against the CPU's": f"{ratio - 1:+.2%}",
        "New ratio": f"{1000 * slider:.0f} ms",
        "GPU memory": f"{peak / 1e9:.1f} GB",
    }
