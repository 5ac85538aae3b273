"""What a worklist keeps of each result, so that it need not hold the results themselves."""

import hashlib
import json
from dataclasses import dataclass, field

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.explaining.removal import main_rows
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.notes import NoteKind, has
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import Result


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
    value: float | None = None
    """A risk or a value. The result then has none of the classes and predictions above."""
    value_name: str | None = None
    share_below: float | None = None
    """The share of the training patients whose risk or value is lower, if that is known."""
    evidence_patches: int | None = None
    """How many hold most of the evidence for `prediction`."""
    is_unfamiliar: bool = False
    mean_embedding: Floats | None = field(default=None, compare=False)


def digest_of(result: Result) -> Digest:
    """Sum up a result as it was saved, before it is laid on a slide."""

    def class_of(prediction: Prediction | None) -> str | None:
        return prediction.class_name if prediction and result.has_classes else None

    blend, explained = result.blend, result.explained
    quantity = blend.task if blend and isinstance(blend.task, Quantity) else None
    strongest = main_rows(explained, result.class_index()) if explained else None
    return Digest(
        fingerprint=fingerprint_of(result),
        class_names=result.class_names if result.has_classes else (),
        prediction=class_of(blend),
        probability=blend.number() if blend and result.has_classes else None,
        value=result.value,
        value_name=quantity.number_name() if quantity else None,
        share_below=quantity.share_below(blend.number()) if quantity and blend else None,
        all_patches=class_of(result.baseline),
        views=tuple(class_of(view.prediction) for view in result.views.values()),
        evidence_patches=None if strongest is None else len(strongest),
        is_unfamiliar=has(result.notes, NoteKind.UNFAMILIAR),
        mean_embedding=result.mean_embedding,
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
        result.blend.output if result.blend else None,
        result.baseline.output if result.baseline else None,
        *(result.views[name].indices for name in views),
    ):
        numbers = np.nan_to_num(np.asarray([] if values is None else values, np.float64))
        digest.update(numbers.size.to_bytes(8, "little") + numbers.astype("<f8").tobytes())
    return digest.hexdigest()[:32]
