"""Tissue types in words: on one slide, and across a cohort."""

from collections.abc import Sequence

import numpy as np

from napari_ttis.analysis.tissue_types import evidence_by_type
from napari_ttis.core.arrays import Ints
from napari_ttis.core.records.prediction import OWN_LOGIT
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.tissue_types import Removal, TypeCensus, TypeRow
from napari_ttis.core.words import counted, fixed, listed, percent

_MOST_NAMED = 3


def mostly_from(result: Result) -> str | None:
    """Name the types that hold most of the evidence for the prediction, if there are types."""
    if result.tissue_types is None or result.evidence_method in (None, OWN_LOGIT):
        return None
    index = result.class_index()
    totals = {number: own for number, own in evidence_by_type(result, index).items() if own > 0}
    if not totals:
        return None
    held = np.cumsum(list(totals.values()))
    needed = int(np.searchsorted(held, held[-1] / 2, side="right")) + 1
    titles = [result.tissue_types.names.title(number) for number in totals]
    subject = f"The evidence for {result.class_names[index]} is"
    if needed > _MOST_NAMED:
        return f"{subject} spread over many types, led by {titles[0]}."
    return f"{subject} mostly from {listed(titles[:needed])}."


def type_of(result: Result, rows: Ints | Sequence[int]) -> str | None:
    """Say what a patch, or a group such as a sub-cluster or a hotspot, is made of."""
    if result.tissue_types is None or not len(rows):
        return None
    counts = np.bincount(result.tissue_types.numbers[np.asarray(rows)])
    title = result.tissue_types.names.title(int(counts.argmax()))
    if counts.max() == len(rows):
        return title
    return f"mostly {title}" if counts.max() > len(rows) / 2 else f"partly {title}"


def removal_changes(removal: Removal, census: TypeCensus) -> tuple[str, str]:
    """Write the change without a type, and without as many random patches."""
    change = fixed(removal.change, census.decimals, signed=True)
    return change, fixed(removal.random_change, census.decimals, signed=True)


def removal_in_words(row: TypeRow, census: TypeCensus) -> str | None:
    """Say what removing a type did, if that was measured."""
    if (test := row.removal) is None:
        return None
    change, random = removal_changes(test, census)
    slides = counted(test.slides, "slide")
    if census.measure:
        return (
            f"Without it, the {census.measure.noun} changes by {change}, as a mean over {slides} "
            f"(without as many random patches: {random})."
        )
    return (
        f"Without it, the log-odds of {census.class_names[test.class_index]} change by {change}, "
        f"and {test.turned:,} of {slides} change class (without as many random patches: {random}, "
        f"and {round(test.random_turned):,})."
    )


def type_in_words(row: TypeRow, census: TypeCensus) -> str:
    """Sum up a cohort's type in a line or two."""
    name = "" if row.title == f"type {row.number}" else f", {row.title}"
    flags = "".join(f"; {flag}" for flag in row.flags)
    evidence = fixed(row.evidence[row.class_index], census.decimals, signed=True)
    line = (
        f"Type {row.number}{name}: {percent(row.share, is_exact=True)} of the tissue, "
        f"{evidence} for {census.class_names[row.class_index]}{flags}."
    )
    return "\n  ".join(filter(None, [line, removal_in_words(row, census)]))
