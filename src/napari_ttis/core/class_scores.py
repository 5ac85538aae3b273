"""How specific each patch is to some class: where the class view starts."""

from typing import Any

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.bag import Bag, as_numbers
from napari_ttis.core.errors import InputError

_BLOCK_ROWS = 4096


def similarity_scores(bag: Bag, guidance: Any) -> Floats:
    """Each patch's highest cosine with any class vector. A zero embedding scores 0."""
    vectors = as_numbers(guidance, "class vectors").astype(np.float64)
    width = bag.features.shape[1]
    if vectors.ndim != 2 or vectors.shape[1] != width or not len(vectors):
        raise InputError(
            f"The class vectors have shape {vectors.shape}, but {bag.name} needs one row of "
            f"{width} values per class. Make them with the encoder of the embeddings."
        )
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise InputError("A class vector is zero or not finite. Each must have a direction.")
    scores = np.empty(len(bag), np.float32)  # narrowing makes equal patches tie exactly
    for start in range(0, len(bag), _BLOCK_ROWS):
        block = bag.features[start : start + _BLOCK_ROWS].astype(np.float64)
        norms = np.sqrt(np.vecdot(block, block))
        best = (block @ (vectors / lengths).T).max(axis=1)
        scores[start : start + _BLOCK_ROWS] = best / np.where(norms > 0, norms, 1)
    return scores


def evidence_scores(patch_logits: Floats) -> Floats:
    """Each patch's top logit minus the logsumexp of its others. Probabilities would saturate."""
    logits = np.sort(patch_logits.astype(np.float64), axis=1)
    return logits[:, -1] - np.logaddexp.reduce(logits[:, :-1], axis=1)
