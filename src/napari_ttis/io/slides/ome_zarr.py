"""OME-Zarr images, in zarr format 2 or 3."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.io.kinds import ome_attributes
from napari_ttis.io.slides.base import Slide, is_label_name
from napari_ttis.io.slides.levels import levels_of
from napari_ttis.io.slides.scale import microns, stated_mpp
from napari_ttis.io.slides.tiled import TiledSlide, chosen_planes

# Each call into zarr is slow, so small chunks are read several at a time.
_LEAST_TILE_SIDE = 512


def read_ome_zarr(path: Path) -> Slide:
    # bioformats2raw puts each of a scanner's images in a numbered group, the label too.
    groups = [path] if "multiscales" in ome_attributes(path) else sorted(path.glob("[0-9]*"))
    scans = [
        (image, [_ZarrLevel(path, group, image, each["path"]) for each in image["datasets"]])
        for group in groups
        for image in ome_attributes(group).get("multiscales", [])[:1]
        if not is_label_name(image.get("name"))
    ]
    if not scans:
        raise InputError(f"{path} holds no scan. Choose the OME-Zarr folder of one slide.")
    image, levels = max(scans, key=lambda scan: math.prod(scan[1][0].size))
    first, scales = levels[0], [_scale(image, dataset) for dataset in image["datasets"]]
    units = {axis["name"].upper(): axis.get("unit") for axis in _axes(image)}
    mpp = stated_mpp(*map(microns, scales[0], (units["X"], units["Y"])))
    return TiledSlide(path, mpp, levels, levels_of([lv.size for lv in levels], scales, first.chunk))


class _ZarrLevel:
    def __init__(self, path: Path, group: Path, image: dict[str, Any], name: str) -> None:
        import zarr

        store = zarr.storage.LocalStore(group, read_only=True)
        self._array = array = zarr.open_array(store, path=name, mode="r")
        if array.dtype.kind not in "buif":
            raise ValueError("its pixels are not stored as plain numbers")
        self._axes = [axis["name"].upper() for axis in _axes(image)]
        lengths = dict(zip(self._axes, array.shape, strict=True))
        chunks = dict(zip(self._axes, array.chunks, strict=True))
        wide, tall = (math.ceil(_LEAST_TILE_SIDE / chunks[a]) * chunks[a] for a in "XY")
        self.size, self.tile = (lengths.pop("X"), lengths.pop("Y")), (wide, tall)
        self.chunk, self.dtype = (chunks["X"], chunks["Y"]), array.dtype
        self._planes = chosen_planes(path, lengths)

    def decode(self, x: int, y: int) -> Array:
        wanted = self._planes | {"X": slice(x, x + self.tile[0]), "Y": slice(y, y + self.tile[1])}
        samples = self._array[tuple(wanted[axis] for axis in self._axes)]
        kept = [axis for axis in self._axes if isinstance(wanted[axis], slice)]
        samples = np.atleast_3d(samples.transpose([kept.index(a) for a in "YXC" if a in kept]))
        # Stacking interleaves the colours several times faster than a strided copy does.
        return np.stack(np.unstack(samples, axis=2), axis=2)

    def colour_profile(self) -> None:
        return None

    def compressed_tiles(self) -> None:
        return None


def _axes(image: dict[str, Any]) -> list[dict[str, str]]:
    """The image's axes. Version 0.3 lists only names, and earlier ones have a fixed five."""
    axes = [{"name": a} if isinstance(a, str) else a for a in image.get("axes", "tczyx")]
    return [axis | {"name": "c"} if axis.get("type") == "channel" else axis for axis in axes]


def _scale(image: dict[str, Any], dataset: dict[str, Any]) -> tuple[float, float]:
    """A level's pixel width and height in the axes' units, or NaN."""
    steps = [
        step["scale"]
        for owner in (image, dataset)
        for step in owner.get("coordinateTransformations", [])
        if "scale" in step
    ]
    if not steps:
        return math.nan, math.nan
    names = [axis["name"].upper() for axis in _axes(image)]
    sizes = dict(zip(names, np.prod(steps, axis=0).tolist(), strict=True))
    return sizes["X"], sizes["Y"]
