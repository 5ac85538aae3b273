"""What a picture's colours and lengths mean. The viewer, figures and the report each draw these."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from napari_ttis.overlay.palettes import INK, VIEW_COLOURS, Colour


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


class ScaleBar(NamedTuple):
    length: float
    label: str


def view_swatches(views: tuple[str, ...], *, with_overlap: bool = True) -> list[Swatch]:
    """Each view's colour, and that of the patches which they all kept."""
    swatches = [Swatch(name, VIEW_COLOURS[name]) for name in views]
    if with_overlap and len(views) > 1:
        swatches.append(Swatch("both" if len(views) == 2 else "all three", INK))
    return swatches


def scale_bar(longest: float, microns_per_unit: float) -> ScaleBar:
    """The longest bar of a round number of µm. Its length is in the unit of `longest`."""
    most = longest * microns_per_unit
    power = 10.0 ** math.floor(math.log10(most))
    microns = power * max(step for step in (1, 2, 5) if step * power <= most * 1.001)
    label = f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
    return ScaleBar(microns / microns_per_unit, label)
