"""The form in which an encoder, its weights and its device are chosen."""

from collections.abc import Iterable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox

from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.embedding import Embedder
from napari_ttis.encoding.presets import Preset, preset_for
from napari_ttis.gui.kit.files import PathField
from napari_ttis.gui.kit.forms import DEVICE, Field, Form, field_of
from napari_ttis.gui.kit.widgets import hint

_REMOTE_CODE = field_of(
    Choice,
    "remote_code",
    "Let it run its own code",
    "Some models need this. Allow it only if you trust the authors.",
)


class EncoderForm(Form):
    def __init__(self, presets: Iterable[Preset], others: str) -> None:
        """`others` says what can be typed in place of a preset."""
        super().__init__()
        self._others, titles = others, {preset.name: preset.title for preset in presets}
        name = Field("Encoder", f"Choose one, or type {others}.", choices=titles, is_editable=True)
        self.name, self.about = self.add("name", name), hint()
        self.name.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.name.setCompleter(None)
        self.name.setMaxVisibleItems(len(titles))
        # With room for two lines, the form holds still.
        self.about.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 8)
        self.about.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.add_wide(self.about)
        self.weights = PathField(is_folder=True, placeholder="From Hugging Face")
        self.add_row("Weights", self.weights, "A local folder or file, in place of a download.")
        self.add("device", DEVICE, self.build("remote_code", _REMOTE_CODE))
        self.name.editTextChanged.connect(self._describe)
        self.weights.changed.connect(lambda: self.changed.emit("weights"))
        self._describe()

    def choose(self, name: str) -> None:
        preset = preset_for(name)
        self.show_values(name=preset.title if preset else name)

    def choice(self) -> Choice:
        return Choice.of(self.value("name"), self.weights.path, self.value("remote_code"))

    def embedder(self) -> Embedder:
        return Embedder(self.choice(), self.value("device"))

    def _describe(self) -> None:
        preset = preset_for(self.value("name").strip())
        self.about.setText(preset.in_words() if preset else f"No preset: taken as {self._others}.")
