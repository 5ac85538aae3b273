"""What a reviewer's entries add up to: the latest word on each thing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from napari_ttis.review.log import Entry

UNSURE = "unsure"
CONFIDENCES = ("low", "medium", "high")
DEFAULT_TAGS = ("diagnostic", "not informative", "artefact", "missed by TTIS")
FINDINGS = ("mark", "ruler", "star")
"""The kinds of entry of which a slide can have many, told apart by their subject."""


@dataclass
class SlideRecord:
    """One reviewer's work on one result of one slide."""

    slide_id: str
    fingerprint: str
    diagnosis: Entry | None = None
    confidence: str | None = None
    note: str = ""
    missed: bool = False
    blinded_diagnosis: Entry | None = None
    """The last one given before the reviewer first saw any result of this slide."""
    blinded_confidence: str | None = None
    revealed: bool = False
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
        self._seen: set[str] = set()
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
        if not entry.blinded:
            self._seen.add(entry.slide_id)
        is_blind = entry.slide_id not in self._seen
        work = self.of(entry.slide_id, entry.fingerprint)
        self.slides.setdefault(entry.slide_id, {})[entry.fingerprint] = work
        match entry.kind:
            case "open":
                self.last_opened = entry.slide_id
            case "diagnosis":
                work.diagnosis = entry
                work.blinded_diagnosis = entry if is_blind else work.blinded_diagnosis
            case "confidence":
                work.confidence = entry.data["value"]
                work.blinded_confidence = work.confidence if is_blind else work.blinded_confidence
            case "note":
                work.note = entry.data["value"]
            case "missed":
                work.missed = entry.data["value"]
            case "reveal":
                work.revealed = True
            case "remove":
                work.findings.pop(entry.subject, None)
            case kind if kind in FINDINGS:
                work.findings[entry.subject] = entry


def answer_of(diagnosis: Entry | None) -> str | None:
    """A diagnosis in words."""
    return (diagnosis.data["value"] or UNSURE) if diagnosis else None
