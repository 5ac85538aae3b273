"""The dock's third step: the prediction, and what to show on the slide."""

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QPushButton, QSlider, QWidget

from napari_ttis.gui.dock.bars import PredictionBars
from napari_ttis.gui.kit.forms import Form
from napari_ttis.gui.kit.widgets import (
    ERROR,
    SPACING,
    WARNING,
    Menu,
    callout,
    column_in,
    row,
    set_tip,
    show_text,
    small_button,
    text_label,
    view_boxes,
)
from napari_ttis.overlay import captions
from napari_ttis.overlay.firmness import cautions, rests_on, seed_range
from napari_ttis.overlay.maps import map_titles
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace


class ResultPanel(QWidget):
    def __init__(self, workspace: Workspace, inspection: Inspection) -> None:
        super().__init__()
        self._workspace = workspace
        self.headline = text_label(bold=True)
        self.disagreement = callout(ERROR)
        self.firmness, self.cautions = text_label(), callout(WARNING)
        self.show_set = small_button("Show", "Pick these patches.", inspection.pick_decisive)
        self.bars = PredictionBars()
        self.summary = text_label()

        self.map = Menu("", workspace.show_map, letters=14)
        self.opacity = QSlider(Qt.Orientation.Horizontal, minimum=10, maximum=100)
        self.opacity.valueChanged.connect(lambda percent: workspace.show(opacity=percent / 100))
        set_tip(self.opacity, "Opacity of the fills.")
        self.views = view_boxes(self._choose_views)
        self.starts = QCheckBox("Mark starts")
        self.starts.clicked.connect(lambda on: workspace.show(starts=on))
        set_tip(self.starts, "Mark the patch at which each view starts in each sub-cluster.")
        self.side_by_side = QPushButton("Side by side", checkable=True)
        self.side_by_side.clicked.connect(lambda on: workspace.show(side_by_side=on, hidden=False))
        set_tip(self.side_by_side, "One panel for each view. They pan and zoom together.")
        self.hide_all = QPushButton("Hide (H)", checkable=True)
        self.hide_all.clicked.connect(lambda on: workspace.show(hidden=on))
        set_tip(self.hide_all, "Hide all overlays, to see the tissue alone.")

        self._overlays = form = Form()
        form.add_row("Colour by", row(self.map, self.opacity, stretch=[1]), "A map of all patches.")
        form.add_row(
            "Kept by", row(*self.views.values()), "Show the patches that these views kept."
        )
        form.add_wide(row(self.starts, self.side_by_side, self.hide_all, stretch=[1, 2]))
        column_in(
            self,
            self.headline,
            row(self.firmness, self.show_set, stretch=[0]),
            self.disagreement,
            self.cautions,
            self.bars,
            form,
            self.summary,
            gap=SPACING,
        )

    def refresh(self) -> None:
        result, display = self._workspace.result, self._workspace.display
        self.setVisible(result is not None)
        self.bars.show_result(result)
        if result is None:
            return
        self.headline.setText(captions.headline(result))
        show_text(self.disagreement, captions.disagreement(result))
        show_text(self.firmness, " ".join(filter(None, [rests_on(result), seed_range(result)])))
        show_text(self.cautions, "\n".join(cautions(result)))
        self.show_set.setVisible(rests_on(result) is not None)
        self.summary.setText(captions.method_summary(result))

        self._overlays.setEnabled(result.can_be_overlaid)
        self.map.offer({None: "Nothing", **map_titles(result)}, display.map)
        with QSignalBlocker(self.opacity):
            self.opacity.setValue(round(100 * display.opacity))
        for name, box in self.views.items():
            box.setEnabled(name in result.views and not display.side_by_side)
            box.setChecked(name in result.views and (display.side_by_side or name in display.views))
        self.starts.setChecked(display.starts)
        self.side_by_side.setChecked(display.side_by_side)
        self.hide_all.setChecked(display.hidden)

    def _choose_views(self) -> None:
        off = [name for name, box in self.views.items() if box.isEnabled() and not box.isChecked()]
        self._workspace.show(
            views=tuple(name for name in self.views if name not in off), hidden=False
        )
