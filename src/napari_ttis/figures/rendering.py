"""Turning a page into a file, with matplotlib."""

import math
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import patches, text
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Bbox, Transform, TransformedBbox
from PIL import Image, PngImagePlugin

from napari_ttis import __version__
from napari_ttis.core.arrays import Pixels
from napari_ttis.core.progress import report
from napari_ttis.figures.lettering import MM_PER_INCH, MM_PER_POINT
from napari_ttis.figures.page import Area, Block, Outline, Page, Picture, Text
from napari_ttis.io.overwriting import replacing
from napari_ttis.palettes import Colour, as_hex

_MAKER = f"napari-ttis {__version__}"
# matplotlib takes these from its global settings alone, where the user may have put others.
_SETTINGS: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "path.effects": [],
    "path.sketch": None,
    "pdf.fonttype": 42,
    "pdf.use14corefonts": False,
    "savefig.bbox": None,
    "savefig.facecolor": "white",
    "savefig.transparent": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "napari-ttis",
    "svg.image_inline": True,
    "text.hinting": "no_hinting",
    "text.parse_math": False,
    "text.usetex": False,
}
_NOTEBOOK_DPI = 150
_lock = threading.RLock()


@contextmanager
def matplotlib_context() -> Iterator[None]:
    """Use matplotlib with our settings, in one thread at a time, since it is not thread-safe."""
    with _lock, matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # figures say it once, plainly
        yield


def pixel_size(page: Page, dpi: float) -> tuple[int, int]:
    return round(page.width * dpi / MM_PER_INCH), round(page.height * dpi / MM_PER_INCH)


def rasterised(page: Page, dpi: float) -> Image.Image:
    columns, rows = pixel_size(page, dpi)
    # matplotlib rounds the size down.
    figure = as_matplotlib(page, dpi, ((columns + 1e-6) / dpi, (rows + 1e-6) / dpi))
    with matplotlib_context():
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    return Image.frombuffer("RGBA", size, pixels).convert("RGB")


def save_page(page: Page, path: Path, kind: str, dpi: int, caption: str) -> None:
    """Save with the caption as metadata, but no date, so that the file can be remade exactly."""
    if kind == "png":
        info = PngImagePlugin.PngInfo()
        info.add_text("Software", _MAKER)
        info.add_text("Description", caption)
        rasterised(page, dpi).save(path, kind, dpi=(dpi, dpi), pnginfo=info, compress_level=4)
    elif kind == "tiff":
        tags = {"software": _MAKER, "description": caption.encode()}
        rasterised(page, dpi).save(path, kind, dpi=(dpi, dpi), compression="tiff_lzw", **tags)
    else:
        about, date = ("Subject", "CreationDate") if kind == "pdf" else ("Description", "Date")
        metadata = {"Creator": _MAKER, about: caption, date: None}
        figure = as_matplotlib(page, dpi, (page.width / MM_PER_INCH, page.height / MM_PER_INCH))
        with path.open("wb") as file:
            figure.savefig(file, format=kind, dpi=dpi, metadata=metadata)


class PageFigure(Figure):
    """It saves with our settings, and shows in a notebook without pyplot."""

    caption = ""
    inputs: Sequence[Path] = ()

    def savefig(self, fname: Any, *, overwrite: bool = False, **options: Any) -> None:
        """Save as matplotlib does, but replace only an earlier figure unless `overwrite` is set."""
        files = [Path(fname)] if isinstance(fname, str | os.PathLike) else []
        with matplotlib_context():
            if files and not files[0].suffix and options.get("format") is None:
                files = [Path(f"{fname}.{matplotlib.rcParams['savefig.format']}")]  # as it will do
            with replacing(*files, by="figure", inputs=self.inputs, overwrite=overwrite):
                options.setdefault("dpi", "figure")
                super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png", dpi=_NOTEBOOK_DPI)
        return picture.getvalue()


def as_matplotlib(page: Page, dpi: float, inches: tuple[float, float]) -> PageFigure:
    pictures = {}
    for index, mark in enumerate(page.marks):
        if isinstance(mark, Picture):
            report(index / len(page.marks))
            pictures[index] = _Raster(mark, dpi)
    with matplotlib_context():
        figure = PageFigure(inches, dpi, facecolor="white", frameon=True)
        figure.set_layout_engine("none")
        to_inches = Affine2D().scale(1 / MM_PER_INCH, -1 / MM_PER_INCH).translate(0, inches[1])
        transform = to_inches + figure.dpi_scale_trans
        for index, mark in enumerate(page.marks):
            artist = pictures[index] if isinstance(mark, Picture) else _artist(mark, transform)
            artist.set(transform=transform, zorder=index)
            figure.add_artist(artist)
    return figure


class _Raster(Artist):
    """Pixels laid on the page's own, one for one. matplotlib's images would resample them."""

    def __init__(self, picture: Picture, dpi: float) -> None:
        super().__init__()
        self._picture = picture
        self._render(dpi)

    def _render(self, dpi: float) -> None:
        left, top, columns, rows = (round(mm * dpi / MM_PER_INCH) for mm in self._picture.box)
        columns, rows = max(1, columns), max(1, rows)
        self._pixels: Pixels = self._picture.pixels(columns, rows, dpi)
        self._corner, self._dpi = np.array([left, top + rows]) * MM_PER_INCH / dpi, dpi

    def get_window_extent(self, renderer: Any = None) -> Bbox:
        left, top, width, height = self._picture.box
        corners = self.get_transform().transform([(left, top + height), (left + width, top)])
        return Bbox(corners)

    def draw(self, renderer: RendererBase) -> None:
        # Whoever holds the figure may save it at another dpi.
        dpi = self.figure.dpi * renderer.get_image_magnification()
        if not math.isclose(dpi, self._dpi):
            self._render(dpi)
        opaque = np.full((*self._pixels.shape[:2], 4), 255, np.uint8)
        opaque[..., :3] = self._pixels[::-1]
        x, y = self.get_transform().transform(self._corner)
        if not renderer.option_scale_image():
            x, y = round(x), round(y)
        context = renderer.new_gc()
        renderer.draw_image(context, x, y, opaque)
        context.restore()


def _artist(mark: Text | Block | Outline | Area, transform: Transform) -> Artist:
    if isinstance(mark, Text):
        return text.Text(
            mark.x,
            mark.baseline,
            mark.text,
            color=_rgb(mark.colour),
            fontproperties=mark.style.font(),
            horizontalalignment=mark.align,
            verticalalignment="baseline",
        )
    if isinstance(mark, Block):
        return patches.Rectangle(
            mark.box[:2],
            *mark.box[2:],
            facecolor=_rgb(mark.fill),
            edgecolor=_rgb(mark.edge),
            linewidth=mark.line / MM_PER_POINT if mark.edge else 0,
            alpha=mark.opacity,
            antialiased=True,
            gid=mark.name,
        )
    if isinstance(mark, Area):
        return patches.Polygon(
            mark.points,
            facecolor=_rgb(mark.fill),
            edgecolor=_rgb(mark.edge),
            linewidth=mark.line / MM_PER_POINT if mark.edge else 0,
            antialiased=True,
        )
    dashes = [length / mark.width for length in mark.dashes]
    return LineCollection(
        mark.lines,
        colors=[_rgb(mark.colour)],
        linewidths=mark.width / MM_PER_POINT,
        linestyles=[(0, dashes)] if dashes else "solid",
        joinstyle="round",
        clip_box=TransformedBbox(Bbox.from_bounds(*mark.clip), transform),
    )


def _rgb(colour: Colour | None) -> str:
    return "none" if colour is None else as_hex(colour)
