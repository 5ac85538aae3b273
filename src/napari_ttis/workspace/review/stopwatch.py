"""The time that a reviewer spends at work, without pauses."""

import time

IDLE_SECONDS = 60
"""A longer gap between two keys or moves of the mouse is a pause, and none of it counts."""


class Stopwatch:
    def __init__(self) -> None:
        self._seconds = 0.0
        self._last_activity: float | None = None

    def note_activity(self) -> None:
        """Count the time since the last activity, or start anew after a pause."""
        now = time.monotonic()
        if self._last_activity is not None and now - self._last_activity <= IDLE_SECONDS:
            self._seconds += now - self._last_activity
        self._last_activity = now

    def pause(self) -> None:
        self.note_activity()
        self._last_activity = None

    def take(self) -> float:
        """Give the seconds since they were last taken."""
        if self._last_activity is not None:
            self.note_activity()
        seconds, self._seconds = self._seconds, 0.0
        return seconds
