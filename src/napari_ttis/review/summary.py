"""The reviewers' files of a worklist, as tables."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.settings import VIEWS
from napari_ttis.core.suffixes import slide_names
from napari_ttis.io.files import PathLike, existing_path
from napari_ttis.review.agreement import agreement
from napari_ttis.review.assistance import Assistance, assistance_of
from napari_ttis.review.assistance_table import ASSISTANCE, assistance_table
from napari_ttis.review.findings import NO_VIEW
from napari_ttis.review.key import decoded, notes_on_codes
from napari_ttis.review.log import SUFFIX, Entry, ReviewStep, read_log
from napari_ttis.review.record import Record, SlideRecord, answer_of
from napari_ttis.review.reviewers import Namesakes, ReviewFile, reviewers_of
from napari_ttis.review.worklist import REVIEWS_FOLDER, Item, Worklist, open_worklist
from napari_ttis.wording.notes import Caveat

Table = tuple[list[str], list[list[Any]]]
"""Headings and rows. A cell is text, a number, or None."""

COMPARED_WITH = _TTIS, _ALL_PATCHES, _LABELS = "TTIS", "all patches", "labels"
"""A reviewer's answers are compared with these, besides the other reviewers'."""

_NO_FILES = "The folder {folder} holds no " + SUFFIX + " file."
_EMPTY_FILE = "{file} is empty, as after a copy that failed. Ask for it again."
_NO_ANSWERS = "{file} holds no answers."
_RECOMPUTED = (
    "Rows of Answers whose result has since been recomputed or lost: {count}. Their "
    "diagnoses are compared with the prediction of that time, and their tags counted apart."
)
_WITHOUT_SLIDE = "Diagnoses that were given without the slide, on its thumbnail at most: {count}."
_ODD_LABELS = "Labels that are not among the model's classes are left out: {labels}."
_UNLISTED = "Reviewed slides that are not on this worklist are left out: {count}."


class ReviewedSlide(NamedTuple):
    reviewer: str
    item: Item
    record: SlideRecord
    name: str
    """This stands for the slide in the tables, without the folders of its id."""

    @property
    def result(self) -> str:
        if self.item.digest is None:
            return "unknown"
        return "current" if self.item.digest.fingerprint == self.record.fingerprint else "earlier"


@dataclass(frozen=True)
class Summary:
    reviewers: tuple[str, ...]
    assistance: Assistance
    tables: dict[str, Table]
    notes: tuple[str, ...]
    """What a reader must know to read the numbers."""
    regions: list[tuple[ReviewedSlide, Entry]]


def summarise(
    worklist: Worklist | PathLike,
    reviews: Iterable[PathLike] = (),
    *,
    one_person: Collection[str] = (),
    several_people: Collection[str] = (),
) -> Summary:
    """Sum up the files in the worklist's reviews folder, and further files or folders of them.

    Files of one name that are no copies raise a question, which the last two arguments answer.
    """
    if not isinstance(worklist, Worklist):
        worklist = open_worklist(worklist)
    records, notes_on_files = _records(worklist, reviews, Namesakes(one_person, several_people))
    names = slide_names(item.slide_id for item in worklist.items)
    works = [
        ReviewedSlide(reviewer, item, work, names[item.slide_id])
        for item in worklist.items
        for reviewer, record in records.items()
        for work in record.slides.get(item.slide_id, {}).values()
        if not work.is_empty
    ]
    findings = [(work, entry) for work in works for entry in work.record.findings.values()]
    assistance = assistance_of(worklist, records)
    return Summary(
        reviewers=tuple(sorted({work.reviewer for work in works})),
        assistance=assistance,
        tables={
            "Answers": _answers(works),
            ASSISTANCE: assistance_table(assistance),
            "Agreement": _agreements([work for work in works if not work.item.has_value]),
            "Tags by view": _tags_by_view(findings),
            "Findings": _findings(findings),
        },
        notes=(*notes_on_files, *_notes(worklist, records, works), *assistance.notes),
        regions=[(work, entry) for work, entry in findings if "outline" in entry.data],
    )


def _records(
    worklist: Worklist, reviews: Iterable[PathLike], namesakes: Namesakes
) -> tuple[dict[str, Record], list[str]]:
    """Give each reviewer's work, and notes on the files and folders."""
    places = [existing_path(path, "a review") for path in reviews]
    files: list[Path] = []
    notes = notes_on_codes(worklist)
    own = worklist.home / REVIEWS_FOLDER
    for place in (*([existing_path(own, "reviews")] if own.exists() else []), *places):
        found = [place] if place.is_file() else sorted(place.glob(f"[!.]*{SUFFIX}"))
        if not found and place in places:
            notes.append(Caveat.of(_NO_FILES, folder=place.name))
        files += found
    logs = []
    for file in files:
        name, entries = read_log(file)
        if not name:
            notes.append(Caveat.of(_EMPTY_FILE, file=file.name))
            continue
        log = ReviewFile(name, file, {each.uid: each for each in decoded(entries, worklist.home)})
        if not log.holds_answers:
            notes.append(Caveat.of(_NO_ANSWERS, file=file.name))
        logs.append(log)
    records, notes_on_names = reviewers_of(logs, namesakes)
    return records, notes + notes_on_names


def _answers(works: list[ReviewedSlide]) -> Table:
    columns = ["slide_id", "Reviewer", "Diagnosis", "Confidence", "Blinded diagnosis"]
    columns += ["Blinded confidence", "Diagnosis after prediction", "Confidence after prediction"]
    columns += ["Diagnosis after explanation", "Confidence after explanation"]
    columns += ["Seconds alone", "Seconds with prediction", "Seconds with explanation"]
    columns += ["Label", "TTIS", "All patches", "Selection missed something"]
    columns += ["Note", "Blinded name", "Time (UTC)", "Result", "Fingerprint"]
    rows = []
    for work in works:
        reviewer, item, record, name = work
        given, blinded = record.diagnosis, record.diagnoses.get(ReviewStep.ALONE)
        shown = given.data if given else {}
        rows.append(
            [
                *(name, reviewer, answer_of(given), record.confidence),
                *_by_step(record),
                *(item.label, shown.get("prediction"), shown.get("all_patches")),
                *("yes" if record.missed else None, record.note or None),
                blinded.data.get("shown_as") if blinded else None,
                *(_clock(given) if given else None, work.result, record.fingerprint),
            ]
        )
    return columns, rows


def _by_step(record: SlideRecord) -> Iterator[str | float | None]:
    """Give each step's diagnosis and confidence, and then each step's seconds."""
    for step in ReviewStep:
        yield answer_of(record.diagnoses.get(step))
        yield record.confidences.get(step)
    for step in ReviewStep:
        yield round(record.seconds[step], 3) if step in record.seconds else None


def _agreements(works: list[ReviewedSlide]) -> Table:
    labels = {work.item.slide_id: work.item.label_class for work in works if work.item.label_class}
    rows: list[list[Any]] = []
    for stage in ("blinded", "final"):
        given: dict[str, dict[str, Entry]] = defaultdict(dict)
        # An answer on the current result replaces one on an earlier result.
        for work in sorted(works, key=lambda work: work.result == "current"):
            record = work.record
            entry = record.diagnosis if stage == "final" else record.diagnoses.get(ReviewStep.ALONE)
            if entry:
                given[work.reviewer][record.slide_id] = entry
        answers = {
            reviewer: {slide: entry.data["value"] for slide, entry in given[reviewer].items()}
            for reviewer in sorted(given)
        }
        pairs = []
        for reviewer, own in answers.items():
            for title, key in ((_TTIS, "prediction"), (_ALL_PATCHES, "all_patches")):
                model = {s: e.data[key] for s, e in given[reviewer].items() if e.data.get(key)}
                pairs.append((reviewer, title, agreement(own, model)))
            pairs.append((reviewer, _LABELS, agreement(own, labels)))
        pairs += [(a, b, agreement(answers[a], answers[b])) for a, b in combinations(answers, 2)]
        rows += [[a, b, stage, *found] for a, b, found in pairs if found.slides or found.unsure]
    columns = ["Reviewer", "Compared with", "Answers", "Slides", "Agreed", "Agreement"]
    return [*columns, "Cohen’s κ", "Left out as unsure"], rows


def _tags_by_view(findings: list[tuple[ReviewedSlide, Entry]]) -> Table:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for work, entry in findings:
        if tag := entry.data.get("tag"):
            counts[tag, work.result].update(
                {"marks": 1, "patches": entry.data["patches"], **entry.data["kept"]}
            )
    views = (*VIEWS, NO_VIEW)
    rows = [
        [tag, result, count["marks"], count["patches"], *(count.get(view) for view in views)]
        for (tag, result), count in sorted(counts.items())
    ]
    return ["Tag", "Result", "Marks", "Patches", *(f"Kept by {view}" for view in views)], rows


def _findings(findings: list[tuple[ReviewedSlide, Entry]]) -> Table:
    columns = ["slide_id", "Reviewer", "What", "Number", "Tag", "Comment", "Length", "Unit"]
    columns += ["Patches", "Left", "Top", "Right", "Bottom", "Time (UTC)", "Result", "Fingerprint"]
    rows = [
        [
            *(work.name, work.reviewer, entry.data.get("target", entry.kind)),
            *map(entry.data.get, ("number", "tag", "comment", "length", "unit", "patches")),
            *(value for corner in entry.data["box"] for value in corner),
            *(_clock(entry), work.result, entry.fingerprint),
        ]
        for work, entry in findings
    ]
    return columns, rows


def _notes(
    worklist: Worklist, records: dict[str, Record], works: list[ReviewedSlide]
) -> Iterator[str]:
    if count := sum(work.result != "current" for work in works):
        yield Caveat.of(_RECOMPUTED, count=count)
    answered = (w for r in records.values() for s in r.slides.values() for w in s.values())
    if count := sum(bool(w.diagnosis and w.diagnosis.data.get("without_slide")) for w in answered):
        yield Caveat.of(_WITHOUT_SLIDE, count=count)
    if odd := sorted({i.label for i in worklist.items if i.label and not i.label_class}):
        yield Caveat.of(_ODD_LABELS, labels=", ".join(odd))
    listed = {item.slide_id for item in worklist.items}
    unlisted = {
        slide
        for record in records.values()
        for slide, results in record.slides.items()
        if slide not in listed and not all(work.is_empty for work in results.values())
    }
    if unlisted:
        yield Caveat.of(_UNLISTED, count=len(unlisted))


def _clock(entry: Entry) -> str:
    return entry.time[:19].replace("T", " ")


def require_reviews(summary: Summary, worklist: Worklist) -> None:
    if not summary.reviewers:
        advice = (
            f"Nobody has reviewed a slide of {worklist.path} yet. Copy the reviewers' {SUFFIX} "
            f"files into {worklist.home / REVIEWS_FOLDER}, or name them with --reviews."
        )
        raise InputError(" ".join([advice, *summary.notes]))
