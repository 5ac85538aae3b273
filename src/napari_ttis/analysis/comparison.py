"""Where the evidence of two models on one slide agrees, and where it differs."""

from enum import Enum

import numpy as np

from napari_ttis.analysis.evidence import scale_end, stands_out
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.explaining.removal import descending
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.provenance import are_unnamed
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.run_inputs import Aspect, same_run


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
    if other_question(result):
        return None
    own, theirs = result.class_names, result.other.class_names
    if is_matched_by_order(result):
        return index if len(own) == len(theirs) else None
    folded = [name.casefold() for name in theirs]
    return folded.index(own[index].casefold()) if own[index].casefold() in folded else None


def is_matched_by_order(result: Result) -> bool:
    assert result.other is not None
    if _quantity(result) or _quantity(result.other):
        return False
    return are_unnamed(result.class_names) or are_unnamed(result.other.class_names)


def other_question(result: Result) -> str | None:
    """Say so if one model gives a number, and the other does not give the same kind."""
    assert result.other is not None
    own, theirs = _quantity(result), _quantity(result.other)
    if type(own) is not type(theirs):
        first, second = (f"a {each.noun}" if each else "a class" for each in (own, theirs))
        return f"one model gives {first}, and the other {second}"
    targets = [each.target for each in (own, theirs) if each and each.target]
    if len({target.casefold() for target in targets}) > 1:
        return f"one model predicts {targets[0]}, and the other {targets[1]}"
    return None


def _quantity(result: Result) -> Quantity | None:
    return result.task if result.blend and isinstance(result.task, Quantity) else None


def why_no_comparison(result: Result) -> str | None:
    """Why the two models' evidence cannot be laid patch on patch, if it cannot."""
    if (other := result.other) is None:
        return "it has no second model beside it"
    if not (result.explained and other.explained):
        return "one of the models has no evidence"
    if reason := other_question(result):
        return reason
    if any(other_class(result, index) is None for index in range(len(result.class_names))):
        return "the two models have different classes"
    is_placed = result.can_be_overlaid and other.can_be_overlaid and result.unit == other.unit
    return (
        None
        if is_placed or same_run(result, other, Aspect.BAG)
        else "their patches cannot be matched by position"
    )


def _at_own_patches(result: Result, values: Floats) -> Floats:
    """Give the strongest of the other model's values at each of this result's patches, or NaN."""
    from scipy.spatial import KDTree  # slow to import

    other = result.other
    assert other is not None
    if same_run(result, other, Aspect.BAG):
        return values
    assert result.coords is not None and result.patch_size  # noqa: PT018
    assert other.coords is not None and other.patch_size  # noqa: PT018
    own, theirs = result.coords + result.patch_size / 2, other.coords + other.patch_size / 2
    if other.patch_size >= result.patch_size:
        gaps, rows = KDTree(theirs).query(own, p=np.inf)
        return np.where(gaps <= other.patch_size / 2, values[rows], np.nan)
    gaps, rows = KDTree(own).query(theirs, p=np.inf)
    inside = np.flatnonzero((gaps <= result.patch_size / 2) & ~np.isnan(values))
    inside = inside[np.argsort(abs(values[inside]), kind="stable")]
    strongest = np.full(len(own), np.nan)
    strongest[rows[inside]] = values[inside]  # the last of each row stays
    return strongest


def agreements(result: Result, index: int) -> dict[Agreement, Ints]:
    """List the rows of each kind, strongest first.

    A patch counts for a model if it stands out on its own scale, where its map outlines it.
    """
    assert result.explained is not None
    assert result.other is not None
    assert result.other.explained is not None
    first = _outstanding(result.explained.evidence(index))
    theirs = result.other.explained.evidence(other_class(result, index))
    second = _at_own_patches(result, _outstanding(theirs))
    strength = np.maximum(abs(first), abs(second))  # NaN unless both have seen the patch
    masks = {
        Agreement.BOTH_FOR: (first > 0) & (second > 0),
        Agreement.BOTH_AGAINST: (first < 0) & (second < 0),
        Agreement.ONLY_FIRST: second == 0,
        Agreement.ONLY_SECOND: first == 0,
        Agreement.OPPOSED: first * second < 0,
    }
    order = descending(strength)[: np.count_nonzero(strength > 0)]
    return {kind: order[mask[order]] for kind, mask in masks.items()}


def _outstanding(evidence: Floats) -> Floats:
    """Put evidence on its own scale, with 0 for the patches that do not stand out."""
    end = scale_end(evidence)
    return evidence / end * stands_out(evidence, end)
