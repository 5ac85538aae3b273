"""The geometry of a pyramid, and of a grid of tiles."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from napari_ttis.core.arrays import Pixels

Size = tuple[int, int]
"""Width and height."""

# Files state a pixel's size to as few as three digits.
_STATED_PRECISION = 0.01


class Level(NamedTuple):
    width: int
    height: int
    downsample_x: float
    downsample_y: float


def levels_of(
    sizes: Sequence[Size], spacings: Sequence[tuple[float, float]], tile: Size | None = None
) -> list[Level]:
    """Work out the levels' downsamples, up to the first level that cannot be placed.

    `spacings` are each level's pixel width and height in any one unit, or NaN if the file does not
    state them. `tile` is what the levels may be padded to a multiple of; the padding is cut off.
    """
    levels = [Level(*sizes[0], 1, 1)]
    for size, spacing in zip(sizes[1:], spacings[1:], strict=True):
        x, y = (
            own / base if 0 < base < math.inf and own < math.inf else math.nan
            for own, base in zip(spacing, spacings[0], strict=True)
        )
        if (factors := _downsample(size, (x, y), sizes[0], levels[-1], tile)) is None:
            break
        width, height = (
            min(side, math.ceil(round(full / factor, 6)))
            for side, full, factor in zip(size, sizes[0], factors, strict=True)
        )
        levels.append(Level(width, height, *factors))
    return levels


def _downsample(
    size: Size, stated: tuple[float, float], base: Size, finer: Level, tile: Size | None
) -> tuple[float, float] | None:
    """A level's downsample in x and y, or None if it cannot be placed.

    Scanners reduce by a whole factor, and then round the size or pad it to whole tiles.

    The plain ratio of sizes would stretch such a level, and patches would drift off their tissue
    towards the bottom right.
    """

    def surplus(of: Sequence[float], factors: Sequence[float]) -> list[float]:
        return [side - full / f for side, full, f in zip(size, of, factors, strict=True)]

    def fits(of: Sequence[float], factors: Sequence[float]) -> bool:
        return all(abs(pixels) <= 1 for pixels in surplus(of, factors))

    step = round(max(finer[:2]) / max(size))
    is_whole = step > 1 and fits(finer[:2], (step, step))
    whole = finer.downsample_x * step, finer.downsample_y * step
    ratio = base[0] / size[0], base[1] / size[1]
    may_be_padded = tile is not None and size[0] % tile[0] == size[1] % tile[1] == 0
    # Some writers repeat level 0's spacing, or assume steps of two whatever the sizes are.
    most_cropped = max(tile) if tile and may_be_padded else 1 + _STATED_PRECISION * max(size)
    is_stated = (
        all(factor > finer.downsample_x * (1 + _STATED_PRECISION) for factor in stated)
        and min(surplus(base, stated)) > -most_cropped
    )
    if is_whole and not (is_stated and may_be_padded):
        return whole
    if is_stated and fits(base, stated) and not may_be_padded:
        return ratio
    if is_stated:
        x, y = (round(f) if abs(f - round(f)) < _STATED_PRECISION * f else f for f in stated)
        return x, y
    if tile is not None and may_be_padded:
        padded = [
            (factor, factor)
            for factor in (2**power for power in range(1, 24))
            if factor > finer.downsample_x
            and all(-1 < n < t for n, t in zip(surplus(base, (factor, factor)), tile, strict=True))
        ]
        return padded[0] if len(padded) == 1 else None
    return ratio if tile is None or is_reduction(size, base) else None


def is_reduction(size: Size, of: Size) -> bool:
    """Whether `size` is smaller, and has the same shape but for rounding."""
    return 0 < max(size) < max(of) and abs(size[0] * of[1] - size[1] * of[0]) <= 2 * max(of)


def spread_tiles(size: Size, tile: Size) -> list[tuple[int, int]]:
    """The corners of a few tiles from all over a level, to judge it by."""
    xs, ys = (
        sorted({side * eighth // 8 // step * step for eighth in (0, 2, 4, 6, 7)})
        for side, step in zip(size, tile, strict=True)
    )
    return list(product(xs, ys))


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
