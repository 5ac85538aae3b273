"""Choosing files."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QLineEdit, QPushButton, QWidget

from napari_ttis.gui.kit.widgets import form_in, row, set_tip

_STORE_MARKERS = ("zarr.json", ".zattrs", ".zgroup", ".zarray")


def ask_for_file(
    parent: QWidget, what: str, known: tuple[str, ...], near: Path | None
) -> Path | None:
    patterns = " ".join(f"*{suffix}" for suffix in known)
    if ".zarr" in known:
        patterns += f" {' '.join(_STORE_MARKERS)}"
    name, _ = QFileDialog.getOpenFileName(
        parent,
        f"Open {what}",
        str(near.parent if near else ""),
        f"{what} ({patterns});;All files (*)",
    )
    # A file dialog cannot choose a folder, so a store is chosen by the file that marks it.
    return None if not name else Path(name).parent if name.endswith(_STORE_MARKERS) else Path(name)


def ask_where_to_save(
    parent: QWidget, what: str, name: str, on_chosen: Callable[[Path], None]
) -> None:
    suffix = Path(name).suffix
    dialog = QFileDialog(parent, f"Save {what}", name, f"{what} (*{suffix})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    dialog.fileSelected.connect(lambda chosen: on_chosen(Path(chosen)))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


class FileField(QWidget):
    """Shows the open file's name, and takes another by dialog, or as a typed or pasted path."""

    def __init__(
        self,
        what: str,
        known: tuple[str, ...],
        on_open: Callable[[Path], None],
        on_close: Callable[[], None],
    ) -> None:
        super().__init__()
        self._path: Path | None = None
        self._what, self._known, self._on_open, self._on_close = what, known, on_open, on_close
        self.text = QLineEdit(placeholderText="Choose or drop a file")
        self.browse, self.clear = QPushButton("Open…"), QPushButton("×")
        set_tip(self.clear, f"Close the {what}")
        form_in(self).addRow(row(self.text, self.browse, self.clear, stretch=[0]))
        self.text.returnPressed.connect(self._typed)
        self.text.editingFinished.connect(self._show_name)
        self.browse.clicked.connect(self._browse)
        self.clear.clicked.connect(lambda: on_close())

    def show_file(self, path: Path | None, details: str = "") -> None:
        if path != self._path:
            self._path = path
            self._show_name()
        self.clear.setEnabled(path is not None)
        set_tip(self.text, f"{path}\n{details}" if path else "")

    def _show_name(self) -> None:
        self.text.setText(self._path.name if self._path else "")
        self.text.setCursorPosition(0)

    def _typed(self) -> None:
        typed = self.text.text().strip().strip('"')  # Windows copies paths with quotes
        if not typed:
            self._on_close()
        elif self._path is None or typed != self._path.name:
            self._on_open(Path(typed).expanduser())

    def _browse(self) -> None:
        if path := ask_for_file(self, self._what, self._known, self._path):
            self._on_open(path)
