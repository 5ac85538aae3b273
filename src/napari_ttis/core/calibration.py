"""Undoing the shift of the log-odds that comes from TTIS keeping odd patches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.blending import softmax


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """It holds only for the model and the settings with which it was learnt."""

    offsets: tuple[float, ...]
    """Added to the blend's logits."""
    slides: int
    model: str
    """Its `ModelInfo.identity`."""
    settings: str
    """Their `Settings.sampling`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "offsets", tuple(map(float, self.offsets)))

    def applied_to(self, probabilities: Floats) -> Floats:
        return softmax(_logits(probabilities) + self.offsets)


def gap(all_patches: Floats, blend: Floats) -> Floats:
    """(C,) what the blend's logits lack of those from all patches. It needs no label."""
    difference = _logits(all_patches) - _logits(blend)
    return difference - difference.mean()


def offsets_from(gaps: Sequence[Floats]) -> tuple[float, ...]:
    """The median, since a slide whose small focus TTIS has found has a gap that should stay."""
    return tuple(np.median(gaps, axis=0).tolist())


def _logits(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, 1e-300, dtype=np.float64))
