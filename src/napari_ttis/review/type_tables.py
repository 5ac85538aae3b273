"""The two CSV files of a cohort's tissue types: where they go, and their lines."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.analysis.tissue_types import summed_over
from napari_ttis.core.arrays import Floats
from napari_ttis.core.records.tissue_types import Removal, TypeCensus, TypeNames, TypeRow
from napari_ttis.core.suffixes import slide_names
from napari_ttis.io.overwriting import replacing
from napari_ttis.review.type_sources import dominant_site

TABLES = ("types.csv", "types-by-slide.csv")

Line = dict[str, Any]


def table_files_of(worklist: Path) -> list[Path]:
    folder = worklist if worklist.is_dir() else worklist.parent
    return [folder / name for name in TABLES]


def writing_tables(worklist: Path, overwrite: bool = False) -> AbstractContextManager[None]:
    return replacing(*table_files_of(worklist), by="types", inputs=[worklist], overwrite=overwrite)


def type_line(
    row: TypeRow, census: TypeCensus, names: TypeNames, sites: Sequence[str], *, has_labels: bool
) -> Line:
    """Give a type's line of types.csv. `sites` has the site of each of the census's slides."""
    line: Line = {
        "type": row.number,
        "name": names.given[row.number - 1],
        "share": row.share,
        "slides": row.slides,
        **_by_class("evidence", row.evidence, census),
    }
    if has_labels:
        line |= _by_class("evidence_right", row.when_right, census)
        line |= _by_class("evidence_wrong", row.when_wrong, census)
    line |= {"kept": _number(row.kept), "speaks_for": census.class_names[row.class_index]}
    for name in Removal._fields[1:]:
        if not (census.measure and name.endswith("turned")):  # there is no class to turn
            line[f"removal_{name}"] = getattr(row.removal, name, None)
    site = dominant_site(summed_over(census.shares, row.members), sites)
    return line | {
        "stability": row.stability,
        "merged": " ".join(map(str, row.members)) if len(row.members) > 1 else "",
        "flags": "; ".join(row.flags),
        "site": site[0] if site else "",
    }


def slide_lines(rows: Sequence[TypeRow], census: TypeCensus) -> list[Line]:
    """Give the lines of types-by-slide.csv, one for each slide and type."""
    shares = [summed_over(census.shares, row.members).tolist() for row in rows]
    evidence = [summed_over(census.evidence, row.members) for row in rows]
    lines = []
    names = slide_names(census.slide_ids)
    for index, slide_id in enumerate(census.slide_ids):
        for row, own_shares, own_evidence in zip(rows, shares, evidence, strict=True):
            line: Line = {
                "slide_id": names[slide_id],
                "type": row.number,
                "share": own_shares[index],
            }
            lines.append(line | _by_class("evidence", own_evidence[index], census))
    return lines


def _by_class(heading: str, values: Floats, census: TypeCensus) -> Line:
    pairs = zip(census.class_names, values.tolist(), strict=True)
    return {f"{heading}({name})": _number(value) for name, value in pairs}


def _number(value: float) -> float | None:
    return None if np.isnan(value) else value
