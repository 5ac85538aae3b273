"""Mapping a function over items: in this process, in local ones, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self, TypeVar

from napari_ttis.cohort.read_ahead import read_ahead
from napari_ttis.core.errors import InputError, OutputError, QuestionError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_WORKERS = 256


@dataclass(frozen=True)
class Work:
    """Do three steps to each item, so that others can be read and saved while one computes."""

    function: Callable[..., Any]
    shared: tuple[Any, ...]
    read: Callable[..., Any] | None
    save: Callable[..., Any] | None = None

    def loaded(self, item: Any) -> Any:
        return self._attempt(self.read, item)

    def computed(self, loaded: Any) -> Any:
        return self._attempt(self.function, loaded)

    def saved(self, computed: Any) -> Any:
        return self._attempt(self.save, computed)

    def _attempt(self, step: Callable[..., Any] | None, argument: Any) -> Any:
        if step is None or isinstance(argument, InputError):
            return argument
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
        """Tell whether the workers may have devices that this machine lacks."""
        return self._scheduler is not None

    @property
    def shares_a_gpu(self) -> bool:
        """Tell whether several local processes may use one GPU."""
        if self._count == 1:
            return False
        import torch

        from napari_ttis.cohort.dask_cluster import gpus_for

        return self._count > len(gpus_for(self._device, torch.cuda.device_count()))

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
            return _serially(work, listed, readers=1)
        return self._on_cluster(work, listed)

    def for_each(
        self,
        function: Callable[..., Any],
        items: Iterable[Item],
        *shared: Any,
        read: Callable[..., Any],
        save: Callable[..., Outcome],
        tell: Callable[[Item, Outcome | InputError], None],
        readers: int = 1,
    ) -> None:
        """Work as `map` does, but end with `save(computed, *shared)`, and tell what that returns.

        Saving overlaps the work on the next item. `tell` is called in this process, for one item
        at a time and maybe in another thread; what it raises ends the work. Without a cluster, the
        items are told in order, and as many as `readers` are read ahead.
        """
        work, listed = Work(function, shared, read, save), list(items)
        if not self.is_serial and listed:
            with closing(self._on_cluster(work, listed)) as outcomes:
                for item, outcome in outcomes:
                    tell(item, outcome)
            return

        # The saver tells too, or else an item's record would wait for all of the next one's work.
        def finish(item: Item, computed: Any) -> None:
            tell(item, work.saved(computed))

        # However this block ends, it first lets the saver finish the item that it holds.
        with (
            closing(_serially(work, listed, readers)) as all_computed,
            ThreadPoolExecutor(1, thread_name_prefix="save-behind") as saver,
        ):
            saving: Future[None] | None = None
            for item, computed in all_computed:
                if saving is not None:
                    saving.result()
                saving = saver.submit(finish, item, computed)
            if saving is not None:
                saving.result()

    def _on_cluster(self, work: Work, items: list[Item]) -> Generator[tuple[Item, Any]]:
        if self._cluster is None:
            from napari_ttis.cohort import dask_cluster

            self._cluster = self._open.enter_context(
                dask_cluster.started(self._count, self._device)
                if self._scheduler is None
                else dask_cluster.joined(self._scheduler)
            )
        return self._cluster.map(work, items)


def _serially(work: Work, items: list[Item], readers: int) -> Generator[tuple[Item, Any]]:
    with closing(read_ahead(work.loaded, items, readers)) as all_loaded:
        for item in items:
            yield item, work.computed(next(all_loaded))
