"""Colours, as uint8 RGB. They suit colour-blind eyes, and stand out on pink and purple."""

from collections.abc import Sequence

import numpy as np

from napari_ttis.core.arrays import Floats, Ints, Pixels
from napari_ttis.core.model.tasks import SIDE_NAMES

Colour = tuple[int, int, int]

VIEW_COLOURS: dict[str, Colour] = {
    "centroid": (0, 175, 225),
    "attention": (250, 205, 0),
    "class": (0, 150, 95),
}
INK: Colour = (34, 36, 84)
WHITE: Colour = (255, 255, 255)
EXCLUDED: Colour = (60, 60, 60)
ANNOTATION: Colour = (200, 255, 0)
AGAINST: Colour = (110, 118, 125)
"""Evidence against one of several classes, which is for none in particular."""
ONE_MODEL_ONLY: list[Colour] = [(255, 245, 150), (0, 215, 190)]
OPPOSED: Colour = (215, 0, 90)
RIGHT: Colour = (120, 130, 145)
WRONG: Colour = (224, 72, 62)
DROPPED: Colour = (45, 45, 55)
PREDICTION_COLOURS = {"blend": (175, 110, 230), "all patches": (140, 145, 155), **VIEW_COLOURS}
FEW_KINDS: list[Colour] = [(0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167), INK]
"""For dots on white, where the pale ones of `distinct_colours` would be lost."""
AGREEMENT: list[Colour] = [(45, 135, 150), (130, 210, 130), (250, 255, 205)]
"""For patches chosen by one, two and three views. More is brighter, since dark means dropped."""

_CLASSES: list[Colour] = [(0, 100, 255), (255, 100, 0), (110, 255, 200), (115, 55, 0), (0, 80, 75)]

_EOSIN_AND_HAEMATOXYLIN: list[Colour] = [(235, 150, 200), (130, 70, 160)]
_HEAT = np.array([(20, 35, 110), (25, 105, 175), (40, 175, 170), (165, 220, 90), (255, 245, 70)])
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))

# Björn Ottosson's Oklab colour space, to linear sRGB.
_LAB_TO_CONES = np.array(
    [[1, 0.396338, 0.215804], [1, -0.105561, -0.063854], [1, -0.089484, -1.291486]]
)
_CONES_TO_RGB = np.array(
    [
        [4.076742, -3.307712, 0.230970],
        [-1.268438, 2.609757, -0.341319],
        [-0.004196, -0.703419, 1.707615],
    ]
)


def class_colours(names: Sequence[str]) -> list[Colour]:
    """Colour the classes by the alphabet, so that models agree however they order them."""
    palette = [*_CLASSES, *as_colours(distinct_colours(len(names)))]
    if tuple(names) in SIDE_NAMES:  # blue for lower, and orange for higher
        return palette[:2]
    ranked = sorted(range(len(names)), key=lambda index: names[index].casefold())
    return [palette[ranked.index(index)] for index in range(len(names))]


def evidence_colours(names: Sequence[str], index: int) -> tuple[Colour, Colour]:
    """Give the colours for a class and against it. Against one of two is for the other."""
    colours = class_colours(names)
    return colours[index], colours[1 - index] if len(names) == 2 else AGAINST


def heat(shares: Floats) -> Pixels:
    """Dark blue at 0 to bright yellow at 1."""
    return _along(_HEAT, shares)


def on_white(colours: Pixels, strengths: Floats) -> Pixels:
    """How colours of these opacities look on glass."""
    return np.round(255 + strengths[:, None] * (colours - 255.0)).astype(np.uint8)


def distinct_colours(count: int) -> Pixels:
    """Consecutive ids, which are often neighbours, differ in both hue and lightness."""
    ids = np.arange(count)
    hues = 4.2 + _GOLDEN_ANGLE * ids
    lightness = np.array([0.58, 0.86, 0.72])[ids % 3]
    return _from_oklab(lightness, 0.14 * np.cos(hues), 0.14 * np.sin(hues))


def appearance_colours(appearance: Floats) -> Pixels:
    """Like embeddings get like colours.

    The two leading components take the axes that colour-blind eyes keep: blue to yellow, and
    lightness.
    """
    spread = appearance.std(axis=0)
    first, second, third = np.tanh(
        0.9 * appearance / np.maximum(spread, 0.05 * spread.max() + 1e-30)
    ).T
    return _from_oklab(0.70 + 0.19 * second, -0.02 + 0.13 * third, 0.16 * first)


def appearance_ramp(appearance: Floats) -> Pixels:
    """The range of `appearance_colours`, once around its two leading components."""
    colours = appearance_colours(appearance)[np.argsort(np.arctan2(*appearance.T[:2]))]
    runs = np.array_split(colours, min(len(colours), 12))
    return np.array([run.mean(axis=0) for run in runs], np.uint8)


def ink_on(colour: Colour) -> Colour:
    """The colour of text that can be read on this one."""
    return WHITE if np.dot(colour, (0.3, 0.59, 0.11)) < 125 else (0, 0, 0)


def as_colours(pixels: Pixels) -> tuple[Colour, ...]:
    return tuple((red, green, blue) for red, green, blue in pixels.tolist())


def as_hex(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def _along(ramp: Ints, shares: Floats) -> Pixels:
    stops = np.linspace(0, 1, len(ramp))
    return np.stack([np.interp(shares, stops, channel) for channel in ramp.T], -1).astype(np.uint8)


def _from_oklab(lightness: Floats, green_red: Floats, blue_yellow: Floats) -> Pixels:
    cones = (np.stack([lightness, green_red, blue_yellow], axis=-1) @ _LAB_TO_CONES.T) ** 3
    linear = np.clip(cones @ _CONES_TO_RGB.T, 0, 1)
    encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.round(255 * encoded).astype(np.uint8)


def type_colours(count: int) -> dict[int, Colour]:
    """Give the colours of a cohort's tissue types, by their numbers.

    The leading types get those that look least like a class's colour, or like the stain.
    """
    colours, taken = distinct_colours(count), np.array([*_CLASSES[:2], *_EOSIN_AND_HAEMATOXYLIN])
    gaps = np.linalg.norm(colours[:, None] - taken, axis=2).min(axis=1)
    return dict(enumerate(as_colours(colours[np.argsort(-gaps, kind="stable")]), start=1))
