"""Which slides a worklist shows, in which order, and under which names."""

import hashlib
from collections.abc import Callable, Iterable

from napari_ttis.review.log import ReviewStep
from napari_ttis.review.record import Record
from napari_ttis.review.worklist import Item

LOW_CONFIDENCE = 0.7
UNREVIEWED = "unreviewed"
CRITERIA = {
    UNREVIEWED: "Not yet reviewed",
    "baseline-differs": "TTIS and all patches disagree",
    "views-differ": "Views disagree",
    "low-confidence": "Low confidence",
    "label-differs": "Prediction differs from label",
}


def meets(criterion: str, item: Item, record: Record) -> bool:
    digest = item.digest
    if criterion == UNREVIEWED:
        work = record.of(item.slide_id, digest.fingerprint if digest else "")
        lacks_steps = record.settings.get("blind") and work.revealed < ReviewStep.EXPLANATION
        return work.diagnosis is None or bool(lacks_steps)
    if digest is None or digest.probability is None:
        return False
    return {
        "baseline-differs": digest.prediction != digest.all_patches,
        "views-differ": len(set(digest.views)) > 1,
        "low-confidence": digest.probability < LOW_CONFIDENCE,
        "label-differs": item.label_class not in (None, digest.prediction),
    }[criterion]


def arranged(
    items: Iterable[Item], record: Record, only: str | None, first: str | None
) -> list[Item]:
    """The items that meet `only`, led by those that meet `first`, and otherwise in order."""
    chosen = [item for item in items if only is None or meets(only, item, record)]
    if first is None:
        return chosen
    key: Callable[[Item], float] = (
        (lambda item: (item.digest and item.digest.probability) or 2.0)
        if first == "low-confidence"
        else (lambda item: not meets(first, item, record))
    )
    return sorted(chosen, key=key)


def aliases(items: Iterable[Item]) -> dict[str, str]:
    """Neutral names by slide id, in the order of a blinded review.

    The order is a hash of the ids: the same for all reviewers, and free of the table's own.
    """
    ids = sorted(
        (item.slide_id for item in items),
        key=lambda slide_id: hashlib.sha256(slide_id.encode(errors="replace")).digest(),
    )
    return {slide_id: f"Slide {number}" for number, slide_id in enumerate(ids, start=1)}
