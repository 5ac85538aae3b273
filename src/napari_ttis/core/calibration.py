"""Undoing the shift of the log-odds that comes from TTIS keeping odd patches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.blending import entropy, softmax

_LEAST_SLIDES = 5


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


def offsets_from(pairs: Sequence[tuple[Floats, Floats]]) -> tuple[float, ...]:
    """What the blend's logits lack of those from all patches, given both for some slides.

    It is the median over those of which the blend is least sure. Clear slides have little gap, and
    would hide the one that changes classes.
    """
    doubtful = sorted(pairs, key=lambda pair: -entropy(pair[0]))[
        : max(_LEAST_SLIDES, len(pairs) // 4)
    ]
    gaps = np.array([_logits(all_patches) - _logits(blend) for blend, all_patches in doubtful])
    return tuple(np.median(gaps - gaps.mean(axis=1, keepdims=True), axis=0).tolist())


def _logits(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, 1e-300, dtype=np.float64))
