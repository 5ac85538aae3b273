"""Pictures of patches, read off the main thread."""

import threading
from collections import OrderedDict, deque
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QPixmap

from napari_ttis.analysis.galleries import patch_image
from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.result import Result
from napari_ttis.gui.kit.jobs import MainThread
from napari_ttis.gui.kit.widgets import pixmap_of
from napari_ttis.io.slides.base import GLASS, Slide

_KEPT, _WAITING = 1000, 200
_Key = tuple[int, int, float]


class PictureCache(QObject):
    """A cache of patch pictures. The latest request is read first, for fast scrolling."""

    loaded = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._post = MainThread(self).post
        self._source: tuple[Slide, Result] | None = None
        self._cache: OrderedDict[_Key, QPixmap] = OrderedDict()
        self._wanted: deque[_Key] = deque(maxlen=_WAITING)
        self.busy = False

    @property
    def available(self) -> bool:
        return self._source is not None

    def follow(self, slide: Slide | None, result: Result | None) -> None:
        if slide is None or result is None or not result.can_be_overlaid:
            self._use(None)
        elif not (
            self._source
            and self._source[0] is slide
            and self._source[1].coords is result.coords
            and self._source[1].patch_size == result.patch_size
        ):
            self._use((slide, result))

    def get(self, row: int, side: int, margin: float = 0) -> QPixmap | None:
        """A patch's picture, or None while it is being read; `loaded` then follows."""
        key = row, side, margin
        if key not in self._cache and key not in self._wanted:
            self._wanted.append(key)
            self._read_next()
        return self._cache.get(key)

    def _use(self, source: tuple[Slide, Result] | None) -> None:
        self._source = source
        self._cache.clear()
        self._wanted.clear()

    def _read_next(self) -> None:
        if self._wanted and self._source is not None and not self.busy:
            self.busy = True
            keys = [self._wanted[-1 - back] for back in range(min(6, len(self._wanted)))]
            threading.Thread(
                target=self._read, args=(self._source, keys), name="ttis-pictures"
            ).start()

    def _read(self, source: tuple[Slide, Result], keys: list[_Key]) -> None:
        pictures = {}
        for key in keys:
            try:
                pictures[key] = patch_image(source[0], source[1], *key)
            except InputError:  # the canvas names the damage
                pictures[key] = np.full((key[1], key[1], 3), GLASS // 2, np.uint8)
        self._post(partial(self._keep, source, pictures))

    def _keep(self, source: tuple[Slide, Result], pictures: dict[_Key, Pixels]) -> None:
        self.busy = False
        if source is self._source:
            self._cache.update((key, pixmap_of(pixels)) for key, pixels in pictures.items())
            self._wanted = deque((key for key in self._wanted if key not in pictures), _WAITING)
            while len(self._cache) > _KEPT:
                self._cache.popitem(last=False)
        self._read_next()
        self.loaded.emit()
