"""What a reader hands back."""

from dataclasses import dataclass, replace
from typing import Self

from napari_ttis.core.arrays import Array, Floats


@dataclass(frozen=True)
class Positions:
    """Top-left corners and the footprint. The fields mean what they do in a `Bag`."""

    coords: Array | None = None
    patch_size: float | None = None
    size_source: str | None = None
    stride: float | None = None
    unit: str = "px"
    tiled_size: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()
    size_doubt: str | None = None
    """A note that no longer applies once the user gives the size."""

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


@dataclass(frozen=True)
class Contents:
    features: Floats
    positions: Positions
    encoder: str | None = None
    notes: tuple[str, ...] = ()
