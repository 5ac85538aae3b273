"""The Patches page: hotspots, the patch inspector and the gallery."""

from qtpy.QtWidgets import QWidget

from napari_ttis.gui.dock.gallery import Gallery
from napari_ttis.gui.dock.patch_card import PatchCard
from napari_ttis.gui.dock.pictures import PictureCache
from napari_ttis.gui.kit.widgets import (
    Menu,
    column_in,
    hint,
    row,
    show_text,
    small_button,
    text_label,
)
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace


class PatchesPage(QWidget):
    def __init__(self, workspace: Workspace, inspection: Inspection) -> None:
        super().__init__()
        self._workspace, self._inspection = workspace, inspection
        self.pictures = PictureCache(self)
        self.hotspot_class = Menu(
            "The strongest separate spots of evidence for this class.", inspection.set_hotspot_class
        )
        self.back = small_button("Back", "Shift+N", lambda: inspection.step_hotspots(-1))
        self.next = small_button(
            "Next (N)", "Fly there at 20×.", lambda: inspection.step_hotspots(1)
        )
        self._hotspots = row(self.hotspot_class, self.back, self.next, stretch=[0])
        self.hint, self.card = hint(), PatchCard(workspace, inspection, self.pictures)

        self.source = Menu(
            "Click a picture to fly there; the arrow keys step through.", inspection.show_gallery
        )
        self.source.setMaxVisibleItems(20)
        self.count, self.gallery = text_label(wrap=False), Gallery(self.pictures)
        self.gallery.chosen.connect(inspection.visit)
        sources = row(self.source, self.count, stretch=[0])
        column_in(self, self._hotspots, self.card, self.hint, sources, self.gallery, stretch=[4])

    def refresh(self) -> None:
        inspection, result = self._inspection, self._workspace.result
        self.pictures.follow(self._workspace.inputs.slide, result)
        rows = inspection.gallery()
        self.gallery.show_rows(result, rows, inspection.focus)
        self.card.refresh()
        if result is None:
            return
        galleries = {title: title for title in inspection.gallery_titles()}
        self.source.offer(galleries, inspection.gallery_title)
        self.count.setText(f"{len(rows):,} patches" if len(rows) != 1 else "1 patch")

        can_have_hotspots = result.evidence_method and result.can_be_overlaid
        self._hotspots.setVisible(can_have_hotspots)
        classes = {index: f"Hotspots for {name}" for index, name in enumerate(result.class_names)}
        self.hotspot_class.offer(classes, inspection.hotspot_class)
        for step in (self.back, self.next):
            step.setEnabled(bool(inspection.hotspots()))
        hints = []
        if inspection.focus is None:
            hints.append("Click a patch on the slide, or a picture below.")
        if can_have_hotspots and not inspection.hotspots():
            hints.append("No spot holds notable evidence for this class.")
        if not self.pictures.available:
            hints.append("Pictures need the slide and the patches' positions.")
        show_text(self.hint, " ".join(hints))
