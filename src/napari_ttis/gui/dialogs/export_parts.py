"""The Export dialog's parts: the preview, boxes of text to copy, and file choosers."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QMouseEvent, QPixmap, QResizeEvent, QTextOption
from qtpy.QtWidgets import (
    QApplication,
    QFileDialog,
    QPlainTextEdit,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from napari_ttis.core.arrays import Pixels
from napari_ttis.gui.kit.widgets import pixmap_of, row, set_tip, small_button, text_label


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


class CopyBox(QWidget):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.text = QPlainTextEdit(readOnly=True)
        self.text.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.copy = small_button("Copy", f"Copy the {title.lower()}.", self._copy)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(row(text_label(title, "font-weight: bold"), self.copy, stretch=[0]))
        layout.addWidget(self.text)

    def show_text(self, text: str) -> None:
        self.text.setPlainText(text)
        self.copy.setEnabled(bool(text))

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.text.toPlainText())


def ask_for_files(
    parent: QWidget,
    title: str,
    known: tuple[str, ...],
    start: Path,
    mode: QFileDialog.FileMode,
    then: Callable[[list[Path]], None],
) -> None:
    """`start` is a folder, or for saving the name to suggest."""
    chooser = QFileDialog(parent, title, str(start), " ".join(f"*{suffix}" for suffix in known))
    chooser.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    chooser.setFileMode(mode)
    if mode == QFileDialog.FileMode.AnyFile:
        chooser.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        chooser.setDefaultSuffix(known[0])
        chooser.selectFile(str(start))
    chooser.filesSelected.connect(lambda names: then([*map(Path, names)]))
    chooser.open()
