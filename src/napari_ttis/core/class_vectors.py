"""Class vectors: one direction in embedding space for each class, where the class view starts."""

from dataclasses import dataclass

from napari_ttis.core.arrays import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassVectors:
    vectors: Floats
    """(C, D)."""
    names: tuple[str, ...] = ()
    source: str = "class vectors"
    """What they were made from, as it reads after "The class view starts from"."""
    encoder: str | None = None
    """The encoder in whose space they lie, if known."""
