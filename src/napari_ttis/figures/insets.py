"""What sits on a slide's panel: the scale bar, a map's numbers and the locator."""

from functools import partial

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.records.result import Result
from napari_ttis.figures.callouts import Callout
from napari_ttis.figures.crops import Crop, tissue_pixels
from napari_ttis.figures.framing import Box, extent_of
from napari_ttis.figures.legends import SCALE_BAR_HEIGHT, draw_bar, draw_bar_in_line
from napari_ttis.figures.lettering import SMALL_BOLD, width_of
from napari_ttis.figures.page import BLACK, GAP, GREY, Area, Block, Outline, Page, Picture
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.legends import Label, ScaleBar, placed, scale_bar
from napari_ttis.palettes import WHITE, ink_on

_PAD, _MARGIN = 0.6, 0.7
_LONGEST_BAR = 25.0
LABEL_RADIUS = 1.5
_LEADER, _CASING = 0.18, 0.45
_TURN = np.linspace(0, 2 * np.pi, 49)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)
_LOCATOR_SHARE, _LEAST_FRAME = 0.22, 1.0


def scale_bar_of(result: Result, crop: Crop) -> ScaleBar | None:
    if result.mpp is None:
        return None
    return scale_bar(min(0.3 * crop.width, _LONGEST_BAR), crop.scale * result.mpp)


def corner_plates(crop: Crop, bar: ScaleBar) -> list[Box]:
    """List the places for a scale bar's plate, from the panel's top left, the best first."""
    width = max(bar.length, width_of(bar.label)) + 2 * _PAD
    height = SCALE_BAR_HEIGHT + 1.5 * _PAD
    return [
        Box(left, top, width, height)
        for top in (crop.height - height - _MARGIN, _MARGIN)
        for left in (crop.width - width - _MARGIN, _MARGIN)
    ]


def labels_on(result: Result, crop: Crop, labels: list[Label]) -> list[tuple[Label, Floats]]:
    """The labels that have room on a panel, with their middles from its top left."""
    assert result.coords is not None
    corners = np.array([[0], [result.patch_size]])
    patches = [
        (one, crop.on_page(result.coords[one.row] + corners, Box(0, 0, 0, 0))) for one in labels
    ]
    return placed(patches, np.array([crop.width, crop.height]), LABEL_RADIUS)


def draw_scale_bar(page: Page, panel: Box, plate: Box | None, bar: ScaleBar) -> float:
    """Draw the bar on its plate, or else below the panel. Gives the bottom of both."""
    if plate is None:
        return draw_bar_in_line(page, panel.right, panel.bottom + 0.3, bar) - _PAD
    plate = plate.moved(panel.left, panel.top)
    page.add(Block(plate, WHITE, opacity=0.85))
    middle = plate.left + plate.width / 2
    below = page.write(middle, plate.top + _PAD / 2, bar.label, align="center")
    draw_bar(page, middle - bar.length / 2, below, bar)
    return panel.bottom


def draw_labels(page: Page, panel: Box, labels: list[tuple[Label, Floats]]) -> None:
    for label, (x, y) in labels:
        width, height = width_of(label.text, SMALL_BOLD) + 0.9, SMALL_BOLD.line - 0.2
        box = Box(panel.left + x - width / 2, panel.top + y - height / 2, width, height)
        page.add(Block(box, label.colour, opacity=0.8 if label.colour == WHITE else 1))
        ink = ink_on(label.colour)
        page.write(
            panel.left + x, box.top - 0.15, label.text, SMALL_BOLD, align="center", colour=ink
        )


def draw_callouts(page: Page, panel: Box, callouts: list[Callout]) -> None:
    """Draw rings, leaders and numbers in black and white, which no map uses for a value."""
    if not callouts:
        return
    corner = np.array(panel[:2])
    rings = [corner + each.middle + each.ring * _CIRCLE for each in callouts]
    leaders = [corner + each.leader for each in callouts]
    near = panel.grown(page.width)  # a leader may leave the panel
    for colour, line in ((WHITE, _CASING), (BLACK, _LEADER)):
        page.add(Outline(rings, colour, line, panel), Outline(leaders, colour, line, near))
    for each in callouts:
        x, y = (corner + each.place).tolist()
        page.add(Area(corner + each.place + LABEL_RADIUS * _CIRCLE, WHITE, BLACK, _LEADER))
        page.write(x, y - SMALL_BOLD.line / 2, each.text, SMALL_BOLD, align="center")


def draw_locator(page: Page, panel: Box, crop: Crop, subject: Subject, spare: float) -> None:
    """The tissue in small, with a frame around what the panel shows.

    It goes beside the panel if the `spare` width there allows, and else into its corner.
    """
    seen = crop.level_zero
    whole = extent_of(subject.result, None).wanted.joined(seen)
    side = max(12.0, _LOCATOR_SHARE * max(panel.width, panel.height))
    free_height = panel.height - SCALE_BAR_HEIGHT - 1.5 * _PAD - 3 * _MARGIN
    is_beside = spare >= GAP + side / 2
    free_width = spare - GAP if is_beside else panel.width / 2
    scale = max(whole.width / min(side, free_width), whole.height / min(side, free_height))
    small = Crop(whole.left, whole.top, scale, whole.width / scale, whole.height / scale)
    box = Box(panel.right - _MARGIN - small.width, panel.top + _MARGIN, small.width, small.height)
    if is_beside:
        box = box._replace(left=panel.right + GAP, top=panel.top)

    left, top = small.on_page(np.array(seen[:2]), box).tolist()
    frame = Box(left, top, seen.width / scale, seen.height / scale)
    frame = frame.grown(max(0, _LEAST_FRAME - max(frame[2:])) / 2)
    page.add(
        Block(box.grown(0.3), WHITE),
        Picture(box, partial(tissue_pixels, subject, small)),
        Block(box, edge=GREY),
    )
    page.add(
        Block(frame, edge=WHITE, line=0.55),
        Block(frame, edge=BLACK, line=0.25, name=f"locator-{len(page.marks)}"),
    )
