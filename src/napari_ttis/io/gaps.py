"""The ways in which tables say that a cell has no value."""

from napari_ttis.io.ids import folded

_FAILED_FORMULAS = {"#value!", "#ref!", "#name?", "#null!", "#num!", "#div/0!"}
_SIGNS = {
    *("", "na", "n/a", "n.a.", "nan", "null", "<na>", "?", ".", "-", "--", "'--", "---"),
    *("#n/a", *_FAILED_FORMULAS),
}
_SIGNS_AMONG_NUMBERS = (_SIGNS - _FAILED_FORMULAS) | {"none"}
# The GDC's dictionary and TCGA's clinical files use these. TCGA puts them in brackets.
_WORDS = {
    *("not available", "not applicable", "not evaluated", "not reported", "not performed"),
    *("not allowed to collect", "unknown", "missing"),
}
_ONLY_IN_BRACKETS = {"discrepancy", "completed", "pending", "not submitted", "redacted"}


def is_gap(cell: str) -> bool:
    return folded(cell) in _SIGNS or is_gap_in_words(cell)


def is_gap_among_numbers(cell: str) -> bool:
    """Take None for a gap, though among labels it may be a class, but not a formula's error."""
    if cell[-1:].isdigit():  # no gap ends so, and folding every number of a table is slow
        return False
    return folded(cell) in _SIGNS_AMONG_NUMBERS or is_gap_in_words(cell)


def is_gap_in_words(cell: str) -> bool:
    """Tell a gap such as [Not Available]. TCGA joins a cell's several values with bars."""
    parts = folded(cell.replace("_", " ")).split("|")
    return all(
        part.strip("[]") in (_WORDS | _ONLY_IN_BRACKETS if part.startswith("[") else _WORDS)
        for part in parts
    )
