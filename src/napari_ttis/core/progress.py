"""Progress reports, through which long work is also cancelled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

Progress = Callable[[str, float], None]
"""Takes a stage's name and the share of it that is done. Raising from it cancels the work."""


@dataclass
class _Stage:
    progress: Progress
    name: str
    raised: BaseException | None = None
    span: tuple[float, float] = (0.0, 1.0)


_stage: ContextVar[_Stage | None] = ContextVar("stage", default=None)


@contextmanager
def stage(progress: Progress | None, name: str) -> Iterator[None]:
    """Send the `report` calls made inside the block to `progress`, under `name`."""
    current = None if progress is None else _Stage(progress, name)
    token = _stage.set(current)
    try:
        report(0.0)
        yield
        report(1.0)
    finally:
        _stage.reset(token)
        if current is not None:
            current.raised = None  # a cycle through its traceback would keep the work's arrays


@contextmanager
def part(start: float, end: float) -> Iterator[None]:
    """Let the `report` calls made inside the block cover only this stretch of the stage."""
    if (current := _stage.get()) is None:
        yield
        return
    low, high = whole = current.span
    current.span = low + start * (high - low), low + end * (high - low)
    try:
        report(0.0)
        yield
    finally:
        current.span = whole


def held_at(progress: Progress | None, name: str, done: float) -> Progress | None:
    """A callback that shows one place in one stage, whichever stages the work goes through."""
    return progress and (lambda *_: progress(name, done))


def report(done: float) -> None:
    """Report the finished share of the current stage. Raises if the work is cancelled.

    It needs no argument to find the callback, so that a model's `pool` can call it too.
    """
    if (current := _stage.get()) is not None:
        try:
            low, high = current.span
            current.progress(current.name, low + done * (high - low))
        except BaseException as error:
            current.raised = error
            raise


def is_cancellation(error: BaseException) -> bool:
    """Whether the current stage's callback raised `error`, which must then pass unchanged."""
    current = _stage.get()
    return current is not None and current.raised is error
