"""Opening files in the dock: the slide, embeddings and model, and questions about them."""

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QLineEdit, QPushButton, QWidget

from napari_ttis.core import suffixes
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.provenance import ModelInfo, are_unnamed
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.gui.kit.files import OpenFileField
from napari_ttis.gui.kit.forms import Form
from napari_ttis.gui.kit.widgets import (
    ACCENT,
    SPACING,
    button,
    callout,
    column_in,
    ignore_text_width,
    show_text,
)
from napari_ttis.io.model_code import named_model
from napari_ttis.io.tables import TABLES
from napari_ttis.wording.captions import class_order
from napari_ttis.workspace.explore.messages import Question
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.state import Workspace

_LETTERS_A_LINE = 50


def file_field(
    workspace: Workspace, kind: str, known: tuple[str, ...], held_as: str
) -> OpenFileField:
    """A field that opens a file as `Request.<kind>`, and closes it as `Inputs.<held_as>`."""

    def on_open(path: Path) -> None:
        workspace.files.open(Request(**dict[str, Any]({kind: path})))

    return OpenFileField(kind, known, on_open, lambda: workspace.files.close(held_as))


def model_field(
    workspace: Workspace, request: Callable[[Any], Request], close: Callable[[], None]
) -> OpenFileField:
    """A field for a checkpoint. Only what is typed into it can name code."""

    def on_typed(path: Path) -> None:
        try:
            workspace.files.open(request(named_model(path)))
        except InputError as error:
            workspace.jobs.failed.emit(str(error))

    return OpenFileField(
        "model", suffixes.MODELS, lambda path: workspace.files.open(request(path)), close, on_typed
    )


def _model_details(info: ModelInfo) -> str:
    if isinstance(task := info.task, Quantity):
        return f"{info.architecture}, a {task.kind} model"
    return info.architecture


class ClassNames(QLineEdit):
    """Shows a model's class names, and takes new ones."""

    def __init__(self, rename: Callable[[str], None]) -> None:
        super().__init__(placeholderText="In its order, such as LUAD, LSCC")
        self._on_rename = rename
        self._names: tuple[str, ...] | None = None
        self.editingFinished.connect(self._rename)

    def refresh(self, model: Any, result: Result | None) -> None:
        self.setEnabled(model is not None)
        names = (model.output_names if model else ()) or (result.class_names if result else ())
        if names != self._names:
            self._names = names
            self._show_names()

    @staticmethod
    def are_needed(model: Any, result: Result | None) -> bool:
        """Tell whether there may be classes to name. A risk or a value has none."""
        info = model.info if model else result and result.model
        return not info or info.task.has_classes

    def _show_names(self) -> None:
        names = self._names or ()
        self.setText("" if are_unnamed(names) else class_order(names))
        self.setCursorPosition(0)

    def _rename(self) -> None:
        typed = self.text()
        if self.isModified():
            self._show_names()  # until the new ones are accepted
            self._on_rename(typed)


class OpenPanel(Form):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.slide = file_field(workspace, "slide", suffixes.SLIDES, "slide")
        self.embeddings = file_field(workspace, "embeddings", suffixes.EMBEDDINGS, "bag")
        self.model = model_field(
            workspace, lambda given: Request(model=given), partial(workspace.files.close, "model")
        )
        self.classes = ClassNames(workspace.files.rename_classes)
        drawn = suffixes.ANNOTATIONS + suffixes.PACKED_ANNOTATIONS
        self.annotations = file_field(workspace, "annotations", drawn, "annotations")

        self.add_row("Slide", self.slide, "The whole-slide image.")
        self.add_row(
            "Embeddings",
            self.embeddings,
            "This slide's patch features, from CLAM, TRIDENT, STAMP, LazySlide or the like.",
        )
        self.add_row(
            "Model",
            self.model,
            "A trained MIL checkpoint. Or type FILE.py:FUNCTION, to build your own. Another model "
            "stands beside the one that has been run.",
        )
        self.add_row(
            "Classes",
            self.classes,
            "The class names in the order of the training labels, such as “LUAD, LSCC”. "
            "They are remembered for this checkpoint.",
        )
        self.add_row(
            "Outlines", self.annotations, "Optional: annotations from QuPath, ASAP or ImageScope."
        )
        self.scores = OpenFileField(
            "scores", (*TABLES, ".h5"), workspace.add_scores, workspace.drop_scores
        )
        self.add_row(
            "Scores",
            self.scores,
            "Your own values for the patches: a table with x and y, or a CLAM block map.",
        )

    def refresh(self) -> None:
        inputs = self._workspace.inputs
        slide, bag, model = inputs.slide, inputs.bag, inputs.model
        if slide is None:
            self.slide.show_file(None)
        else:
            scale = f"{slide.mpp:.3f} µm/px" if slide.mpp else "µm/px unknown"
            self.slide.show_file(slide.path, f"{slide.size[0]:,} × {slide.size[1]:,} px, {scale}")
        if bag is None or bag.source is None:
            self.embeddings.show_file(None)
        else:
            details = f"{counted(len(bag), 'patch')} × {bag.features.shape[1]} features"
            if bag.patch_size and bag.size_source:
                details += f"\nThe patch size, {bag.patch_size:g} {bag.unit}, is {bag.size_source}."
            self.embeddings.show_file(bag.source.path, details)
        if model is None or model.info.source is None:
            self.model.show_file(None)
        else:
            self.model.show_file(model.info.source.path, _model_details(model.info))
        self.annotations.show_file(inputs.annotations.path if inputs.annotations else None)
        self.classes.refresh(model, self._workspace.result)
        result = self._workspace.result
        self.show_row(self.classes, ClassNames.are_needed(model, result))
        self.scores.setEnabled(result is not None)
        self.scores.text.setPlaceholderText(
            ", ".join(result.scores)
            if result and result.scores
            else "Optional: a table, after a run"
        )
        self.scores.clear.setEnabled(bool(result and result.scores))
        for field, held in ((self.embeddings, bag), (self.model, model)):
            field.text.setPlaceholderText("Given from Python" if held else "Choose or drop a file")
            field.clear.setEnabled(held is not None)


class QuestionBox(QWidget):
    """A question for the user, with a button for each answer."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self.text = workspace, callout(ACCENT)
        self._shown: Question | None = None
        self.buttons: dict[str, QPushButton] = {}
        column_in(self, self.text, gap=SPACING)

    def refresh(self) -> None:
        question = self._workspace.question
        self.setVisible(question is not None)
        if question is None or question is self._shown:
            return
        for old in self.buttons.values():
            old.hide()
            old.deleteLater()
        self._shown, self.buttons = question, {}
        show_text(self.text, question.text)
        for words in question.answers:
            answer = partial(self._workspace.answer, words)
            # A button does not wrap its text by itself.
            text = "\n".join(textwrap.fill(line, _LETTERS_A_LINE) for line in words.splitlines())
            made = self.buttons[words] = button(text.replace("&", "&&"), words, answer)
            ignore_text_width(made)
            self.layout().addWidget(made)
