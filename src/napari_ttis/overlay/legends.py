"""What a picture's colours and lengths mean. The viewer, figures and the report each draw these."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.palettes import AGREEMENT, VIEW_COLOURS, WHITE, Colour

_CORNERS = np.array([(1, -1), (-1, -1), (1, 1), (-1, 1)])


class Swatch(NamedTuple):
    label: str
    colour: Colour | None = None
    """None for words alone."""
    style: Literal["fill", "line", "dot", "hatch"] = "fill"
    """How the picture shows it, for legends that can draw more than a fill."""


class Ramp(NamedTuple):
    """A colour scale, with the labels of its ends."""

    low: str
    colours: tuple[Colour, ...]
    high: str


@dataclass(frozen=True)
class Legend:
    title: str
    swatches: list[Swatch] = field(default_factory=list)
    ramp: Ramp | None = None
    remark: str = ""


class Label(NamedTuple):
    """A number on the slide, at a patch."""

    row: int
    text: str
    colour: Colour = WHITE
    is_beside: bool = False
    """Whether it must leave the patch itself in sight."""


class ScaleBar(NamedTuple):
    length: float
    label: str


def view_swatches(views: tuple[str, ...], *, with_overlap: bool = True) -> list[Swatch]:
    """Each view's colour, and that of the patches which they all kept."""
    swatches = [Swatch(name, VIEW_COLOURS[name]) for name in views]
    if with_overlap and len(views) > 1:
        swatches.append(Swatch("both" if len(views) == 2 else "all three", AGREEMENT[-1]))
    return swatches


def round_below(most: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on, or of their tenths, that is not more."""
    power = 10.0 ** math.floor(math.log10(most))
    return power * max(step for step in (1, 2, 5) if step * power <= most * 1.001)


def scale_bar(longest: float, microns_per_unit: float) -> ScaleBar:
    """The longest bar of a round number of µm. Its length is in the unit of `longest`."""
    microns = round_below(longest * microns_per_unit)
    label = f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
    return ScaleBar(microns / microns_per_unit, label)


def placed(
    labels: list[tuple[Label, Floats]], size: Floats, radius: float
) -> list[tuple[Label, Floats]]:
    """Find each label's middle in a picture of this size, from its patch's corners in it.

    One that stands beside its patch takes the corner with the most room. One for which there is
    no room is left out, so the first ones go first.
    """
    patches = np.array([corners.mean(axis=0) for _, corners in labels]).reshape(-1, 2)
    found: list[tuple[Label, Floats]] = []
    for (label, corners), middle in zip(labels, patches, strict=True):
        half = np.ptp(corners, axis=0) / 2
        places = middle + _CORNERS * (half + 0.8 * radius) if label.is_beside else middle[None]
        taken = np.array([place for _, place in found]).reshape(-1, 2)
        gaps = np.linalg.norm(places[:, None] - taken, axis=2).min(axis=1, initial=np.inf)
        is_inside = ((places >= radius / 2) & (places <= size - radius / 2)).all(axis=1)
        if len(places := places[is_inside & (gaps >= 1.9 * radius)]):
            others = patches[(patches != middle).any(axis=1)]
            room = np.linalg.norm(places[:, None] - others, axis=2).min(axis=1, initial=3 * radius)
            found.append((label, places[room.argmax()]))
    return found
