"""The Text prompts dialog: descriptions of each class, which guide the class view."""

from qtpy.QtWidgets import QComboBox, QPlainTextEdit, QWidget

from napari_ttis.case.loading import load_case
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.encoder_names import are_different
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.encoding.presets import DEFAULT_TEXT_ENCODER, PRESETS, preset_for
from napari_ttis.encoding.prompts import as_text, parse_prompts, text_vectors
from napari_ttis.encoding.tasks import TASKS
from napari_ttis.encoding.tiling import patches_of
from napari_ttis.gui.dialogs.encoder_form import EncoderForm, PathField
from napari_ttis.gui.dialogs.job_dialog import JobDialog, Work
from napari_ttis.gui.kit.widgets import (
    TEXT_BOX_STYLE,
    add_field,
    column_in,
    form_in,
    heading,
    hint,
    show_text,
)
from napari_ttis.io.files import check_writable
from napari_ttis.workspace.explore.embedding import usual_aligned_file
from napari_ttis.workspace.explore.state import Workspace

OWN = "The open embeddings"
EMBED = "The same patches, embedded by this encoder"
FILE = "A file of the same patches, from this encoder"
_TASKS = {
    "Lymph-node metastasis": "lymph-node",
    "Breast subtypes": "breast",
    "Oesophagus subtypes": "oesophagus",
    "Kidney subtypes": "kidney",
    "Lung subtypes": "lung",
}


class PromptsDialog(JobDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, "Text prompts", "Encode and run")
        self._workspace, self._is_route_chosen = workspace, False
        self.task, self.route = QComboBox(), QComboBox()
        self.task.addItems(["Choose a task…", *_TASKS])
        self.route.addItems([OWN, EMBED, FILE])
        self.text = QPlainTextEdit(placeholderText="Tumour: nests of atypical epithelial cells")
        self.text.setStyleSheet(TEXT_BOX_STYLE)
        with_text = [preset for preset in PRESETS.values() if preset.has_text]
        self.encoder = EncoderForm(with_text, "a CLIP- or SigLIP-style model's id or folder")
        self.encoder.choose(DEFAULT_TEXT_ENCODER)
        self.aligned = PathField("Aligned embeddings", is_folder=False)
        self._lay_out()

        self.task.textActivated.connect(self._take_task)
        self.route.activated.connect(self._take_route)
        for signal in (self.text.textChanged, self.encoder.changed, self.aligned.changed):
            signal.connect(self.revise)

    def _lay_out(self) -> None:
        task, match = QWidget(), QWidget()
        add_field(form_in(task), "Start from", self.task, "Descriptions that you can then edit.")
        form = form_in(match)
        add_field(form, "Match with", self.route, "Text matches only its own encoder's embeddings.")
        add_field(form, "Their file", self.aligned, "Read, or written if it is embedded now.")
        about = hint("A few descriptions of each class, one a line, as “Class: description”.")
        parts = (heading("Prompts"), task, about, self.text, heading("Encoder"), self.encoder)
        column_in(self.body, *parts, match, stretch=[3]).setSpacing(6)
        self.resize(680, 580)

    def _follow_workspace(self) -> None:
        if self.text.toPlainText():
            return
        bag, guidance = self._workspace.inputs.bag, self._workspace.inputs.guidance
        if guidance is not None and guidance.prompts and guidance.encoder:
            self.encoder.choose(guidance.encoder)
            self.text.setPlainText(as_text(guidance))
        elif bag and (preset := preset_for(bag.encoder or "")) and preset.has_text:
            self.encoder.choose(preset.name)

    def _take_task(self, title: str) -> None:
        if title in _TASKS:
            self.text.selectAll()  # typing over it can be undone, and setting it cannot
            self.text.insertPlainText(TASKS[_TASKS[title]])

    def _take_route(self) -> None:
        self._is_route_chosen = True
        self.revise()

    def _check(self) -> bool:
        inputs, choice = self._workspace.inputs, self.encoder.choice()
        if (bag := inputs.bag) is None:
            raise InputError("Open the slide's embeddings first.")
        is_own = bag.encoder is not None and not are_different(bag.encoder, choice.model)
        if not self._is_route_chosen:
            self.route.setCurrentText(OWN if is_own or inputs.slide is None else EMBED)
        route = self.route.currentText()
        self.aligned.setEnabled(route != OWN)
        self.aligned.suggest(usual_aligned_file(bag, choice))
        doubt = (
            f"The open embeddings are from {bag.encoder or 'an unnamed encoder'}. Only those from "
            f"{choice.title} lie in the space of its text."
        )
        show_text(self.notes, doubt if route == OWN and not is_own else None)
        if route == EMBED and inputs.slide is None:
            raise InputError("Open the slide, so that its patches can be embedded.")
        return bool(self.text.toPlainText().strip())

    def _work(self, overwrite: bool) -> Work:
        self._check()  # the dock stays in use while this is open
        inputs, route = self._workspace.inputs, self.route.currentText()
        prompts, embedder = parse_prompts(self.text.toPlainText()), self.encoder.embedder()
        slide, bag, file = inputs.slide, inputs.bag, None if route == OWN else self.aligned.path
        if route != OWN and file is None:
            raise InputError("Name the file of the aligned embeddings.")
        if route == EMBED and bag and bag.source and file == bag.source.path:
            raise InputError(f"{file} holds the open embeddings. Name another file.")

        def encode(progress: Progress) -> ClassVectors | None:
            vectors = text_vectors(prompts, embedder, progress)
            if route == EMBED and slide and bag and file:
                check_writable(file.parent)
                embedder.embed(slide, patches_of(bag, slide), file, progress, overwrite=overwrite)
            return load_case(inputs, guidance=vectors, aligned=file).guidance

        return encode, self._workspace.guide_by
