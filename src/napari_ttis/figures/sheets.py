"""Rows of patches: a strip of each view's, and sheets by view or by cluster."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_ttis.analysis import galleries
from napari_ttis.core.arrays import Ints, Pixels
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.figures.framing import Box
from napari_ttis.figures.legends import Cell, draw_bar_in_line
from napari_ttis.figures.lettering import SMALL, width_of
from napari_ttis.figures.page import GAP, RULE, Block, Page, Picture
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.legends import scale_bar
from napari_ttis.palettes import VIEW_COLOURS, Colour, as_colours, distinct_colours
from napari_ttis.wording.captions import agreement_groups

_SIDE, _LEAST_SIDE, _BETWEEN, _TAB = 13.0, 7.0, 0.5, 1.1
_LEAST_ACROSS, _LEAST_COMPARED = 4, 9.0


class Group(NamedTuple):
    label: str
    colour: Colour
    rows: Ints


def strips(subject: Subject, width: float) -> Cell:
    """A strip of patches for each view. A column is one sub-cluster, to show how they differ."""
    result, side = subject.result, min(_SIDE, width / 8)
    groups = _by_view(result)
    across = _across(width - _indent(groups), side)
    varied = _varied_subclusters(result, across)
    for index, view in enumerate(result.views.values()):
        first, rest = view.starts[varied], groups[index].rows
        groups[index] = groups[index]._replace(
            rows=np.concatenate([first, rest[~np.isin(rest, first)]])
        )
    description = f"Each view's starting patch in {counted(len(varied), 'sub-cluster')}"
    if len(varied) > 1:
        description += ", one a column, picked to span the kinds of tissue"
    if len(varied) < min(across, len(groups[0].rows)):
        description += ", and then its next choices"
    draw = partial(_draw, subject, groups, width, side, 1, 1)
    return Cell("Patches of each view", description, draw)


def compared(subject: Subject, width: float) -> Cell:
    """A strip of the strongest patches for each way in which two models agree or differ."""
    result, side = subject.result, min(_SIDE, width / 8)
    found = agreement_groups(result, index := result.class_index())
    groups = [Group(label, colour, rows) for label, (colour, rows) in found.items() if len(rows)]
    title = f"Patches by the two models' evidence for {result.class_names[index]}"
    if not groups:
        return Cell(title, title, lambda page, left, top: page.write(left, top, "None is strong."))
    # Short strips stand side by side, or most of the page's width would stay empty.
    longest, columns = max(len(group.rows) for group in groups), 1
    for count in range(2, len(groups) + 1):
        room = (width + GAP) / count - GAP - _indent(groups) + _BETWEEN
        if (fitting := room / min(longest, _LEAST_ACROSS) - _BETWEEN) >= _LEAST_COMPARED:
            columns, side = count, min(side, fitting + 0.01)
    draw = partial(_draw, subject, groups, width, side, columns, 1)
    return Cell(title, f"{title}, strongest first", draw)


def sheet(subject: Subject, by: str, width: float, tallest: float) -> Cell:
    """A sheet of patches by view or by cluster, as large as `tallest` allows."""
    groups = _by_view(subject.result) if by == "view" else _by_cluster(subject.result)
    if by == "view":
        side, columns = min(_SIDE, width / 8), 1
        lines = max(1, int(tallest / len(groups) / (side + _BETWEEN)))
        description = (
            "The patches that each view kept, in the order of choosing, as far as they fit"
        )
    else:
        side, columns = _largest_side(groups, width, tallest)
        lines = max(1, min(3, int(tallest / math.ceil(len(groups) / columns) / (side + 1))))
        description = (
            f"Patches of each spatial cluster, in the order in which the "
            f"{next(iter(subject.result.views))} view chose them, and then others"
        )
    draw = partial(_draw, subject, groups, width, side, columns, lines)
    return Cell(f"Patches by {by}", description, draw)


def _varied_subclusters(result: Result, count: int) -> list[int]:
    """Sub-clusters to show: the most attended, then each time one large and unlike those before.

    The largest alone would show fat and muscle many times over, and never a small tumour.
    """
    is_open = np.logical_and.reduce([np.isin(v.starts, v.indices) for v in result.views.values()])
    sizes = np.bincount(result.subclusters[result.rows], minlength=len(is_open))
    priority, distance, chosen = sizes, np.full(len(sizes), np.inf), list[int]()
    if result.attention is not None:
        priority = sizes + sizes.max() * (
            np.arange(len(sizes)) == result.subclusters[np.nanargmax(result.attention)]
        )
    while is_open.any() and len(chosen) < count:
        chosen.append(best := int(np.where(is_open, priority, -1).argmax()))
        is_open[best] = False
        gaps = np.square(result.appearance - result.appearance[best]).sum(axis=1)
        distance = np.minimum(distance, gaps)
        priority = sizes * distance
    return chosen


def _across(width: float, largest: float) -> int:
    return math.ceil((width + _BETWEEN) / (largest + _BETWEEN))


def _by_view(result: Result) -> list[Group]:
    return [
        Group(name.capitalize(), VIEW_COLOURS[name], galleries.kept(result, name))
        for name in result.views
    ]


def _by_cluster(result: Result) -> list[Group]:
    """Each cluster's rows, a view's first choices first, since those span its sub-clusters."""
    kept = galleries.kept(result, next(iter(result.views)))
    rows = np.concatenate([kept, np.setdiff1d(np.arange(len(result.clusters)), kept)])
    clusters = result.clusters[rows]
    return [
        Group(str(number), colour, rows[clusters == number])
        for number, colour in enumerate(as_colours(distinct_colours(clusters.max() + 1)))
        if number in clusters
    ]


def _indent(groups: list[Group]) -> float:
    return max(width_of(group.label) for group in groups) + 0.9 + _TAB + _BETWEEN


def _largest_side(groups: list[Group], width: float, tallest: float) -> tuple[float, int]:
    """The side of a patch, and the number of columns of groups that allows it."""

    def side(columns: int) -> float:
        across = ((width + GAP) / columns - GAP - _indent(groups)) / _LEAST_ACROSS - _BETWEEN
        return min(_SIDE, across, tallest / math.ceil(len(groups) / columns) - _BETWEEN)

    most = int((width + GAP) / (GAP + _indent(groups) + _LEAST_ACROSS * (_LEAST_SIDE + _BETWEEN)))
    columns = max(range(1, max(1, most) + 1), key=side)
    return max(_LEAST_SIDE, side(columns)), columns


def _draw(
    subject: Subject,
    groups: list[Group],
    width: float,
    largest: float,
    columns: int,
    lines: int,
    page: Page,
    left: float,
    top: float,
) -> float:
    indent, stride = _indent(groups), (width + GAP) / columns
    room = stride - GAP - indent + _BETWEEN
    across = _across(room - _BETWEEN, largest)
    pitch = room / across
    side, down, bottom = pitch - _BETWEEN, math.ceil(len(groups) / columns), top
    for column in range(columns):
        x, y = left + column * stride + indent, top
        for label, colour, rows in groups[column * down : (column + 1) * down]:
            shown = rows[: across * lines].tolist()
            tab = Box(
                x - _TAB - _BETWEEN, y, _TAB, math.ceil(len(shown) / across) * pitch - _BETWEEN
            )
            page.add(Block(tab, colour))
            page.write(tab.left - 0.8, y + (tab.height - SMALL.line) / 2, label, align="right")
            for place, row in enumerate(shown):
                box = Box(x + place % across * pitch, y + place // across * pitch, side, side)
                page.add(
                    Picture(box, partial(patch_pixels, subject, row)),
                    Block(box, edge=RULE, line=0.08),
                )
            bottom = max(bottom, tab.bottom)
            y = tab.bottom + _BETWEEN * (1 if lines == 1 else 3)
    return draw_patch_size(page, left + indent, left + width, bottom + 0.6, subject.result, side)


def draw_patch_size(
    page: Page, left: float, right: float, top: float, result: Result, side: float
) -> float:
    assert result.patch_size is not None
    words = f"Each patch is {result.patch_size:,.0f} px wide"
    if microns := result.patch_microns:
        draw_bar_in_line(page, right, top, scale_bar(side, microns / side))
        words = f"Each patch is {microns:,.0f} µm wide"
    return page.write(left, top, words)


def patch_pixels(subject: Subject, row: int, columns: int, rows: int, dpi: float) -> Pixels:
    assert subject.slide is not None
    return galleries.patch_image(subject.slide, subject.result, row, columns)
