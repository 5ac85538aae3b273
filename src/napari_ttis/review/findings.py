"""What a reviewer points at, as the data of an entry. Positions are level-0 (x, y)."""

import json
import math
from typing import Any

import numpy as np
import shapely

from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.records.result import Result
from napari_ttis.review.log import Entry

NO_VIEW = "no view"
TARGETS = ("patch", "sub-cluster", "spatial cluster")

# Patches are shrunk by this many pixels, so that sharing an edge is no overlap.
_EDGE = 0.01


def rows_of(result: Result, target: str, number: int) -> Ints:
    if target == "patch":
        return np.array([number])
    ids = result.subclusters if target == "sub-cluster" else result.clusters
    return np.flatnonzero(ids == number)


def patches_mark(result: Result, target: str, row: int) -> dict[str, Any]:
    """The patch in this row, or its cluster."""
    assert result.coords is not None
    assert result.patch_size is not None
    if result.clusters[row] < 0:
        target = "patch"  # an excluded patch has no cluster
    ids = {"sub-cluster": result.subclusters, "spatial cluster": result.clusters}
    number = int(ids[target][row]) if target in ids else int(row)
    rows = rows_of(result, target, number)
    corners = result.coords[rows]
    box = [corners.min(axis=0).tolist(), (corners.max(axis=0) + result.patch_size).tolist()]
    return {"target": target, "number": number, "box": box, **_kept(result, rows)}


def region_mark(result: Result, region: Any) -> dict[str, Any]:
    """A drawn shapely area, with the patches that overlap it."""
    region = shapely.set_precision(region, 0.125)  # exact in binary, so short in JSON
    box, rows = np.reshape(region.bounds, (2, 2)), np.zeros(0, np.int64)
    if result.coords is not None and result.patch_size is not None:
        near, far = result.coords + _EDGE, result.coords + result.patch_size - _EDGE
        rows = np.flatnonzero(((far > box[0]) & (near < box[1])).all(axis=1))
        shapely.prepare(region)
        rows = rows[shapely.intersects(region, shapely.box(*near[rows].T, *far[rows].T))]
    return {
        "target": "region",
        "outline": json.loads(shapely.to_geojson(region)),
        "box": box.tolist(),
        "origin": list(result.slide.origin) if result.slide else [0, 0],
        **_kept(result, rows),
    }


def ruler(ends: Array, mpp: float | None) -> dict[str, Any]:
    points = np.round(ends, 1)
    return {
        "points": points.tolist(),
        "box": [points.min(axis=0).tolist(), points.max(axis=0).tolist()],
        "length": math.dist(*points) * (mpp or 1),
        "unit": "µm" if mpp else "px",
    }


def title_of(entry: Entry) -> str:
    """What a mark, measurement or star is, in a few words."""
    data = entry.data
    if entry.kind == "star":
        return "Starred field"
    if entry.kind == "ruler":
        if data["unit"] == "µm" and data["length"] >= 1000:
            return f"Length {data['length'] / 1000:.2f} mm"
        return f"Length {data['length']:,.0f} {data['unit']}"
    return f"{data['target'].capitalize()} {data.get('number', '')}".strip()


def _kept(result: Result, rows: Ints) -> dict[str, Any]:
    """Stored with the mark, since the result may be recomputed before anyone counts."""
    rows = rows[result.clusters[rows] >= 0]
    kept = {name: int(np.isin(rows, view.indices).sum()) for name, view in result.views.items()}
    return {"patches": len(rows), "kept": kept | {NO_VIEW: int((result.votes[rows] == 0).sum())}}
