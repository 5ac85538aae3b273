"""Spreading independent jobs over the cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from napari_ttis.core.progress import report, stage

_REPORT_SECONDS = 0.05
_blas = cache(lambda: ThreadpoolController().select(user_api="blas"))
# The BLAS thread limit belongs to the whole process, so two runs must not interleave theirs.
_blas_lock = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Faster on small products, and it leaves no BLAS threads spinning in torch's way."""
    with _blas_lock, _blas().limit(limits=1):
        yield


def in_parallel(
    work: Callable[[Any], Any], jobs: Sequence[Any], most: int | None = None
) -> list[Any]:
    """Map `work` over `jobs`, in at most `most` threads.

    Each job gets a single BLAS thread, so results do not depend on the number of cores. A job
    that calls `report` stops there on cancellation.
    """
    waiting: SimpleQueue[int] = SimpleQueue()
    for index in range(len(jobs)):
        waiting.put(index)
    results: dict[int, Any] = {}
    stopped = threading.Event()

    def raise_if_stopped(_stage: str, _done: float) -> None:
        if stopped.is_set():
            raise CancelledError

    def drain() -> None:
        with stage(raise_if_stopped, ""):
            while True:
                try:
                    index = waiting.get_nowait()
                except Empty:
                    return
                report(0.0)
                results[index] = work(jobs[index])

    threads = max(1, min(torch.get_num_threads(), len(jobs), most or len(jobs)))
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        try:
            running = {pool.submit(drain) for _ in range(threads)}
            while running:
                finished, running = wait(running, _REPORT_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                report(len(results) / max(1, len(jobs)))
        finally:
            stopped.set()
    return [results[index] for index in range(len(jobs))]
