"""Choosing one focal plane and one optical path among the frames of sparse DICOM levels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

Corner = tuple[int, int]


class Place(NamedTuple):
    """A frame lies at this corner of its level, and at this height on this optical path."""

    corner: Corner
    z: float
    path: str


_Stacks = dict[Corner, dict[float, int]]
"""Each corner has a frame's index for each of its heights."""


def frames_of_one_plane(
    levels: Sequence[Sequence[Place]], path: str | None
) -> list[dict[Corner, int]]:
    """Give the index of the frame to show at each corner of each level, finest level first.

    The plane is the middle one of those that the levels share, on the optical `path`.
    """
    stacks = [_stacks(places, path) for places in levels]
    planes = [_flat_planes(level) for level in stacks]
    stated = [heights for heights in planes if heights] or [{0.0}]
    z = median_high(set.intersection(*stated) or stated[0])
    return [_frames_at(z, level, heights) for level, heights in zip(stacks, planes, strict=True)]


def _stacks(places: Sequence[Place], path: str | None) -> _Stacks:
    paths = {place.path for place in places}
    if path not in paths:
        path = min(paths, default=None)
    stacks: _Stacks = defaultdict(dict)
    for index, place in enumerate(places):
        if place.path == path:
            stacks[place.corner].setdefault(place.z, index)
    return stacks


def _flat_planes(stacks: _Stacks) -> set[float]:
    """Find the heights at which most of a level was scanned."""
    counts = Counter(z for stack in stacks.values() for z in stack)
    return {z for z, count in counts.items() if count > len(stacks) / 2}


def _frames_at(z: float, stacks: _Stacks, planes: set[float]) -> dict[Corner, int]:
    has_one_plane = all(len(stack) == 1 for stack in stacks.values())
    if has_one_plane or not planes:
        # A scanner that follows the tissue's surface gives each tile of a plane its own height.
        return {corner: stack[median_high(stack)] for corner, stack in stacks.items()}
    nearest = min(planes, key=lambda height: abs(height - z))
    return {corner: stack[nearest] for corner, stack in stacks.items() if nearest in stack}
