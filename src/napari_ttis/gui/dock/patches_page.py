"""The Patches page: hotspots, the patch inspector and the gallery."""

from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.evidence import has_evidence
from napari_ttis.gui.dock.gallery import Gallery
from napari_ttis.gui.dock.patch_card import PatchCard
from napari_ttis.gui.dock.pictures import Pictures
from napari_ttis.gui.kit.widgets import (
    column_in,
    hint,
    narrow_menu,
    row,
    set_choices,
    set_tip,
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
        self.pictures = Pictures(self)
        self.hotspot_class = narrow_menu()
        self.hotspot_class.activated.connect(inspection.set_hotspot_class)
        set_tip(self.hotspot_class, "The strongest separate spots of evidence for this class.")
        self.back = small_button("Back", "Shift+N", lambda: inspection.step_hotspots(-1))
        self.next = small_button(
            "Next (N)", "Fly there at 20×.", lambda: inspection.step_hotspots(1)
        )
        self._hotspots = row(self.hotspot_class, self.back, self.next, stretch=[0])
        self.hint, self.card = hint(), PatchCard(workspace, inspection, self.pictures)

        self.source, self.count = narrow_menu(maxVisibleItems=20), text_label(wrap=False)
        self.source.textActivated.connect(inspection.show_gallery)
        self.gallery = Gallery(self.pictures)
        self.gallery.chosen.connect(inspection.visit)
        set_tip(self.source, "Click a picture to fly there; the arrow keys step through.")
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
        set_choices(self.source, inspection.gallery_titles())
        self.source.setCurrentText(inspection.gallery_title or "")
        self.count.setText(f"{len(rows):,} patches" if len(rows) != 1 else "1 patch")

        self._hotspots.setVisible(has_evidence(result) and result.can_be_overlaid)
        set_choices(self.hotspot_class, (f"Hotspots for {name}" for name in result.class_names))
        self.hotspot_class.setCurrentIndex(inspection.hotspot_class)
        for button in (self.back, self.next):
            button.setEnabled(bool(inspection.hotspots()))
        hints = {
            "Click a patch on the slide, or a picture below.": inspection.focus is None,
            "No patch holds evidence for this class.": has_evidence(result)
            and result.can_be_overlaid
            and not inspection.hotspots(),
            "Pictures need the slide and the patches' positions.": not self.pictures.available,
        }
        show_text(self.hint, " ".join(text for text, applies in hints.items() if applies))
