"""Reading a slide's patches ahead of the encoder, in order, in threads or in processes."""

import logging
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from queue import SimpleQueue

import numpy as np

from napari_ttis.core.arrays import Pixels
from napari_ttis.encoding.patch_pixels import PatchRequest, Resize
from napari_ttis.encoding.reader_process import ReaderProcess
from napari_ttis.io.files import source_of
from napari_ttis.io.slides.base import Slide

_MOST_THREADS, _MOST_PROCESSES = 4, 16
_LEAST_CORES = 4
# Threads read about so many in the time that processes need to start and catch up.
_LEAST_PATCHES = 1000
# Readers share each batch, so that the first comes soon and few patches are held.
_REQUESTS_A_BATCH = 8
_BATCHES_AHEAD = 3

Read = Callable[[PatchRequest], Pixels]


class Readers:
    """The readers of one encoder. Their processes serve slide after slide, until `close`.

    Parameters
    ----------
    threads
        How many threads read when no processes do.
    processes
        How many processes read, once `least_patches` have been asked for in all.
    """

    def __init__(self, threads: int = 1, processes: int = 0, least_patches: int = 0) -> None:
        self.threads, self.processes = threads, processes
        self._patches_to_go = least_patches
        self._running: list[ReaderProcess] = []
        # Nothing tells a Dask worker which slide is its last.
        weakref.finalize(self, _close_all, self._running)

    @classmethod
    def for_device(cls, device_type: str, cores: int) -> "Readers":
        if device_type == "cpu":
            return cls()  # one thread keeps up, and more would only disturb torch's
        threads = min(cores, _MOST_THREADS)  # beyond these, the GIL holds them
        if cores < _LEAST_CORES:
            return cls(threads)
        # One core drives the device, and where there are many, another takes in the pixels.
        spared = 1 if cores < 2 * _LEAST_CORES else 2
        return cls(threads, min(cores - spared, _MOST_PROCESSES), _LEAST_PATCHES)

    def batches(self, slide: Slide, wanted: PatchRequest, size: int) -> Generator[Pixels]:
        """Yield the patches in batches of `size`, holding only a few batches at a time."""
        count, step = len(wanted.coords), max(1, size // _REQUESTS_A_BATCH)
        requests = (
            replace(wanted, coords=wanted.coords[start : start + step])
            for start in range(0, count, step)
        )
        self._patches_to_go -= count
        if count and self._patches_to_go <= 0 and slide.suits_processes and self._start():
            read, threads = self._read_in_processes(slide), self.processes
        else:
            read, threads = lambda request: request.read_from(slide), self.threads
        ahead = 2 * threads + _BATCHES_AHEAD * _REQUESTS_A_BATCH
        pool = ThreadPoolExecutor(threads, "read-patches")
        try:
            patches = chain.from_iterable(_in_order(pool, read, requests, ahead))
            while batch := list(islice(patches, size)):
                yield np.stack(batch)
        except BaseException:
            self.close()  # so that a cancel waits for no reader
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def close(self) -> None:
        """End the processes. A later slide starts new ones."""
        _close_all(self._running)

    def _start(self) -> bool:
        """Start the processes unless they are running, and return whether there are any."""
        if self._running and all(process.is_alive for process in self._running):
            return True
        self.close()
        try:
            for _ in range(self.processes):
                self._running.append(ReaderProcess())
            for process in self._running:
                process.wait_until_ready()
        except OSError as error:
            self.close()
            self.processes = 0
            logging.getLogger(__name__).warning(
                "Patches are read in threads, which is slower: no process starts (%s).", error
            )
        except BaseException:
            self.close()
            raise
        return bool(self._running)

    def _read_in_processes(self, slide: Slide) -> Read:
        """Return a function with which each of as many threads reads through an idle process."""
        source = source_of(slide.path)
        idle: SimpleQueue[ReaderProcess] = SimpleQueue()
        for process in self._running:
            idle.put(process)

        def read(request: PatchRequest) -> Pixels:
            process = idle.get()
            try:
                if isinstance(request.resize, Resize):
                    return process.read(source, request)
                # A library's own transform would make each process import torch.
                patches = process.read(source, replace(request, resize=np.asarray))
            finally:
                idle.put(process)
            return np.stack([request.resize(patch) for patch in patches])

        return read


def _in_order(
    pool: ThreadPoolExecutor, read: Read, requests: Iterable[PatchRequest], ahead: int
) -> Iterator[Pixels]:
    """Do as `pool.map` does, but with only so many requests ahead of the caller."""
    submitted = (pool.submit(read, request) for request in requests)
    waiting = deque(islice(submitted, ahead))
    while waiting:
        waiting.extend(islice(submitted, 1))
        yield waiting.popleft().result()


def _close_all(processes: list[ReaderProcess]) -> None:
    while processes:
        processes.pop().close()
