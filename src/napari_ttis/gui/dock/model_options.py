"""Fields for the settings of a training run that its weights cannot reveal."""

from typing import TYPE_CHECKING, Any

from qtpy.QtWidgets import QComboBox, QWidget

from napari_ttis.core.provenance import HEAD, ModelInfo
from napari_ttis.gui.kit.widgets import add_field, form_in
from napari_ttis.models.heads import head_choices
from napari_ttis.workspace.explore.state import Workspace

if TYPE_CHECKING:
    from napari_ttis.models.base import MilModel

_ASSUMED = " (assumed)"
_TIP = "A model option. Give the value that it was trained with."
_HEAD_TIP = "How outputs become probabilities. sigmoid:N explains label N of a multi-label model."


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
            if model is not None:
                heads = head_choices(model.arguments["n_classes"])
                choices = model.info.option_choices | {HEAD: heads}
                for name in dict.fromkeys([*model.info.options, HEAD]):
                    self._add(model, name, choices.get(name, ()))
        # Also after a refused value, which must not stay on show.
        for name, box in self.boxes.items():
            if info is not None and not self._workspace.jobs.busy:
                # The usual head is listed among the options only once it is stated.
                value = info.options.get(name, box.itemText(1))
                text = f"{value}{_ASSUMED}" if name in info.assumed else str(value)
                box.setItemText(0, text)
                box.setCurrentIndex(0)
                box.setEditText(text)

    def _add(self, model: "MilModel", name: str, choices: tuple[Any, ...]) -> None:
        box = self.boxes[name] = QComboBox(editable=not choices)
        box.addItems(["", *map(str, choices)])
        revise, names = self._workspace.files.revise_model, list(model.output_names)
        box.textActivated.connect(lambda text: revise(names, **{name: text.removesuffix(_ASSUMED)}))
        add_field(self._form, name, box, _HEAD_TIP if name == HEAD else _TIP)
