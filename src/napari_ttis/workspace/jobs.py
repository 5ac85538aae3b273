"""Long work, one job at a time, off the thread that owns the state."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from psygnal import Signal

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress, stage

Post = Callable[[Callable[[], None]], None]
"""Has a function called on the thread that owns the state."""

_PAUSE_SECONDS = 0.3
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Job:
    kind: str
    title: str
    work: Callable[[Progress], Any]
    apply: Callable[[Any], None]
    on_error: Callable[[InputError], None] | None
    gives_way: bool
    cancelled: threading.Event = field(default_factory=threading.Event)


class Jobs:
    """Runs each job's `work` in a thread, and then its `apply` on the owning thread.

    A job starts only once the one before is applied. So work sees state that holds still, and a
    late result cannot land on a newer one. A cancelled or failed job changes nothing.

    Work that nobody asked for `gives_way`: any other job stops it, and it starts again afterwards.
    It then pauses first, so that a slider's next step finds the cores free.
    """

    progressed = Signal(str, float)
    failed = Signal(str)
    busy_changed = Signal(bool)
    idle_changed = Signal(bool)

    def __init__(self, post: Post) -> None:
        self._post = post
        self._waiting: deque[_Job] = deque()
        self._running: _Job | None = None
        self._closed = self._has_given_way = False
        self.busy = False
        """Whether work that was asked for is under way, or waiting."""
        self.idle = True
        """Whether there is no work at all."""
        self.fault: InputError | None = None
        """The error whose words `failed` gave last."""

    def submit(
        self,
        kind: str,
        title: str,
        work: Callable[[Progress], Any],
        apply: Callable[[Any], None],
        on_error: Callable[[InputError], None] | None = None,
        *,
        gives_way: bool = False,
    ) -> None:
        if self._closed:
            return
        running = self._running
        if running and running.gives_way and not gives_way and not running.cancelled.is_set():
            running.cancelled.set()
            self._has_given_way = True
            self._waiting.append(replace(running, cancelled=threading.Event()))
        self._waiting.append(_Job(kind, title, work, apply, on_error, gives_way))
        if running is None:
            self._start_next()
        self._announce()

    def drop_waiting(self, *kinds: str) -> None:
        """Forget the jobs of these kinds, or of all, that have not started."""
        self._waiting = deque(job for job in self._waiting if kinds and job.kind not in kinds)

    def cancel(self, *kinds: str) -> None:
        """Cancel the jobs of these kinds, or of all."""
        self.drop_waiting(*kinds)
        if self._running is not None and (not kinds or self._running.kind in kinds):
            self._running.cancelled.set()

    def close(self) -> None:
        """Cancel everything, and emit nothing more."""
        self._closed, self.busy, self.idle = True, False, True
        self.cancel()

    def _start_next(self) -> None:
        self._running = min(self._waiting, key=lambda job: job.gives_way)
        self._waiting.remove(self._running)
        threading.Thread(target=self._work, args=[self._running], name="ttis-job").start()

    def _announce(self) -> None:
        jobs = [self._running, *self._waiting] if self._running else []
        if (busy := any(not job.gives_way for job in jobs)) != self.busy:
            self.busy = busy
            self.busy_changed.emit(busy)
        if (idle := self._running is None) != self.idle:
            self.idle = idle
            self.idle_changed.emit(idle)

    def _work(self, job: _Job) -> None:
        def progress(name: str, done: float) -> None:
            # Python waits for this thread at exit.
            if job.cancelled.is_set() or not threading.main_thread().is_alive():
                raise CancelledError
            self._post(partial(self._show_progress, job, name, done))

        if job.gives_way and self._has_given_way:
            self._has_given_way = job.cancelled.wait(_PAUSE_SECONDS)
        value, fault = None, None
        try:
            with stage(progress, job.title):
                value = job.work(progress)
        except CancelledError:
            job.cancelled.set()
        except InputError as error:
            fault = error.with_traceback(None)
        except Exception as error:  # whatever went wrong, the user must see it
            _log.exception("%s failed", job.title)
            fault = InputError(f"{job.title} failed: {type(error).__name__}: {error}")
        if not self._closed:
            self._post(partial(self._finish, job, value, fault))

    def _show_progress(self, job: _Job, name: str, done: float) -> None:
        if not job.cancelled.is_set():
            self.progressed.emit(name, done)

    def _finish(self, job: _Job, value: Any, fault: InputError | None) -> None:
        if self._closed:
            return
        try:
            if job.cancelled.is_set():
                pass
            elif fault is None:
                job.apply(value)
            else:
                if not job.gives_way:  # the others were asked for on top of this one
                    self._waiting = deque(other for other in self._waiting if other.gives_way)
                self.fault = fault
                self.failed.emit(str(fault))
                if job.on_error is not None:
                    job.on_error(fault)
        finally:
            self._running = None
            if self._waiting:
                self._start_next()
            self._announce()
