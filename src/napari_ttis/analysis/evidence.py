"""What the model made of each patch: its attention, where its evidence lies, and hotspots."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.explaining.removal import descending
from napari_ttis.core.records.attention import attention_weights
from napari_ttis.core.records.result import Result

SEPARATION = 4
"""Between hotspots, in patches: about one field of view at 20×."""
_LEAST_NOTABLE = 0.02
"""Of the largest spot, and of the strongest patch for or against the class."""
_HEAVY_PATCH = 0.05


def scale_end(evidence: Floats) -> float:
    """The value that counts as full strength.

    Not the very largest, or one patch would leave all others blank; nor so far below it that faint
    patches would look as strong.
    """
    sizes = np.abs(evidence[~np.isnan(evidence)])
    return float(max(np.quantile(sizes, 0.99), sizes.max() / 10)) or 1 if len(sizes) else 1


def top_evidence_rows(evidence: Floats, count: int) -> tuple[Ints, Floats]:
    """Give the strongest rows and their shares, less any that are negligible beside the peak."""
    rows = np.flatnonzero(evidence > _LEAST_NOTABLE * np.nanmax(np.abs(evidence)))
    if len(rows) > count:  # spares sorting them all
        rows = rows[evidence[rows] >= np.partition(evidence[rows], -count)[-count]]
    rows = rows[descending(evidence[rows])[:count]]
    return rows, evidence[rows] / np.nansum(evidence.clip(0))


def area_mm2(result: Result, rows: Ints) -> float | None:
    """What these patches cover, with overlaps counted once. None if their size is unknown."""
    if result.coords is None or result.patch_size is None or result.mpp is None:
        return None
    lefts, tops = result.coords[rows].T.astype(float)
    side, area = result.patch_size, 0.0
    gaps = np.diff(np.sort([lefts, tops]))
    if len(rows) and not ((gaps > 0) & (gaps < side)).any():  # on a grid
        cells = np.sort(lefts * (np.ptp(tops) / side + 2) + tops)
        return (1 + np.count_nonzero(np.diff(cells))) * (side * result.mpp / 1000) ** 2
    # Between two edges in x, the same patches are present all the way down.
    order = np.argsort(lefts)
    lefts, tops, edges = lefts[order], tops[order], np.unique([lefts, lefts + side])
    for left, right in pairwise(edges):
        first, last = lefts.searchsorted((left + right) / 2 - np.array([side, 0]))
        heights = np.diff(np.sort(tops[first:last]), append=np.inf).clip(max=side)
        area += (right - left) * heights.sum()
    return area * (result.mpp / 1000) ** 2


def importance(result: Result) -> tuple[str, Floats] | None:
    """A name and (N,) shares: the attention, or else the evidence for the predicted class."""
    if (weights := attention_weights(result)) is not None:
        return "attention", weights
    if result.evidence_method is None or not np.nansum(values := result.evidence().clip(0)):
        return None
    return "evidence", values / np.nansum(values)


def views_that_miss(result: Result) -> dict[str, float]:
    """The views that dropped patches which matter, and the share of `importance` that they did.

    Any view drops most of an even attention. It counts here if it kept under two thirds of what
    its size would give it, or if a few heavy patches that it dropped hold half of the whole.
    """
    if (found := importance(result)) is None:
        return {}
    weights, missed = np.nan_to_num(found[1]), {}
    heavy = np.where(weights >= max(_HEAVY_PATCH, 3 / result.patches), weights, 0)
    for name, view in result.views.items():
        kept = float(weights[view.indices].sum())
        is_thin = kept < min(0.5, 2 / 3 * len(view.indices) / result.patches)
        if is_thin or heavy.sum() - heavy[view.indices].sum() >= 0.5:
            missed[name] = 1 - kept
    return missed


class Hotspot(NamedTuple):
    row: int
    """Its strongest patch."""
    evidence: float
    """Of that patch."""
    kept_by: tuple[str, ...]
    """The views that kept that patch; none if it was dropped."""
    share: float
    """Of all the evidence for the class, in that patch and those around it."""


def hotspots(result: Result, class_index: int, count: int = 10) -> list[Hotspot]:
    """The separate spots that matter for a class, from the strongest patch down."""
    if result.coords is None or result.patch_size is None or result.evidence_method is None:
        return []
    values = result.evidence(class_index)
    rows = np.flatnonzero(values > 0)
    total, spots = values[rows].sum(), list[Hotspot]()
    (lefts, tops), own = result.coords[rows].T.copy(), values[rows]
    reach = SEPARATION * result.patch_size
    while own.any() and len(spots) < count:
        peak = own.argmax()
        near = np.flatnonzero(abs(lefts - lefts[peak]) < reach)
        near = near[abs(tops[near] - tops[peak]) < reach]
        row, share = int(rows[peak]), float(own[near].sum() / total)
        spots.append(Hotspot(row, float(values[row]), result.kept_by(row), share))
        own[near] = 0
    least_share = _LEAST_NOTABLE * max((spot.share for spot in spots), default=0)
    least_peak = _LEAST_NOTABLE * np.nanmax(np.abs(values))
    return [spot for spot in spots if spot.share >= least_share and spot.evidence > least_peak]
