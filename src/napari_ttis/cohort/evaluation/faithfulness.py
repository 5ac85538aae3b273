"""How well one slide's maps hold: against the model, and against outlines."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from napari_ttis.core.arrays import Array
from napari_ttis.core.engine import Engine
from napari_ttis.core.explaining.removal import evidence_deletion_curve
from napari_ttis.core.records.deletion import SCORED_FRACTIONS
from napari_ttis.core.records.result import Result

LEAST_PATCHES = 10
"""With fewer, a tenth of the patches cannot be removed."""
MAPS = ("evidence", "attention", "random")


class MapTests(NamedTuple):
    method: str
    """Of the evidence."""
    falls: dict[str, float]
    """These are the falls of the blend's score under each of `MAPS`. A tiny bag has none."""
    attention_auc: float | None
    evidence_aucs: list[float]
    """For each class. Empty unless some patches, but not all, are outlined."""


def map_tests(engine: Engine, result: Result, outlined: Array | None) -> MapTests | None:
    """`outlined` tells, for each patch, whether it lies in an annotation."""
    if result.evidence_method is None:
        return None
    falls, attention_auc, evidence_aucs = {}, None, []
    if result.patches >= LEAST_PATCHES:
        falls = evidence_deletion_curve(engine, result, SCORED_FRACTIONS).fall
        falls["evidence"] = falls.pop("scores")
    if outlined is not None and 0 < np.count_nonzero(outlined) < len(outlined):
        classes = range(len(result.class_names))
        evidence_aucs = [float(roc_auc_score(outlined, result.evidence(c))) for c in classes]
        if result.attention is not None:
            attention_auc = float(roc_auc_score(outlined, result.attention))
    return MapTests(result.evidence_method, falls, attention_auc, evidence_aucs)
