"""What the evidence for a risk or a value is measured in, and what it counts from."""

from enum import StrEnum
from typing import NamedTuple

from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.prediction import GRADIENTS, Prediction


class Origin(StrEnum):
    MEDIAN = "median"
    ALL_PATCHES = "all patches"
    MEAN_EMBEDDINGS = "mean embeddings"


class Measure(NamedTuple):
    """Tells whose evidence can be added up. Two folds' may, since each counts from its own zero."""

    noun: str
    """It is "risk" or "value"."""
    target: str | None
    origin: Origin


def measure_of(prediction: Prediction | None) -> Measure | None:
    """Describe the evidence for a number. A classifier's needs no such description."""
    if prediction is None or not isinstance(task := prediction.task, Quantity):
        return None
    origin = Origin.ALL_PATCHES if task.median is None else Origin.MEDIAN
    if prediction.evidence_method == GRADIENTS:
        origin = Origin.MEAN_EMBEDDINGS
    return Measure(task.noun, task.target, origin)
