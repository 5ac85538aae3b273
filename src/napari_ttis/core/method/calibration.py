"""Undoing the shift of the log-odds that comes from TTIS keeping odd patches."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import entropy, softmax
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.provenance import ModelInfo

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
    checksum: str | None = None
    """The model's `ModelInfo.checksum`."""
    class_vectors: str | None = None
    """Their `vectors_digest`. Format version 1 records neither this nor the checksum."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "offsets", tuple(map(float, self.offsets)))
        if not np.isfinite(self.offsets).all():
            raise InputError(f"its offsets {self.offsets} are not all finite")

    def is_of_model(self, model: ModelInfo) -> bool:
        return self.model == model.identity and self.checksum in (None, model.checksum)

    def is_of_vectors(self, guidance: ClassVectors | None) -> bool:
        return self.class_vectors in (None, vectors_digest(guidance))

    def applied_to(self, probabilities: Floats) -> Floats:
        if len(self.offsets) != len(probabilities):
            raise InputError(
                f"The calibration has {len(self.offsets)} offsets, but the model "
                f"{len(probabilities)} classes. Choose the one that was learnt for it."
            )
        return softmax(_logits(probabilities) + self.offsets)


def vectors_digest(guidance: ClassVectors | None) -> str:
    """Identify where the class view starts. It is empty for the patches' own logits."""
    if guidance is None:
        return ""
    return hashlib.sha256(np.asarray(guidance.vectors, "<f4").tobytes()).hexdigest()[:32]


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
