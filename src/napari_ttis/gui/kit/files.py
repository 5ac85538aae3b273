"""Choosing files and folders, in a dialog or by typing their path."""

from collections.abc import Callable
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_ttis.gui.kit.widgets import button, row_in, set_tip

_STORE_MARKERS = ("zarr.json", ".zattrs", ".zgroup", ".zarray")


def ask_for_files(
    parent: QWidget,
    what: str,
    suffixes: tuple[str, ...],
    then: Callable[..., object],
    folder: Path | None = None,
    *,
    several: bool = False,
) -> QFileDialog:
    """Open a file dialog, and call `then` with each chosen path as an argument."""
    patterns = [f"*{suffix}" for suffix in suffixes]
    if ".zarr" in suffixes:  # the dialog cannot choose a folder, but can the file that marks it
        patterns += _STORE_MARKERS
    filters = f"{what} ({' '.join(patterns)});;All files (*)"
    dialog = QFileDialog(parent, f"Open {what}", str(folder or ""), filters)
    modes = QFileDialog.FileMode
    dialog.setFileMode(modes.ExistingFiles if several else modes.ExistingFile)
    dialog.filesSelected.connect(lambda names: then(*map(_file_or_store, names)))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
    return dialog


def ask_where_to_save(
    parent: QWidget, what: str, suggestion: Path, then: Callable[[Path], object]
) -> None:
    dialog = QFileDialog(parent, f"Save {what}", str(suggestion), f"{what} (*{suggestion.suffix})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suggestion.suffix)
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def ask_for_folder(parent: QWidget, title: str, then: Callable[[Path], object]) -> None:
    if name := QFileDialog.getExistingDirectory(parent, title):
        then(Path(name))


def _file_or_store(name: str) -> Path:
    return Path(name).parent if name.endswith(_STORE_MARKERS) else Path(name)


class PathField(QWidget):
    """A path to type or choose. It follows a suggestion until the user gives one."""

    changed = Signal()

    def __init__(self, *, is_folder: bool = False, placeholder: str = "") -> None:
        super().__init__()
        self._is_given = False
        mode = FileDialogMode.EXISTING_DIRECTORY if is_folder else FileDialogMode.EXISTING_FILE
        self._edit = FileEdit(mode=mode, nullable=True)
        self.text, self.browse = self._edit.line_edit.native, self._edit.choose_btn.native
        self.text.setPlaceholderText(placeholder)
        self.browse.setText("Choose…")
        self.browse.setAutoDefault(False)
        self._edit.changed.connect(self._on_edit)
        row_in(self, self.text, self.browse, stretch=[0])

    @property
    def typed(self) -> str:
        return self.text.text().strip().strip('"')  # Windows copies paths with quotes

    @property
    def path(self) -> Path | None:
        return Path(self.typed).expanduser().absolute() if self.typed else None

    def suggest(self, path: Path) -> None:
        if not self._is_given:
            with self._edit.changed.blocked():
                self.text.setText(str(path))
        set_tip(self.text, self.text.text())

    def _on_edit(self) -> None:
        self._is_given = True
        self.changed.emit()


class OpenFileField(PathField):
    """The name of an open file, with ways to open another and to close it."""

    def __init__(
        self,
        what: str,
        suffixes: tuple[str, ...],
        on_open: Callable[[Path], None],
        on_close: Callable[[], None],
        on_typed: Callable[[Path], None] | None = None,
    ) -> None:
        """`on_typed` takes the place of `on_open` for what is entered as text."""
        super().__init__(placeholder="Choose or drop a file")
        self._open: Path | None = None
        self._on_open, self._on_close = on_typed or on_open, on_close
        self.clear = button("×", f"Close the {what}", on_close)
        self.layout().addWidget(self.clear)
        self.text.returnPressed.connect(self._on_enter)
        self.text.editingFinished.connect(self._show_name)
        self.browse.setText("Open…")
        self._edit.choose_btn.changed.disconnect()  # magicgui's dialog would start from the name
        self.browse.clicked.connect(
            lambda: ask_for_files(self, what, suffixes, on_open, self._open and self._open.parent)
        )

    def show_file(self, path: Path | None, details: str = "") -> None:
        if path != self._open:
            self._open = path
            self._show_name()
        self.clear.setEnabled(path is not None)
        set_tip(self.text, f"{path}\n{details}" if path else "")

    def _show_name(self) -> None:
        self.text.setText(self._open.name if self._open else "")
        self.text.setCursorPosition(0)

    def _on_enter(self) -> None:
        if not self.typed:
            self._on_close()
        elif self._open is None or self.typed != self._open.name:
            self._on_open(Path(self.typed).expanduser())
