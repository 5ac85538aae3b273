"""Hotspots: the separate spots that hold most evidence for a class, with their tested effects."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats

if TYPE_CHECKING:
    from napari_ttis.core.records.result import Result

SEPARATION = 4
"""The least distance between hotspots, in patches. It is about one field of view at 20×."""
LEAST_NOTABLE = 0.02
"""The share of the largest spot, and of the strongest patch, under which neither is listed."""
_LEAST_MEMBER = 0.1
"""The share of a hotspot's strongest patch from which one beside it belongs to it."""
_MOST_HOTSPOTS, _USUAL_HOTSPOTS = 10, 5
_LEAST_FURTHER, _LEAST_RIVAL = 0.05, 0.1
"""The shares from which a hotspot is listed beyond the usual number, and a runner-up's tested."""

Rows = tuple[int, ...]


class HotspotTest(NamedTuple):
    """Holds the blend's (C,) outputs in two what-ifs."""

    without: Floats
    """With the hotspot's patches removed. It is NaN if the views kept no others."""
    alone: Floats


class Hotspot(NamedTuple):
    row: int
    """Its strongest patch."""
    rows: Rows
    """That patch and those around it which speak notably for the class, ascending."""
    evidence: float
    """That of its strongest patch."""
    kept_by: tuple[str, ...]
    """The views that kept its strongest patch."""
    share: float
    """The part of all the evidence for the class that `rows` hold."""
    test: HotspotTest | None


def hotspots(result: "Result", class_index: int) -> list[Hotspot]:
    """List the spots that matter for a class in the explained prediction, the largest first."""
    if result.coords is None or result.patch_size is None or result.explained is None:
        return []
    values = result.explained.evidence(class_index)
    rows = np.flatnonzero(values > 0)
    total, spots = values[rows].sum(), list[Hotspot]()
    (lefts, tops), unclaimed = result.coords[rows].T.copy(), values[rows]
    reach = SEPARATION * result.patch_size
    while unclaimed.any() and len(spots) < _MOST_HOTSPOTS:
        peak = unclaimed.argmax()
        near = np.flatnonzero(abs(lefts - lefts[peak]) < reach)
        near = near[abs(tops[near] - tops[peak]) < reach]
        own = near[unclaimed[near] >= _LEAST_MEMBER * unclaimed[peak]]
        row, members = int(rows[peak]), tuple(rows[own].tolist())
        spot = Hotspot(
            row=row,
            rows=members,
            evidence=float(values[row]),
            kept_by=result.kept_by(row),
            share=float(unclaimed[own].sum() / total),
            test=result.hotspot_tests.get(members),
        )
        spots.append(spot)
        unclaimed[near] = 0
    least_share = LEAST_NOTABLE * max((spot.share for spot in spots), default=0)
    least_peak = LEAST_NOTABLE * np.nanmax(np.abs(values))
    notable = [spot for spot in spots if spot.share >= least_share and spot.evidence > least_peak]
    notable.sort(key=lambda spot: -spot.share)
    further = notable[_USUAL_HOTSPOTS:]
    return notable[:_USUAL_HOTSPOTS] + [spot for spot in further if spot.share >= _LEAST_FURTHER]


def untested_hotspots(result: "Result") -> list[Hotspot]:
    """List the blend's hotspots for its class, and the runner-up's large ones, that lack a test."""
    if result.blend is None or result.explained is not result.blend:
        return []
    rivals = hotspots(result, result.task.runner_up(result.blend.output))
    spots = hotspots(result, result.blend.class_index)
    # A number has no losing side.
    spots += [spot for spot in rivals if spot.share >= _LEAST_RIVAL or not result.has_classes]
    return [spot for spot in spots if spot.test is None]
