"""Pictures of patches, read off the main thread."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.galleries import patch_image
from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.result import Result
from napari_ttis.gui.kit.jobs import MainThread
from napari_ttis.gui.kit.labels import draw_label, label_radius
from napari_ttis.gui.kit.widgets import pixmap_of, row_in, set_tip
from napari_ttis.io.slides.base import GLASS, Slide
from napari_ttis.overlay.legends import Label
from napari_ttis.palettes import INK, Colour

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


class PatchPicture(QWidget):
    clicked = Signal(int)

    def __init__(self, pictures: PictureCache, side: int, margin: float, colour: Colour) -> None:
        super().__init__()
        self._pictures, self._margin, self.colour = pictures, margin, colour
        self.row: int | None = None
        self.number = ""
        self.setFixedSize(side, side)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        pictures.loaded.connect(self.update)

    def show_row(self, row: int | None, number: str = "") -> None:
        self.row, self.number = row, number
        self.setVisible(row is not None)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.row is None:
            return
        side, painter = self.width(), QPainter(self)
        picture = self._pictures.get(self.row, round(side * self.devicePixelRatioF()), self._margin)
        if picture is None:
            painter.fillRect(self.rect(), QColor(128, 128, 128, 60))
        else:
            painter.drawPixmap(self.rect(), picture)
        inset = max(1, side * self._margin / (1 + 2 * self._margin))
        painter.setPen(QPen(QColor(*self.colour), 2))
        painter.drawRect(QRectF(self.rect()).adjusted(inset, inset, -inset, -inset))
        if self.number:
            corner = label_radius(self.fontMetrics()) + 1
            draw_label(painter, (corner, corner), Label(self.row, self.number, self.colour))
        painter.end()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.row is not None:
            self.clicked.emit(self.row)


class PictureRow(QWidget):
    """Shows a few patches side by side, in one colour of frame."""

    def __init__(
        self, pictures: PictureCache, count: int, side: int, visit: Callable[[int], object]
    ) -> None:
        super().__init__()
        self.pictures = [PatchPicture(pictures, side, 0, INK) for _ in range(count)]
        for picture in self.pictures:
            picture.clicked.connect(visit)
        row_in(self, *self.pictures, gap=3).addStretch()

    def show_rows(self, shown: Sequence[tuple[int, str, str]], colour: Colour) -> None:
        """Show patches, each given by its row, the number on its picture, and its tooltip."""
        self.setVisible(bool(shown))
        for place, picture in enumerate(self.pictures):
            row, number, tip = shown[place] if place < len(shown) else (None, "", "")
            picture.colour = colour
            picture.show_row(row, number)
            set_tip(picture, tip)
