"""Class vectors: one direction in embedding space for each class, where the class view starts."""

from dataclasses import dataclass
from typing import Any

from napari_ttis.core.arrays import Floats
from napari_ttis.core.records.bag import as_numbers


@dataclass(frozen=True, kw_only=True, eq=False)
class Aligned:
    """What a second embedding file of one bag's patches says about them."""

    similarity: Floats
    """(N, C) cosines, in the rows of the bag."""
    bag: str
    """The `rows_id` of that bag."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassVectors:
    vectors: Floats
    """(C, D)."""
    names: tuple[str, ...] = ()
    source: str = "class vectors"
    """What they were made from, as it reads after "The class view starts from"."""
    encoder: str | None = None
    """The encoder in whose space they lie, if known."""
    prompts: tuple[str, ...] = ()
    """Each class's descriptions, one a line, if they were made from text."""
    projection: Floats | None = None
    """(stored width, D): takes this encoder's features, as tools store them, to its text space."""
    aligned: Aligned | None = None
    """Stands in for the bag's own embeddings, for one bag only."""

    def name_of(self, index: int) -> str:
        return self.names[index] if index < len(self.names) else f"class vector {index}"


def as_class_vectors(guidance: Any) -> ClassVectors | None:
    """Take class vectors as they are, or as a (C, D) array."""
    if guidance is None or isinstance(guidance, ClassVectors):
        return guidance
    return ClassVectors(vectors=as_numbers(guidance, "class vectors").astype(float))
