"""Who wrote which review files. A name proves nothing, since many log in as "admin"."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_ttis.core.errors import Answer, InputError, QuestionError
from napari_ttis.core.records.provenance import Source
from napari_ttis.core.words import counted
from napari_ttis.io.remembered import recall, remember
from napari_ttis.review.log import Entry, ReviewStep, same_reviewer
from napari_ttis.review.record import FINDINGS, Record
from napari_ttis.review.worklist import REVIEWS_FOLDER
from napari_ttis.wording.notes import Caveat

_ANSWER_KINDS = ("diagnosis", "confidence", "note", "missed", "remove", *FINDINGS)

_ONE_PERSON = "Files of one name are counted as one reviewer, as the organiser has said."
_SEVERAL_PEOPLE = "Files of one name are counted as different reviewers, as the organiser has said."
_SECOND_ROUND = (
    "Slides that one reviewer diagnosed in several files: {count}. The blinded answers are those "
    "of the first round, and the final answer is the latest."
)


class ReviewFile(NamedTuple):
    """Hold one review file, which may have been merged with its copies."""

    name: str
    path: Path
    entries: dict[str, Entry]
    """These are by their uid, oldest first."""

    @property
    def holds_answers(self) -> bool:
        slides = Record(self.entries.values()).slides.values()
        return any(not work.is_empty for works in slides for work in works.values())

    @property
    def diagnoses(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.kind == "diagnosis"]


@dataclass(frozen=True)
class Namesakes:
    """Hold the names whose files the user has said to be one person's, or several people's."""

    one_person: Collection[str] = ()
    several_people: Collection[str] = ()

    def __post_init__(self) -> None:
        for name in self.one_person:
            if _is_among(name, self.several_people):
                raise InputError(f"{name} cannot be both one person and several. Give one answer.")

    def are_one_person(self, files: Sequence[ReviewFile]) -> bool:
        """Give the user's answer on these files of one name, now or earlier, or else ask."""
        name, source = files[0].name, _source_of(files)
        if _is_among(name, [*self.one_person, *self.several_people]):
            is_one = _is_among(name, self.one_person)
            remember("reviews", source, one_person=is_one)
            return is_one
        if (answer := recall("reviews", source).get("one_person")) is None:
            raise _question(files)
        return bool(answer)


def reviewers_of(
    files: Iterable[ReviewFile], namesakes: Namesakes
) -> tuple[dict[str, Record], list[str]]:
    """Give each reviewer's work, and notes on how files of one name were counted."""
    records: dict[str, Record] = {}
    notes: list[str] = []
    repeated = 0
    for own in _by_name(file for file in _merge_copies(files) if file.holds_answers):
        name = own[0].name
        if len(own) == 1:
            people = {name: Record(own[0].entries.values())}
        elif namesakes.are_one_person(own):
            people = {name: Record(_in_order_of_time(own))}
            notes.append(Caveat.of(_ONE_PERSON))
            repeated += len(_diagnosed_again(own))
        else:
            origins = _origins([file.path for file in own])
            people = {
                f"{file.name} ({origin})": Record(file.entries.values())
                for file, origin in zip(own, origins, strict=True)
            }
            notes.append(Caveat.of(_SEVERAL_PEOPLE))
        for title, record in people.items():
            # Someone else may have typed this very title as their name.
            while title in records:
                title += "*"
            records[title] = record
    if repeated:
        notes.append(Caveat.of(_SECOND_ROUND, count=repeated))
    return dict(sorted(records.items())), list(dict.fromkeys(notes))


def _is_among(name: str, typed: Iterable[str]) -> bool:
    return any(same_reviewer(name, each) for each in typed)


def _by_name(files: Iterable[ReviewFile]) -> list[list[ReviewFile]]:
    groups: list[list[ReviewFile]] = []
    for file in files:
        if group := next((each for each in groups if same_reviewer(each[0].name, file.name)), None):
            group.append(file)
        else:
            groups.append([file])
    return groups


def _question(files: Sequence[ReviewFile]) -> QuestionError:
    name = files[0].name
    lines = [f"{len(files)} review files have the name {name}. Did one person write them?"]
    for file in files:
        slides = counted(len({entry.slide_id for entry in file.diagnoses}), "slide")
        day = max(entry.time for entry in file.entries.values())[:10]
        lines.append(f"{file.path}: {slides} diagnosed, last used on {day}")
    if len(files) > 2:
        lines.append("If only some are one person's, sum up the rounds apart.")
    return QuestionError(
        "\n".join(lines),
        [
            Answer("One person, as with two packs", {"one_person": name}),
            Answer("Another person for each file", {"several_people": name}),
        ],
    )


def _source_of(files: Sequence[ReviewFile]) -> Source:
    """Identify the files by the first entry of each one's own, which stays as they move or grow."""
    holders = Counter(uid for file in files for uid in file.entries)
    firsts = sorted(min(file.entries, key=holders.__getitem__) for file in files)
    return Source(files[0].path, hashlib.sha256(" ".join(firsts).encode()).hexdigest()[:32])


def _diagnosed_again(files: Sequence[ReviewFile]) -> set[str]:
    """Give the slides whose last diagnosis is not the same entry in all files that have one."""
    latest = [{entry.slide_id: entry.uid for entry in file.diagnoses} for file in files]
    counts = Counter(slide_id for slide_id, _ in {pair for own in latest for pair in own.items()})
    return {slide_id for slide_id, count in counts.items() if count > 1}


def _in_order_of_time(files: Sequence[ReviewFile]) -> Iterator[Entry]:
    """Yield one person's entries, each under the blinding that its own file had then."""
    numbered = [[(n, entry) for entry in file.entries.values()] for n, file in enumerate(files)]
    blinding: dict[int, bool] = {}
    seen, previous = set[str](), None
    for number, entry in heapq.merge(*numbered, key=lambda pair: pair[1].time):
        if number != previous:
            yield Entry(kind="settings", data={"blind": blinding.get(number)})
        if entry.kind == "settings" and "blind" in entry.data:
            blinding[number] = entry.data["blind"]
        # Files that began as one share entries, whose seconds must not count twice.
        if entry.kind == "settings" or entry.uid not in seen:
            yield entry
        seen.add(entry.uid)
        previous = number


def _merge_copies(logs: Iterable[ReviewFile]) -> list[ReviewFile]:
    """Merge the files whose entries show that they are copies of one."""
    people: list[ReviewFile] = []
    # Longest first, or the file from which two people both began would join them.
    for log in sorted(logs, key=lambda log: -len(log.entries)):
        shared = {
            index: len(person.entries.keys() & log.entries.keys())
            for index, person in enumerate(people)
            if _are_copies(person, log)
        }
        if not shared:
            people.append(log)
            continue
        index = max(shared, key=shared.__getitem__)
        both = people[index].entries.values(), log.entries.values()
        entries = heapq.merge(*both, key=lambda entry: entry.time)
        people[index] = people[index]._replace(entries={entry.uid: entry for entry in entries})
    return people


def _are_copies(one: ReviewFile, other: ReviewFile) -> bool:
    """Tell whether both began as one file, and can be merged without losing an answer."""
    if not same_reviewer(one.name, other.name) or one.entries.keys().isdisjoint(other.entries):
        return False
    first = [entry for uid, entry in one.entries.items() if uid not in other.entries]
    second = [entry for uid, entry in other.entries.items() if uid not in one.entries]
    return not (_overrules(first, second) or _overrules(second, first))


def _overrules(own: list[Entry], theirs: list[Entry]) -> bool:
    """Tell whether these entries would replace one of their answers, or end its blinding."""
    answered = {entry.slide_id for entry in own if entry.kind in _ANSWER_KINDS}
    seen = {entry.slide_id: entry.step for entry in sorted(own, key=lambda entry: entry.step)}
    return any(
        entry.slide_id in answered or entry.step < seen.get(entry.slide_id, ReviewStep.ALONE)
        for entry in theirs
        if entry.kind in _ANSWER_KINDS
    )


def _origins(files: list[Path]) -> list[str]:
    """Tell files apart by the nearest folders that differ, or else by name, or else by number."""
    folders = [
        [folder.name for folder in file.resolve().parents if folder.name != REVIEWS_FOLDER]
        for file in files
    ]
    for names in (*zip(*folders, strict=False), [file.stem for file in files]):
        if all(names) and len(set(names)) == len(files):
            return list(names)
    return [str(number) for number in range(1, len(files) + 1)]
