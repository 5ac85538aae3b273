"""Mapping a function over items: in this process, in local ones, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self, TypeVar

from napari_ttis.core.errors import InputError, OutputError, QuestionError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_WORKERS = 256


@dataclass(frozen=True)
class Work:
    """What is done to each item, in two steps so that one item is read while another computes."""

    function: Callable[..., Any]
    shared: tuple[Any, ...]
    read: Callable[..., Any] | None

    def loaded(self, item: Any) -> Any:
        return item if self.read is None else self._attempt(self.read, item)

    def outcome(self, loaded: Any) -> Any:
        return loaded if isinstance(loaded, InputError) else self._attempt(self.function, loaded)

    def _attempt(self, step: Callable[..., Any], argument: Any) -> Any:
        try:
            return step(argument, *self.shared)
        except OutputError:
            raise
        except InputError as error:
            # A copy has no traceback, which holds the item's arrays.
            return copy(error) if isinstance(error, QuestionError) else InputError(str(error))


class Workers:
    """Where work runs. A cluster starts when it is first needed, and ends with the `with` block.

    Parameters
    ----------
    count
        How many local processes to use. None or 1 means this process.
    scheduler
        The address of a running Dask scheduler.
    device
        With "auto" or "cuda", local processes are dealt one GPU each.
    """

    def __init__(
        self, count: int | None = None, scheduler: str | None = None, device: str = "auto"
    ) -> None:
        if count is not None and scheduler is not None:
            raise InputError("--workers starts a cluster and --scheduler joins one. Give only one.")
        if count is not None and not 1 <= count <= MAX_WORKERS:
            raise InputError(f"--workers is {count}. Give a number from 1 to {MAX_WORKERS}.")
        self._count, self._scheduler, self._device = count or 1, scheduler, device
        if not self.is_serial and find_spec("distributed") is None:
            raise InputError(
                "--workers and --scheduler need Dask's distributed, which is not installed. "
                'In your clone of napari-ttis, run: pip install ".[cluster]"'
            )
        self._open = ExitStack()
        self._cluster: Any = None

    @property
    def is_serial(self) -> bool:
        return self._count == 1 and not self.is_remote

    @property
    def is_remote(self) -> bool:
        """Whether the workers may have devices that this machine lacks."""
        return self._scheduler is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster = None
        self._open.close()

    def map(
        self,
        function: Callable[..., Outcome],
        items: Iterable[Item],
        *shared: Any,
        read: Callable[..., Any] | None = None,
    ) -> Generator[tuple[Item, Outcome | InputError]]:
        """Yield each item with `function(item, *shared)` or its InputError, as they finish.

        `shared` is sent to each worker once. With `read`, the function gets `read(item, *shared)`
        in place of the item, and that call overlaps the work on the item before. A process runs
        one `function` at a time. An item is run again if its worker dies. An OutputError is
        raised, since every further item would meet it.
        """
        work, listed = Work(function, shared, read), list(items)
        if self.is_serial or not listed:
            return _serially(work, listed)
        if self._cluster is None:
            from napari_ttis.cohort import dask_cluster

            self._cluster = self._open.enter_context(
                dask_cluster.started(self._count, self._device)
                if self._scheduler is None
                else dask_cluster.joined(self._scheduler)
            )
        return self._cluster.map(work, listed)


def _serially(work: Work, items: list[Item]) -> Generator[tuple[Item, Any]]:
    if not items:
        return
    with ThreadPoolExecutor(1, thread_name_prefix="read-ahead") as reader:
        upcoming = reader.submit(work.loaded, items[0])
        for index, item in enumerate(items, start=1):
            loaded = upcoming.result()
            if index < len(items):
                upcoming = reader.submit(work.loaded, items[index])
            yield item, work.outcome(loaded)
