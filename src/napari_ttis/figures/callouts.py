"""Where the hotspots' numbers go: off the evidence, with leaders that do not cross.

Lengths are in any one unit, and count from the picture's top left.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
import shapely

from napari_ttis.core.arrays import Array, Floats
from napari_ttis.figures.framing import Box

_ANGLES = np.radians(-45 + 22.5 * np.arange(16))
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_REACHES = np.array([2.2, 3.4, 5.0])
"""From a ring to its number's middle, in the number's radii."""


class Callout(NamedTuple):
    """A ring around a patch, joined to its number by a straight leader."""

    text: str
    middle: Floats
    ring: float
    """The ring's radius."""
    place: Floats
    """The number's middle."""

    @property
    def leader(self) -> Floats:
        """Give the line's two ends. It starts on the ring, which leaves the patch in sight."""
        way = self.place - self.middle
        start = self.middle + way * self.ring / max(self.ring, float(np.linalg.norm(way)))
        return np.array([start, self.place])


def ring_radius(patch: float, radius: float) -> float:
    """Give a radius that clears a patch's corners, and can be found however small the patch is."""
    return max(0.75 * radius, patch / np.sqrt(2) + 0.15 * radius)


def joined(
    spots: dict[str, Floats], places: Floats, ring: float, rings: Floats
) -> dict[int, Callout]:
    """Join each of a few spots to one of as many places, and give the callouts by their places.

    No leaders cross, which the shortest never do. Next, they keep out of the `rings`' way.
    """
    options = [[Callout(text, spots[text], ring, place) for place in places] for text in spots]
    leaders = [[shapely.LineString([c.middle, c.place]) for c in own] for own in options]
    points = shapely.points(rings)

    def cost(order: tuple[int, ...]) -> tuple[int, int, float]:
        lines = np.array([own[place] for own, place in zip(leaders, order, strict=True)])
        crossings = shapely.crosses(lines[:, None], lines).sum()
        return crossings, (_gaps(lines, points) < ring).sum(), shapely.length(lines).sum()

    best = min(permutations(range(len(places))), key=cost)
    return {place: own[place] for own, place in zip(options, best, strict=True)}


def beside(
    spots: dict[str, Floats],
    frame: Box,
    evidence: Floats,
    *,
    patch: float,
    radius: float,
    taken: Sequence[Callout] = (),
    plate: Box | None = None,
) -> list[Callout]:
    """Put a number of this radius near each spot, where it hides the fewest `evidence` points.

    The first spots choose first, and one for which there is no room is left out. `taken` and
    `plate` are what the picture holds already.
    """
    from scipy.spatial import KDTree  # slow to import

    ring, tree, found = ring_radius(patch, radius), KDTree(evidence), list(taken)
    reaches = np.repeat(_REACHES, len(_DIRECTIONS))
    offsets = (ring + radius * reaches[:, None]) * np.tile(_DIRECTIONS, (len(_REACHES), 1))
    rings = shapely.points(np.reshape([*spots.values(), *(c.middle for c in taken)], (-1, 2)))
    for text, middle in spots.items():
        places = middle + offsets
        numbers = shapely.points(places)
        leaders = shapely.linestrings(np.stack(np.broadcast_arrays(middle, places), axis=1))
        is_free = frame.grown(-1.1 * radius).holds(places)
        is_free &= _gaps(numbers, rings).min(axis=1) >= ring + 1.2 * radius
        if plate is not None:
            is_free &= ~plate.grown(radius).holds(places)
        for other in found:
            number, leader = shapely.Point(other.place), shapely.LineString(other.leader)
            is_free &= shapely.distance(numbers, number) >= 2.2 * radius
            is_free &= shapely.distance(numbers, leader) >= 2.2 * radius
            is_free &= shapely.distance(leaders, number) >= 1.3 * radius
            is_free &= ~shapely.intersects(leaders, leader)
        if is_free.any():
            hidden = tree.query_ball_point(places, radius + 0.7 * patch, return_length=True)
            rings_crossed = (_gaps(leaders, rings) < ring).sum(axis=1)
            cost = np.log2(1 + hidden) + rings_crossed + reaches / 4
            found.append(Callout(text, middle, ring, places[is_free][cost[is_free].argmin()]))
    return found[len(taken) :]


def _gaps(shapes: Array, others: Array) -> Floats:
    return shapely.distance(shapes[:, None], others)
