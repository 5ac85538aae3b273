"""The Embed dialog: the patches of the open slide, and the encoder that they go through."""

from pathlib import Path
from typing import NamedTuple

from qtpy.QtWidgets import QDoubleSpinBox, QHBoxLayout, QSpinBox, QWidget
from superqt.utils import signals_blocked

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.encoding.presets import DEFAULT_ENCODER, PRESETS
from napari_ttis.encoding.preview import preview
from napari_ttis.encoding.tiling import (
    MAGNIFICATIONS,
    SIZES,
    Patches,
    Tiling,
    Tissue,
    find_tissue,
    patches_on,
)
from napari_ttis.gui.dialogs.encoder_form import EncoderForm, PathField
from napari_ttis.gui.dialogs.export_parts import Preview
from napari_ttis.gui.dialogs.job_dialog import JobDialog, Work
from napari_ttis.gui.kit.widgets import (
    add_field,
    column_in,
    form_in,
    heading,
    hint,
    show_text,
    text_label,
)
from napari_ttis.io.files import check_writable
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.suffixes import id_of
from napari_ttis.workspace.explore.embedding import model_warning, open_embedded, usual_folder
from napari_ttis.workspace.explore.state import Workspace
from napari_ttis.workspace.jobs import Jobs

_ASK_FOR_MPP = (
    "This slide does not state its µm/px, which sets the patches' size. Type it in: about 0.5 for "
    "a 20× scan, and 0.25 for 40×."
)


class Tiled(NamedTuple):
    slide: Slide
    tissue: Tissue
    patches: Patches
    picture: Pixels


class EmbedDialog(JobDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, "Embed the slide", "Embed")
        self._workspace = workspace
        self._slide: Slide | None = None
        self._tiled: Tiled | None = None
        self.previews = previews = Jobs(self.post)
        self.magnification = QDoubleSpinBox(suffix="×", decimals=1, singleStep=5)
        self.magnification.setRange(*MAGNIFICATIONS)
        self.magnification.setValue(Tiling.magnification)
        self.side = QSpinBox(suffix=" px", singleStep=32)
        self.side.setRange(*SIZES)
        self.side.setValue(Tiling.size)
        self.mpp = QDoubleSpinBox(decimals=4, maximum=100, singleStep=0.25)
        self.mpp.setSpecialValueText("unknown")
        self.count, self.preview = text_label(style="font-weight: bold;"), Preview()
        self.encoder = EncoderForm(PRESETS.values(), "a timm or transformers id, or a folder")
        self.encoder.choose(DEFAULT_ENCODER)
        self.folder = PathField("Save the embeddings in", is_folder=True)
        self._lay_out()

        for box in (self.magnification, self.side, self.mpp):
            box.setKeyboardTracking(False)
            box.valueChanged.connect(self._tile)
        for part in (self.encoder, self.folder):
            part.changed.connect(self.revise)
        previews.failed.connect(self._show_no_patches)
        self.destroyed.connect(lambda: previews.close())

    def _lay_out(self) -> None:
        patches, output, side = QWidget(), QWidget(), QWidget()
        form = form_in(patches)
        add_field(
            form,
            "Magnification",
            self.magnification,
            "The patches' magnification, whatever the scan's.",
        )
        add_field(form, "Size", self.side, "A patch's side at that magnification.")
        add_field(form, "µm/px", self.mpp, "The slide's scale at full resolution.")
        add_field(form_in(output), "Folder", self.folder, "The file takes the slide's name.")
        key = hint("The green line is the edge of the tissue. What is greyed out is left out.")
        parts = (heading("Patches"), patches, self.count, key, heading("Encoder"), self.encoder)
        layout = column_in(side, *parts, heading("Output"), output)
        layout.setSpacing(8)
        layout.addStretch()
        side.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 52)
        self._controls = side  # a disabled preview would lose its colours
        columns = QHBoxLayout(self.body)
        columns.setContentsMargins(0, 0, 0, 0)
        columns.setSpacing(12)
        columns.addWidget(side)
        columns.addWidget(self.preview, 1)
        self.resize(940, 580)

    def _follow_workspace(self) -> None:
        slide, model = self._workspace.inputs.slide, self._workspace.inputs.model
        if self._slide is None and model is not None and model.info.encoder in PRESETS:
            self.encoder.choose(model.info.encoder)
        if slide is not self._slide or slide is None:
            self._slide = slide
            with signals_blocked(self.mpp):
                self.mpp.setValue((slide and slide.mpp) or 0)
            self._tile()

    def _tiling(self) -> Tiling:
        return Tiling(magnification=self.magnification.value(), size=self.side.value())

    def _tile(self) -> None:
        self.previews.cancel()
        slide, mpp, tiling, earlier = self._slide, self.mpp.value(), self._tiling(), self._tiled
        if slide is None or not mpp:
            self._show_no_patches(_ASK_FOR_MPP if slide else "Open a slide first.")
            return

        def tile(_: Progress) -> Tiled:
            is_typed = slide.mpp is None or abs(slide.mpp - mpp) > 1e-4  # the box rounds
            scaled = open_slide(slide.path, mpp=mpp) if is_typed else slide
            tissue = earlier.tissue if earlier and earlier.slide is scaled else find_tissue(scaled)
            patches = patches_on(scaled, tissue, tiling)
            return Tiled(scaled, tissue, patches, preview(tissue, patches))

        self._show_patches(None, "Finding the tissue…")
        self.previews.submit("tile", "Finding the tissue", tile, self._show_patches)

    def _show_patches(self, tiled: Tiled | None, words: str = "") -> None:
        self._tiled = tiled
        self.count.setText(tiled.patches.in_words() if tiled else words)
        if tiled is not None:
            self.preview.show_picture(tiled.picture)
        self.revise()

    def _show_no_patches(self, reason: str) -> None:
        self.preview.show_words(reason)
        self._show_patches(None, "No patches")

    def _check(self) -> bool:
        show_text(self.notes, None)
        choice, tiled = self.encoder.choice(), self._tiled
        if self._slide is not None:
            self.folder.suggest(usual_folder(self._slide, self._tiling(), choice))
        warnings = (tiled and tiled.patches.warning, model_warning(self._workspace.inputs, choice))
        show_text(self.notes, "\n".join(filter(None, warnings)))
        return tiled is not None

    def _work(self, overwrite: bool) -> Work:
        embedder, tiled, folder = self.encoder.embedder(), self._tiled, self.folder.path
        if tiled is None or folder is None:
            raise InputError("Choose the folder in which to save the embeddings.")
        file = folder / f"{id_of(tiled.slide.path)}.h5"

        def embed(progress: Progress) -> Path:
            check_writable(folder)
            embedder.embed(tiled.slide, tiled.patches, file, progress, overwrite=overwrite)
            return file

        return embed, lambda file: open_embedded(self._workspace, tiled.slide, file)
