"""Signed evidence for a class in each patch, which attention does not give."""

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.result import Result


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
