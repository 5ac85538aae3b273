"""What the TTIS dock and the Review dock have in common."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QFrame, QMainWindow, QScrollArea, QSizePolicy, QWidget

from napari_ttis.gui.kit.jobs import MainThread
from napari_ttis.gui.kit.widgets import ERROR, callout, show_text
from napari_ttis.gui.kit.window import grow_for_canvas
from napari_ttis.gui.triton_guard import bind_triton_to_itself

TURN_KEY = "Y"
"""This key leads from a review to a slide's explanation, and back."""


class BaseDock(QWidget):
    """A panel of full height beside the canvas, which fits a laptop's screen.

    The docks of a window take turns. The one that is shown has the canvas, and the other waits out
    of sight with its work.
    """

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        bind_triton_to_itself()  # before any job of this window can import torch
        # Layers are told apart by identity, which napari's proxy would hide.
        self._viewer = getattr(viewer, "__wrapped__", viewer)
        self._post = MainThread(self).post
        self.error = callout(ERROR)
        self.is_waiting = False
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("n" * 51))

    def sizeHint(self) -> QSize:
        return QSize(self.minimumWidth(), 700)

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():  # as it is when the window comes back from the task bar
            self._take_turn()
            self._post(self._make_room)
        super().showEvent(event)

    @property
    def has_open_review(self) -> bool:
        """Tell whether the other dock should offer a way back to a review."""
        return False

    def renew_types(self, near: Path) -> None:
        """Follow the other dock, which has changed the tissue types that lie near this file."""

    def close_handed_over(self) -> None:
        """Close what a review has handed over, if this dock takes any."""

    def other_dock(self) -> "BaseDock | None":
        docks = self.window().findChildren(BaseDock)
        return next((dock for dock in docks if dock is not self), None)

    def _take_turn(self) -> None:
        other = self.other_dock()
        if other is None and not self.is_waiting:
            return
        if other is not None and not other.is_waiting:
            other.is_waiting = True
            other._follow_turn()
            other.parentWidget().hide()
        self.is_waiting = False
        self._follow_turn()

    def _follow_turn(self) -> None:
        """Leave the canvas, or take it again, as `is_waiting` says."""
        raise NotImplementedError

    def _make_room(self) -> None:
        if isinstance(window := self.window(), QMainWindow):
            grow_for_canvas(window)

    def _show_error(self, message: str | None) -> None:
        show_text(self.error, message)


def scrolling(page: QWidget) -> QScrollArea:
    """A holder in which a page that is too tall scrolls, and is never squeezed."""
    scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    scroller.setWidget(page)
    return scroller


def open_dock(viewer: Any, name: str) -> Any:
    """The viewer's dock of this name in the manifest, opened if need be."""
    holder, dock = viewer.window.add_plugin_dock_widget("napari-ttis", name)
    holder.show()
    return dock
