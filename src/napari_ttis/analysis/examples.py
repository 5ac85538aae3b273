"""Class vectors from example patches."""

from collections.abc import Mapping

import numpy as np

from napari_ttis.core.arrays import Ints
from napari_ttis.core.bag import Bag
from napari_ttis.core.class_vectors import ClassVectors


def example_vectors(bag: Bag, examples: Mapping[str, Ints]) -> ClassVectors:
    """Each class's mean embedding. The source leaves out the slide's name: captions quote it."""
    means = [bag.features[rows].mean(axis=0, dtype=np.float64) for rows in examples.values()]
    counts = ", ".join(f"{name}: {len(rows):,}" for name, rows in examples.items())
    return ClassVectors(
        vectors=np.stack(means),
        names=tuple(examples),
        source=f"example patches ({counts})",
        encoder=bag.encoder,
    )
