"""Progress reports, through which long work is also cancelled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str, float], None]
"""Takes a stage's name and the share of it that is done. Raising from it cancels the work."""

_stage: ContextVar[Callable[[float], None] | None] = ContextVar("stage", default=None)


@contextmanager
def stage(progress: Progress | None, name: str) -> Iterator[None]:
    """Send the `report` calls made inside the block to `progress`, under `name`."""
    token = _stage.set(None if progress is None else lambda done: progress(name, done))
    try:
        report(0.0)
        yield
        report(1.0)
    finally:
        _stage.reset(token)


def report(done: float) -> None:
    """Report the finished share of the current stage. Raises if the work is cancelled.

    It needs no argument to find the callback, so that a model's `pool` can call it too.
    """
    if (callback := _stage.get()) is not None:
        callback(done)
