"""Fields for the settings of a training run that its weights cannot reveal."""

from typing import Any

from qtpy.QtWidgets import QComboBox, QWidget

from napari_ttis.core.provenance import ModelInfo
from napari_ttis.gui.widgets import add_field, form_in
from napari_ttis.workspace.state import Workspace

_ASSUMED = " (assumed)"


class ModelOptions(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._form = workspace, form_in(self)
        self._shown: ModelInfo | None = None
        self.boxes: dict[str, QComboBox] = {}

    def refresh(self) -> None:
        model = self._workspace.inputs.model
        info = model.info if model else None
        if info is not self._shown:
            self._shown, self.boxes = info, {}
            while self._form.rowCount():
                self._form.removeRow(0)
            for name in info.options if info else ():
                self._add(name, info.option_choices.get(name, ()) if info else ())
        # Also after a refused value, which must not stay on show.
        for name, box in self.boxes.items():
            if info is not None and not self._workspace.jobs.busy:
                text = str(info.options[name]) + _ASSUMED * (name in info.assumed)
                box.setItemText(0, text)
                box.setCurrentIndex(0)
                box.setEditText(text)

    def _add(self, name: str, choices: tuple[Any, ...]) -> None:
        box = self.boxes[name] = QComboBox(editable=not choices)
        box.addItems(["", *map(str, choices)])
        box.textActivated.connect(
            lambda text: self._workspace.files.revise_model(**{name: text.removesuffix(_ASSUMED)})
        )
        add_field(self._form, name, box, "A model option. Give the value that it was trained with.")
