"""The slide under review: what may be shown of it, and what the reviewer says about it."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from napari_ttis.core.arrays import Floats
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import Result
from napari_ttis.io.results import with_tissue_types
from napari_ttis.review import findings
from napari_ttis.review.blinding import blinded
from napari_ttis.review.log import Entry, ReviewStep
from napari_ttis.review.record import SlideRecord
from napari_ttis.workspace.alias import Renamed
from napari_ttis.workspace.display import Display
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.hotspot_tour import HotspotTour, tour_on_show
from napari_ttis.workspace.review.journal import Journal
from napari_ttis.workspace.review.loader import Loaded
from napari_ttis.workspace.review.stopwatch import Stopwatch


class SlideReview:
    """Its entries go to its own slide and result, even once the reviewer has moved on."""

    def __init__(
        self,
        loaded: Loaded,
        classes: tuple[str, ...],
        journal: Journal,
        alias: str | None,
        changed: Callable[[], None],
    ) -> None:
        """`alias` is the slide's neutral name, if the review is blinded."""
        self._item, self._result, self.slide, self.is_slide_lost = loaded
        self._request = Request(result=loaded.result, saved_as=loaded.item.result_path, pair=False)
        if alias is not None:
            self._request = Request(result=loaded.result, alias=alias, pair=False)
            self._result = blinded(loaded.result, alias)
            self.slide = loaded.slide and Renamed(loaded.slide, alias)
        assert self._item.digest is not None
        self._digest, self._journal, self._changed = self._item.digest, journal, changed
        self._alias, self.classes = alias, classes
        self.stopwatch = Stopwatch()
        self.selected: str | None = None
        """The subject that a tag or comment goes to."""
        self._unmarked: dict[str, Entry] = {}
        self._shapes: dict[str, Any] = {}
        self._tour: HotspotTour | None = None
        self.hotspot: int | None = None
        """The row of the hotspot that was visited last."""

    @property
    def work(self) -> SlideRecord:
        return self._journal.record.of(self._item.slide_id, self._digest.fingerprint)

    @property
    def step(self) -> ReviewStep:
        return ReviewStep.EXPLANATION if self._alias is None else self.work.revealed

    @property
    def next_step(self) -> ReviewStep | None:
        """Give the step that `reveal` leads to. Without a model, there is no prediction to show."""
        if not self.is_hidden:
            return None
        is_due = self.step is ReviewStep.ALONE and self._result.blend is not None
        return ReviewStep.PREDICTION if is_due else ReviewStep.EXPLANATION

    @property
    def is_hidden(self) -> bool:
        """Tell whether the result's maps and numbers are still hidden, but for `prediction`."""
        return self.step is not ReviewStep.EXPLANATION

    @property
    def prediction(self) -> Prediction | None:
        return None if self.step is ReviewStep.ALONE else self._result.blend

    @property
    def result(self) -> Result | None:
        return None if self.is_hidden else self._result

    @property
    def request(self) -> Request | None:
        """Give what opens this very result in the TTIS dock, once it may be seen."""
        return None if self.is_hidden else self._request

    @property
    def has_value(self) -> bool:
        return self._item.has_value

    @property
    def label(self) -> str | None:
        return self._item.label if self._alias is None else None

    @property
    def earlier(self) -> list[SlideRecord]:
        """The work on results that this one has replaced."""
        others = self._journal.record.earlier(self._item.slide_id, self._digest.fingerprint)
        return [] if self.is_hidden else others

    def renew_types(self) -> None:
        """Take the tissue types as they are saved now. A blinded review has none."""
        if self._alias is None and (file := self._item.result_path) is not None:
            self._result, self._tour = with_tissue_types(self._result, file), None
            self._request = replace(self._request, result=self._result)

    def note_opening(self) -> None:
        self._enter("open")
        self.stopwatch.note_activity()

    def note_time(self) -> None:
        """Save the time that has been spent since the last entry."""
        if spent := self._time_spent():
            self._journal.add(*spent)

    def diagnose(self, name: str | None) -> None:
        """None stands for unsure."""
        if name is None and self.has_value:
            return
        if self.work.diagnosis is None or self.work.diagnosis.data["value"] != name:
            model = {"prediction": self._digest.prediction, "all_patches": self._digest.all_patches}
            lost = {"without_slide": True} if self.is_slide_lost else {}
            self._enter("diagnosis", value=name, shown_as=self._alias, **model, **lost)

    def reveal(self) -> None:
        """Take the answer as it stands, and go on to the next step."""
        if (step := self.next_step) is not None and self.work.diagnosis is not None:
            self._journal.add(*self._time_spent(), self._entry("reveal", step))
            self._changed()

    def say(self, kind: str, value: Any) -> None:
        """Set the "confidence", the "note", or whether the selection "missed" something."""
        if value != getattr(self.work, kind) and not (kind == "missed" and self.is_hidden):
            self._enter(kind, value=value)

    def tour(self, display: Display) -> HotspotTour | None:
        """Give the hotspots for the class whose evidence is on show, or else the predicted one."""
        if (tour := tour_on_show(self.result, display, self._tour)) is not self._tour:
            self._tour, self.hotspot = tour, None
        return self._tour

    def step_hotspot(self, display: Display, step: int) -> int | None:
        """Select the next hotspot's patch, and give its row."""
        tour = self.tour(display)
        if tour is None or (row := tour.step(self.hotspot, step)) is None:
            return None
        self.hotspot = row
        self.select_patches("patch", row)
        return row

    def select_patches(self, target: str, row: int | None) -> None:
        if row is None or self.result is None:
            self.select(None)
            return
        mark = findings.patches_mark(self.result, target, row)
        subject = f"{mark['target']} {mark['number']}"
        self._unmarked = {subject: Entry(kind="mark", subject=subject, data=mark)}
        self.select(subject)

    def select(self, subject: str | None) -> None:
        self.selected = subject
        self._changed()

    @property
    def selection(self) -> Entry | None:
        """The selected finding, or the mark that a tag would make of the selected patches."""
        subject = self.selected or ""
        return self.work.findings.get(subject) or self._unmarked.get(subject)

    def annotate(self, finding: Entry, **words: str | None) -> None:
        """Set a finding's `tag` or `comment`."""
        data = self.work.findings.get(finding.subject, finding).data
        if any((data.get(key) or None) != (value or None) for key, value in words.items()):
            self._enter(finding.kind, finding.subject, **data | words)

    def add_region(self, region: Any) -> None:
        self._add("mark", findings.region_mark(self._result, region))

    def add_ruler(self, ends: Floats) -> None:
        self._add("ruler", findings.ruler(ends, self.slide.mpp if self.slide else self._result.mpp))

    def add_star(self, box: Floats) -> None:
        field = np.round(box).tolist()
        if all(star.data["box"] != field for star in self.work.of_kind("star")):
            self._add("star", {"box": field})

    def remove_selected(self) -> None:
        subject, self.selected = self.selected, None
        if subject is not None and subject in self.work.findings:
            self._enter("remove", subject)

    def shape_of(self, finding: Entry) -> Any:
        """A shapely geometry in level-0 pixels."""
        data, result = finding.data, self._result
        if "outline" in data:
            return shapely.geometry.shape(data["outline"])
        if "points" in data:
            return shapely.LineString(data["points"])
        if "number" not in data or result.coords is None:
            return shapely.box(*np.ravel(data["box"]))
        if finding.subject not in self._shapes:
            corners = result.coords[findings.rows_of(result, data["target"], data["number"])].T
            squares = shapely.box(*corners, *(corners + (result.patch_size or 0)))
            self._shapes[finding.subject] = shapely.union_all(squares)
        return self._shapes[finding.subject]

    def _add(self, kind: str, data: dict[str, Any]) -> None:
        self.selected = uuid.uuid4().hex
        self._enter(kind, self.selected, **data)

    def _enter(self, kind: str, subject: str = "", /, **data: Any) -> None:
        self._journal.add(*self._time_spent(), self._entry(kind, self.step, subject, **data))
        self._changed()

    def _time_spent(self) -> list[Entry]:
        seconds = round(self.stopwatch.take(), 2)
        is_timed = self._alias is not None and seconds > 0
        return [self._entry("time", self.step, seconds=seconds)] if is_timed else []

    def _entry(self, kind: str, step: ReviewStep, subject: str = "", /, **data: Any) -> Entry:
        return Entry(
            kind=kind,
            subject=subject,
            data=data,
            slide_id=self._item.slide_id,
            fingerprint=self._digest.fingerprint,
            step=step,
        )
