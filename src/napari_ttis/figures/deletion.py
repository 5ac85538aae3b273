"""The deletion curve: how the prediction falls as patches are removed."""

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.result import ALL_PATCHES, BLEND, Result
from napari_ttis.figures.framing import Box
from napari_ttis.figures.legends import Cell, Key
from napari_ttis.figures.lettering import SMALL, width_of
from napari_ttis.figures.page import BLACK, GREY, Area, Block, Outline, Page
from napari_ttis.figures.ticks import round_ticks
from napari_ttis.overlay.legends import Swatch
from napari_ttis.palettes import Colour, class_colours
from napari_ttis.wording.predictions import owner_in_words
from napari_ttis.wording.robustness import faithfulness, map_verdict

_BAND: Colour = (205, 207, 214)
_GRID: Colour = (232, 232, 232)
_WIDEST, _PAD, _LINE = 85.0, 0.7, 0.35
_LEAST_HEIGHT, _ASPECT = 15.0, 3.2
_X_TICKS = (0, 0.5, 0.1, 0.9, 0.01, 0.3, 0.05)
"""In the order in which they get room."""


def deletion(result: Result, width: float) -> Cell:
    """Plot the log-odds or the number as patches go by evidence, by attention and at random."""
    curve = result.deletion
    assert curve is not None
    name = curve.class_names[curve.class_index]
    owner = owner_in_words(BLEND if curve.is_of_blend else ALL_PATCHES)
    colour = class_colours(curve.class_names)[curve.class_index]
    lines = {Swatch("by evidence", colour, "line"): curve.probabilities}
    if curve.attention is not None:
        lines[Swatch("by attention", BLACK, "line")] = curve.attention
    keys: tuple[Key, ...] = (*lines, Swatch("at random", _BAND))
    patches = "kept patches" if curve.is_of_blend else "patches"

    def draw(page: Page, left: float, top: float) -> float:
        top = page.write(left, top, curve.plotted_name, width=width) + SMALL.line / 2
        below = _draw_plot(page, left, top, min(width, _WIDEST), curve, lines)
        middle, label = left + min(width, _WIDEST) / 2, f"% of the {patches} removed"
        return page.write(middle, below, label, width=width, align="center")

    plotted, first = f"log-odds of {name}", "strongest"
    if not curve.task.has_classes:
        plotted, first = curve.task.score_name, f"the strongest for {name}"
    description = (
        f"Deletion test of {owner}: the {plotted} as the {patches} are removed, {first} first, on "
        f"a square-root axis. The band spans {len(curve.random)} random orders"
    )
    return Cell(f"Deletion test of {owner}", description, draw, keys)


def deletion_verdict(result: Result) -> str:
    """Say what the deletion curve shows, for the caption."""
    if result.deletion is None:
        return ""
    return " ".join(word(result.deletion, "evidence") for word in (faithfulness, map_verdict))


def _draw_plot(
    page: Page,
    left: float,
    top: float,
    width: float,
    curve: DeletionCurve,
    lines: dict[Swatch, Floats],
) -> float:
    plotted = {key: curve.plotted(each) for key, each in lines.items()}
    random = curve.plotted(curve.random)
    # Log-odds of 0 are a tie, but a risk's or a value's 0 may mean nothing, and lie far away.
    tie = [0] if curve.task.has_classes else []
    values = np.concatenate([tie, random.ravel(), *plotted.values()])
    margin = 0.05 * (float(np.ptp(values)) or 1)
    ends = values.min() - margin, values.max() + margin
    labels = round_ticks(*ends)
    indent = max(map(width_of, labels.values())) + _PAD
    box = Box(left + indent, top, width - indent - 1.5, max(_LEAST_HEIGHT, width / _ASPECT))

    def points(fractions: Floats, heights: Floats) -> Floats:
        x = box.left + box.width * np.sqrt(fractions / curve.fractions[-1])
        return np.stack([x, np.interp(heights, ends, (box.bottom, box.top))], 1)

    lower, upper = (points(curve.fractions, end) for end in (random.min(0), random.max(0)))
    page.add(Area(np.concatenate([lower, upper[::-1]]), _BAND, _BAND, _LINE))
    for tick, label in labels.items():
        rule = points(curve.fractions[[0, -1]], np.full(2, tick))
        page.add(Outline([rule], GREY if tick in tie else _GRID, 0.12, box.grown(_LINE)))
        page.write(box.left - _PAD, rule[0, 1] - SMALL.line / 2, label, align="right")
    for key, heights in reversed(plotted.items()):
        line = points(curve.fractions, heights)
        page.add(Outline([line], key.colour or BLACK, _LINE, box.grown(_LINE)))
    _draw_x_axis(page, box, points(np.array(_X_TICKS), np.zeros(len(_X_TICKS)))[:, 0])
    return box.bottom + _PAD + SMALL.line


def _draw_x_axis(page: Page, box: Box, places: Floats) -> None:
    page.add(Block(Box(box.left, box.bottom, box.width, 0), edge=GREY))
    taken: list[float] = []
    for share, x in zip(_X_TICKS, places.tolist(), strict=True):
        if all(abs(x - other) > width_of("00") + _PAD for other in taken):
            taken.append(x)
            page.add(Block(Box(x, box.bottom, 0, _PAD), edge=GREY))
            page.write(x, box.bottom + _PAD, f"{100 * share:g}", align="center")
