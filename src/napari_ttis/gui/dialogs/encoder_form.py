"""Choosing an encoder."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QLineEdit, QPushButton, QWidget

from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.embedding import Embedder
from napari_ttis.encoding.presets import Preset, preset_for
from napari_ttis.gui.kit.widgets import add_field, form_in, hint, narrow_menu, row, set_tip


class PathField(QWidget):
    """Follows a suggestion until the user gives a path."""

    changed = Signal()

    def __init__(self, title: str, *, is_folder: bool, placeholder: str = "") -> None:
        super().__init__()
        self._title, self._is_folder, self._is_given = title, is_folder, False
        self.text, self.browse = QLineEdit(placeholderText=placeholder), QPushButton("Choose…")
        self.text.textEdited.connect(self._edited)
        self.browse.clicked.connect(self._browse)
        form_in(self).addRow(row(self.text, self.browse, stretch=[0]))

    @property
    def path(self) -> Path | None:
        typed = self.text.text().strip().strip('"')
        return Path(typed).expanduser().absolute() if typed else None

    def suggest(self, path: Path) -> None:
        if not self._is_given:
            self.text.setText(str(path))
        set_tip(self.text, self.text.text())

    def _edited(self) -> None:
        self._is_given = True
        self.changed.emit()

    def _browse(self) -> None:
        start = self.text.text()
        if self._is_folder:
            chosen = QFileDialog.getExistingDirectory(self, self._title, start)
        else:
            chosen = QFileDialog.getOpenFileName(self, self._title, start)[0]
        if chosen:
            self.text.setText(chosen)
            self._edited()


class EncoderForm(QWidget):
    changed = Signal()

    def __init__(self, presets: Iterable[Preset], others: str) -> None:
        """`others` says what can be typed in place of a preset."""
        super().__init__()
        self._others = others
        self.name, self.about = narrow_menu(editable=True), hint()
        self.name.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.name.setCompleter(None)
        self.name.addItems([preset.title for preset in presets])
        self.name.setMaxVisibleItems(self.name.count())
        self.about.setMinimumHeight(
            2 * self.fontMetrics().lineSpacing() + 8
        )  # keeps the form still
        self.about.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.weights = PathField("Weights", is_folder=True, placeholder="From Hugging Face")
        self.remote_code = QCheckBox("Let it run its own code")
        set_tip(self.remote_code, "Some models need this. Allow it only if you trust the authors.")
        self.device = QComboBox(editable=True)
        self.device.addItems(["auto", "cuda", "cpu"])

        form = form_in(self)
        add_field(form, "Encoder", self.name, f"Choose one, or type {others}.")
        form.addRow(self.about)
        add_field(form, "Weights", self.weights, "A local folder or file, in place of a download.")
        add_field(
            form,
            "Device",
            row(self.device, self.remote_code, stretch=[0]),
            "“auto” takes a CUDA GPU if there is one.",
        )
        self.name.editTextChanged.connect(self._describe)
        self.weights.changed.connect(self.changed)
        self._describe()

    def choose(self, name: str) -> None:
        preset = preset_for(name)
        self.name.setCurrentIndex(self.name.findText(preset.title) if preset else -1)
        self.name.setEditText(preset.title if preset else name)

    def choice(self) -> Choice:
        return Choice.of(self.name.currentText(), self.weights.path, self.remote_code.isChecked())

    def embedder(self) -> Embedder:
        return Embedder(self.choice(), self.device.currentText())

    def _describe(self) -> None:
        preset = preset_for(self.name.currentText().strip())
        self.about.setText(preset.in_words() if preset else f"No preset: taken as {self._others}.")
        self.changed.emit()
