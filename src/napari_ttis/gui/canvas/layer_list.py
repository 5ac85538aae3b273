"""Changes to napari's list of layers."""

from typing import Any


def remove_layers(viewer: Any, layers: list[Any]) -> None:
    """Remove those of the layers that are still listed.

    They go in one batch, since napari collects garbage and rebuilds its scene after each removal.
    """
    if listed := [layer for layer in layers if layer in viewer.layers]:
        with viewer.layers.batched_update():
            for layer in listed:
                viewer.layers.remove(layer)
