"""The embedding map: a dot for each patch, in the overlay's colours."""

import numpy as np

from napari_ttis.core.arrays import Floats, Ints, Pixels
from napari_ttis.core.records.result import Result
from napari_ttis.overlay.colourings import PatchMap
from napari_ttis.overlay.raster import packed, paint
from napari_ttis.palettes import INK, VIEW_COLOURS, WHITE

PLAIN = (185, 185, 192)
_MARGIN = 6
_FADE = 0.82


def fitted(points: Floats, size: tuple[float, float], margin: float = _MARGIN) -> Floats:
    """The points in the pixels of a picture of this width and height."""
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    shares = np.divide(points - low, span, out=np.full(points.shape, 0.5), where=span > 0)
    return margin + shares * (np.array(size) - 2 * margin - 1)


def scatter(
    result: Result,
    places: Floats,
    size: tuple[int, int],
    patch_map: PatchMap | None,
    views: tuple[str, ...],
    picked: Ints | None,
) -> Pixels:
    """RGBA pixels. Kept or coloured patches are larger and on top; excluded ones are left out."""
    colours = np.full((len(places), 3), PLAIN, np.uint8)
    votes = np.zeros(len(places), np.int64)
    for name in views:
        rows = result.views[name].indices
        votes[rows] += 1
        if patch_map is None:
            # The slide splits a patch among its views, for which a dot is too small.
            takes = rows[rows % votes[rows] == 0]
            colours[takes] = VIEW_COLOURS[name]
    if patch_map is not None:
        # A faint colour fades to grey, not to the white behind it.
        own = 1.0 if patch_map.strengths is None else np.sqrt(patch_map.strengths)[:, None]
        colours[patch_map.rows] = own * patch_map.colours + (1 - own) * np.array(PLAIN)
        if patch_map.strengths is not None:
            votes[:] = 0
            votes[patch_map.rows] = 1
    elif len(views) > 1:
        colours[votes == len(views)] = INK

    # In file order, one end of the slide would cover the other.
    order = np.random.default_rng(0).permutation(np.flatnonzero(result.clusters >= 0))
    in_front = np.ones(len(places), bool)
    if picked is not None:
        in_front = np.isin(np.arange(len(places)), picked)
        colours[~in_front] = 255 * _FADE + (1 - _FADE) * colours[~in_front]
    order = order[np.argsort(2 * in_front[order] + (votes[order] > 0), kind="stable")]

    small = 1 if len(order) > 20_000 else 2 if len(order) > 2000 else 4
    sides = np.where(votes[order] > 0, small + 2, small)[:, None]
    if picked is not None:
        sides[in_front[order]] += 1
    return dots(places[order], colours[order], sides, size)


def dots(places: Floats, colours: Pixels, sides: Ints, size: tuple[int, int]) -> Pixels:
    """Squares on white, the last on top. `sides` is a column."""
    corners = np.round(places - sides / 2).astype(np.int64)
    canvas = np.full(size[::-1], packed(WHITE)[0])
    paint(canvas, np.hstack([corners, corners + sides]), packed(colours))
    return canvas.view(np.uint8).reshape(*canvas.shape, 4)
