"""What a reviewer's entries add up to: the latest word on each thing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from napari_ttis.review.log import Entry, ReviewStep
from napari_ttis.wording.names import DEFAULT_TAGS

UNSURE = "unsure"
CONFIDENCES = ("low", "medium", "high")
FINDINGS = ("mark", "ruler", "star")
"""The kinds of entry of which a slide can have many, told apart by their subject."""


@dataclass
class SlideRecord:
    """One reviewer's work on one result of one slide."""

    slide_id: str
    fingerprint: str
    diagnosis: Entry | None = None
    """This is the latest one, whatever was on show."""
    confidence: str | None = None
    note: str = ""
    missed: bool = False
    revealed: ReviewStep = ReviewStep.ALONE
    """A blinded review of it has reached this step."""
    diagnoses: dict[ReviewStep, Entry] = field(default_factory=dict)
    """These answers stood at the end of each step of a blinded review, changed or kept.

    A step is missing if it was not reached, or if the reviewer had seen more than it shows.
    """
    confidences: dict[ReviewStep, str | None] = field(default_factory=dict)
    seconds: dict[ReviewStep, float] = field(default_factory=dict)
    """This is the time spent at each step, without idle time."""
    findings: dict[str, Entry] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not (self.diagnosis or self.confidence or self.note or self.missed or self.findings)

    def of_kind(self, kind: str) -> list[Entry]:
        return [entry for entry in self.findings.values() if entry.kind == kind]


class Record:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.slides: dict[str, dict[str, SlideRecord]] = {}
        """By slide id, then by the result's fingerprint, oldest first."""
        self.settings: dict[str, Any] = {}
        self.last_opened: str | None = None
        self._seen: dict[str, ReviewStep] = {}
        self._closed: set[str] = set()
        """On these slides, no further answer counts as a step's."""
        for entry in entries:
            self.add(entry)

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self.settings.get("tags", DEFAULT_TAGS))

    def of(self, slide_id: str, fingerprint: str) -> SlideRecord:
        return self.slides.get(slide_id, {}).get(fingerprint) or SlideRecord(slide_id, fingerprint)

    def earlier(self, slide_id: str, fingerprint: str) -> list[SlideRecord]:
        """The work on this slide's other results."""
        others = self.slides.get(slide_id, {}).values()
        return [work for work in others if work.fingerprint != fingerprint and not work.is_empty]

    def add(self, entry: Entry) -> None:
        if entry.kind == "settings":
            self.settings |= entry.data
            return
        work = self.of(entry.slide_id, entry.fingerprint)
        self.slides.setdefault(entry.slide_id, {})[entry.fingerprint] = work
        if entry.kind == "reveal":
            work.revealed = max(work.revealed, entry.step)
        is_fair = self._is_fair(entry, work)
        match entry.kind:
            case "open":
                self.last_opened = entry.slide_id
            case "diagnosis":
                work.diagnosis = entry
            case "confidence":
                work.confidence = entry.data["value"]
            case "time" if is_fair:
                work.seconds[entry.step] = work.seconds.get(entry.step, 0) + entry.data["seconds"]
            case "note":
                work.note = entry.data["value"]
            case "missed":
                work.missed = entry.data["value"]
            case "remove":
                work.findings.pop(entry.subject, None)
            case kind if kind in FINDINGS:
                work.findings[entry.subject] = entry
        if is_fair and work.diagnosis is not None:
            work.diagnoses[entry.step] = work.diagnosis
            work.confidences[entry.step] = work.confidence

    def _is_fair(self, entry: Entry, work: SlideRecord) -> bool:
        """Note what was on show, and tell whether the reviewer has seen no more than that."""
        slide_id, step = entry.slide_id, entry.step
        self._seen[slide_id] = max(step, self._seen.get(slide_id, step))
        has_ended = self.settings.get("blind") is False
        shows_label = step > (ReviewStep.ALONE if has_ended else work.revealed)
        # As when a second pack has the slide under another code.
        starts_again = entry.kind == "diagnosis" and step < self._seen[slide_id]
        if shows_label or starts_again:
            self._closed.add(slide_id)
        has_begun = step is ReviewStep.ALONE or ReviewStep.ALONE in work.diagnoses
        return has_begun and step is self._seen[slide_id] and slide_id not in self._closed


def answer_of(diagnosis: Entry | None) -> str | None:
    """A diagnosis in words."""
    return (diagnosis.data["value"] or UNSURE) if diagnosis else None
