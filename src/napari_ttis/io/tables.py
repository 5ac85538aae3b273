"""The table of predictions that a batch run writes."""

import csv
from pathlib import Path
from typing import Any

from napari_ttis.core.result import Result
from napari_ttis.io.files import written_atomically


def prediction_row(result: Result) -> dict[str, Any]:
    row: dict[str, Any] = {"slide_id": result.slide_id}
    if result.probabilities is not None and result.baseline is not None:
        for suffix, probabilities in (
            ("", result.probabilities),
            ("_all_patches", result.baseline.probabilities),
        ):
            row[f"prediction{suffix}"] = result.class_names[probabilities.argmax()]
            for name, probability in zip(result.class_names, probabilities, strict=True):
                row[f"p{suffix}({name})"] = float(probability)
        row |= {f"weight_{name}": view.weight for name, view in result.views.items()}
    return row | {
        "patches": result.patches,
        "kept_per_view": result.budget,
        "clusters": result.k,
        "model": result.model.name if result.model else "",
        "notes": " ".join(result.notes),
    }


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with (
        written_atomically(path) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
