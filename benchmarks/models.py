"""Time and peak memory of one pass of each model over a very large bag, at its published widths.

python -m benchmarks.models [--device cuda]
"""

import argparse
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import psutil
import torch

from napari_ttis.io.checkpoint_format import ARCHITECTURES

PATCHES = 100_000
FEATURES = 1024
_WARM_UP_PATCHES = 1000
_SAMPLING_SECONDS = 0.002


def measure(device: str, patches: int = PATCHES) -> list[dict[str, str | int | float]]:
    """Give a row for each model, with its `seconds` and its `peak_gb` beyond the features."""
    # A process for each model, since an allocator keeps what an earlier model freed.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, mp_context=spawn, max_tasks_per_child=1) as pool:
        return [pool.submit(_measure_one, name, device, patches).result() for name in ARCHITECTURES]


@torch.inference_mode()
def _measure_one(architecture: str, device: str, patches: int) -> dict[str, str | int | float]:
    torch.manual_seed(0)
    model = ARCHITECTURES[architecture](FEATURES, 2).to(device).eval()
    features = torch.randn(patches, FEATURES, device=device)
    on_gpu = features.is_cuda
    # A GPU loads kernels and plans transforms for each new size, which a timing should not hold.
    model(features if on_gpu else features[:_WARM_UP_PATCHES]).cpu()
    start = time.perf_counter()
    peak = (_gpu_peak_bytes if on_gpu else _host_peak_bytes)(lambda: model(features).cpu())
    return {
        "model": architecture,
        "device": device,
        "patches": patches,
        "seconds": time.perf_counter() - start,
        "peak_gb": peak / 1e9,
    }


def _gpu_peak_bytes(work: Callable[[], object]) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


def _host_peak_bytes(work: Callable[[], object]) -> int:
    process = psutil.Process()
    samples = [process.memory_info().rss]
    finished = threading.Event()

    def sample() -> None:
        while not finished.wait(_SAMPLING_SECONDS):
            samples.append(process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        work()
    finally:
        finished.set()
        sampler.join()
    return max(samples) - samples[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--patches", type=int, default=PATCHES)
    arguments = parser.parse_args()
    print(f"{arguments.patches:,} × {FEATURES} features on {arguments.device}")
    for row in measure(arguments.device, arguments.patches):
        print(f"{row['model']:<16} {row['seconds']:9.3f} s {row['peak_gb']:6.2f} GB")


if __name__ == "__main__":
    main()
