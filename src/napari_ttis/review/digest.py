"""What a worklist keeps of each result, so that it need not hold the results themselves."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from napari_ttis.core.result import Result
from napari_ttis.overlay.predictions import summarise


@dataclass(frozen=True, kw_only=True)
class Digest:
    fingerprint: str
    class_names: tuple[str, ...]
    prediction: str | None
    probability: float | None
    """Of `prediction`."""
    all_patches: str | None
    views: tuple[str | None, ...]
    """Each view's prediction."""


def digest_of(result: Result) -> Digest:
    """Of a result as it was saved, before it is laid on a slide."""
    summary = summarise(result)
    return Digest(
        fingerprint=fingerprint_of(result),
        class_names=result.class_names,
        prediction=summary.blend.class_name if summary else None,
        probability=summary.blend.probability if summary else None,
        all_patches=summary.all_patches.class_name if summary else None,
        views=tuple(summary.views[name].class_name if summary else None for name in result.views),
    )


def fingerprint_of(result: Result) -> str:
    """Identify what a reviewer sees, wherever the file lies and however often it is saved.

    Review files hold these, so the recipe can never change.
    """
    views = sorted(result.views)
    digest = hashlib.sha256(json.dumps([result.class_names, views, result.unit]).encode())
    for values in (
        result.coords,
        result.patch_size,
        result.clusters,
        result.subclusters,
        result.attention,
        result.probabilities,
        result.baseline.probabilities if result.baseline else None,
        *(result.views[name].indices for name in views),
    ):
        numbers = np.nan_to_num(np.asarray([] if values is None else values, np.float64))
        digest.update(numbers.size.to_bytes(8, "little") + numbers.astype("<f8").tobytes())
    return digest.hexdigest()[:32]
