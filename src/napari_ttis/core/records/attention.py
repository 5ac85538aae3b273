"""A result's attention as shares and as ranks."""

from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Floats, Ints

if TYPE_CHECKING:
    from napari_ttis.core.records.result import Result


def attention_weights(result: "Result") -> Floats | None:
    """Give (N,) shares that add up to 1, or None if the model's score is not attention."""
    if result.attention is None or result.model is None or not result.model.has_attention:
        return None
    scores = result.attention.astype(np.float64)
    # TransMIL's weights are approximate, and can be negative.
    is_logit = result.model.score_kind == "logit"
    weights = np.exp(scores - np.nanmax(scores)) if is_logit else scores.clip(1e-30)
    return weights / np.nansum(weights)


def percentiles(result: "Result", rows: Ints) -> Floats:
    """Give the rank of these rows' attention, from 0 to 100. Equal values share their mean rank."""
    assert result.attention is not None
    ranked, values = np.sort(result.attention[result.clusters >= 0]), result.attention[rows]
    return 50 * (ranked.searchsorted(values) + ranked.searchsorted(values, "right")) / len(ranked)


def score_word(result: "Result") -> str:
    """Say what galleries and exports call `result.attention`."""
    return "attention" if result.model and result.model.has_attention else "score"
