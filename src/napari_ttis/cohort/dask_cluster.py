"""Work on Dask. Only `workers` imports this, once it knows that the extra is installed."""

import logging
import os
import signal
import threading
import uuid
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import cloudpickle
import dask
import distributed
from distributed.client import FutureCancelledError
from distributed.utils import silence_logging_cmgr

import napari_ttis
from napari_ttis.core.errors import InputError

_LOOPBACK = "127.0.0.1"
_ITEMS_IN_HAND = 2
"""One computes while the next is read."""
_LOCAL_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.allowed-failures": 1,
    # A local worker is dead when its process is; silence only means that it is busy.
    "distributed.scheduler.worker-ttl": None,
}

_in_hand = threading.Semaphore(_ITEMS_IN_HAND)
# Seeds and thread counts belong to the process, so two items at once would disturb each other.
_computing = threading.Lock()
_unpickling = threading.Lock()


class Steps(Protocol):
    """Work on an item, whose first and last steps may overlap the computing of another."""

    def loaded(self, item: Any) -> Any: ...

    def computed(self, loaded: Any) -> Any: ...

    def saved(self, computed: Any) -> Any: ...


@dataclass(frozen=True)
class Cluster:
    client: Any
    threads: int | None
    """For each worker's arithmetic; None for as many as the worker was started with."""

    def map(self, work: Steps, items: list[Any]) -> Generator[tuple[Any, Any]]:
        name = f"napari-ttis-{uuid.uuid4().hex}"
        # A plugin, unlike scattered data, also reaches workers that join late or restart.
        self.client.register_plugin(_Delivery(cloudpickle.dumps(work), self.threads), name=name)
        try:
            suspects = []
            for item, outcome in self._outcomes(name, items):
                if isinstance(outcome, distributed.KilledWorker):
                    suspects.append(item)
                else:
                    yield item, outcome
            # Dask blames every item that a dying worker held. Alone, only the culprit fails.
            for suspect in suspects:
                [(item, outcome)] = self._outcomes(name, [suspect])
                if isinstance(outcome, distributed.KilledWorker):
                    outcome = InputError(
                        "Every worker that took it died, most likely for lack of memory. "
                        "Use fewer workers, or give each more memory."
                    )
                yield item, outcome
        finally:
            if self.client.status == "running":
                with suppress(OSError):
                    self.client.unregister_worker_plugin(name)

    def _outcomes(self, name: str, items: list[Any]) -> Iterator[tuple[Any, Any]]:
        # As bytes, because Dask would look inside tuples and hand back read-only arrays.
        futures = self.client.map(
            _perform,
            [cloudpickle.dumps(item) for item in items],
            pure=False,
            delivery=name,
            version=napari_ttis.__version__,
        )
        waiting = dict(zip(futures, items, strict=True))
        try:
            for future in distributed.as_completed(futures, loop=self.client.loop):
                try:
                    outcome = cloudpickle.loads(future.result())
                except distributed.KilledWorker as death:
                    outcome = death
                future.release()
                yield waiting.pop(future), outcome
        except (FutureCancelledError, distributed.comm.CommClosedError) as error:
            raise InputError(
                "The Dask scheduler stopped before the work was done. Start it, and run again."
            ) from error
        finally:
            for future in waiting:
                future.release()


class _Delivery(distributed.WorkerPlugin):
    def __init__(self, pickled: bytes, threads: int | None) -> None:
        self.pickled, self.threads = pickled, threads
        self._work: Steps | None = None

    @property
    def work(self) -> Steps:
        # A worker's threads all ask at once, and each would otherwise get a model of its own.
        with _unpickling:
            if self._work is None:
                self._work = cloudpickle.loads(self.pickled)
            return self._work

    def teardown(self, worker: Any) -> None:
        """Give back the GPU's memory that the work held, since later work asks what is free."""
        import torch

        self._work = None
        torch.cuda.empty_cache()


def _perform(item: bytes, delivery: str, version: str) -> bytes:
    import torch

    if version != napari_ttis.__version__:
        raise InputError(
            f"A worker has napari-ttis {napari_ttis.__version__}, but this is {version}. "
            "Start the workers from this environment."
        )
    worker = distributed.get_worker()
    plugin = worker.plugins[delivery]
    work = plugin.work
    with _in_hand:
        loaded = work.loaded(cloudpickle.loads(item))
        with _computing:
            torch.set_num_threads(plugin.threads or worker.state.nthreads)
            computed = work.computed(loaded)
        del loaded  # before another item takes its place
    return cloudpickle.dumps(work.saved(computed))


@contextmanager
def joined(address: str) -> Iterator[Cluster]:
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it is running, "
            "and give the address that it printed, such as tcp://HOST:8786."
        ) from error
    # A client that loses its scheduler logs tracebacks, where we give one message.
    with silence_logging_cmgr(logging.CRITICAL), client:
        if not client.nthreads():
            logging.getLogger(__name__).warning("%s has no workers yet. Waiting for one.", address)
        yield Cluster(client, threads=None)


@contextmanager
def started(count: int, device: str) -> Iterator[Cluster]:
    import torch

    gpus = gpus_for(device, torch.cuda.device_count())
    private = {"host": _LOOPBACK, "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    with (
        TemporaryDirectory(prefix="napari-ttis-", ignore_cleanup_errors=True) as scratch,
        dask.config.set(_LOCAL_CONFIG, temporary_directory=scratch),
    ):
        each = private | {
            "nthreads": _ITEMS_IN_HAND,
            "memory_limit": 0,  # an even share would refuse slides that fit
            "silence_logs": logging.CRITICAL,
            "preload": [__name__],
        }
        workers = {
            index: {
                "cls": distributed.Nanny,
                "options": each
                | {"env": {"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {}},
            }
            for index in range(count)
        }
        scheduler = {"cls": distributed.Scheduler, "options": private | {"port": 0}}
        with (
            distributed.SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield Cluster(client, threads=max(1, torch.get_num_threads() // count))


def dask_setup(_worker: Any) -> None:
    """Dask calls this in each local worker, which leaves Ctrl-C to its parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def gpus_for(device: str, count: int) -> list[str]:
    """The names of the GPUs to deal out; none if the user chose one device for all workers."""
    if device.strip().lower() not in ("auto", "cuda"):
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
