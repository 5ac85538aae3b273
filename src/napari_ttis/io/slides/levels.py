"""The geometry of a pyramid, and of a grid of tiles."""

from collections.abc import Callable
from itertools import pairwise, product
from typing import NamedTuple

from napari_ttis.core.arrays import Pixels

Size = tuple[int, int]
"""Width and height."""


class Level(NamedTuple):
    width: int
    height: int
    downsample_x: float
    downsample_y: float


def levels_of(sizes: list[Size]) -> list[Level]:
    """Work out the levels' downsamples from their sizes.

    Scanners reduce by a whole factor and round the size. The plain ratio of sizes would stretch
    such a level, and patches would drift off their tissue towards the bottom right.
    """
    levels = [Level(*sizes[0], 1, 1)]
    for finer, size in pairwise(sizes):
        factor, last = round(max(finer) / max(size)), levels[-1]
        if all(abs(before / factor - now) <= 1 for before, now in zip(finer, size, strict=True)):
            levels.append(Level(*size, last.downsample_x * factor, last.downsample_y * factor))
        else:
            levels.append(Level(*size, sizes[0][0] / size[0], sizes[0][1] / size[1]))
    return levels


def is_reduction(size: Size, of: Size) -> bool:
    """Whether `size` is smaller, and has the same shape but for rounding."""
    return 0 < max(size) < max(of) and abs(size[0] * of[1] - size[1] * of[0]) <= 2 * max(of)


def paste_tiles(
    tile_at: Callable[[int, int], Pixels | None], tile: Size, left: int, top: int, out: Pixels
) -> None:
    """Fill `out` from the tiles under it. `tile_at` takes a tile's corner, and may have none."""
    (wide, tall), bottom, right = tile, top + out.shape[0], left + out.shape[1]
    for y, x in product(
        range(top - top % tall, bottom, tall), range(left - left % wide, right, wide)
    ):
        if (pixels := tile_at(x, y)) is not None:
            part = pixels[max(0, top - y) : bottom - y, max(0, left - x) : right - x]
            row, column = max(0, y - top), max(0, x - left)
            out[row : row + part.shape[0], column : column + part.shape[1]] = part
