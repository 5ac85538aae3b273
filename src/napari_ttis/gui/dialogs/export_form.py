"""The Export dialog's choices."""

import html
from typing import NamedTuple

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QAbstractItemView,
    QCheckBox,
    QComboBox,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QSpinBox,
    QWidget,
)

from napari_ttis.core.errors import InputError
from napari_ttis.figures.options import BOUNDS, FORMATS, PATCHES, WIDTHS, FigureOptions, Region
from napari_ttis.figures.panels import Layers, panel_for, panel_titles, usual_panels, why_not
from napari_ttis.figures.subjects import Subject
from napari_ttis.gui.kit.widgets import add_field, form_in, row

KINDS = {
    ".png": "Figure, PNG",
    ".tiff": "Figure, TIFF",
    ".pdf": "Figure, PDF",
    ".svg": "Figure, SVG",
    ".html": "HTML report",
    ".geojson": "GeoJSON for QuPath",
    ".csv": "CSV of the patches",
}
_LAYOUTS = {
    "overview": "Overview",
    "region": "Region on screen",
    "cluster": "Patch sheet by cluster",
    "view": "Patch sheet by view",
}
_ORIGINS = {"bounds": "Scanned bounds (QuPath)", "canvas": "Whole canvas (OpenSlide)"}
_NAME = Qt.ItemDataRole.UserRole
_EASY_PIXELS = 25_000_000
"""A region starts at full resolution up to this size."""


class OnScreen(NamedTuple):
    region: Region | None
    layers: Layers


class ExportForm(QWidget):
    changed = Signal()

    def __init__(self, on_screen: OnScreen) -> None:
        super().__init__()
        self._on_screen = on_screen
        self._subjects: list[Subject] = []
        usual, region = FigureOptions(), on_screen.region
        self.kind, self.origin = _combo(KINDS), _combo(_ORIGINS)
        self.layouts = _combo({k: t for k, t in _LAYOUTS.items() if region or k != "region"})
        self.panels = QListWidget(styleSheet="QListWidget::item { padding: 0; min-height: 17px; }")
        self.panels.setDragDropMode(QAbstractItemView.DragDropMode.InternalMove)
        self.panels.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.add, self.remove = QPushButton("Add results…"), QPushButton("Remove")
        self.preset = _combo({"double": "Double column", "single": "Single column", "": "Other"})
        self.page_width = _spin("width", usual.width, " mm")
        self.max_height = _spin("max_height", usual.max_height, " mm")
        self.dpi = _spin("dpi", usual.dpi, " dpi")
        self.full_resolution = QCheckBox("Full resolution")
        self.full_resolution.setChecked(bool(region and region[2] * region[3] <= _EASY_PIXELS))
        self.hide_names = QCheckBox("Hide slide names")
        self._rows = row(self.add, self.remove, stretch=[0])

        self._form = form_in(self)
        for name, field, tip in (
            ("Export", self.kind, "Text stays editable in PDF and SVG."),
            ("Origin", self.origin, "Where positions count from."),
            ("Layout", self.layouts, ""),
            ("Panels", self.panels, "Tick the panels to show, and drag them into order."),
            ("Compare", self._rows, "Add saved results of other slides or models, a row each."),
            ("Size", self.preset, "The usual widths of journals."),
            ("Width", self.page_width, "The width in print."),
            ("Max. height", self.max_height, "Panels shrink to stay within this."),
            ("Resolution", self.dpi, "Of the pictures. Most journals ask for 300 dpi."),
            ("", self.full_resolution, "Raise the dpi until the region loses no pixel."),
            ("", self.hide_names, "Leave them out of the picture, the caption and the metadata."),
        ):
            add_field(self._form, name, field, tip)

        self.layouts.currentIndexChanged.connect(self._list_panels)
        self.preset.activated.connect(self._take_preset)
        self.page_width.valueChanged.connect(self._name_width)
        for signal in (
            *(box.currentIndexChanged for box in (self.kind, self.origin, self.layouts)),
            *(box.valueChanged for box in (self.page_width, self.max_height, self.dpi)),
            *(box.toggled for box in (self.full_resolution, self.hide_names)),
            self.panels.itemChanged,
            self.panels.model().rowsMoved,
        ):
            signal.connect(self._announce)
        self._show_fields()

    @property
    def suffix(self) -> str:
        return self.kind.currentData()

    def offer(self, subjects: list[Subject]) -> None:
        """List the panels that these can fill."""
        self._subjects = subjects
        self.remove.setEnabled(len(subjects) > 1)
        self._list_panels()
        self._announce()

    def options(self) -> FigureOptions:
        if self.suffix not in FORMATS:
            return FigureOptions(hide_names=self.hide_names.isChecked())
        items = [self.panels.item(index) for index in range(self.panels.count())]
        ticked = tuple(i.data(_NAME) for i in items if i.checkState() == Qt.CheckState.Checked)
        layout = self._layout()
        if not ticked and not layout.sheet:
            raise InputError("No panel is ticked. Tick at least one.")
        is_usual = ticked == usual_panels(self._subjects, layout)
        return FigureOptions(
            panels=() if is_usual and ticked else ticked or (PATCHES,),
            region=layout.region,
            sheet=layout.sheet,
            width=self.page_width.value(),
            max_height=self.max_height.value(),
            dpi=self.dpi.value(),
            full_resolution=bool(layout.region) and self.full_resolution.isChecked(),
            hide_names=self.hide_names.isChecked(),
        )

    def _layout(self) -> FigureOptions:
        name = self.layouts.currentData()
        if name == "region":
            return FigureOptions(region=self._on_screen.region)
        return FigureOptions(sheet=None if name == "overview" else name)

    def _list_panels(self) -> None:
        if not self._subjects:
            return
        layout, result = self._layout(), self._subjects[0].result
        shown = panel_for(result, self._on_screen.layers)
        titles = {shown: "As on screen"} | panel_titles(result)
        ticked = (shown,) if layout.region else usual_panels(self._subjects, layout)
        self.panels.clear()
        for name in dict.fromkeys([*ticked, *panel_titles(result), shown]):
            if name == PATCHES and layout.sheet:
                continue
            item = QListWidgetItem(titles[name])
            item.setData(_NAME, name)
            refusals = [why_not(name, subject) for subject in self._subjects]
            is_ticked = name in ticked and not all(refusals)
            item.setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
            if refusals[0] and all(refusals):
                item.setFlags(Qt.ItemFlag.NoItemFlags)
                item.setToolTip(f"<p>Not available: {html.escape(refusals[0].reason)}.</p>")
            self.panels.addItem(item)

    def _take_preset(self) -> None:
        if name := self.preset.currentData():
            self.page_width.setValue(round(WIDTHS[name]))

    def _name_width(self, width: int) -> None:
        name = next((name for name, preset in WIDTHS.items() if preset == width), "")
        self.preset.setCurrentIndex(self.preset.findData(name))

    def _announce(self) -> None:
        self._show_fields()
        self.changed.emit()

    def _show_fields(self) -> None:
        is_figure, is_report = self.suffix in FORMATS, self.suffix == ".html"
        figure_only = (
            self.layouts,
            self.panels,
            self.preset,
            self.page_width,
            self.max_height,
            self.dpi,
        )
        for field, is_shown in {
            **dict.fromkeys(figure_only, is_figure),
            **dict.fromkeys((self._rows, self.hide_names), is_figure or is_report),
            self.full_resolution: is_figure and self.layouts.currentData() == "region",
            self.origin: self.suffix == ".geojson",
        }.items():
            field.setVisible(is_shown)
            self._form.labelForField(field).setVisible(is_shown)


def _combo(titles: dict[str, str]) -> QComboBox:
    box = QComboBox()
    for key, title in titles.items():
        box.addItem(title, key)
    return box


def _spin(name: str, value: float, unit: str) -> QSpinBox:
    box = QSpinBox(suffix=unit, keyboardTracking=False)
    box.setRange(*BOUNDS[name])
    box.setValue(round(value))
    box.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return box
