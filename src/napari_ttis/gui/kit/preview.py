"""A dialog's preview picture."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QMouseEvent, QPixmap, QResizeEvent
from qtpy.QtWidgets import QScrollArea

from napari_ttis.core.arrays import Pixels
from napari_ttis.gui.kit.widgets import pixmap_of, set_tip, text_label


class Preview(QScrollArea):
    """A picture that fits until it is clicked, or words in its place."""

    def __init__(self) -> None:
        super().__init__()
        self.picture: QPixmap | None = None
        self._is_enlarged = False
        self.label = text_label()
        self.label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
        self.setWidget(self.label)
        self.setWidgetResizable(True)
        self.setMinimumWidth(300)

    def show_picture(self, pixels: Pixels) -> None:
        self.picture = pixmap_of(pixels)
        set_tip(self, "Click to enlarge, and again to fit.")
        self._refit()

    def show_words(self, words: str) -> None:
        self.picture = None
        set_tip(self, "")
        self.label.setMinimumSize(1, 1)
        self.label.setText(words)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._refit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.picture is None:
            return
        fitted, middle = self.label.pixmap(), self.viewport().rect().center()
        ratio = self.picture.width() / max(1, fitted.width())
        offset = (event.pos() - middle) * ratio
        self._is_enlarged = not self._is_enlarged
        self._refit()
        self.label.resize(self.label.minimumSize().expandedTo(self.viewport().size()))
        for bar, shift in (
            (self.horizontalScrollBar(), offset.x()),
            (self.verticalScrollBar(), offset.y()),
        ):
            bar.setValue(bar.maximum() // 2 + shift)

    def _refit(self) -> None:
        if self.picture is None:
            return
        density, shown = self.devicePixelRatioF(), QPixmap(self.picture)
        if not self._is_enlarged:
            shown = shown.scaled(
                self.maximumViewportSize() * density * 0.99,
                Qt.AspectRatioMode.KeepAspectRatio,
                Qt.TransformationMode.SmoothTransformation,
            )
        shown.setDevicePixelRatio(density)
        self.label.setMinimumSize(shown.size() / density)
        self.label.setPixmap(shown)
