"""Where the evidence of two models on one slide agrees, and where it differs."""

from enum import Enum

import numpy as np

from napari_ttis.analysis.evidence import scale_end
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.explaining.removal import descending
from napari_ttis.core.records.provenance import are_unnamed
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.run_inputs import Aspect, same_run

_STRONG, _FAINT = 0.3, 0.1
"""Shares of the end of a model's own scale."""


class Agreement(Enum):
    BOTH_FOR = "both for"
    BOTH_AGAINST = "both against"
    ONLY_FIRST = "only {first}"
    ONLY_SECOND = "only {second}"
    OPPOSED = "opposed"


def model_titles(result: Result) -> tuple[str, str]:
    """Short names that tell a result's model from the other one."""
    assert result.other is not None
    first, second = result.model, result.other.model
    assert first is not None
    assert second is not None
    if first.architecture != second.architecture:
        return first.architecture, second.architecture
    if first.source and second.source and first.name != second.name:
        return first.name, second.name
    return f"{first.architecture} A", f"{second.architecture} B"


def other_class(result: Result, index: int) -> int | None:
    """The other model's number for a class: by its name or, if either has none, by the order."""
    assert result.other is not None
    own, theirs = result.class_names, result.other.class_names
    if is_matched_by_order(result):
        return index if len(own) == len(theirs) else None
    folded = [name.casefold() for name in theirs]
    return folded.index(own[index].casefold()) if own[index].casefold() in folded else None


def is_matched_by_order(result: Result) -> bool:
    assert result.other is not None
    return are_unnamed(result.class_names) or are_unnamed(result.other.class_names)


def why_no_comparison(result: Result) -> str | None:
    """Why the two models' evidence cannot be laid patch on patch, if it cannot."""
    if (other := result.other) is None:
        return "it has no second model beside it"
    if not (result.evidence_method and other.evidence_method):
        return "one of the models has no evidence"
    if any(other_class(result, index) is None for index in range(len(result.class_names))):
        return "the two models have different classes"
    is_placed = result.can_be_overlaid and other.can_be_overlaid and result.unit == other.unit
    return (
        None
        if is_placed or same_run(result, other, Aspect.BAG)
        else "their patches cannot be matched by position"
    )


def other_evidence(result: Result, index: int) -> Floats:
    """(N,) the other model's evidence at each of this result's patches; NaN where it has none."""
    from scipy.spatial import KDTree  # slow to import

    other = result.other
    assert other is not None
    values = other.evidence(other_class(result, index))
    if same_run(result, other, Aspect.BAG):
        return values
    assert result.coords is not None and result.patch_size  # noqa: PT018
    assert other.coords is not None and other.patch_size  # noqa: PT018
    own, theirs = result.coords + result.patch_size / 2, other.coords + other.patch_size / 2
    if other.patch_size >= result.patch_size:
        gaps, rows = KDTree(theirs).query(own, p=np.inf)
        return np.where(gaps <= other.patch_size / 2, values[rows], np.nan)
    gaps, rows = KDTree(own).query(theirs, p=np.inf)
    inside = (gaps <= result.patch_size / 2) & ~np.isnan(values)
    sums, counts = (np.bincount(rows[inside], w, len(own)) for w in (values[inside], None))
    return np.where(counts > 0, sums / counts.clip(1), np.nan)


def agreements(result: Result, index: int) -> dict[Agreement, Ints]:
    """The rows of each kind, strongest first. Each model's evidence counts on its own scale.

    A patch is listed if it is strong in one model. The other is silent on it if it is faint there.
    """
    first, second = (
        v / scale_end(v) for v in (result.evidence(index), other_evidence(result, index))
    )
    strength = np.maximum(abs(first), abs(second))  # NaN unless both have seen the patch
    in_both = np.minimum(abs(first), abs(second)) >= _FAINT
    masks = {
        Agreement.BOTH_FOR: in_both & (first > 0) & (second > 0),
        Agreement.BOTH_AGAINST: in_both & (first < 0) & (second < 0),
        Agreement.ONLY_FIRST: abs(second) < _FAINT,
        Agreement.ONLY_SECOND: abs(first) < _FAINT,
        Agreement.OPPOSED: in_both & (first * second < 0),
    }
    order = descending(strength)[: np.count_nonzero(strength >= _STRONG)]
    return {kind: order[mask[order]] for kind, mask in masks.items()}
