"""A worklist: the slides to review, from a folder of results or from a table."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from napari_ttis.case.loading import MissingSlideError, with_its_slide
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.records.digest import Digest
from napari_ttis.core.records.result import Result
from napari_ttis.core.suffixes import RESULTS
from napari_ttis.io.files import PathLike, existing_path
from napari_ttis.io.ids import IdIndex, id_of
from napari_ttis.io.labels import HEADINGS, label_key, read_labels
from napari_ttis.io.results import load_digest, load_result
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.tables import Row, plain_heading, read_table
from napari_ttis.review.portable import is_blinded_pack

MAX_SLIDES = 5_000
_READ_AT_ONCE = 100
OWN_TABLES = ("worklist.csv", "worklist.xlsx")
"""A folder that holds one of these stands for it."""
DIAGNOSES_TABLE = "diagnoses.csv"
"""A blinded pack has no labels, so this lists the diagnoses for results without a model."""
SLIDES_FOLDER, REVIEWS_FOLDER = "slides", "reviews"
REVIEWED = "Reviewed"
"""This is the one answer for a result that has no classes."""
STUDY_RESULTS = "results"
"""In this folder, `evaluate` leaves a worklist with its results for each model."""

_COLUMNS = {
    # A table with both means the result by "slide", and the scan by "file name".
    "slide_id": ("slide_id", "slide", "slide name", "slides", *HEADINGS["slide"]),
    "label": HEADINGS["label"],
    "result": ("result_path",),
    "slide": ("slide_path",),
}


@dataclass(frozen=True, kw_only=True)
class Item:
    slide_id: str
    result_path: Path | None
    slide_path: Path | None = None
    label: str | None = None
    others: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """The table's other columns: their titles and texts."""
    digest: Digest | None = None
    problem: str | None = None
    """Why it cannot be shown. This may name the slide."""

    @property
    def has_value(self) -> bool:
        """Tell whether its model gives a risk or a value, with which no diagnosis can agree."""
        return self.digest is not None and self.digest.value is not None

    @property
    def label_class(self) -> str | None:
        """The label as the model spells it; None if it is not one of the model's classes."""
        if self.label is None or not (self.digest and self.digest.class_names):
            return self.label
        return class_named(self.label, self.digest.class_names)


@dataclass(frozen=True)
class Worklist:
    path: Path
    """The folder, or the table."""
    items: tuple[Item, ...]
    _indexes: dict[Path, SlideIndex] = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_whole(self) -> bool:
        """Whether every result has been read, or has failed to be."""
        return all(item.digest or item.problem for item in self.items)

    @property
    def home(self) -> Path:
        return home_of(self.path)

    def classes_for(self, item: Item) -> tuple[str, ...]:
        """The diagnoses on offer: the model's classes or, without a model, all the labels."""
        if item.has_value:
            return (REVIEWED,)
        return (item.digest.class_names if item.digest else ()) or self._labels

    def check_has_classes(self, what: str) -> None:
        """Refuse, by its name, what compares diagnoses with a model's classes."""
        if any(item.has_value for item in self.items):
            raise InputError(
                f"{what} needs classes, but these results are of a survival or regression model. "
                "Review them without blinding, for tags and notes."
            )

    @cached_property
    def _labels(self) -> tuple[str, ...]:
        labels = {item.label for item in self.items if item.label}
        if not labels and is_blinded_pack(self.home) and (self.home / DIAGNOSES_TABLE).is_file():
            rows = read_table(self.home / DIAGNOSES_TABLE, {"name": ("diagnosis",)})
            labels = {row.cells["name"] for row in rows}
        return tuple(sorted(labels))

    def slide_of(self, item: Item, result: Result, slides: Path | None) -> tuple[Result, Slide]:
        """The result, laid on its slide. Slides may lie beside the worklist, or in `slides`."""
        if item.slide_path is not None and item.slide_path.exists():
            return with_its_slide(result, path=item.slide_path)
        for folder in (slides, self.home / SLIDES_FOLDER):
            if folder is not None and folder.is_dir():
                with suppress(MissingSlideError):
                    return with_its_slide(result, slides=self._index(folder))
        with suppress(MissingSlideError):
            return with_its_slide(result)
        try:
            return with_its_slide(result, slides=self._index(self.home))
        except MissingSlideError:
            self._indexes.clear()  # it may have been copied in by the next attempt
            raise

    def _index(self, folder: Path) -> SlideIndex:
        if folder not in self._indexes:
            self._indexes[folder] = SlideIndex(folder)
        return self._indexes[folder]


def class_named(name: str, classes: Sequence[str]) -> str | None:
    """Give the class that a label or an answer spells, if there is one."""
    if name in classes:
        return name
    return next((each for each in classes if label_key(each) == label_key(name)), None)


def columns_headed(items: Sequence[Item], headings: Iterable[str]) -> Iterator[list[str]]:
    """Yield the slides' cells under each of these headings that their table has, in that order."""
    titles = {plain_heading(title): title for title, _ in items[0].others}
    for heading in map(plain_heading, headings):
        if heading in titles:
            yield [dict(item.others)[titles[heading]] for item in items]


def home_of(path: Path) -> Path:
    """The folder in which a worklist's reviews folder lies."""
    return (results_of_study(path) or path) if path.is_dir() else path.parent


def results_of_study(path: Path) -> Path | None:
    """The folder of results, if this is the --out of `evaluate`, and no worklist of its own."""
    folders = sorted(table.parent for table in path.glob(f"{STUDY_RESULTS}/*/{OWN_TABLES[0]}"))
    if not (path / "summary.md").is_file() or any((path / name).exists() for name in OWN_TABLES):
        return None
    if len(folders) > 1:
        raise InputError(f"{path} tested several models. Choose {' or '.join(map(str, folders))}.")
    return next(iter(folders), None)


def open_worklist(path: PathLike, needed: Container[str] | None = None) -> Worklist:
    """List the slides with their results' digests. A result that is lost or broken is marked.

    With `needed`, only the results of those slides and of the first hundred are read.
    """
    found = existing_path(path, "the worklist")
    found = results_of_study(found) or found
    tables = [found / name for name in OWN_TABLES if (found / name).is_file()]
    if len(tables) > 1:
        raise InputError(f"{found} holds both {' and '.join(OWN_TABLES)}. Choose one of them.")
    found = tables[0] if tables else found
    if found.is_dir():
        items = [Item(slide_id=id_of(file), result_path=file) for file in results_in(found)]
    elif found.suffix.lower() in RESULTS:
        raise InputError(f"{found} is one result. Choose its folder, or a table of slides.")
    else:
        items = _listed(found)
    if len(items) > MAX_SLIDES:
        raise InputError(
            f"{found} lists {len(items):,} slides, but a worklist may have {MAX_SLIDES:,}. "
            "List a part of them in a table."
        )
    if not any(item.result_path for item in items):
        raise InputError(
            f"There is no .ttis result in {found}. Choose the folder that 'napari-ttis run' wrote."
            if found.is_dir()
            else f"None of the {len(items):,} slides in {found} has a .ttis result of its name. "
            "Put the table in the folder of results, or in the folder above it."
        )
    scanned = []
    for done, item in enumerate(items):
        report(done / len(items))
        is_due = needed is None or done < _READ_AT_ONCE or item.slide_id in needed
        try:
            scanned.append(replace(item, digest=load_digest(_file_of(item))) if is_due else item)
        except InputError as error:
            scanned.append(replace(item, problem=str(error)))
    # Only the results can tell whether a lone dash, or NA, is one of the classes.
    classes = {name for item in scanned if item.digest for name in item.digest.class_names}
    labels, _ = read_labels([item.label or "" for item in scanned], classes)
    labelled = (replace(item, label=label) for item, label in zip(scanned, labels, strict=True))
    return Worklist(found, tuple(labelled))


def result_of(item: Item) -> Result:
    return load_result(_file_of(item))


def _file_of(item: Item) -> Path:
    if item.result_path is None:
        raise InputError(item.problem)
    return item.result_path


def results_in(folder: Path, below: str = "") -> list[Path]:
    """List the results in a folder, or in its sub-folders that match the pattern `below`."""
    # macOS leaves a hidden "._" twin beside each file on a memory stick.
    files = (file for file in folder.glob(f"{below}[!.]*") if file.suffix.lower() in RESULTS)
    return sorted(files, key=lambda file: file.name)


def _listed(table: Path) -> list[Item]:
    nearby: dict[str, list[Path]] = defaultdict(list)
    for file in (*results_in(table.parent), *results_in(table.parent, "[!.]*/")):
        nearby[id_of(file)].append(file)
    items: dict[str, tuple[int, Item]] = {}
    rows, index = read_table(table, _COLUMNS), IdIndex(nearby)
    labels, _ = read_labels([row.cells["label"] for row in rows])
    meant: dict[str, str | None] = {}
    for row, label in zip(rows, labels, strict=True):
        if not row.cells["slide_id"]:
            raise InputError(f"Row {row.line} of {table} names no slide. Fill it in, or delete it.")
        item = _item(row, table.parent, index, nearby)
        first, known = items.setdefault(item.slide_id, (row.line, item))
        first_label = meant.setdefault(item.slide_id, label)
        if replace(known, label=first_label) != replace(item, label=label):
            raise InputError(
                f"Rows {first} and {row.line} of {table} both list {item.slide_id}, with different "
                "labels or files. Keep one."
            )
    return [item for _, item in items.values()]


def _item(row: Row, home: Path, index: IdIndex, nearby: dict[str, list[Path]]) -> Item:
    name, label = row.cells["slide_id"], row.cells["label"]
    paths = {
        kind: home / row.cells[kind].replace("\\", "/") if row.cells[kind] else None
        for kind in ("result", "slide")
    }
    item = Item(
        slide_id=name,
        result_path=paths["result"],
        slide_path=paths["slide"],
        label=label,
        others=row.others,
    )
    if item.result_path is not None:
        return item
    found = [file for slide_id in index.matches(name) for file in nearby[slide_id]]
    found = [file for file in found if file.parent == home] or found
    if len(found) == 1:
        # The result's own spelling, so that the folder and any table share a slide's entries.
        return replace(item, slide_id=id_of(found[0]), result_path=found[0])
    if found:
        places = " and ".join(file.relative_to(home).as_posix() for file in found)
        return replace(item, problem=f"Both {places} exist. Name one in a result_path column.")
    problem = f"There is no .ttis result of {name} in {home}, or in a folder directly inside it."
    if padded := index.with_zeros(name):
        problem += f" If Excel dropped the zeros of {padded}, format the column as Text."
    return replace(item, problem=problem)
