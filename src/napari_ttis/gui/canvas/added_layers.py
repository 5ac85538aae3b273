"""The Labels and Points layers that the user has asked for, kept true to the result on show."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer

from napari_ttis.core.arrays import are_equal
from napari_ttis.core.records.result import Result
from napari_ttis.gui.canvas.backdrop import Backdrop
from napari_ttis.gui.canvas.layer_data import LayerData, layer_data
from napari_ttis.gui.canvas.layer_list import remove_layers

_CATCH_UP_MS = 200
"""The layers wait until the Ratio slider rests, which they would otherwise slow down."""


class AddedLayers:
    def __init__(self, viewer: Any, parent: QObject, on_toggled: Callable[[], None]) -> None:
        self._viewer, self._on_toggled = viewer, on_toggled
        self._source: tuple[Result, Backdrop] | None = None
        self._layers: dict[str, Any] = {}
        """By the names that they were given, which the user may change."""
        self._columns: set[str] = set()
        self._set_aside: list[Any] = []
        self._timer = QTimer(parent, interval=_CATCH_UP_MS, singleShot=True)
        self._timer.timeout.connect(self._update)

    @property
    def is_any_visible(self) -> bool:
        return any(own.visible and own in self._viewer.layers for own in self._layers.values())

    def add(self, result: Result, backdrop: Backdrop) -> None:
        """Add those that are missing. They start hidden, as they would cover the map on show."""
        self._source = result, backdrop
        self._update(adds_missing=True)

    def follow(self, result: Result | None, backdrop: Backdrop | None) -> None:
        """Catch up with a new result of the same patches. With any other, the layers go."""
        if self._source is None:
            return
        earlier, earlier_backdrop = self._source
        if result is None or backdrop is not earlier_backdrop or not _same_patches(result, earlier):
            self.remove()
        elif result is not earlier:
            self._source = result, earlier_backdrop
            self._timer.start()

    def set_aside(self) -> None:
        """Hide them beside linked panels, where napari would give them bare panels of their own."""
        self._set_aside += [layer for layer in self._layers.values() if layer.visible]
        for layer in self._set_aside:
            layer.visible = False

    def bring_back(self) -> None:
        for layer in self._set_aside:
            layer.visible = True
        self._set_aside = []

    def remove(self) -> None:
        self._timer.stop()
        self._source, self._set_aside = None, []
        self._keep_only(set())

    def _update(self, adds_missing: bool = False) -> None:
        assert self._source is not None
        self._timer.stop()
        result, backdrop = self._source
        wanted = layer_data(result, backdrop.size, backdrop.mpp)
        self._keep_only({options["name"] for _, options, _ in wanted})
        for data, options, kind in wanted:
            name = options["name"]
            if name in self._layers:
                self._renew(self._layers[name], (data, options, kind))
            elif adds_missing:
                add = getattr(self._viewer, f"add_{kind}")
                self._layers[name] = add(data, **options | {"visible": False})
                self._layers[name].events.visible.connect(self._on_toggled)
            if kind == "points":
                self._columns = set(options["features"])

    def _renew(self, layer: Any, new: LayerData) -> None:
        """Change a layer in place, so that the user's settings and a script's handle stay good."""
        data, options, kind = new
        features = options["features"]
        if kind == "labels":
            layer.data, layer.colormap = data, options["colormap"]
        elif np.array_equal(layer.data, data):
            # Other plugins add columns of their own.
            theirs = layer.features.drop(columns=list(self._columns), errors="ignore")
            features = features | dict(theirs.items())
        else:  # the user has moved or deleted points
            layer.data = data
        layer.features = features

    def _keep_only(self, names: set[str]) -> None:
        """Remove the other layers, and forget those that the user has deleted."""
        listed = self._viewer.layers
        gone = [
            name for name, own in self._layers.items() if name not in names or own not in listed
        ]
        remove_layers(self._viewer, [self._layers.pop(name) for name in gone])


def _same_patches(one: Result, other: Result) -> bool:
    return are_equal((one.coords, one.patch_size), (other.coords, other.patch_size))
