"""The tissue types of the worklist under review: finding and naming them, and their pictures."""

from importlib.util import find_spec
from pathlib import Path

from psygnal import Signal

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.tissue_types import Members
from napari_ttis.io.overwriting import OverwriteError
from napari_ttis.review.tissue_types import (
    TissueTypes,
    TypicalPatch,
    open_tissue_types,
)
from napari_ttis.review.worklist import Worklist
from napari_ttis.workspace.jobs import Jobs, Post

PICTURES, PICTURE_SIDE = 5, 128
_NO_TORCH = (
    "This is a reviewer's install, which has no torch and so cannot count tissue types. Ask "
    "whoever prepared the worklist to run 'napari-ttis types' on it."
)


class CohortTypes:
    """Holds a worklist's types. Nothing is read until `open` is called."""

    changed = Signal()
    replaced = Signal()
    """The types or their names are new, so those of any result that is open are out of date."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self.jobs, self._picture_jobs = Jobs(post), Jobs(post)
        self.found: TissueTypes | None = None
        self.pictures: dict[Members, list[TypicalPatch]] = {}
        self.unsaved: dict[int, str] = {}
        """The names that could not be saved, by the types' numbers."""
        self.trouble: str | None = None
        self.left_out: dict[str, str] = {}
        """The slides that the last count could not use, with the reasons."""
        self.may_lack_embeddings = False
        self._worklist: Worklist | None = None
        self._slides: Path | None = None
        self._embeddings: list[Path] = []
        self._is_counting = False
        self.jobs.failed.connect(self._report)
        self._picture_jobs.failed.connect(self._report)
        self.jobs.busy_changed.connect(self._on_busy)

    @property
    def is_idle(self) -> bool:
        return self.jobs.idle and self._picture_jobs.idle and not self._is_counting

    @property
    def lacks_slides(self) -> bool:
        """Tell whether counting again would take in new or changed results."""
        found = self.found
        if found is None:
            return False
        return found.is_out_of_date or len(found.items) < len(found.worklist.items)

    def open(self, worklist: Worklist, slides: Path | None) -> None:
        """Read the saved types on the first call, and their pictures for each folder of slides."""
        is_first, has_moved = self._worklist is None, slides != self._slides
        self._worklist, self._slides = worklist, slides
        if is_first:
            self._read()
        elif has_moved:
            self.pictures = {}
            self._read_pictures()

    def count(self, embeddings: Path | None = None) -> None:
        """Find the types, or bring those that there are up to date."""
        # A name that is still to be saved might land on another type.
        if self._worklist is None or self.jobs.busy or self.unsaved:
            return
        if find_spec("torch") is None:
            self._report(_NO_TORCH)
            return
        if embeddings is not None:
            self._embeddings = [embeddings]
        worklist, earlier, folders = self._worklist, self.found, self._embeddings

        def take(found: TissueTypes) -> None:
            self._is_counting, self.left_out = False, found.failed
            self.may_lack_embeddings = bool(found.failed)
            self._take(found)

        def offer_a_folder(_: InputError) -> None:
            self.may_lack_embeddings = True

        self.trouble, self.left_out = None, {}
        self._is_counting, self.may_lack_embeddings = True, False
        self.jobs.submit(
            "count",
            "Starting",
            lambda progress: _counted(worklist, earlier, folders, progress),
            take,
            offer_a_folder,
        )

    def rename(self, number: int, name: str) -> None:
        """Save a name before returning, so that a window may close right afterwards."""
        if self.found is None:
            return
        try:
            renamed = self.found.rename(number, name)
        except InputError as error:
            self.unsaved[number] = name
            self._report(f"NOT SAVED: the name of type {number}. {error}")
            return
        self.unsaved.pop(number, None)
        if not self.unsaved:
            self.trouble = None
        self._take(renamed)

    def merge(self, one: int, other: int) -> None:
        """Merge two types under the other's name, or under the first's if only that has one."""
        if self.found is None:
            return
        names = self.found.names
        if not names.given[other - 1] and (names.given[one - 1] or one < other):
            one, other = other, one
        self.rename(one, names.title(other))

    def save_again(self) -> None:
        for number, name in list(self.unsaved.items()):
            self.rename(number, name)

    def close(self) -> None:
        self.jobs.close()
        self._picture_jobs.close()

    def _read(self) -> None:
        worklist, self._is_counting = self._worklist, False
        assert worklist is not None
        self.jobs.submit("read", "Reading", lambda _: open_tissue_types(worklist), self._take)

    def _take(self, found: TissueTypes | None) -> None:
        earlier, self.found = self.found, found
        if not (found and earlier and _have_same_patches(found, earlier)):
            self.pictures = {}
        self._read_pictures()
        self.changed.emit()
        if found is not None:
            self.replaced.emit()

    def _read_pictures(self) -> None:
        self._picture_jobs.cancel()
        for row in self.found.rows if self.found else ():
            if row.members not in self.pictures:
                self._read_pictures_of(row.members)

    def _read_pictures_of(self, members: Members) -> None:
        found, slides = self.found, self._slides
        assert found is not None

        def read(_: Progress) -> list[TypicalPatch]:
            return found.typical_patches(members[0], PICTURES, PICTURE_SIDE, slides)

        def keep(patches: list[TypicalPatch]) -> None:
            self.pictures[members] = patches
            self.changed.emit()

        self._picture_jobs.submit("pictures", "Reading the pictures", read, keep)

    def _report(self, trouble: str) -> None:
        self.trouble = trouble
        self.changed.emit()

    def _on_busy(self, busy: bool) -> None:
        # A count that was cancelled or failed while measuring has saved its types by then.
        if not busy and self._is_counting:
            self._post(self._read)
        self.changed.emit()


def _have_same_patches(one: TissueTypes, other: TissueTypes) -> bool:
    is_same = one.saved.centres.digest == other.saved.centres.digest
    return is_same and one.saved.census.bag_fingerprints == other.saved.census.bag_fingerprints


def _counted(
    worklist: Worklist, earlier: TissueTypes | None, embeddings: list[Path], progress: Progress
) -> TissueTypes:
    from napari_ttis.cohort.tissue_types.plan import TypeOptions
    from napari_ttis.cohort.tissue_types.updating import update_types  # loads torch

    path = worklist.path if earlier is None else earlier.saved.worklist
    try:
        return update_types(path, TypeOptions(embeddings=embeddings), progress)
    except OverwriteError as error:
        raise InputError(f"{error} Move it away, and try again.") from error
