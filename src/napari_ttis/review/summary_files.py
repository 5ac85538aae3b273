"""A summary as an Excel workbook, as CSV files, or as GeoJSON."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import openpyxl
import shapely.affinity
from openpyxl.styles import DEFAULT_FONT, Alignment, Font, NamedStyle

from napari_ttis.core.errors import InputError
from napari_ttis.io.files import written_atomically
from napari_ttis.io.geojson import Feature, classification, feature, write_features
from napari_ttis.io.overwriting import replacing
from napari_ttis.io.tables import write_sheet
from napari_ttis.palettes import distinct_colours
from napari_ttis.review.assistance_table import ASSISTANCE
from napari_ttis.review.portable import portable_names
from napari_ttis.review.summary import Summary, Table
from napari_ttis.review.verdict import verdict

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WIDEST_COLUMN = 50
_LONGEST_CELL = 32_000
_NUMBER_FORMATS = {"Text": "@", "Number": "General", "Statistic": "0.000", "Tiny": "0.0E+00"}
_Writers = dict[Path, Callable[[Path], None]]


def write_summary(
    summary: Summary, path: Path, *, worklist: Path, overwrite: bool = False
) -> list[Path]:
    """Write the format that the suffix names, and give the files written."""
    path = path.expanduser()
    writers = _writers(summary, path)
    inputs = [worklist, *(worklist / f"worklist{suffix}" for suffix in (".csv", ".xlsx"))]
    with replacing(*writers, by="summary", inputs=inputs, overwrite=overwrite):
        for file, write in writers.items():
            write(file)
    return list(writers)


def _writers(summary: Summary, path: Path) -> _Writers:
    """Give each file that the summary takes, with what writes it."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        lines = verdict(summary.assistance), *summary.notes
        notes: Table = (["Note"], [[line] for line in lines])
        return {path: partial(_write_workbook, tables=summary.tables | {"Notes": notes})}
    if suffix == ".csv":
        parts = {title: _beside(path, title.lower().replace(" ", "-")) for title in summary.tables}
        parts["Answers"] = path
        # Without the byte-order mark, Excel garbles all but English letters.
        return {
            parts[title]: partial(write_sheet, sheet=table, encoding="utf-8-sig")
            for title, table in summary.tables.items()
        }
    if suffix == ".geojson":
        return _region_writers(summary, path)
    raise InputError(f"{path} should end in .xlsx, .csv or .geojson, which sets the format.")


def _beside(path: Path, part: str) -> Path:
    return path.with_name(f"{path.stem}-{part}{path.suffix}")


def _write_workbook(path: Path, tables: dict[str, Table]) -> None:
    book = openpyxl.Workbook()
    book.remove(book.active)
    # A named style is quicker to give to each cell than its parts are.
    at_top = Alignment(vertical="top", wrap_text=True)
    for name, code in _NUMBER_FORMATS.items():
        book.add_named_style(NamedStyle(name, DEFAULT_FONT, alignment=at_top, number_format=code))
    for title, (columns, rows) in tables.items():
        sheet = book.create_sheet(title)
        for column, values in enumerate(zip(columns, *rows, strict=True), start=1):
            for line, value in enumerate(values, start=1):
                cell = sheet.cell(line, column)
                cell.style = _style_of(value, title)
                if isinstance(value, str):
                    cell.value, cell.data_type = _for_excel(value), "s"  # never a formula
                else:
                    cell.value = value
            heading = sheet.cell(1, column)
            heading.font = Font(bold=True)
            longest = max(len(str(value)) for value in values if not isinstance(value, float))
            sheet.column_dimensions[heading.column_letter].width = min(longest + 4, _WIDEST_COLUMN)
        sheet.freeze_panes, sheet.auto_filter.ref = "A2", sheet.dimensions
    with written_atomically(path) as scratch:
        book.save(scratch)


def _style_of(value: object, table: str) -> str:
    if isinstance(value, str):
        return "Text"
    if isinstance(value, float) and table in ("Agreement", ASSISTANCE):
        return "Tiny" if 0 < value < 0.001 else "Statistic"  # a small p must not read as 0.000
    return "Number"


def _for_excel(text: str) -> str:
    if len(text) > _LONGEST_CELL:
        text = f"{text[:_LONGEST_CELL]} [Too long for Excel. The CSV summary has all of it.]"
    return _NOT_IN_XML.sub("\ufffd", text)


def _region_writers(summary: Summary, path: Path) -> _Writers:
    """All regions, and for several slides a file each: QuPath lays a whole file on one slide."""
    tags = sorted({tag for _, entry in summary.regions if (tag := entry.data.get("tag"))})
    colours = dict(zip(tags, distinct_colours(len(tags)).tolist(), strict=True))
    by_slide: dict[str, list[tuple[Feature, tuple[int, int]]]] = defaultdict(list)
    for work, entry in summary.regions:
        data, tag = entry.data, entry.data.get("tag")
        left, top = data["origin"]
        shape = shapely.affinity.translate(shapely.geometry.shape(data["outline"]), -left, -top)
        region = feature(
            shapely.geometry.mapping(shape),
            objectType="annotation",
            name=data.get("comment") or tag or "Region",
            **({"classification": classification(tag, colours[tag])} if tag else {}),
            slide_id=work.name,
            reviewer=work.reviewer,
            comment=data.get("comment"),
            time=entry.time,
            result=work.result,
            fingerprint=entry.fingerprint,
        )
        by_slide[work.name].append((region, (left, top)))
    files = {path: [region for regions in by_slide.values() for region in regions]}
    if len(by_slide) > 1:
        names = portable_names(by_slide)
        files |= {_beside(path, names[slide]): regions for slide, regions in by_slide.items()}
    writers: _Writers = {}
    for file, regions in files.items():
        origins = {origin for _, origin in regions}
        shared = origins.pop() if len(origins) == 1 else None
        features = [region for region, _ in regions]
        writers[file] = partial(write_features, features=features, origin=shared)
    return writers
