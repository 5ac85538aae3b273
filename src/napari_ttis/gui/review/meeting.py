"""The starred fields of all slides, full-screen and without names, for a group meeting."""

from dataclasses import replace
from functools import partial

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QDockWidget, QMenuBar, QStatusBar, QWidget

from napari_ttis.gui.canvas.keys import Keys
from napari_ttis.gui.canvas.slide_canvas import SlideCanvas
from napari_ttis.gui.kit.widgets import CARD_STYLE, ancestors, text_label
from napari_ttis.review.log import Entry
from napari_ttis.workspace.review.session import Review


class Meeting(QObject):
    def __init__(self, canvas: SlideCanvas, review: Review) -> None:
        super().__init__(canvas)
        self._canvas, self._review = canvas, review
        self._stars: list[Entry] = []
        self._index, self._is_framed = 0, False
        self._hidden_parts: list[QWidget] = []
        self.caption = text_label(wrap=False)
        self.caption.setStyleSheet(CARD_STYLE)
        self.caption.setParent(canvas.widget)
        self.caption.hide()
        self.destroyed.connect(self.caption.deleteLater)
        keys = Keys(self, lambda: self.is_on)
        keys.listen_to(ancestors(canvas.widget))
        keys.actions |= dict.fromkeys(("Right", "PgDown", "Space"), partial(self.step, 1))
        keys.actions |= dict.fromkeys(("Left", "PgUp"), partial(self.step, -1))
        keys.actions["Esc"] = self.stop
        canvas.widget.installEventFilter(self)

    @property
    def is_on(self) -> bool:
        return bool(self._stars)

    def start(self) -> None:
        review, window = self._review, self._canvas.widget.window()
        self._stars, self._index = review.stars(), 0
        if not self.is_on:
            return
        self._before = review.current, review.display, window.windowState()
        # Each of these can show a slide's name.
        framing = window.findChildren((QDockWidget, QMenuBar, QStatusBar))
        self._hidden_parts = [part for part in framing if part.isVisible()]
        for part in self._hidden_parts:
            part.hide()
        window.setWindowState(window.windowState() | Qt.WindowState.WindowFullScreen)
        self._canvas.widget.setFocus()
        self.step(0)
        review.show(replace(review.display, hidden=True))

    def step(self, step: int) -> None:
        self._index, self._is_framed = (self._index + step) % len(self._stars), False
        slide_id = self._stars[self._index].slide_id
        if slide_id == self._review.current and self._review.slide_review is not None:
            self._review.changed.emit()
        else:
            self._review.go_to(slide_id, quietly=True)

    def stop(self) -> None:
        if not self.is_on:
            return
        self._stars, (current, display, state) = [], self._before
        self._canvas.widget.window().setWindowState(state)
        for part in self._hidden_parts:
            part.show()
        self._hidden_parts = []
        self._review.go_to(current or "")
        self._review.show(display)

    def refresh(self) -> None:
        self.caption.setVisible(self.is_on)
        if not self.is_on:
            return
        is_lost = self._review.slide_review is None and not self._review.is_loading
        field = f"Field {self._index + 1} of {len(self._stars)}"
        if is_lost:
            field += " cannot be opened"
        self.caption.setText(f"{field}   ← → step   H overlay   Esc leave")
        self.caption.adjustSize()
        self.caption.move((self._canvas.widget.width() - self.caption.width()) // 2, 72)
        if self._review.slide_review is not None and not self._is_framed:
            self._is_framed = True
            self._canvas.frame(np.array(self._stars[self._index].data["box"], float))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and self.is_on:
            # The window manager grants the full screen a moment later.
            self._is_framed = False
            QTimer.singleShot(0, self.refresh)
        return False
