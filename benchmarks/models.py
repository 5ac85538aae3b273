"""Time and peak memory of one pass of each model over a very large bag, at published widths."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from resource import RUSAGE_SELF, getrusage

import torch

import napari_ttis as ttis
from benchmarks.bags import synthetic_bag
from benchmarks.measuring import Table, host_peak_bytes, in_new_process, timed
from napari_ttis.core.engine import Engine
from napari_ttis.core.explaining.completion import ONLY_EVIDENCE, complete
from napari_ttis.io.layouts import ARCHITECTURES

PATCHES = 100_000
FEATURES = 1024
_WARM_UP_PATCHES = 1000


def measure() -> Iterator[Table]:
    if torch.cuda.is_available():
        yield [_measure_one(name, "cuda") for name in ARCHITECTURES]
    else:
        yield [in_new_process(_measure_one, name, "cpu") for name in ARCHITECTURES]


def measure_evidence() -> Iterator[Table]:
    yield [in_new_process(_measure_evidence, name) for name in ("TransMIL", "S4MIL")]


def measure_passes() -> Iterator[Table]:
    """Time what explaining adds to a run, in passes of the model over the whole bag."""
    yield [_passes(name, seed) for name in ("TransMIL", "S4MIL") for seed in range(2)]


def _passes(architecture: str, seed: int) -> dict[str, str]:
    torch.manual_seed(seed)
    model, bag = ARCHITECTURES[architecture](FEATURES, 2).eval(), synthetic_bag(12_000, seed=seed)
    features, moments = torch.tensor(bag.features), defaultdict(list)
    with torch.no_grad():
        one_pass, _ = timed(lambda: model(features), 3)
    ttis.run(bag, model, device="cpu", progress=lambda n, _: moments[n].append(time.perf_counter()))
    stages = list(moments)
    passes = {
        stage: (moments[stage][-1] - moments[stage][0]) / one_pass
        for stage in stages[stages.index("Blending") + 1 :]
    }
    cells = {stage: f"{count:.1f}" for stage, count in passes.items()}
    return {"12,000 patches": architecture, **cells, "All": f"{sum(passes.values()):.1f}"}


def _measure_evidence(architecture: str) -> dict[str, str]:
    torch.manual_seed(0)
    model = ARCHITECTURES[architecture](FEATURES, 2)
    bag = ttis.Bag(torch.randn(PATCHES // 2, FEATURES).numpy())
    engine = Engine(bag, model, device="auto")
    # A tiny sample, since only the model's passes are measured here.
    result = engine.run(ttis.Settings(clusters=0, ratio=0.001))
    seconds = timed(lambda: complete(engine, result, ONLY_EVIDENCE))[0]
    on_gpu = result.device != "cpu"
    peak = torch.cuda.max_memory_allocated() if on_gpu else 1024 * getrusage(RUSAGE_SELF).ru_maxrss
    return {
        f"Evidence for {len(bag):,} patches on {result.device}": architecture,
        "Time": f"{seconds:.3g} s",
        f"Peak of the {'GPU' if on_gpu else 'whole process'}": f"{peak / 1e9:.2f} GB",
    }


@torch.inference_mode()
def _measure_one(architecture: str, device: str) -> dict[str, str]:
    torch.manual_seed(0)
    model = ARCHITECTURES[architecture](FEATURES, 2).to(device).eval()
    features = torch.randn(PATCHES, FEATURES, device=device)
    on_gpu = features.is_cuda
    # A GPU loads kernels and plans transforms for each new size, which a timing should not hold.
    model(features if on_gpu else features[:_WARM_UP_PATCHES]).cpu()
    start = time.perf_counter()
    peak = (_gpu_peak_bytes if on_gpu else host_peak_bytes)(lambda: model(features).cpu())
    return {
        f"{PATCHES:,} patches on {device}": architecture,
        "Time": f"{time.perf_counter() - start:.3g} s",
        "Peak beyond the features": f"{peak / 1e9:.2f} GB",
    }


def _gpu_peak_bytes(work: Callable[[], object]) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before
