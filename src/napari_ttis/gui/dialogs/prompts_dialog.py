"""The Text prompts dialog: descriptions of each class, which guide the class view."""

from qtpy.QtWidgets import QPlainTextEdit, QWidget

from napari_ttis.case.loading import load_case
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.encoder_names import are_different
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.encoding.presets import DEFAULT_TEXT_ENCODER, PRESETS, preset_for
from napari_ttis.encoding.prompts import as_text, parse_prompts, text_vectors
from napari_ttis.encoding.tasks import TASKS
from napari_ttis.encoding.tiling import patches_of
from napari_ttis.gui.dialogs.encoder_form import EncoderForm
from napari_ttis.gui.dialogs.encoding_dialog import EncodingDialog, Work
from napari_ttis.gui.kit.files import PathField
from napari_ttis.gui.kit.forms import Field, Form
from napari_ttis.gui.kit.text_boxes import TEXT_BOX_STYLE
from napari_ttis.gui.kit.widgets import column_in, heading, hint, show_text
from napari_ttis.io.files import check_writable
from napari_ttis.workspace.explore.embedding import usual_aligned_file
from napari_ttis.workspace.explore.state import Workspace

OWN, EMBED, FILE = "own", "embed", "file"
_ROUTE = Field(
    "Match with",
    "Text matches only its own encoder's embeddings.",
    choices={
        OWN: "The open embeddings",
        EMBED: "The same patches, embedded by this encoder",
        FILE: "A file of the same patches, from this encoder",
    },
)
_TASK = Field(
    "Start from",
    "Descriptions that you can then edit.",
    choices={
        "": "Choose a task…",
        "lymph-node": "Lymph-node metastasis",
        "breast": "Breast subtypes",
        "oesophagus": "Oesophagus subtypes",
        "kidney": "Kidney subtypes",
        "lung": "Lung subtypes",
    },
)


class PromptsDialog(EncodingDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, workspace, "Text prompts", "Encode and run")
        self._is_route_chosen = False
        task, self._match = Form(), Form()
        self.task, self.route = task.add("task", _TASK), self._match.add("route", _ROUTE)
        self.text = QPlainTextEdit(placeholderText="Tumour: nests of atypical epithelial cells")
        self.text.setStyleSheet(TEXT_BOX_STYLE)
        with_text = [preset for preset in PRESETS.values() if preset.has_text]
        self.encoder = EncoderForm(with_text, "a CLIP- or SigLIP-style model's id or folder")
        self.encoder.choose(DEFAULT_TEXT_ENCODER)
        self.aligned = PathField()
        self._match.add_row("Their file", self.aligned, "Read, or written if it is embedded now.")

        about = hint("A few descriptions of each class, one a line, as “Class: description”.")
        parts = (heading("Prompts"), task, about, self.text, heading("Encoder"), self.encoder)
        column_in(self.body, *parts, self._match, stretch=[3], gap=6)
        self.resize(680, 580)

        # Choosing the entry on show counts too.
        self.task.activated.connect(lambda: self._take_task(task.value("task")))
        self.route.activated.connect(self._take_route)
        for signal in (self.text.textChanged, self.encoder.changed, self.aligned.changed):
            signal.connect(self.revise)

    def _follow_workspace(self) -> None:
        if self.text.toPlainText():
            return
        bag, guidance = self._workspace.inputs.bag, self._workspace.inputs.guidance
        if guidance is not None and guidance.prompts and guidance.encoder:
            self.encoder.choose(guidance.encoder)
            self.text.setPlainText(as_text(guidance))
        elif bag and (preset := preset_for(bag.encoder or "")) and preset.has_text:
            self.encoder.choose(preset.name)

    def _take_task(self, name: str) -> None:
        if name:
            self.text.selectAll()  # typing over it can be undone, and setting it cannot
            self.text.insertPlainText(TASKS[name])

    def _take_route(self) -> None:
        self._is_route_chosen = True
        self.revise()

    def _check(self) -> bool:
        inputs, choice = self._workspace.inputs, self.encoder.choice()
        if (bag := inputs.bag) is None:
            raise InputError("Open the slide's embeddings first.")
        is_own = bag.encoder is not None and not are_different(bag.encoder, choice.model)
        if not self._is_route_chosen:
            self._match.show_values(route=OWN if is_own or inputs.slide is None else EMBED)
        route = self._match.value("route")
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
        inputs, route = self._workspace.inputs, self._match.value("route")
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
