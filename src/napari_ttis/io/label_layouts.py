"""The header, the columns and the rows of a label table, as its publisher has laid them out."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.barcodes import BarcodeIndex
from napari_ttis.io.gaps import is_gap
from napari_ttis.io.tables import Columns, MissingColumnError, Row, Table, plain_heading

_SAMPLE_HEADINGS = ("sample_id", "sample", "submitter_id.samples", "bcr_sample_barcode", "image_id")
_CAMELYON16_IDS = [
    f"{kind}_{number:03}{suffix}"
    for kind in ("normal", "tumor", "test")
    for number in range(1, 161)
    for suffix in ("", ".tif")
]
_PARTS = ("train", "val", "test")
_PUBLISHED_LABELS = ("isup_grade", "oncotree_code")
"""PANDA's and HIPT's."""
_NO_LABELS = re.compile(r"|unnamed0|index|fold\d*|split|site|cent(er|re)|dataprovider")
_IS_PRIMARY = "diagnosis_is_primary_disease"


def open_label_table(path: Path, headings: Columns) -> Table | None:
    """Find the header by any of the wanted columns, in their order."""
    clues = [*headings.values(), _SAMPLE_HEADINGS, ("train_label",)]
    for clue in clues:
        with suppress(MissingColumnError):
            return Table(path, {"clue": clue, **headings})
    with suppress(MissingColumnError):
        # CAMELYON16's reference.csv has no header.
        table = Table(path, {"clue": _CAMELYON16_IDS})
        if table.header_line == 1 and table.headings[0] in map(plain_heading, _CAMELYON16_IDS):
            table.head_with(["slide_id", "label"])
            return table
    return None


def title_among(table: Table, headings: tuple[str, ...]) -> str | None:
    """Give the title of the first of these columns that the table has."""
    for heading in map(plain_heading, headings):
        if heading in table.headings:
            return table.titles[table.headings.index(heading)]
    return None


def title_named(table: Table, name: str) -> str | None:
    """Give a column's title. The GDC's demographic.race may be named without its prefix."""
    prefixed = [
        title
        for title in table.titles
        if plain_heading(title.partition(".")[2]) == plain_heading(name)
    ]
    return title_among(table, (name,)) or (prefixed[0] if len(prefixed) == 1 else None)


def slide_title(table: Table, usual: str | None, index: BarcodeIndex) -> str | None:
    """Give the column that names the slides most closely. One with a usual heading comes first."""
    columns = table.columns()
    if usual and any(index.meaning(cell).slide_ids for cell in columns[usual]):
        return usual
    found = {}
    for title, cells in columns.items():
        # Row numbers, ages and grades would match slides that are numbered.
        names = (c for c in set(cells) if re.search(r"[^\W\d]", c) and not is_gap(c))
        meanings = [own for name in names if (own := index.meaning(_slide_in(name))).slide_ids]
        if meanings:
            slides = {slide_id for own in meanings for slide_id in own.slide_ids}
            found[title] = min(own.level for own in meanings), len(slides)
    if not found:
        return usual
    most = max(count for _, count in found.values())
    ranks = {title: (level, -count) for title, (level, count) in found.items() if count > most / 3}
    best, *others = (title for title in ranks if ranks[title] == min(ranks.values()))
    for other in others:
        pairs = zip(columns[best], columns[other], strict=True)
        if any(index.meaning(one) != index.meaning(two) for one, two in pairs):
            raise InputError(
                f"Both {best} and {other} name slides in {table.path}. Choose the column that "
                "the labels belong to with --slide-column."
            )
    return best


def label_title(table: Table, taken: set[str | None]) -> str | None:
    """Give the labels' column in a table that has none of the usual headings."""
    left = [
        title
        for title, heading in zip(table.titles, table.headings, strict=True)
        if title not in taken and not _NO_LABELS.fullmatch(heading)
    ]
    return left[0] if len(left) == 1 else title_among(table, _PUBLISHED_LABELS)


def has_labelled_parts(table: Table) -> bool:
    """Tell TransMIL's fold files, which list each part's slides and labels side by side."""
    return {"train", "trainlabel"} <= set(table.headings)


def rows_of_parts(table: Table) -> list[Row]:
    rows = (
        row
        for part in _PARTS
        if part in table.headings
        for row in table.rows({"slide": [part], "label": [f"{part}_label"]})
    )
    return [Row(row.line, {"patient": "", **row.cells}) for row in rows]


def rows_under(table: Table, titles: Mapping[str, str | None]) -> tuple[list[Row], list[str]]:
    """Give the rows that describe slides or patients, and notes on those that are passed over."""
    wanted = {column: [] if title is None else [title] for column, title in titles.items()}
    rows = table.rows(wanted)
    # BCR Biotab has a second row of headings, and then one of their CDE ids.
    codes = [row.line for row in rows[:2] if _has_cde_ids(row)]
    rows = [row for row in rows if row.line > max(codes, default=0)]
    if "slide" in titles:
        rows = [r._replace(cells=r.cells | {"slide": _slide_in(r.cells["slide"])}) for r in rows]
    return _of_primary_disease(rows, title_named(table, _IS_PRIMARY))


def _slide_in(cell: str) -> str:
    """DSMIL lists each slide as the CSV file of its features."""
    return cell.removesuffix(".csv")


def _has_cde_ids(row: Row) -> bool:
    return any(cell.startswith("CDE_ID:") for cell in row.cells.values())


def _of_primary_disease(rows: list[Row], title: str | None) -> tuple[list[Row], list[str]]:
    """The GDC also lists a patient's earlier and later cancers, of which it has no slides."""
    kept = [row for row in rows if dict(row.others).get(title or "", "").lower() != "false"]
    if len(kept) == len(rows):
        return rows, []
    return kept, [f"Rows of other diagnoses than the primary, left out: {len(rows) - len(kept):,}."]
