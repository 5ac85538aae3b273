"""The Patches page: hotspots, the patch inspector and the gallery."""

from qtpy.QtWidgets import QWidget

from napari_ttis.core.words import counted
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
    def __init__(
        self, workspace: Workspace, inspection: Inspection, pictures: PictureCache
    ) -> None:
        super().__init__()
        self._workspace, self._inspection = workspace, inspection
        self.pictures, self.hotspots = pictures, text_label()
        self.back = small_button("Back", "Shift+Space", lambda: inspection.step_hotspots(-1))
        self.next = small_button(
            "Next", "Fly there at 20× (Space).", lambda: inspection.step_hotspots(1)
        )
        self._hotspots = row(self.hotspots, self.back, self.next, stretch=[0])
        self.hint, self.card = hint(), PatchCard(workspace, inspection, self.pictures)

        self.source = Menu(
            "Click a picture to fly there; ↓ and ↑ step through.", inspection.show_gallery
        )
        self.source.setMaxVisibleItems(20)
        self.count, self.gallery = text_label(wrap=False), Gallery(self.pictures)
        self.gallery.chosen.connect(inspection.visit)
        sources = row(self.source, self.count, stretch=[0])
        self.effect = text_label()
        above = self._hotspots, self.effect, self.card, self.hint
        column_in(self, *above, sources, self.gallery, stretch=[5])

    def refresh(self) -> None:
        inspection, result = self._inspection, self._workspace.result
        rows = inspection.gallery()
        self.gallery.show_rows(result, rows, inspection.focus)
        self.card.refresh()
        if result is None:
            return
        galleries = {title: title for title in inspection.gallery_titles()}
        self.source.offer(galleries, inspection.gallery_title)
        self.count.setText(counted(len(rows), "patch"))

        tour = inspection.tour()
        self._hotspots.setVisible(bool(tour and tour.spots))
        label, *effect = inspection.hotspot_words() or [""]
        if tour and tour.spots:
            name = result.class_names[tour.class_index]
            self.hotspots.setText(label or f"{counted(len(tour.spots), 'hotspot')} for {name}")
        show_text(self.effect, " ".join(effect))
        hints = []
        if inspection.focus is None:
            hints.append("Click a patch on the slide, or a picture below.")
        if not self.pictures.available:
            hints.append("Pictures need the slide and the patches' positions.")
        show_text(self.hint, " ".join(hints))
