"""Long work, one job at a time, off the thread that owns the state."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from psygnal import Signal

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress, stage

Post = Callable[[Callable[[], None]], None]
"""Has a function called on the thread that owns the state."""

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Job:
    kind: str
    title: str
    work: Callable[[Progress], Any]
    apply: Callable[[Any], None]
    on_error: Callable[[InputError], None] | None
    cancelled: threading.Event = field(default_factory=threading.Event)


class Jobs:
    """Runs each job's `work` in a thread, and then its `apply` on the owning thread.

    A job starts only once the one before is applied. So work sees state that holds still, and a
    late result cannot land on a newer one. A cancelled or failed job changes nothing.
    """

    progressed = Signal(str, float)
    failed = Signal(str)
    busy_changed = Signal(bool)

    def __init__(self, post: Post) -> None:
        self._post = post
        self._waiting: deque[_Job] = deque()
        self._running: _Job | None = None
        self._closed = False

    @property
    def busy(self) -> bool:
        return self._running is not None

    def submit(
        self,
        kind: str,
        title: str,
        work: Callable[[Progress], Any],
        apply: Callable[[Any], None],
        on_error: Callable[[InputError], None] | None = None,
    ) -> None:
        if self._closed:
            return
        self._waiting.append(_Job(kind, title, work, apply, on_error))
        if self._running is None:
            self._start_next()
            self.busy_changed.emit(True)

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
        self._closed = True
        self.cancel()

    def _start_next(self) -> None:
        self._running = self._waiting.popleft()
        threading.Thread(target=self._work, args=[self._running], name="ttis-job").start()

    def _work(self, job: _Job) -> None:
        def progress(name: str, done: float) -> None:
            # Python waits for this thread at exit.
            if job.cancelled.is_set() or not threading.main_thread().is_alive():
                raise CancelledError
            self._post(partial(self._show_progress, job, name, done))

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
                self._waiting.clear()  # they were asked for on top of this one
                self.failed.emit(str(fault))
                if job.on_error is not None:
                    job.on_error(fault)
        finally:
            if self._waiting:
                self._start_next()
            else:
                self._running = None
                self.busy_changed.emit(False)
