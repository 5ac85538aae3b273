"""The sampling panel: each view's picks in one sub-cluster, on the slide and as pictures."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_ttis.analysis.embedding_space import projection
from napari_ttis.analysis.selections import picks_in
from napari_ttis.core.arrays import Floats, Ints, Pixels
from napari_ttis.core.records.geometry import bounding_box
from napari_ttis.core.words import counted
from napari_ttis.figures.crops import Crop, tissue_pixels
from napari_ttis.figures.framing import Box, Extent
from napari_ttis.figures.insets import LABEL_RADIUS, draw_labels, labels_on
from napari_ttis.figures.legends import Cell
from napari_ttis.figures.page import GAP, RULE, Block, Page, Picture
from napari_ttis.figures.panels import subcluster_of
from napari_ttis.figures.sheets import draw_patch_size, patch_pixels
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.legends import Label, placed
from napari_ttis.overlay.painter import Painter
from napari_ttis.overlay.scatter import PLAIN, fitted
from napari_ttis.palettes import VIEW_COLOURS, Colour
from napari_ttis.wording.captions import VIEW_STARTS
from napari_ttis.wording.tissue_types import type_of

_SIDE, _BETWEEN, _DOT = 26.0, 0.8, 0.7
_MOST_PICKS = 6


def sampling(subject: Subject, panel: str, width: float) -> Cell:
    """A row for each view: the slide, the embedding map if there are embeddings, and the picks."""
    result, side = subject.result, min(_SIDE, width / 4)
    subcluster = subcluster_of(panel, result)
    members = np.flatnonzero(result.clustered.subclusters == subcluster)
    points, every_pick = _points_of(subject, subcluster), picks_in(result, subcluster)
    start = (side + GAP / 2) * (1 if points is None else 2)
    count = min(_MOST_PICKS, int((width - start) / 12), max(map(len, every_pick.values())))
    picks = {name: rows[:count] for name, rows in every_pick.items()}
    pitch = min(side + _BETWEEN, (width - start + _BETWEEN) / max(count, 1))
    assert result.patch_size is not None
    assert result.coords is not None
    near, far = bounding_box(result.coords[members], result.patch_size)
    reach = float((far - near).max() / 2 + 1.5 * result.patch_size)
    x, y = ((near + far) / 2).tolist()
    square = Box(x, y, 0, 0).grown(reach)
    crop = Crop.fitted(Extent(square, square), side, side)

    def draw(page: Page, left: float, top: float) -> float:
        for name, rows in picks.items():
            colour = VIEW_COLOURS[name]
            top = (
                page.write(
                    left, top, f"The {name} view starts at {VIEW_STARTS[name]}.", width=width
                )
                + 0.3
            )
            box = Box(left, top, crop.width, crop.height)
            labels = [Label(row, str(n), colour, True) for n, row in enumerate(rows.tolist(), 1)]
            page.add(
                Picture(box, partial(_tissue, subject, crop, members, name, rows)),
                Block(box, edge=RULE),
            )
            draw_labels(page, box, labels_on(result, crop, labels))
            if points is not None:
                _draw_map(
                    page, box.moved(side + GAP / 2, 0), points, members.searchsorted(rows), colour
                )
            for place, label in enumerate(labels):
                own = Box(left + start + place * pitch, top, pitch - _BETWEEN, pitch - _BETWEEN)
                page.add(
                    Picture(own, partial(patch_pixels, subject, label.row)),
                    Block(own, edge=colour, line=0.3),
                )
                draw_labels(page, own, [(label, np.full(2, LABEL_RADIUS + 0.3))])
            top = box.bottom + 1
        return draw_patch_size(page, left, left + width, top, result, pitch - _BETWEEN)

    where = (
        "on the slide"
        if points is None
        else "on the slide, along the sub-cluster's two principal axes in embedding space,"
    )
    named = f"sub-cluster {subcluster}"
    if tissue := type_of(result, members):
        named += f" ({tissue})"
    description = (
        f"Each view's first picks among the {counted(len(members), 'patch')} of {named}, numbered "
        f"in order, {where} and as pictures. After its start, each pick is the patch least like "
        "those before it"
    )
    return Cell(f"Farthest-point sampling in {named}", description, draw)


def _points_of(subject: Subject, subcluster: int) -> Floats | None:
    result = subject.result
    if (features := subject.features) is None:
        return None
    return projection(features[result.clustered.subclusters == subcluster])


def _tissue(
    subject: Subject, crop: Crop, members: Ints, view: str, rows: Ints, *size: Any
) -> Pixels:
    result = subject.result
    assert result.patch_size is not None
    alone = replace(result, views={view: replace(result.views[view], indices=rows)})
    painter = Painter(alone, None, (view,), starts=False, opacity=0, picked=members, outlined=True)
    return crop.overlaid(tissue_pixels(subject, crop, *size), painter, size[2], result.patch_size)


def _draw_map(page: Page, box: Box, points: Floats, picks: Ints, colour: Colour) -> None:
    places = fitted(points, (box.width + 1, box.height + 1), LABEL_RADIUS + 0.5)
    for x, y in places.tolist():
        page.add(Block(Box(box.left + x, box.top + y, 0, 0).grown(_DOT / 2), PLAIN))
    for x, y in places[picks].tolist():
        page.add(Block(Box(box.left + x, box.top + y, 0, 0).grown(_DOT), colour))
    numbered = [
        (Label(pick, str(step), colour), places[[pick, pick]])
        for step, pick in enumerate(picks.tolist(), start=1)
    ]
    draw_labels(page, box, placed(numbered, np.array(box[2:]), LABEL_RADIUS))
    page.add(Block(box, edge=RULE))
