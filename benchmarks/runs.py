"""Whole runs with ABMIL: their memory on the CPU, and their time on a GPU."""

from collections.abc import Iterator

import torch

import napari_ttis as ttis
from benchmarks.bags import inertia, synthetic_bag
from benchmarks.measuring import Table, host_peak_bytes, in_new_process, timed
from napari_ttis.core.pipeline import Analysis
from napari_ttis.models.abmil import ABMIL


def abmil(width: int = 1024) -> ABMIL:
    torch.manual_seed(0)
    return ABMIL(width, 2).eval()


def measure_memory() -> Iterator[Table]:
    cases = [(200_000, ttis.Settings(clusters=16)), (50_000, ttis.Settings(clusters=0, ratio=0.01))]
    yield [in_new_process(_memory, *case) for case in cases]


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


def _on_cuda(count: int) -> dict[str, str]:
    bag, model = synthetic_bag(count), abmil()

    def from_host_arrays(device: str) -> ttis.Result:
        return ttis.run(ttis.Bag(bag.features, bag.coords, 256), model, device=device)

    from_host_arrays("cuda")
    torch.cuda.reset_peak_memory_stats()
    seconds, result = timed(lambda: from_host_arrays("cuda"), 9)
    peak = torch.cuda.max_memory_allocated()
    analysis = Analysis(bag, model, device="cuda")
    slider, _ = timed(
        lambda: analysis.run(ttis.Settings(ratio=0.5), reuse=result, stand_ins=False), 9
    )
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
