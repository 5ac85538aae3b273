"""A cohort's tissue types as people see them: one row a type, with its name and its evidence."""

import filecmp
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_ttis.analysis.galleries import patch_image
from napari_ttis.analysis.tissue_types import summed_over
from napari_ttis.core.arrays import Array, Floats, Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.records.tissue_types import Members, TypeCensus, TypeNames, TypeRow
from napari_ttis.core.words import counted, percent
from napari_ttis.io.overwriting import OverwriteError
from napari_ttis.io.tables import write_csv
from napari_ttis.io.tissue_types import SavedTypes, load_names, load_types, save_names
from napari_ttis.review import type_sources
from napari_ttis.review.patients import patients_of
from napari_ttis.review.type_tables import (
    Line,
    slide_lines,
    table_files_of,
    type_line,
    writing_tables,
)
from napari_ttis.review.worklist import OWN_TABLES, Item, Worklist, open_worklist, result_of
from napari_ttis.wording.quantities import origin_in_words

if TYPE_CHECKING:
    from pandas import DataFrame

SURROUNDINGS = 0.5
"""A typical patch is shown with this many patch widths of tissue on every side."""
UNSTABLE = 0.5
"""Below this overlap with its best match from other seeds, a type is flagged."""
_LEADING_TYPES = 5
_GOOD_AGREEMENT, _FAIR_AGREEMENT = 0.8, 0.4


class TypicalPatch(NamedTuple):
    item: Item
    row: int
    pixels: Pixels
    """The patch is in the middle of its `SURROUNDINGS`."""
    slide_file: Path
    microns: float | None
    """This is the width of the patch itself, if the slide's scale is known."""
    is_colour_managed: bool


@dataclass(frozen=True, eq=False, repr=False)
class TissueTypes:
    """The tissue types of a cohort.

    Attributes
    ----------
    table : DataFrame
        One row for each type, the one with most evidence first, as in types.csv.
    by_slide : DataFrame
        One row for each slide and type, as in types-by-slide.csv.
    notes : list of str
        What a reader must know, such as how stable the types are between seeds.
    failed : dict
        The slides that were left out, with the reasons.
    """

    worklist: Worklist
    folder: Path
    saved: SavedTypes
    names: TypeNames
    failed: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return (
            f"TissueTypes({counted(len(self.rows), 'type')}, {counted(len(self.items), 'slide')})"
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.census.class_names

    @property
    def census(self) -> TypeCensus:
        return self.saved.census

    @cached_property
    def items(self) -> list[Item]:
        """List the census's slides. One that has since left the worklist has only its id."""
        listed = {item.slide_id: item for item in self.worklist.items}
        blanks = tuple((title, "") for title, _ in self.worklist.items[0].others)
        return [
            listed.get(slide_id) or Item(slide_id=slide_id, result_path=None, others=blanks)
            for slide_id in self.census.slide_ids
        ]

    @cached_property
    def called(self) -> tuple[Array, Array]:
        """Tell, as (slides, C), which slides were rightly and which wrongly called each class."""
        right, wrong = np.zeros((2, len(self.items), len(self.class_names)), bool)
        for index, item in enumerate(self.items):
            if item.label_class and item.digest and self._is_current[index]:
                is_call = [name == item.digest.prediction for name in self.class_names]
                (right if item.label_class == item.digest.prediction else wrong)[index] = is_call
        return right, wrong

    @property
    def has_labels(self) -> bool:
        """Tell whether any slide's prediction is known to be right or wrong."""
        return bool(np.any(self.called))

    @cached_property
    def rows(self) -> list[TypeRow]:
        """List the merged types, the one with most evidence for any class first."""
        rows = [self._row(number, members) for number, members in self.names.members.items()]
        return sorted(rows, key=lambda row: -row.evidence[row.class_index])

    @property
    def unmeasured(self) -> list[TypeRow]:
        """List the leading types whose removal has yet to be measured."""
        return [row for row in self.rows[:_LEADING_TYPES] if row.removal is None]

    @property
    def is_out_of_date(self) -> bool:
        return not all(self._is_current)

    @property
    def notes(self) -> list[str]:
        agreement, listed = self.saved.centres.agreement, len(self.worklist.items)
        how = "poorly"
        if agreement >= _GOOD_AGREEMENT:
            how = "well"
        elif agreement >= _FAIR_AGREEMENT:
            how = "only in part"
        notes = [f"Other seeds agree {how} with these types (adjusted Rand index {agreement:.2f})."]
        if self.is_out_of_date:
            notes.append("Results have changed since the types were counted. Count them again.")
        elif lacking := listed - len(self.items):
            notes.append(f"Slides that are not counted: {lacking:,} of {listed:,}.")
        if self.census.measure:
            notes.append(origin_in_words(self.census.measure))
        if not self.saved.removals:
            notes.append("No removal was measured, which needs the results' model.")
        return notes

    @property
    def table(self) -> "DataFrame":
        from pandas import DataFrame  # slow to import

        return DataFrame(self._type_lines())

    @property
    def by_slide(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(slide_lines(self.rows, self.census))

    @property
    def table_files(self) -> list[Path]:
        return table_files_of(self.saved.worklist)

    def shares_of(self, number: int) -> dict[str, float]:
        """Give a merged type's share of each slide, by id, the richest first."""
        shares = summed_over(self.census.shares, self.names.members[number])
        order = np.argsort(-shares, kind="stable")
        return {self.items[index].slide_id: float(shares[index]) for index in order}

    def typical_patches(
        self, number: int, count: int, side: int, slides: Path | None = None
    ) -> list[TypicalPatch]:
        """Read the patches nearest to a type's centre, each from another patient.

        Slides that are not at hand are passed over, and it gives up after twice as many tries.
        """
        found: list[TypicalPatch] = []
        for index, row in list(self._typical_rows(number))[: 2 * count]:
            report(len(found) / count)
            if len(found) == count:
                break
            with suppress(InputError):
                if patch := self._patch_at(index, row, side, slides):
                    found.append(patch)
        return found

    def rename(self, number: int, name: str) -> "TissueTypes":
        """Name a type, and save that at once. Types of one name are merged.

        Parameters
        ----------
        number : int
            The type, as in the column `type`.
        name : str
            With "", it has no name, and the types that were merged into it part again.

        Returns
        -------
        TissueTypes
            With the new name.
        """
        saved = load_types(self.folder)
        if saved is None or saved.centres.digest != self.saved.centres.digest:
            raise InputError(f"The types in {self.folder} have been found anew. Open them again.")
        # From the file, since another window may have named some.
        names = load_names(self.folder).renamed({number: name})
        save_names(self.folder, saved.centres, names)
        renamed = replace(self, saved=saved, names=names)
        # Tables that somebody has edited stay, and the command then asks about them.
        with suppress(OverwriteError), writing_tables(saved.worklist, self.has_own_tables):
            renamed.write_tables()
        return renamed

    @property
    def has_own_tables(self) -> bool:
        """Tell whether the tables are as these types give them, wherever they were written."""
        with tempfile.TemporaryDirectory() as name, suppress(OSError):
            self.write_tables(own := table_files_of(Path(name)))
            pairs = zip(own, self.table_files, strict=True)
            return all(filecmp.cmp(*pair, shallow=False) for pair in pairs)
        return False

    def write_tables(self, files: list[Path] | None = None) -> None:
        """Write both tables. For their usual files, call it inside `writing_tables`."""
        types, by_slide = files or self.table_files
        write_csv(types, self._type_lines())
        write_csv(by_slide, slide_lines(self.rows, self.census))

    @cached_property
    def _is_current(self) -> list[bool]:
        pairs = zip(self.items, self.census.fingerprints, strict=True)
        return [item.digest is not None and item.digest.fingerprint == then for item, then in pairs]

    @cached_property
    def _patients(self) -> list[str]:
        return list(patients_of(self.items)[0].values())

    @cached_property
    def _sites(self) -> list[str]:
        return type_sources.sites_of(self.items)

    def _row(self, number: int, members: Members) -> TypeRow:
        census = self.census
        shares = summed_over(census.shares, members)
        evidence = summed_over(census.evidence, members)
        stability = float(self.saved.centres.stability[np.subtract(members, 1)].mean())
        with np.errstate(invalid="ignore"):
            right, wrong = (
                (evidence * each).sum(axis=0) / each.sum(axis=0) for each in self.called
            )
            kept = summed_over(census.kept, members).sum() / shares.sum()
        return TypeRow(
            number=number,
            members=members,
            title=self.names.title(number),
            share=float(shares.mean()),
            slides=int(np.count_nonzero(shares)),
            kept=float(kept),
            evidence=evidence.mean(axis=0),
            class_index=int(evidence.mean(axis=0).argmax()),
            when_right=right,
            when_wrong=wrong,
            removal=self.saved.removals.get(members),
            stability=stability,
            flags=tuple(self._flags(shares, stability if len(members) == 1 else 1)),
        )

    def _flags(self, shares: Floats, stability: float) -> Iterator[str]:
        if site := type_sources.dominant_site(shares, self._sites):
            yield f"{percent(site[1], is_exact=True)} from one site"
        if share := type_sources.share_of_few_patients(shares, self._patients):
            yield f"{percent(share, is_exact=True)} from one or two patients"
        if stability < UNSTABLE:
            yield "depends on the seed"

    def _typical_rows(self, number: int) -> Iterator[tuple[int, int]]:
        """Yield a slide's index and a row in it, from the parts of a merged type in turn."""
        census, columns = self.census, np.subtract(self.names.members[number], 1)
        nearest = np.argsort(census.typical_distances[:, columns], axis=0, kind="stable")
        shown = set[str]()
        for (_, part), index in np.ndenumerate(nearest):
            row, patient = census.typical_rows[index, columns[part]], self._patients[index]
            if row >= 0 and patient not in shown:
                shown.add(patient)
                yield int(index), int(row)

    def _patch_at(
        self, index: int, row: int, side: int, slides: Path | None
    ) -> TypicalPatch | None:
        """Read a patch of a slide, unless it has no place there or its bag has changed since."""
        item = self.items[index]
        result = result_of(item)
        is_as_counted = result.bag_fingerprint == self.census.bag_fingerprints[index]
        if not (result.can_be_overlaid and is_as_counted):
            return None
        result, slide = self.worklist.slide_of(item, result, slides)
        pixels = patch_image(slide, result, row, side, SURROUNDINGS)
        return TypicalPatch(
            item, row, pixels, slide.path, result.patch_microns, slide.is_colour_managed
        )

    def _type_lines(self) -> list[Line]:
        return [
            type_line(row, self.census, self.names, self._sites, has_labels=self.has_labels)
            for row in self.rows
        ]


def types_folder(worklist: Worklist) -> Path:
    """Give the folder of a worklist's types: that of its results, or else its own."""
    folders = {item.result_path.parent.resolve() for item in worklist.items if item.result_path}
    return folders.pop() if len(folders) == 1 else worklist.home


def open_tissue_types(worklist: Worklist) -> TissueTypes | None:
    """Give the saved types of a worklist's results, over the cohort that they were counted in."""
    if (saved := load_types(folder := types_folder(worklist))) is None:
        return None
    if not saved.worklist.exists():
        saved = replace(saved, worklist=worklist.path)
    elif saved.worklist not in _paths_of(worklist) or not worklist.is_whole:
        worklist = open_worklist(saved.worklist)
    return TissueTypes(worklist, folder, saved, load_names(folder))


def _paths_of(worklist: Worklist) -> list[Path]:
    """List what opens this worklist. A folder stands for its own table, and for no other."""
    return [worklist.path, worklist.home] if worklist.path.name in OWN_TABLES else [worklist.path]
