"""What the model made of each patch: its attention, its evidence for a class, and hotspots."""

from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.result import Result

SEPARATION = 4
"""Between hotspots, in patches: about one field of view at 20×."""


def has_evidence(result: Result) -> bool:
    return result.logit_shares is not None or result.patch_logits is not None


def evidence(result: Result, class_index: int) -> Floats:
    """(N,) the class's logit less the mean of the others'; NaN for excluded rows.

    Where the model has exact shares, these add up to that margin on all patches: with two
    classes, to the log-odds. Otherwise each is the margin of the patch on its own.
    """
    values = result.patch_logits if result.logit_shares is None else result.logit_shares
    assert values is not None
    others = np.delete(values, class_index, axis=1).mean(axis=1, dtype=np.float64)
    return values[:, class_index] - others


def evidence_kind(result: Result) -> str:
    """What `evidence` is for this model, for legends."""
    return "each patch's own logit" if result.logit_shares is None else "exact share of the logit"


def attention_weights(result: Result) -> Floats | None:
    """(N,) shares that add up to 1, or None if the model's score is not attention."""
    if result.attention is None or result.model is None or not result.model.has_attention:
        return None
    scores = result.attention.astype(np.float64)
    # TransMIL's weights are approximate, and can be negative.
    is_logit = result.model.score_kind == "logit"
    weights = np.exp(scores - np.nanmax(scores)) if is_logit else scores.clip(1e-30)
    return weights / np.nansum(weights)


def percentiles(result: Result, rows: Ints) -> Floats:
    """The rank of these rows' attention, from 0 to 100. Equal values share their mean rank."""
    assert result.attention is not None
    ranked, values = np.sort(result.attention[result.clusters >= 0]), result.attention[rows]
    return 50 * (ranked.searchsorted(values) + ranked.searchsorted(values, "right")) / len(ranked)


def score_word(result: Result) -> str:
    """What galleries and exports call `result.attention`."""
    return "attention" if result.model and result.model.has_attention else "score"


class Hotspot(NamedTuple):
    row: int
    evidence: float
    kept_by: tuple[str, ...]
    """The views that kept this patch; none if it was dropped."""


def hotspots(result: Result, class_index: int, count: int = 10) -> list[Hotspot]:
    """The separate spots with the most evidence for a class, strongest first."""
    if result.coords is None or result.patch_size is None or not has_evidence(result):
        return []
    values = evidence(result, class_index)
    rows = np.flatnonzero(values > 0)
    spots: list[Hotspot] = []
    while len(rows) and len(spots) < count:
        row = int(rows[values[rows].argmax()])
        spots.append(Hotspot(row, float(values[row]), result.kept_by(row)))
        gaps = np.abs(result.coords[rows] - result.coords[row]).max(axis=1)
        rows = rows[gaps >= SEPARATION * result.patch_size]
    return spots
