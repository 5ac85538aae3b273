"""The Sampling page: each view's picks in one sub-cluster, step by step."""

import numpy as np
from qtpy.QtCore import QPointF, QSignalBlocker, Qt, QTimer
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QSlider, QWidget

from napari_ttis.analysis.cluster_table import rows_by_cluster
from napari_ttis.analysis.selections import picks_in
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.gui.dock.pictures import PictureCache, PictureRow
from napari_ttis.gui.kit.labels import draw_label, label_radius
from napari_ttis.gui.kit.widgets import (
    Menu,
    column_in,
    hint,
    row,
    show_text,
    small_button,
    text_label,
)
from napari_ttis.overlay.legends import Label, placed
from napari_ttis.overlay.scatter import PLAIN, fitted
from napari_ttis.palettes import VIEW_COLOURS, Colour
from napari_ttis.wording.captions import VIEW_STARTS
from napari_ttis.wording.patch_facts import with_type
from napari_ttis.workspace.explore.findings import Findings
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace

_STEP_MS = 900
_PICTURES, _SIDE, _MAP_SIDE = 4, 52, 118
_ABOUT = (
    "Each view starts at its own patch, and then always picks the one least like all that it has "
    "(farthest-point sampling). In the small maps, patches that look alike lie close."
)


class PickMap(QWidget):
    """One sub-cluster's patches in embedding space, with a view's path through them."""

    def __init__(self, colour: Colour) -> None:
        super().__init__()
        self._colour = colour
        self.places: Floats = np.empty((0, 2))
        self.picks: Ints = np.empty(0, np.int64)
        self.setFixedSize(_MAP_SIDE, _MAP_SIDE - 8)

    def show_picks(self, points: Floats | None, picks: Ints) -> None:
        """`picks` are numbered among the points."""
        self.setVisible(points is not None)
        if points is not None:
            self.places = fitted(
                points, (self.width(), self.height()), label_radius(self.fontMetrics()) + 2
            )
            self.picks = picks
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colour = QPainter(self), QColor(*self._colour)
        painter.fillRect(self.rect(), QColor("white"))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        picked = self.places[self.picks]
        for places, ink, width in ((self.places, QColor(*PLAIN), 4), (picked, colour, 7)):
            painter.setPen(QPen(ink, width, cap=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(QPolygonF([QPointF(*place) for place in places.tolist()]))
        numbered = [
            (Label(int(pick), str(step), self._colour), np.array([place, place]))
            for step, (pick, place) in enumerate(zip(self.picks, picked, strict=True), start=1)
        ]
        size, radius = np.array([self.width(), self.height()]), label_radius(self.fontMetrics())
        # The start, and then the latest picks.
        for label, middle in placed(numbered[:1] + numbered[:0:-1][: _PICTURES + 2], size, radius):
            draw_label(painter, middle, label)
        painter.end()


class SamplingPage(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        inspection: Inspection,
        findings: Findings,
        pictures: PictureCache,
    ) -> None:
        super().__init__()
        self._workspace, self._inspection, self._findings = workspace, inspection, findings
        self.subcluster = Menu("Or pick one on the Clusters page.", inspection.watch)
        self.play = small_button("Play", "", self._toggle)
        self.slider = QSlider(Qt.Orientation.Horizontal, minimum=1, pageStep=1)
        self.slider.valueChanged.connect(self._go_to)
        self.back = small_button("◂", "One pick less.", lambda: self._step(-1))
        self.next = small_button("▸", "The next pick.", lambda: self._step(1))
        self.count, self.obstacle = text_label(wrap=False), hint()
        self._timer = QTimer(self, interval=_STEP_MS, timeout=lambda: self._step(1))
        self.maps = {name: PickMap(colour) for name, colour in VIEW_COLOURS.items()}
        self.rows = {
            name: PictureRow(pictures, _PICTURES, _SIDE, inspection.look_at)
            for name in VIEW_COLOURS
        }
        self._views = {}
        for name in VIEW_COLOURS:
            title = text_label(f"{name.capitalize()} view", bold=True)
            start = text_label(f"Starts at {VIEW_STARTS[name]}.")
            column_in(side := QWidget(), title, start, self.rows[name], gap=1).addStretch()
            self._views[name] = row(self.maps[name], side, stretch=[1])
        controls = row(self.play, self.back, self.slider, self.next, self.count, stretch=[2])
        parts = (self.subcluster, controls, *self._views.values(), self.obstacle, hint(_ABOUT))
        column_in(self, *parts, gap=5).addStretch()

    def refresh(self) -> None:
        result, sampling = self._workspace.result, self._workspace.display.sampling
        if result is None:
            return
        titles = {
            number: with_type(f"Sub-cluster {number}: {counted(len(rows), 'patch')}", result, rows)
            for number, rows in enumerate(rows_by_cluster(result, "subclusters"))
            if len(rows)
        }
        self.subcluster.offer(
            titles if sampling else {None: "Choose a sub-cluster…", **titles},
            sampling.subcluster if sampling else None,
        )
        for name, view in self._views.items():
            view.setVisible(sampling is not None and name in result.views)
        for control in (self.play, self.back, self.slider, self.next):
            control.setEnabled(sampling is not None)
        if sampling is None:
            self.stop()
            self.count.clear()
            return
        most = max(map(len, picks_in(result, sampling.subcluster).values()))
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(max(most, 1))
            self.slider.setValue(sampling.picks)
        self.count.setText(f"Pick {min(sampling.picks, most)} of {most}")
        self._show_picks(result, sampling.subcluster, sampling.rows(result))

    def stop(self) -> None:
        self._timer.stop()
        self.play.setText("Play")

    def _show_picks(self, result: Result, subcluster: int, picks: dict[str, Ints]) -> None:
        members = np.flatnonzero(result.clustered.subclusters == subcluster)
        points = self._findings.projection_of(members)
        has_bag = self._workspace.inputs.bag is not None
        show_text(
            self.obstacle, None if has_bag else "The maps need the embeddings, which are not open."
        )
        for name, rows in picks.items():
            self.maps[name].show_picks(points, members.searchsorted(rows))
            shown = [(row, str(step), f"Patch {row}") for step, row in enumerate(rows.tolist(), 1)]
            self.rows[name].show_rows(shown[:1] + shown[1:][1 - _PICTURES :], VIEW_COLOURS[name])

    def _toggle(self) -> None:
        if self._timer.isActive():
            self.stop()
            return
        if self.slider.value() == self.slider.maximum():
            self.slider.setValue(1)
        self.play.setText("Pause")
        self._timer.start()

    def _step(self, step: int) -> None:
        self.slider.setValue(self.slider.value() + step)
        if self.slider.value() == self.slider.maximum():
            self.stop()

    def _go_to(self, picks: int) -> None:
        if sampling := self._workspace.display.sampling:
            self._inspection.watch(sampling.subcluster, picks)
