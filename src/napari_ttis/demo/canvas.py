"""A canvas on which everything, from a nucleus to a fibre, is a soft-edged ellipse."""

import numba
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from napari_ttis.demo.geometry import CELL, HEIGHT, WIDTH, Array, headings, noise

Colour = tuple[int, int, int]
GLASS = (247, 246, 248)


class Canvas:
    """An image to paint tissue on: `dab` on it, then `scan` the result."""

    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.pixels = np.tile(np.array(GLASS * WIDTH, np.uint8), HEIGHT).reshape(HEIGHT, WIDTH, 3)

    def dab(
        self,
        points: Array,
        colour: Colour,
        length: float | Array,
        width: float | Array,
        direction: Array | None = None,
        *,
        opacity: float = 1.0,
        vary: float = 0.15,
    ) -> None:
        """Paint an ellipse with these half-axes at each point; `vary` spreads size and stain."""
        count = points.size
        turn = headings(self.rng, count) if direction is None else direction.ravel()
        longer, wider, stain = np.exp(vary * self.rng.standard_normal((3, count)))
        # Stain absorbs light, so more of it raises the transmitted share to a power.
        colours = GLASS * np.divide(colour, GLASS) ** stain[:, None]
        lengths, widths = np.ravel(length) * longer, np.ravel(width) * wider
        _ellipses(self.pixels, points.ravel(), turn + 0j, lengths, widths, colours, opacity)

    def scan(self, tissue: Array) -> Array:
        """The RGB image, slightly warped and unevenly stained, so that no shape stays perfect."""
        # The tables' sides share no large factor, so their sum never visibly repeats.
        fine, broad = (
            np.stack([gain * noise(self.rng, size, (side, side)) for size, gain in layers], -1)
            for side, layers in (
                (512, [(3.5, 0.8), (3.5, 0.8), (0.7, 0.10)]),
                (875, [(16, 2.6), (16, 2.6), (3, 0.035)]),
            )
        )
        stain = 1 + 0.04 * noise(self.rng, 30) + 0.025 * noise(self.rng, 6)
        stain *= ndimage.maximum_filter(tissue, 11)
        scanned = self.pixels.copy()
        _resample(self.pixels, fine, broad, stain, scanned)
        return scanned


@numba.njit(nogil=True, fastmath=True, error_model="numpy")
def _ellipses(
    pixels: Array,
    points: Array,
    directions: Array,
    lengths: Array,
    widths: Array,
    colours: Array,
    opacity: float,
) -> None:
    for i in range(len(points)):
        x, y = points[i].real, points[i].imag
        cos, sin = directions[i].real, directions[i].imag
        along, across = 1 / (lengths[i] + 0.5) ** 2, 1 / (widths[i] + 0.5) ** 2
        # Inside the ellipse, a dx² + 2 b dx dy + c dy² < 1.
        a = along * cos * cos + across * sin * sin + 1e-12
        b = (along - across) * cos * sin
        c = along * sin * sin + across * cos * cos
        reach, sharpness = np.sqrt(a / (along * across)), 0.7 * (widths[i] + 0.5)
        red, green, blue = colours[i, 0], colours[i, 1], colours[i, 2]
        for row in range(max(0, int(y - reach) + 1), min(HEIGHT, int(y + reach) + 1)):
            dy = row - y
            middle, half = x - b * dy / a, np.sqrt(max(0.0, (b * b - a * c) * dy * dy + a)) / a
            for column in range(max(0, int(middle - half) + 1), min(WIDTH, int(middle + half) + 1)):
                dx = column - x
                inside = 1 - (a * dx * dx + 2 * b * dx * dy + c * dy * dy)
                cover = opacity * min(1.0, inside * sharpness)
                r, s = np.uint32(row), np.uint32(column)  # Unsigned indices skip a sign check.
                pixels[r, s, 0] += cover * (red - pixels[r, s, 0]) + 0.5
                pixels[r, s, 1] += cover * (green - pixels[r, s, 1]) + 0.5
                pixels[r, s, 2] += cover * (blue - pixels[r, s, 2]) + 0.5


@numba.njit(nogil=True, fastmath=True, error_model="numpy")
def _resample(pixels: Array, fine: Array, broad: Array, stain: Array, scanned: Array) -> None:
    for row in range(HEIGHT):
        fine_row, broad_row = fine[row % 512], broad[row % 875]
        for column in range(WIDTH):
            if stain[row // CELL, column // CELL] == 0:
                continue
            i, j = np.uint32(column % 512), np.uint32(column % 875)
            x = min(max(column + fine_row[i, 0] + broad_row[j, 0], 0.0), WIDTH - 2.0)
            y = min(max(row + fine_row[i, 1] + broad_row[j, 1], 0.0), HEIGHT - 2.0)
            left, top = np.uint32(x), np.uint32(y)
            dx, dy = x - left, y - top
            gain = stain[row // CELL, column // CELL] + fine_row[i, 2] + broad_row[j, 2]
            for k in range(3):
                upper = pixels[top, left, k] * (1 - dx) + pixels[top, left + 1, k] * dx
                lower = pixels[top + 1, left, k] * (1 - dx) + pixels[top + 1, left + 1, k] * dx
                absorbed = GLASS[k] - upper * (1 - dy) - lower * dy
                scanned[row, column, k] = min(max(GLASS[k] + 0.5 - gain * absorbed, 0.0), 255.0)
