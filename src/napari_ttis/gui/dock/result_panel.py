"""The dock's third step: the prediction, and what to show on the slide."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QPushButton, QSlider, QWidget
from superqt.utils import signals_blocked

from napari_ttis.gui.dock.bars import PredictionBars
from napari_ttis.gui.kit.widgets import (
    add_field,
    callout,
    form_in,
    row,
    set_tip,
    show_text,
    text_label,
    view_boxes,
)
from napari_ttis.overlay import captions
from napari_ttis.overlay.maps import map_titles
from napari_ttis.workspace.explore.state import Workspace


class ResultPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._titles: dict[str, str] = {}
        self.headline = text_label(style="font-weight: bold;")
        self.disagreement = callout("#e0483e")
        self.bars = PredictionBars()
        self.summary = text_label()

        self.map = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.map.activated.connect(lambda: workspace.show_map(self.map.currentData()))
        self.opacity = QSlider(Qt.Orientation.Horizontal, minimum=10, maximum=100)
        self.opacity.valueChanged.connect(lambda percent: workspace.show(opacity=percent / 100))
        set_tip(self.opacity, "Opacity of the fills.")
        self.views = view_boxes()
        for box in self.views.values():
            box.clicked.connect(self._choose_views)
        self.starts = QCheckBox("Mark starts")
        self.starts.clicked.connect(lambda on: workspace.show(starts=on))
        set_tip(self.starts, "Mark the patch at which each view starts in each sub-cluster.")
        self.side_by_side = QPushButton("Side by side", checkable=True)
        self.side_by_side.clicked.connect(lambda on: workspace.show(side_by_side=on, hidden=False))
        set_tip(self.side_by_side, "One panel for each view. They pan and zoom together.")
        self.hide_all = QPushButton("Hide (H)", checkable=True)
        self.hide_all.clicked.connect(lambda on: workspace.show(hidden=on))
        set_tip(self.hide_all, "Hide all overlays, to see the tissue alone.")

        self._overlays = QWidget()
        overlays = form_in(self._overlays)
        add_field(
            overlays, "Colour by", row(self.map, self.opacity, stretch=[1]), "A map of all patches."
        )
        add_field(
            overlays,
            "Kept by",
            row(*self.views.values()),
            "Show the patches that these views kept.",
        )
        self.map.setMaximumWidth(self.fontMetrics().horizontalAdvance("n" * 24))
        overlays.addRow(row(self.starts, self.side_by_side, self.hide_all, stretch=[1, 2]))
        form = form_in(self)
        for widget in (self.headline, self.disagreement, self.bars, self._overlays, self.summary):
            form.addRow(widget)

    def refresh(self) -> None:
        result, display = self._workspace.result, self._workspace.display
        self.setVisible(result is not None)
        self.bars.show_result(result)
        if result is None:
            return
        self.headline.setText(captions.headline(result))
        show_text(self.disagreement, captions.disagreement(result))
        self.summary.setText(captions.method_summary(result))

        self._overlays.setEnabled(result.can_be_overlaid)
        if (titles := map_titles(result)) != self._titles:
            self._titles = titles
            self.map.clear()
            self.map.addItem("Nothing")
            for name, title in titles.items():
                self.map.addItem(title, name)
        self.map.setCurrentIndex(max(0, self.map.findData(display.map)))
        with signals_blocked(self.opacity):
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
