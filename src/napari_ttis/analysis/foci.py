"""Whether the views kept a patch of each annotated focus, and how likely that is by chance."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_ttis.core.arrays import Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.records.result import Result
from napari_ttis.io.annotations import Annotations

# Patches are shrunk by this many pixels, so that sharing an edge is no overlap.
_HAIR = 1e-6


class Focus(NamedTuple):
    """A connected region of one label."""

    label: str
    geometry: Any
    """A shapely Polygon or MultiPolygon, in level-0 pixels."""
    diameter: float
    """The largest distance between two of its points, in level-0 pixels."""
    diameter_mm: float | None
    rows: Ints
    """The patches that overlap it, ascending, excluded ones too. Empty if it was never tiled."""
    kept_by: tuple[str, ...]
    """The views that kept at least one of `rows`."""
    chance: float
    """That as many patches as a view keeps, drawn at random, include one of `rows`."""


def foci(annotations: Annotations, result: Result) -> list[Focus]:
    """Every focus, the widest first."""
    coords, side = result.coords, result.patch_size
    if coords is None or side is None or result.unit != "px":
        raise InputError(
            f"{annotations.path.name} is in level-0 pixels, but where the patches of "
            f"{result.slide_id} lie in pixels is unknown. Run it with positions, a patch size "
            "and, if they are in µm, the slide."
        )
    by_x = np.argsort(coords[:, 0], kind="stable")
    xs, ys = coords[by_x].T.astype(np.float64, order="C")
    kept = {
        name: np.bincount(view.indices, minlength=len(coords)) > 0
        for name, view in result.views.items()
    }
    was_there, budget, mpp = result.sampled_from, result.budget, result.mpp
    patches = int(was_there.sum())

    found: list[Focus] = []
    shapes = list(_connected(annotations))
    for label, shape in shapes:
        report(len(found) / len(shapes))
        left, top, right, bottom = shape.bounds
        first, last = np.searchsorted(xs, (left - side, right))
        near = first + np.flatnonzero((ys[first:last] > top - side) & (ys[first:last] < bottom))
        x, y = xs[near], ys[near]
        boxes = shapely.box(x + _HAIR, y + _HAIR, x + side - _HAIR, y + side - _HAIR)
        shapely.prepare(shape)
        rows = np.sort(by_x[near[shapely.intersects(shape, boxes)]])
        width = _diameter(shape)
        found.append(
            Focus(
                label,
                shape,
                width,
                width * mpp / 1000 if mpp else None,
                rows,
                tuple(name for name, is_kept in kept.items() if is_kept[rows].any()),
                _chance(patches, budget, int(np.count_nonzero(result.clusters[rows] >= 0))),
            )
        )
    return sorted(found, key=lambda focus: -focus.diameter)


def rows_within(result: Result, region: Any) -> Ints:
    """The patches whose middle lies in a level-0 geometry, or else those that it touches."""
    if result.coords is None or result.patch_size is None:
        return np.array([], np.int64)
    near, far = result.coords.T, (result.coords + result.patch_size).T
    inside = shapely.contains_xy(region, *(near + far) / 2)
    if not inside.any():
        inside = shapely.intersects(region, shapely.box(*near, *far))
    return np.flatnonzero(inside)


def _connected(annotations: Annotations) -> Iterator[tuple[str, Any]]:
    """Join the parts of each label that overlap or touch, if only at a corner."""
    labelled = defaultdict(list)
    for label, geometry in annotations.regions:
        labelled[label].append(geometry)
    for label, geometries in labelled.items():
        parts = shapely.get_parts(geometries)
        pairs = shapely.STRtree(parts).query(parts, "intersects")
        graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (len(parts),) * 2)
        _, ids = connected_components(graph, directed=False)
        for members in np.split(parts[np.argsort(ids)], np.bincount(ids).cumsum()[:-1]):
            yield label, shapely.union_all(members)


def _diameter(shape: Any) -> float:
    """By rotating calipers: the ends of the diameter face each other across the convex hull."""
    hull = shapely.get_coordinates(shapely.orient_polygons(shape.convex_hull))
    dx, dy = np.diff(hull, axis=0).T
    headings = np.unwrap(np.arctan2(dy, dx))
    facing = np.searchsorted(np.concatenate([headings, headings + 2 * np.pi]), headings + np.pi)
    # With its neighbours, because rounding decides between parallel edges.
    opposite = hull[(facing + np.array([[-1], [0], [1]])) % len(headings)]
    return float(np.linalg.norm([opposite - hull[:-1], opposite - hull[1:]], axis=-1).max())


def _chance(patches: int, drawn: int, hits: int) -> float:
    """One minus the hypergeometric probability of drawing none of the hits."""
    if hits > patches - drawn:
        return 1.0
    return abs(float(np.expm1(np.log1p(-drawn / (patches - np.arange(hits))).sum())))
