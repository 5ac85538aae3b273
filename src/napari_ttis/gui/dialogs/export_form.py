"""The Export dialog's form: what to export, and a figure's options."""

from dataclasses import replace

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QListWidget, QListWidgetItem, QPushButton

from napari_ttis.core.errors import InputError
from napari_ttis.figures.options import (
    BOUNDS,
    FORMATS,
    PATCHES,
    SHEETS,
    SMOOTHING_BOUNDS,
    WIDTHS,
    FigureOptions,
    Region,
    parse_range,
)
from napari_ttis.figures.panels import Layers, panel_for, panel_titles, usual_panels, why_not
from napari_ttis.figures.subjects import Subject, paired
from napari_ttis.gui.kit.forms import Field, Form, field_of
from napari_ttis.gui.kit.widgets import as_tip, row

_KINDS = {
    ".png": "Figure, PNG",
    ".tiff": "Figure, TIFF",
    ".pdf": "Figure, PDF",
    ".svg": "Figure, SVG",
    ".html": "HTML report",
    ".geojson": "GeoJSON for QuPath",
    ".csv": "CSV of the patches",
}
_ORIGINS = {"bounds": "Scanned bounds (QuPath)", "canvas": "Whole canvas (OpenSlide)"}
_NAME = Qt.ItemDataRole.UserRole
_EASY_PIXELS = 25_000_000
"""A region starts at full resolution up to this size."""


def _option(name: str, label: str, help: str, unit: str = "") -> tuple[str, Field]:
    bounds = BOUNDS.get(name, Field.bounds)
    return name, field_of(FigureOptions, name, label, help, bounds=bounds, unit=unit)


_OPTIONS = dict(
    [
        _option("width", "Width", "The width in print.", " mm"),
        _option("max_height", "Max. height", "Panels shrink to stay within this.", " mm"),
        _option("dpi", "Resolution", "Of the pictures. Most journals ask for 300 dpi.", " dpi"),
        _option(
            "full_resolution", "Full resolution", "Raise the dpi until the region loses no pixel."
        ),
        _option(
            "hide_names",
            "Hide names",
            "Leave out the names of slides and files, and all typed text.",
        ),
    ]
)
_OWN_COLOURS = "Each map's own"
_COLOUR_MAPS = (_OWN_COLOURS, "coolwarm", "RdBu_r", "viridis", "magma", "turbo", "jet")
_SHADING = {
    "smoothing": Field(
        "Smoothing",
        "Of evidence, attention and other maps of values: a Gaussian's σ, in patch widths.",
        float,
        bounds=(0, SMOOTHING_BOUNDS[1]),
        step=SMOOTHING_BOUNDS[0],
        decimals=2,
        unit=" patches",
        unset="none",
    ),
    "colour_map": Field(
        "Colour map",
        "For the maps of values. The name of any of matplotlib's can be typed.",
        choices={name: name for name in _COLOUR_MAPS},
        is_editable=True,
    ),
    "value_range": Field(
        "Range", "The ends of the scale, for the first map of values and those in the same unit."
    ),
}


class ExportForm(Form):
    def __init__(self, region: Region | None, layers: Layers) -> None:
        """`region` and `layers` are those on screen."""
        super().__init__()
        self._region, self._layers = region, layers
        self._subjects: list[Subject] = []
        self._first_ticked: tuple[str, ...] = ()
        layouts = {"overview": "Overview"} | ({"region": "Region on screen"} if region else {})
        layouts |= {by: f"Patch sheet by {by}" for by in SHEETS}
        presets = {name: f"{name.capitalize()} column" for name in reversed(WIDTHS)} | {"": "Other"}
        self.panels = QListWidget(styleSheet="QListWidget::item { padding: 0; min-height: 17px; }")
        self.panels.setDragDropMode(QAbstractItemView.DragDropMode.InternalMove)
        self.panels.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.add_results = QPushButton("Add results…", autoDefault=False)
        self.remove = QPushButton("Remove", autoDefault=False)
        self._compare = row(self.add_results, self.remove, stretch=[0])

        self.add("kind", Field("Export", "Text stays editable in PDF and SVG.", choices=_KINDS))
        self.add("origin", Field("Origin", "Where positions count from.", choices=_ORIGINS))
        self.add("layout", Field("Layout", choices=layouts))
        self.add_row("Panels", self.panels, "Tick the panels to show, and drag them into order.")
        self.add_row(
            "Compare", self._compare, "Add saved results of other slides or models, a row each."
        )
        for name, field in _SHADING.items():
            self.add(name, field)
        self.controls["value_range"].setPlaceholderText("automatic, or LOW,HIGH")
        self.add("preset", Field("Size", "The usual widths of journals.", choices=presets))
        for name, field in _OPTIONS.items():
            self.add(name, field)
        self.show_values(full_resolution=bool(region and region[2] * region[3] <= _EASY_PIXELS))

        self.changed.connect(self._follow)
        for signal in (self.panels.itemChanged, self.panels.model().rowsMoved):
            signal.connect(lambda: self.changed.emit("panels"))
        self._show_rows()

    @property
    def suffix(self) -> str:
        return self.value("kind")

    def offer(self, subjects: list[Subject]) -> None:
        """List the panels that these can fill."""
        self._subjects = paired(subjects)
        self.remove.setEnabled(len(subjects) > 1)
        self.changed.emit("layout")

    def options(self) -> FigureOptions:
        if self.suffix not in FORMATS:
            return FigureOptions(hide_names=self.value("hide_names"))
        ticked, layout = self._ticked(), self._layout()
        if not ticked and not layout.sheet:
            raise InputError("No panel is ticked. Tick at least one.")
        is_usual = ticked == usual_panels(self._subjects, layout)
        values = {name: self.value(name) for name in _OPTIONS}
        values["full_resolution"] &= layout.region is not None
        panels = () if is_usual and ticked else ticked or (PATCHES,)
        colour_map, ends = self.value("colour_map").strip(), self.value("value_range").strip()
        return replace(
            layout,
            panels=panels,
            smoothing=self.value("smoothing") or 0.0,
            colour_map=None if colour_map in ("", _OWN_COLOURS) else colour_map,
            value_range=parse_range(ends) if ends else None,
            **values,
        )

    def _ticked(self) -> tuple[str, ...]:
        items = [self.panels.item(index) for index in range(self.panels.count())]
        return tuple(i.data(_NAME) for i in items if i.checkState() == Qt.CheckState.Checked)

    def _layout(self) -> FigureOptions:
        name, width = self.value("layout"), self.value("width")
        if name == "region":
            return FigureOptions(region=self._region, width=width)
        return FigureOptions(sheet=None if name == "overview" else name, width=width)

    def _list_panels(self) -> None:
        if not self._subjects:
            return
        layout, result = self._layout(), self._subjects[0].result
        shown = panel_for(result, self._layers)
        offered: dict[str, str] = {}
        for subject in self._subjects:
            offered |= panel_titles(subject.result)
        titles = {shown: "As on screen"} | offered
        ticked = (shown,) if layout.region else usual_panels(self._subjects, layout)
        self.panels.clear()
        for name in dict.fromkeys([*ticked, *offered, shown]):
            if name == PATCHES and layout.sheet:
                continue
            item = QListWidgetItem(titles[name])
            item.setData(_NAME, name)
            refusals = [why_not(name, subject) for subject in self._subjects]
            is_ticked = name in ticked and not all(refusals)
            item.setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
            if refusals[0] and all(refusals):
                item.setFlags(Qt.ItemFlag.NoItemFlags)
                item.setToolTip(as_tip(f"Not available: {refusals[0].reason}."))
            self.panels.addItem(item)
        self._first_ticked = self._ticked()

    def _follow(self, name: str) -> None:
        """Bring the fields that depend on this one up to date."""
        if name == "layout":
            self._list_panels()
        elif name == "preset" and (preset := self.value("preset")):
            self.show_values(width=WIDTHS[preset])
        elif name == "width":
            presets = {width: preset for preset, width in WIDTHS.items()}
            self.show_values(preset=presets.get(self.value("width"), ""))
        # A narrow figure has fewer panels by default, but the user's own choice stays.
        if name in ("preset", "width") and self._ticked() == self._first_ticked:
            self._list_panels()
        self._show_rows()

    def _show_rows(self) -> None:
        is_figure, is_report = self.suffix in FORMATS, self.suffix == ".html"
        shown = dict.fromkeys(("layout", "preset", *_SHADING, *_OPTIONS), is_figure) | {
            "hide_names": is_figure or is_report,
            "full_resolution": is_figure and self.value("layout") == "region",
            "origin": self.suffix == ".geojson",
        }
        for name, is_shown in shown.items():
            self.show_row(self.controls[name], is_shown)
        self.show_row(self.panels, is_figure)
        self.show_row(self._compare, is_figure or is_report)
