"""The hotspots' panel: the map of evidence, with leaders to its strongest spots enlarged."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.figures import callouts, insets
from napari_ttis.figures.crops import Crop
from napari_ttis.figures.framing import Box
from napari_ttis.figures.hotspot_cards import Card
from napari_ttis.figures.legends import SCALE_BAR_HEIGHT, Cell, Key, draw_bar_in_line, draw_legend
from napari_ttis.figures.map_panels import MapPanels
from napari_ttis.figures.page import GAP, Page
from napari_ttis.figures.panels import Layers
from napari_ttis.overlay.legends import Swatch

LEAST_HEIGHT = 36.0
"""In mm: room for one card with a small crop."""

_GUTTER = 2 * insets.LABEL_RADIUS + 1.4
"""Between the map and the cards, where the numbers stand."""
_MOST_CARDS = 4
_NARROWEST_CARD, _LEAST_CROP, _BETWEEN_CARDS = 26.0, 14.0, 1.8
_CARD_SHARES = (0.225, 0.21, 0.195, 0.185)
"""Of the width, for a card beside the map. The first that is no taller than the map is taken."""
_LEAST_FOR_FLANKS, _WIDEST_FLANKED = 130.0, 2.0
"""Cards go beside the map from this width in mm, unless the tissue is wider than this ratio."""
_LEAST_FOR_TWO_ROWS, _LEGEND = 84.0, 7.0


class _Slot(NamedTuple):
    """The place of a card, from the panel's top left."""

    picture: Box
    """It has no height if the slide is not at hand."""
    left: float
    width: float
    """Of the words."""
    number: tuple[float, float]
    """Where its leader ends."""


class _Plan(NamedTuple):
    crop: Crop
    corner: tuple[float, float]
    slots: list[_Slot]
    is_flanked: bool = False


def usual_height(width: float) -> float:
    """Give the panel's height in mm. On a narrow page, its cards go below the map."""
    return 125.0 if width < _LEAST_FOR_FLANKS else max(0.6 * width, 100.0)


def hotspot_panel(
    maps: MapPanels, layers: Layers, width: float, tallest: float, *, is_first: bool
) -> Cell:
    """Size the panel for about this height. Long class names may add to it."""
    assert layers.map is not None
    shown = maps.map_named(layers.map)
    seen = maps.hotspots_in_sight(layers.map)
    cards = [Card(maps.subject, shown, number, spot) for number, spot in seen.items()]
    wanted = maps.extent.wanted
    if not cards:
        plan = _Plan(Crop.fitted(maps.extent, width, tallest - _LEGEND), (0, 0), [])
    elif width >= _LEAST_FOR_FLANKS and wanted.width <= _WIDEST_FLANKED * wanted.height:
        plan = _flanked(maps, cards, width, tallest)
    else:
        plan = _stacked(maps, cards, width, tallest)
    cards = cards[: len(plan.slots)]

    title, description = maps.title_and_description(layers)
    keys = maps.keys(layers, plan.crop)
    if not cards:
        keys += (Swatch("No hotspot lies here."),)
    elif maps.subject.slide is not None:
        keys += (Swatch("in a crop, thicker for more evidence", shown.colours[0], "line"),)
    draw = partial(_draw, maps, layers, plan, cards, keys, width, is_first)
    return Cell(title, description + _about(cards), draw)


def _about(cards: list[Card]) -> str:
    if not cards:
        return ". No hotspot lies here"
    words = ". A ring marks a hotspot's strongest patch"
    if cards[0].subject.slide is not None:
        words += ", and each crop outlines the hotspot's patches on untinted tissue"
    shown = cards[0].shown
    side = "that class" if shown.result.has_classes else shown.class_name
    words += f". Each has its share of the evidence for {side}"
    if any(card.spot.test for card in cards):
        return f"{words}, and the blend's prediction without its patches and from them alone"
    return f"{words}; its effect on the prediction was not tested"


def _flanked(maps: MapPanels, cards: list[Card], width: float, tallest: float) -> _Plan:
    """Put the cards in a column on the map's right or, if there are more, on both its sides."""
    down = _MOST_CARDS // 2 if tallest >= _LEAST_FOR_TWO_ROWS else 1
    cards = cards[: 2 * down]
    columns, down = math.ceil(len(cards) / down), min(down, len(cards))
    for share in _CARD_SHARES:
        card = share * width
        crop = Crop.fitted(maps.extent, width - columns * (card + _GUTTER), tallest - _LEGEND)
        words = max(each.words_height(card) for each in cards) + _BETWEEN_CARDS
        if down * (card + words) <= crop.height + 2 * _LEGEND:
            break
    side = _crop_side(maps, card, (tallest + _BETWEEN_CARDS) / down - words)
    pitch = max(side + words, (crop.height + _LEGEND) / down)
    left = (columns - 1) * (card + _GUTTER)
    right, slots = left + crop.width + _GUTTER, []
    for index in range(len(cards)):
        top = index % down * pitch
        level = top + max(side / 2, insets.LABEL_RADIUS)
        if index < down:
            number = right - insets.LABEL_RADIUS - 0.2, level
            slots.append(_Slot(Box(right, top, side, side), right, card, number))
        else:
            number = card + insets.LABEL_RADIUS + 0.2, level
            slots.append(_Slot(Box(card - side, top, side, side), 0, card, number))
    return _Plan(crop, (left, 0), slots, is_flanked=True)


def _stacked(maps: MapPanels, cards: list[Card], width: float, tallest: float) -> _Plan:
    """Put the cards in a row under the map."""
    across = min(_MOST_CARDS, int((width + GAP) / (_NARROWEST_CARD + GAP)))
    cards = cards[:across]
    card = (width + GAP) / max(len(cards), across - 1) - GAP
    room = tallest - _GUTTER - _LEGEND - max(each.words_height(card) for each in cards)
    crop = Crop.fitted(maps.extent, width, max(_LEAST_CROP, 0.72 * room))
    side = _crop_side(maps, card, room - crop.height)
    # A scale bar that has no corner goes above the map, out of the leaders' way.
    bar, plate = maps.scale_bar(crop)
    top = SCALE_BAR_HEIGHT if bar and not plate else 0
    below, slots = top + crop.height + _GUTTER, []
    for index in range(len(cards)):
        left = index * (card + GAP)
        number = left + max(side / 2, insets.LABEL_RADIUS), below - insets.LABEL_RADIUS - 0.2
        slots.append(_Slot(Box(left, below, side, side), left, card, number))
    cards_width = len(cards) * (card + GAP) - GAP
    return _Plan(crop, (max(0, cards_width - crop.width) / 2, top), slots)


def _crop_side(maps: MapPanels, card: float, room: float) -> float:
    return 0 if maps.subject.slide is None else min(card, max(_LEAST_CROP, room))


def _draw(
    maps: MapPanels,
    layers: Layers,
    plan: _Plan,
    cards: list[Card],
    keys: tuple[Key, ...],
    width: float,
    is_first: bool,
    page: Page,
    left: float,
    top: float,
) -> float:
    crop = plan.crop
    box = Box(*plan.corner, crop.width, crop.height).moved(left, top)
    spots = {str(card.number): maps.middle_of(card.spot.row, crop) for card in cards}
    places: Floats = np.reshape([slot.number for slot in plan.slots], (-1, 2)) - plan.corner
    rows = [spot.row for spot in maps.hotspots_in_sight(str(layers.map)).values()]
    rings = np.reshape([maps.middle_of(row, crop) for row in rows], (-1, 2))
    joined = callouts.joined(spots, places, maps.ring_radius(crop), rings)
    maps.draw_map(page, box, layers, crop, list(joined.values()), 0 if is_first else None)

    bar, plate = maps.scale_bar(crop)
    bottom = box.bottom
    if bar and not plate and plan.corner[1]:
        draw_bar_in_line(page, box.right, top, bar)
    elif bar:
        bottom = insets.draw_scale_bar(page, box, plate, bar)
    if plan.is_flanked:
        bottom = draw_legend(page, box.left, bottom, box.width, keys)
    by_number = {str(card.number): card for card in cards}
    for index, callout in joined.items():
        slot = plan.slots[index]
        picture = slot.picture.moved(left, top)
        below = by_number[callout.text].draw(page, picture, left + slot.left, slot.width)
        bottom = max(bottom, below)
    return bottom if plan.is_flanked else draw_legend(page, left, bottom, width, keys)
