"""The strongest separate spots of evidence for a class."""

from typing import NamedTuple

import numpy as np

from napari_ttis.analysis.evidence import evidence, has_evidence
from napari_ttis.core.result import Result

SEPARATION = 4
"""In patches: about one field of view at 20×."""


class Hotspot(NamedTuple):
    row: int
    evidence: float
    kept_by: tuple[str, ...]
    """The views that kept this patch; none if it was dropped."""


def hotspots(result: Result, class_index: int, count: int = 10) -> list[Hotspot]:
    """Strongest first, each clear of the stronger ones. Only evidence for the class counts."""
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
