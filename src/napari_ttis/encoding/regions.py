"""Restrict a tiling to annotated regions, and find each slide's annotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely

from napari_ttis.case.loading import Case, load_case
from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.suffixes import is_annotations
from napari_ttis.core.words import listed
from napari_ttis.io.annotations import Annotations
from napari_ttis.io.files import existing_path
from napari_ttis.io.ids import IdIndex, folded, id_of
from napari_ttis.io.slides.base import Slide

_LEAST_INSIDE = 0.5


@dataclass(frozen=True, eq=False)
class Area:
    """The part of a slide that is to be tiled."""

    geometry: Any
    """The regions' union, with their holes, in level-0 pixels."""
    labels: tuple[str, ...]
    annotations: Annotations

    @classmethod
    def of(cls, annotations: Annotations, labels: Sequence[str] = ()) -> Self:
        """Join the regions that have one of these labels, or all if none is given."""
        wanted = set(map(folded, labels))
        regions = [r for r in annotations.regions if not wanted or folded(r.label) in wanted]
        if not regions:
            held = listed(sorted({region.label for region in annotations.regions})) or "none"
            raise InputError(
                f"{annotations.path.name} has no region labelled {' or '.join(labels) or 'at all'}"
                f", so nothing is tiled. Its labels are: {held}."
            )
        geometry = shapely.union_all([region.geometry for region in regions])
        shapely.prepare(geometry)
        return cls(geometry, tuple(sorted({region.label for region in regions})), annotations)

    def holds(self, coords: Array, side: int) -> Array:
        """Tell for each patch whether at least half of it lies inside."""
        bounds = np.hstack([coords, coords + side])
        boxes = shapely.box(*bounds.T)
        is_held = shapely.contains(self.geometry, boxes)
        for row in np.flatnonzero(shapely.intersects(self.geometry, boxes) & ~is_held):
            inside = shapely.clip_by_rect(self.geometry, *bounds[row])
            is_held[row] = inside.area >= _LEAST_INSIDE * side**2
        return is_held


class AnnotationFiles:
    """Pair slides with annotations: a folder's files by id, and a lone file with a lone slide."""

    def __init__(self, path: Path, slides: list[Path], labels: Sequence[str]) -> None:
        self._path, self._labels = existing_path(path, "annotations"), labels
        self._files: dict[str, list[Path]] = {id_of(slide): [] for slide in slides}
        if self._path.is_file() and len(slides) == 1:
            self._files[id_of(slides[0])].append(self._path)
            return
        index = IdIndex(self._files)
        files = sorted(self._path.glob("[!.]*")) if self._path.is_dir() else [self._path]
        for file in filter(is_annotations, files):
            if slide_id := index.find(file.name):
                self._files[slide_id].append(file)
        if not any(self._files.values()):
            raise InputError(
                f"{self._path} holds no annotations named after a slide, such as "
                f"{id_of(slides[0])}.geojson or .xml. Name the folder that does."
            )

    def area_on(self, slide: Slide) -> Area:
        """Read a slide's regions. One that has none is refused, and never tiled whole."""
        files = self._files[id_of(slide.path)]
        if not files:
            raise InputError(
                f"{self._path} holds no annotations of this slide, so it is not tiled."
            )
        if len(files) > 1:
            raise InputError(f"{listed(list(map(str, files)))} annotate one slide. Keep one there.")
        annotations = load_case(Case(), slide=slide, annotations=files[0]).annotations
        assert annotations is not None
        return Area.of(annotations, self._labels)
