"""The Embed dialog: the patches of the open slide, and the encoder that they go through."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from qtpy.QtWidgets import QWidget

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.encoding.presets import DEFAULT_ENCODER, PRESETS
from napari_ttis.encoding.preview import preview
from napari_ttis.encoding.regions import Area
from napari_ttis.encoding.tiling import (
    MAGNIFICATIONS,
    SIZES,
    Patches,
    Tiling,
    Tissue,
    find_tissue,
    patches_on,
)
from napari_ttis.gui.dialogs.encoder_form import EncoderForm
from napari_ttis.gui.dialogs.encoding_dialog import EncodingDialog, Work
from napari_ttis.gui.kit.files import PathField
from napari_ttis.gui.kit.forms import MPP, Form, field_of
from napari_ttis.gui.kit.preview import Preview
from napari_ttis.gui.kit.widgets import (
    Menu,
    column_in,
    heading,
    hint,
    row_in,
    show_text,
    text_label,
)
from napari_ttis.io.annotations import Annotations
from napari_ttis.io.files import check_writable
from napari_ttis.io.ids import id_of
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.base import Slide
from napari_ttis.workspace.explore.embedding import model_warning, open_embedded, usual_folder
from napari_ttis.workspace.explore.state import Workspace

_ASK_FOR_MPP = (
    "This slide does not state its µm/px, which sets the patches' size. Type it in: about 0.5 for "
    "a 20× scan, and 0.25 for 40×."
)
_INSIDE_TIP = "Tile only these annotations. At least half of a patch must lie inside them."
_MAGNIFICATION = field_of(
    Tiling,
    "magnification",
    "Magnification",
    "The patches' magnification, whatever the scan's.",
    bounds=MAGNIFICATIONS,
    step=5,
    decimals=1,
    unit="×",
)
_SIZE = field_of(
    Tiling,
    "size",
    "Size",
    "A patch's side at that magnification.",
    bounds=SIZES,
    step=32,
    unit=" px",
)


class TilingOutcome(NamedTuple):
    slide: Slide
    tissue: Tissue
    patches: Patches
    picture: Pixels


class EmbedDialog(EncodingDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, workspace, "Embed the slide", "Embed")
        self._slide: Slide | None = None
        self._annotations: Annotations | None = None
        self._tiled: TilingOutcome | None = None
        self.patches, output = Form(), Form()
        self.magnification = self.patches.add("magnification", _MAGNIFICATION)
        self.side = self.patches.add("size", _SIZE)
        self.mpp = self.patches.add("mpp", replace(MPP, step=0.25))
        self.inside = Menu(_INSIDE_TIP, lambda _: self._tile())
        self.patches.add_row("Inside", self.inside, _INSIDE_TIP)
        self.count, self.preview = text_label(bold=True), Preview()
        self.encoder = EncoderForm(PRESETS.values(), "a timm or transformers id, or a folder")
        self.encoder.choose(DEFAULT_ENCODER)
        self.folder = PathField(is_folder=True)
        output.add_row("Folder", self.folder, "The file takes the slide's name.")

        self._controls = side = QWidget()  # a disabled preview would lose its colours
        key = hint("The green line is the edge of the tissue. What is greyed out is left out.")
        parts = (heading("Patches"), self.patches, self.count, key, heading("Encoder"))
        column_in(side, *parts, self.encoder, heading("Output"), output, gap=8).addStretch()
        side.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 52)
        row_in(self.body, side, self.preview, stretch=[1], gap=12)
        self.resize(940, 580)

        self.patches.changed.connect(self._tile)
        for part in (self.encoder, self.folder):
            part.changed.connect(self.revise)
        self.previews.failed.connect(self._show_no_patches)

    def _follow_workspace(self) -> None:
        slide, model = self._workspace.inputs.slide, self._workspace.inputs.model
        if self._slide is None and model is not None and model.info.encoder in PRESETS:
            self.encoder.choose(model.info.encoder)
        annotations = self._workspace.inputs.annotations
        is_new_slide = slide is not self._slide or slide is None
        if is_new_slide:
            self._slide = slide
            self.patches.show_values(mpp=slide and slide.mpp)
        if is_new_slide or annotations is not self._annotations:
            self._offer_regions(annotations)
            self._tile()

    def _offer_regions(self, annotations: Annotations | None) -> None:
        """List the choices of where to tile. Each stands for the labels of its regions."""
        self._annotations = annotations
        labels = sorted({region.label for region in annotations.regions}) if annotations else []
        titles: dict[tuple[str, ...], str] = {(): "All tissue"}
        if len(labels) > 1:
            titles[tuple(labels)] = "All annotations"
        titles |= {(label,): f"Regions of {label}" for label in labels}
        self.inside.offer(titles, ())
        self.patches.show_row(self.inside, bool(labels))

    def _tiling(self) -> Tiling:
        return Tiling(**{name: self.patches.value(name) for name in ("magnification", "size")})

    def _tile(self) -> None:
        self.previews.cancel()
        slide, tiling, earlier = self._slide, self._tiling(), self._tiled
        mpp = self.patches.value("mpp")
        annotations, labels = self._annotations, self.inside.value
        if slide is None or not mpp:
            self._show_no_patches(_ASK_FOR_MPP if slide else "Open a slide first.")
            return

        def tile(_: Progress) -> TilingOutcome:
            is_typed = slide.mpp is None or abs(slide.mpp - mpp) > 1e-4  # the box rounds
            scaled = open_slide(slide.path, mpp=mpp) if is_typed else slide
            tissue = earlier.tissue if earlier and earlier.slide is scaled else find_tissue(scaled)
            area = Area.of(annotations, labels) if annotations and labels else None
            patches = patches_on(scaled, tissue, tiling, area)
            return TilingOutcome(scaled, tissue, patches, preview(tissue, patches))

        self._show_patches(None, "Finding the tissue…")
        self.previews.submit("tile", "Finding the tissue", tile, self._show_patches)

    def _show_patches(self, tiled: TilingOutcome | None, words: str = "") -> None:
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
