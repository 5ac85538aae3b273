"""Clocks, memory gauges and tables."""

import multiprocessing
import statistics
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import psutil
from torch import is_tensor
from torch.utils._python_dispatch import TorchDispatchMode

Table = list[dict[str, str]]

_SAMPLING_SECONDS = 0.002


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds, and the last outcome."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        outcome = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), outcome


def host_peak_bytes(work: Callable[[], object]) -> int:
    """How far the resident memory rises during the work."""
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


def tensor_peak_bytes(work: Callable[[], object]) -> int:
    """The most that the work's tensors hold at once: a GPU's memory, counted without one."""
    sizes: dict[int, int] = {}
    peak = 0

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            nonlocal peak
            outcome = function(*args, **kwargs or {})
            for leaf in outcome if isinstance(outcome, tuple | list) else [outcome]:
                if is_tensor(leaf) and id(storage := leaf.untyped_storage()) not in sizes:
                    sizes[id(storage)] = storage.nbytes()
                    weakref.finalize(storage, sizes.pop, id(storage))
                    peak = max(peak, sum(sizes.values()))
            return outcome

    with Counting():
        work()
    return peak


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """For memory, since an allocator keeps what earlier work freed."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def markdown(table: Table) -> str:
    lines = [table[0].keys(), ["---"] * len(table[0]), *(row.values() for row in table)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
