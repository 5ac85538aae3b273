"""A review in progress: one reviewer, one worklist, and the slide that is on screen."""

import gc
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal

from napari_ttis.case.loading import MissingSlideError
from napari_ttis.core.errors import InputError
from napari_ttis.core.words import counted
from napari_ttis.io.files import existing_path
from napari_ttis.review.log import SUFFIX, Entry, ReviewStep
from napari_ttis.review.ordering import CRITERIA, UNREVIEWED, aliases, arranged, meets
from napari_ttis.review.portable import is_blinded_pack
from napari_ttis.review.record import answer_of
from napari_ttis.review.worklist import REVIEWS_FOLDER, Worklist, home_of, open_worklist
from napari_ttis.workspace.display import Display
from napari_ttis.workspace.jobs import Jobs, Post
from napari_ttis.workspace.review.cohort_types import CohortTypes
from napari_ttis.workspace.review.journal import Journal
from napari_ttis.workspace.review.loader import Loaded, Loader
from napari_ttis.workspace.review.slide_review import SlideReview

_SLIDES_PER_COLLECTION = 5
_WITHHELD = "The reason could give an answer away; whoever prepared the worklist can look it up."


class Opened(NamedTuple):
    worklist: Worklist
    journal: Journal
    blind: bool
    is_blinded_pack: bool

    @property
    def may_be_blinded(self) -> bool:
        """Tell whether it is blinded, or could be so under another reviewer's name."""
        own = self.journal.log.path
        has_others = any(file != own for file in own.parent.glob(f"*{SUFFIX}"))
        return self.blind or self.is_blinded_pack or has_others


class ListedSlide(NamedTuple):
    """A slide, as the list may show it."""

    name: str
    status: str
    problem: str | None


def open_review(path: Path, reviewer: str, blind: bool | None, *, whole: bool = False) -> Opened:
    """The slow part of starting. Without `blind`, a blinded review or pack stays so.

    Results that the first slide need not wait for are left for later, unless `whole` is asked for.
    """
    home = home_of(existing_path(path, "the worklist"))
    journal, usual = Journal(home, reviewer), is_blinded_pack(home)
    is_blind = journal.record.settings.get("blind", usual) if blind is None else blind
    sorting = {journal.record.settings.get(key) for key in ("only", "first")} - {None, UNREVIEWED}
    needed = None if whole or sorting else journal.record.slides
    try:
        worklist = open_worklist(path, needed)
    except InputError:
        if is_blind:
            raise InputError(
                "This worklist cannot be opened. The reason could give an answer away; "
                "'napari-ttis review --no-blind', under another reviewer's name, shows it."
            ) from None
        raise
    if is_blind:
        worklist.check_has_classes("A blinded review")
    return Opened(worklist, journal, is_blind, usual)


def _collect_garbage() -> None:
    gc.collect()


class Review:
    changed = Signal()

    def __init__(self, opened: Opened, slides: Path | None, post: Post) -> None:
        self.worklist, self.journal, self.blind, is_pack = opened
        self._post, self._is_closed = post, False
        self._aliases = aliases(self.worklist.items) if self.blind else {}
        listed = {item.slide_id: item for item in self.worklist.items}
        self._items = {slide_id: listed[slide_id] for slide_id in self._aliases or listed}
        self._missing: set[str] = set()
        self.criteria = CRITERIA
        if self.blind or any(item.has_value for item in self.worklist.items):
            self.criteria = {UNREVIEWED: CRITERIA[UNREVIEWED]}
        self.order: list[str] = []
        self.current: str | None = None
        self.slide_review: SlideReview | None = None
        self.notice: str | None = None
        self._display = Display()
        self._onward: list[str] | None = None  # where to go if the wanted slide fails
        self._is_quiet, self._shown = False, 0
        self.is_whole, self._reading = self.worklist.is_whole, Jobs(post)
        """Until all results are read, the list cannot be filtered and has no overview."""
        self.types = CohortTypes(post)
        self.types.replaced.connect(self._renew_types)

        record, settings = self.journal.record, self.journal.record.settings
        if self.blind or settings.get("blind", is_pack):
            self._remember(blind=self.blind)
        if slides is not None:
            self._remember(slides=str(slides.absolute()))
        self._loader = self._new_loader()
        self._arrange(settings.get("only"), settings.get("first"))
        if not self.order:
            self._arrange(None, self.first)
        waiting = [s for s in self.order if meets(UNREVIEWED, self._items[s], record)]
        start = next(s for s in (record.last_opened, *waiting, *self.order) if s in self.order)
        self._start_from(self.order.index(start or ""))
        if not self.is_whole:
            path = self.worklist.path
            self._reading.submit("read", "Reading", lambda _: open_worklist(path), self._take_whole)

    @property
    def is_loading(self) -> bool:
        return self._onward is not None

    @property
    def is_idle(self) -> bool:
        return not self.is_loading and self._loader.is_idle and self._reading.idle

    @property
    def lacks_slides(self) -> bool:
        return bool(self._missing)

    @property
    def slides_folder(self) -> Path | None:
        folder = self.journal.record.settings.get("slides")
        return Path(folder) if folder else None

    def progress(self) -> tuple[int, int]:
        """How many slides are reviewed, and how many there are."""
        record = self.journal.record
        return sum(not meets(UNREVIEWED, i, record) for i in self._items.values()), len(self._items)

    def name_of(self, slide_id: str) -> str:
        return self._aliases.get(slide_id, slide_id)

    def line(self, slide_id: str) -> ListedSlide:
        item, record = self._items[slide_id], self.journal.record
        fingerprint = item.digest.fingerprint if item.digest else ""
        own = record.of(slide_id, fingerprint)
        status = answer_of(own.diagnosis) or ""
        if item.problem:
            status = "slide not found" if slide_id in self._missing else "cannot be opened"
        elif status and self.blind and own.revealed < ReviewStep.EXPLANATION:
            status += f", step {own.revealed} of {len(ReviewStep)}"
        elif self.agrees(slide_id) is False:
            status += " ≠ model"
        elif not status and slide_id in self._missing:
            status = "slide not found"
        elif not status and any(work.diagnosis for work in record.earlier(slide_id, fingerprint)):
            status = "recomputed"
        problem = item.problem and (_WITHHELD if self.blind else item.problem)
        return ListedSlide(self.name_of(slide_id), status, problem)

    def agrees(self, slide_id: str) -> bool | None:
        """Whether the diagnosis is the model's. None if there is none, or that must stay hidden."""
        item = self._items[slide_id]
        if item.digest is None or item.digest.prediction not in self.worklist.classes_for(item):
            return None
        work = self.journal.record.of(slide_id, item.digest.fingerprint)
        given = work.diagnosis.data["value"] if work.diagnosis else None
        if given is None or (self.blind and work.revealed is ReviewStep.ALONE):
            return None
        return given == item.digest.prediction

    def closing_words(self) -> str | None:
        """Once every slide that can be opened is reviewed: how it went, and what to do next."""
        record, items = self.journal.record, self._items.values()
        done, total = self.progress()
        if not done or any(meets(UNREVIEWED, item, record) and not item.problem for item in items):
            return None
        verdicts = [self.agrees(slide_id) for slide_id in self._items]
        words = f"You have reviewed {done} of {counted(total, 'slide')}."
        if compared := len(verdicts) - verdicts.count(None):
            words += f" You agree with the model on {verdicts.count(True)} of {compared}"
            words += "; the list marks the others ≠." if False in verdicts else "."
        if self.journal.trouble:  # which says what to send
            return words
        return (
            f"{words} Everything is saved. Next, send back the folder “{REVIEWS_FOLDER}”, which "
            "lies beside the worklist; “napari-ttis summary” turns it into tables."
        )

    def stars(self) -> list[Entry]:
        results = (self.journal.record.slides.get(s, {}).values() for s in self._items)
        return [star for works in results for work in works for star in work.of_kind("star")]

    def arrange(self, only: str | None, first: str | None) -> None:
        """The list then holds still, so that a slide does not vanish when it is answered."""
        self._arrange(only, first)
        self._remember(only=self.only, first=self.first)
        if self.order:
            self._start_from(0)
        else:
            self.notice = "No slide meets this filter."
            self.changed.emit()

    def follow(self, order: list[str] | None) -> None:
        """Take the overview's slides and their order, or with None the review's own again."""
        if order is None:
            self._arrange(self.only, self.first)
        else:
            self.order = order
        if self.order and self.current not in self.order:
            self._start_from(0)
        else:
            self.changed.emit()

    def step(self, step: int) -> None:
        """Go to the next slide (1) or the previous one (−1) that can be opened."""
        here = self.order.index(self.current) if self.current in self.order else -1
        ahead = self.order[here + 1 :] if step > 0 else self.order[: max(here, 0)][::-1]
        if ahead := [s for s in ahead if not self._items[s].problem]:
            self.go_to(ahead[0], ahead[1:])
        else:
            done, total = self.progress()
            end = "last" if step > 0 else "first"
            self.notice = f"This is the {end} slide. Not yet reviewed: {total - done}."
            self.changed.emit()

    def go_to(
        self, slide_id: str, onward: list[str] | None = None, *, quietly: bool = False
    ) -> None:
        """`quietly` leaves the place at which the review resumes as it is."""
        if slide_id not in self._items:  # types may have been counted in a longer list
            self.notice = f"{slide_id} is not on this worklist."
            self.changed.emit()
            return
        self.notice, self._is_quiet = None, quietly
        self._ask_for(slide_id, onward or [])
        if not self._arrive():
            self.changed.emit()

    def find_slides_in(self, folder: Path) -> None:
        self._remember(slides=str(folder.absolute()))
        for slide_id in self._missing:
            self._items[slide_id] = replace(self._items[slide_id], problem=None)
        self._missing.clear()
        self._loader.close()
        self._loader = self._new_loader()
        if self.order:
            stay = self.slide_review is not None and self.current in self.order
            self._start_from(self.order.index(self.current or "") if stay else 0)

    @property
    def display(self) -> Display:
        """Give what is on show. Only `show` changes it."""
        return self._display

    def show(self, display: Display) -> None:
        self._display = display
        self.changed.emit()

    def set_tags(self, tags: list[str]) -> None:
        self._remember(tags=tags)
        self.changed.emit()

    def report_damage(self, message: str) -> None:
        self.notice = "A part of this slide cannot be read, and is grey." if self.blind else message
        self._post(self.changed.emit)  # napari is in the middle of drawing

    def reveal(self) -> None:
        """Go on to the slide's next step. Its explanation is shown, though the last was hidden."""
        if self.slide_review is not None and self.slide_review.is_hidden:
            self._display = replace(self._display, hidden=False)
            self.slide_review.reveal()

    def note_time(self) -> None:
        if self.slide_review is not None:
            self.slide_review.note_time()

    def sync(self) -> None:
        self.types.save_again()
        if self.journal.sync():
            self.changed.emit()

    def close(self) -> None:
        self.note_time()
        self._is_closed, self.slide_review, self._onward = True, None, None
        self._loader.close()
        self._reading.close()
        self.types.close()

    def _renew_types(self) -> None:
        if self.slide_review is not None:
            self.slide_review.renew_types()
        self._loader.forget()
        if self.current is not None:
            self._load_around(self.current, self._onward or [])
        self.changed.emit()

    def _take_whole(self, worklist: Worklist) -> None:
        # The folder may have changed meanwhile, but a review's list holds still.
        read = {item.slide_id: item for item in worklist.items}
        items = tuple(read.get(item.slide_id, item) for item in self.worklist.items)
        self.worklist, self.is_whole = replace(self.worklist, items=items), True
        for item in items:
            known = self._items[item.slide_id]
            is_newer = known.digest or known.problem
            self._items[item.slide_id] = replace(known, label=item.label) if is_newer else item
        self.changed.emit()

    def _arrange(self, only: str | None, first: str | None) -> None:
        self.only, self.first = (name if name in self.criteria else None for name in (only, first))
        items = arranged(self._items.values(), self.journal.record, self.only, self.first)
        self.order = [item.slide_id for item in items]

    def _start_from(self, index: int) -> None:
        first, *others = self.order[index:] + self.order[:index]
        self.go_to(first, others)

    def _ask_for(self, slide_id: str, onward: list[str]) -> None:
        self.note_time()
        # Until it arrives nothing is under review, so a hasty key cannot land on the last slide.
        self.current, self.slide_review, self._onward = slide_id, None, onward
        self._load_around(slide_id, onward)

    def _load_around(self, slide_id: str, onward: list[str]) -> None:
        here = self.order.index(slide_id) if slide_id in self.order else 0
        near = (self.order[here + 1 :], self.order[:here][::-1])
        sound = (next((s for s in side if not self._items[s].problem), slide_id) for side in near)
        self._loader.want([self._items[s] for s in (slide_id, *onward[:1], *sound)])

    def _arrive(self) -> bool:
        """Show the wanted slide if it is ready, or pass on from it if it failed."""
        if self._onward is None or self.current is None or self._is_closed:
            return False
        slide_id, outcome = self.current, self._loader.outcome(self.current)
        if outcome is None:
            return False
        onward, self._onward = self._onward, None
        self._missing.discard(slide_id)
        if isinstance(outcome, Loaded) and self.blind and outcome.slide is None:
            outcome = MissingSlideError("There is nothing of it that a blinded review may show.")
        if isinstance(outcome, Loaded):
            if outcome.is_slide_lost:
                self._missing.add(slide_id)
                shown = "its thumbnail" if outcome.slide else "only the result"
                self.notice = " ".join(
                    filter(None, [self.notice, f"This slide was not found, so you see {shown}."])
                )
            self._open_slide(outcome)
            return True
        self._items[slide_id] = replace(self._items[slide_id], problem=str(outcome))
        if isinstance(outcome, MissingSlideError):
            self._missing.add(slide_id)
        line = self.line(slide_id)
        subject = f"{line.name} was skipped" if onward else line.name
        self.notice = f"{subject}: {line.status}. {line.problem}"
        if onward:
            self._ask_for(onward[0], onward[1:])
            self._post(self._arrive_later)
        self.changed.emit()
        return True

    def _arrive_later(self) -> None:
        self._arrive()

    def _open_slide(self, loaded: Loaded) -> None:
        item = self._items[loaded.item.slide_id] = loaded.item
        alias, classes = self._aliases.get(item.slide_id), self.worklist.classes_for(item)
        self.slide_review = SlideReview(loaded, classes, self.journal, alias, self.changed.emit)
        if self._is_quiet:
            self.changed.emit()
        else:
            self.slide_review.note_opening()
        # tifffile's tile tables, megabytes a slide, lie in cycles that Python is slow to collect.
        self._shown += 1
        if self._shown % _SLIDES_PER_COLLECTION == 0:
            self._post(_collect_garbage)

    def _new_loader(self) -> Loader:
        return Loader(self.worklist, self.slides_folder, lambda: self._post(self._arrive_later))

    def _remember(self, **settings: Any) -> None:
        if any(self.journal.record.settings.get(key) != value for key, value in settings.items()):
            self.journal.add(Entry(kind="settings", data=settings))
