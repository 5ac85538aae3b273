"""What the model made of each patch: where its evidence lies, and what was dropped of it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.explaining.removal import descending
from napari_ttis.core.records.hotspots import LEAST_NOTABLE
from napari_ttis.core.records.prediction import OWN_LOGIT
from napari_ttis.core.records.result import Result

_HEAVY_PATCH = 0.05
_NOTABLE_LOSS = 0.2
_STANDS_OUT, _MOST_STANDING_OUT = 0.3, 0.03
"""The share of the scale from which a patch stands out, and the most of the patches that do."""


def scale_end(evidence: Floats) -> float:
    """The value that counts as full strength.

    Not the very largest, or one patch would leave all others blank; nor so far below it that faint
    patches would look as strong.
    """
    sizes = np.abs(evidence[~np.isnan(evidence)])
    return float(max(np.quantile(sizes, 0.99), sizes.max() / 10)) or 1 if len(sizes) else 1


def stands_out(evidence: Floats, end: float) -> Array:
    """Tell which patches are among the strongest few, on a scale with this end."""
    sizes = np.abs(evidence)
    return sizes >= max(_STANDS_OUT * end, np.nanquantile(sizes, 1 - _MOST_STANDING_OUT))


def top_evidence_rows(evidence: Floats, count: int) -> Ints:
    """Give the strongest rows, less any that are negligible beside the peak."""
    rows = np.flatnonzero(evidence > LEAST_NOTABLE * np.nanmax(np.abs(evidence)))
    if len(rows) > count:  # spares sorting them all
        rows = rows[evidence[rows] >= np.partition(evidence[rows], -count)[-count]]
    return rows[descending(evidence[rows])[:count]]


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


class Dropped(NamedTuple):
    """Patches that matter to the prediction from all patches, and that some views left out."""

    rows: Ints
    """The strongest first."""
    views: tuple[str, ...]
    class_index: int
    share: float
    """Their part of that prediction's evidence for the class."""


def dropped_evidence(result: Result) -> Dropped | None:
    """Find what no view kept of the evidence from all patches, or else what some views did not."""
    whole = result.baseline
    if whole is None or whole.evidence_method in (None, OWN_LOGIT):  # which are no shares
        return None
    sides = {}
    for index in whole.class_index, whole.task.runner_up(whole.output):
        values = np.nan_to_num(whole.evidence(index))
        if (total := values.clip(0).sum()) > _NOTABLE_LOSS * np.abs(values).sum():
            sides[index] = values.clip(0) / total
    for index, shares in sides.items():
        if len(rows := _missed(result, shares, tuple(result.views), _NOTABLE_LOSS)):
            return Dropped(rows, tuple(result.views), index, float(shares[rows].sum()))
    for index, shares in sides.items():
        views = tuple(name for name in result.views if len(_missed(result, shares, (name,), 0.5)))
        if views and len(rows := _missed(result, shares, views, _NOTABLE_LOSS)):
            return Dropped(rows, views, index, float(shares[rows].sum()))
    return None


def _missed(result: Result, shares: Floats, views: tuple[str, ...], least: float) -> Ints:
    """List the rows that these views all dropped, if they matter more than sampling explains.

    Any view drops most of an even evidence. It counts if a few heavy patches hold the `least`
    share, or if the views kept under two thirds of what their size would give them.
    """
    is_kept = np.zeros(len(shares), bool)
    for name in views:
        is_kept[result.views[name].indices] = True
    rows = np.flatnonzero(~is_kept & (shares >= max(_HEAVY_PATCH, 3 / result.patches)))
    if shares[rows].sum() < least:
        usual = np.count_nonzero(is_kept) / result.patches
        if shares[is_kept].sum() >= min(0.5, 2 / 3 * usual):
            return rows[:0]
        rows = np.flatnonzero(~is_kept & (shares > 1 / result.patches))
    return rows[descending(shares[rows])]
