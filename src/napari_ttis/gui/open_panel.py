"""The dock's first step: choosing the slide, embeddings and model."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QLineEdit, QPushButton, QWidget

from napari_ttis.gui.widgets import add_field, form_in, row, set_tip
from napari_ttis.io import suffixes
from napari_ttis.overlay.captions import class_order
from napari_ttis.workspace.state import Workspace


def ask_for_file(
    parent: QWidget, what: str, known: tuple[str, ...], near: Path | None
) -> Path | None:
    patterns = " ".join(f"*{suffix}" for suffix in known)
    name, _ = QFileDialog.getOpenFileName(
        parent,
        f"Open {what}",
        str(near.parent if near else ""),
        f"{what} ({patterns});;All files (*)",
    )
    return Path(name) if name else None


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


class OpenPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._names: tuple[str, ...] | None = None
        close = workspace.close_inputs
        self.slide = FileField(
            "slide", suffixes.SLIDES, workspace.open_slide, lambda: close("slide")
        )
        self.embeddings = FileField(
            "embeddings", suffixes.EMBEDDINGS, workspace.open_embeddings, lambda: close("bag")
        )
        self.model = FileField(
            "model", suffixes.MODELS, workspace.open_model, lambda: close("model")
        )
        self.classes = QLineEdit(placeholderText="Names, in the model's order")
        self.classes.editingFinished.connect(self._rename)

        form = form_in(self)
        add_field(form, "Slide", self.slide, "The whole-slide image.")
        add_field(
            form,
            "Embeddings",
            self.embeddings,
            "An HDF5 file with this slide's features and coords.",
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
            self.embeddings.show_file(
                bag.source.path, f"{len(bag):,} patches × {bag.features.shape[1]} features"
            )
        if model is None or model.info.source is None:
            self.model.show_file(None)
        else:
            self.model.show_file(model.info.source.path, model.info.architecture)

        self.classes.setEnabled(model is not None)
        names = model.class_names if model else result.class_names if result else ()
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
            self._workspace.rename_classes(typed)
