"""GeoJSON as QuPath reads it: an annotation for each spatial cluster, and a tile for each patch."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_ttis import palettes
from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.records.columns import measurements
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.io.geojson import Feature, classification, feature, write_features

_EXCLUDED = classification("Excluded", palettes.EXCLUDED)
_BY_VOTES = [
    classification("Dropped", (200, 200, 200)),
    *(
        classification(f"Kept by {counted(views, 'view')}", colour)
        for views, colour in enumerate(palettes.AGREEMENT, 1)
    ),
]


def write_geojson(result: Result, path: Path, origin: tuple[int, int]) -> None:
    """Write positions less `origin`, which is recorded so that a reader can add it again."""
    if result.coords is None:
        raise InputError(
            f"The patches of {result.slide_id} have no positions, which GeoJSON needs. "
            "Export a .csv table instead."
        )
    if result.patch_size is None:
        raise InputError(
            f"The patch size of {result.slide_id} is unknown, and GeoJSON needs it. "
            "Run again with a patch size (--patch-size), or export a .csv table."
        )
    if result.unit != "px":
        raise InputError(
            f"The positions of {result.slide_id} are in {result.unit}, but QuPath needs pixels. "
            "Give the slide's folder (--slides DIR), or export a .csv table."
        )
    corners, size = result.coords - np.array(origin), result.patch_size
    features = chain(_clusters(result, corners, size), _tiles(result, corners, size))
    write_features(path, features, origin)


def _tiles(result: Result, corners: Array, size: float) -> Iterator[Feature]:
    for corner, values, own_class in zip(
        corners, measurements(result), _tile_classes(result), strict=True
    ):
        left, top = corner.tolist()
        right, bottom = left + size, top + size
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        yield feature(
            {"type": "Polygon", "coordinates": [ring]},
            objectType="tile",
            classification=_EXCLUDED if values["excluded"] else own_class,
            measurements={name: value for name, value in values.items() if value is not None},
        )


def _tile_classes(result: Result) -> list[dict[str, Any]]:
    """Class each patch by its tissue type, or without types by how many views kept it."""
    if (types := result.tissue_types) is None:
        return [_BY_VOTES[votes] for votes in result.votes.tolist()]
    # A measurement can hold no name, and QuPath colours it along a ramp, which suits only `views`.
    colours = palettes.type_colours(len(types.names.given))
    classes = {n: classification(types.names.title(n), colour) for n, colour in colours.items()}
    return [classes[number] for number in types.numbers.tolist()]


def _clusters(result: Result, corners: Array, size: float) -> Iterator[Feature]:
    colours = palettes.distinct_colours(result.clusters.max() + 1).tolist()
    for cluster in np.unique(result.clusters[result.clusters >= 0]).tolist():
        report(0.0)
        own = corners[result.clusters == cluster]
        name = f"Spatial cluster {cluster}"
        yield feature(
            shapely.geometry.mapping(_outline(own, size)),
            objectType="annotation",
            name=name,
            classification=classification(name, colours[cluster]),
            isLocked=True,
            measurements={"cluster": cluster, "patches": len(own)},
        )


def _outline(corners: Array, size: float) -> Any:
    """The union of the patches, without the hairline gaps that converted positions leave."""
    seam = min(1, size / 4)
    # Merging each row's runs first leaves far fewer boxes for the slow, general union.
    x, y = corners[np.lexsort(corners.T)].T
    breaks = np.flatnonzero((np.diff(y) != 0) | (np.diff(x) > size + seam))
    first, last = np.append(0, breaks + 1), np.append(breaks, len(x) - 1)
    far = size + seam
    runs = shapely.box(x[first] - seam, y[first] - seam, x[last] + far, y[last] + far)
    merged = shapely.union_all(runs).buffer(-seam, join_style="mitre")
    return shapely.orient_polygons(shapely.set_precision(merged, 0.001).simplify(0))
