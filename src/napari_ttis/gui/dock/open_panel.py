"""The dock's first step: choosing the slide, embeddings and model."""

from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QLineEdit, QWidget

from napari_ttis.gui.kit.file_field import FileField
from napari_ttis.gui.kit.widgets import add_field, form_in
from napari_ttis.io import suffixes
from napari_ttis.overlay.captions import class_order
from napari_ttis.workspace.explore.opening import Request
from napari_ttis.workspace.explore.state import Workspace


def file_field(workspace: Workspace, kind: str, known: tuple[str, ...], held_as: str) -> FileField:
    """`kind` is a field of `Request`, and `held_as` one of `Inputs`."""

    def on_open(path: Path) -> None:
        workspace.files.open(Request(**dict[str, Any]({kind: path})))

    return FileField(kind, known, on_open, lambda: workspace.files.close(held_as))


class OpenPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._names: tuple[str, ...] | None = None
        self.slide = file_field(workspace, "slide", suffixes.SLIDES, "slide")
        self.embeddings = file_field(workspace, "embeddings", suffixes.EMBEDDINGS, "bag")
        self.model = file_field(workspace, "model", suffixes.MODELS, "model")
        self.classes = QLineEdit(placeholderText="Names, in the model's order")
        self.classes.editingFinished.connect(self._rename)

        form = form_in(self)
        add_field(form, "Slide", self.slide, "The whole-slide image.")
        add_field(
            form,
            "Embeddings",
            self.embeddings,
            "This slide's patch features, from CLAM, TRIDENT, STAMP, LazySlide or the like.",
        )
        add_field(
            form,
            "Model",
            self.model,
            "A trained MIL checkpoint. Without one there is no prediction.",
        )
        add_field(
            form,
            "Classes",
            self.classes,
            "The class names in the order of the training labels, such as “LUAD, LSCC”. "
            "They are remembered for this checkpoint.",
        )

    def refresh(self) -> None:
        inputs, result = self._workspace.inputs, self._workspace.result
        slide, bag, model = inputs.slide, inputs.bag, inputs.model
        if slide is None:
            self.slide.show_file(None)
        else:
            scale = f"{slide.mpp:.3f} µm/px" if slide.mpp else "µm/px unknown"
            self.slide.show_file(slide.path, f"{slide.size[0]:,} × {slide.size[1]:,} px, {scale}")
        if bag is None or bag.source is None:
            self.embeddings.show_file(None)
        else:
            details = f"{len(bag):,} patches × {bag.features.shape[1]} features"
            if bag.patch_size and bag.size_source:
                details += f"\nThe patch size, {bag.patch_size:g} {bag.unit}, is {bag.size_source}."
            self.embeddings.show_file(bag.source.path, details)
        if model is None or model.info.source is None:
            self.model.show_file(None)
        else:
            self.model.show_file(model.info.source.path, model.info.architecture)

        self.classes.setEnabled(model is not None)
        names = model.output_names if model else result.class_names if result else ()
        if names != self._names:
            self._names = names
            self._show_names()

    def _show_names(self) -> None:
        self.classes.setText(class_order(self._names or ()))
        self.classes.setCursorPosition(0)

    def _rename(self) -> None:
        typed = self.classes.text()
        if self.classes.isModified():
            self._show_names()  # until the new ones are accepted
            self._workspace.files.rename_classes(typed)
