"""Stepping through a result's hotspots, as both docks do with Space."""

from napari_ttis.analysis.evidence import Hotspot, hotspots
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import percent

HOTSPOT_POWER = 20
"""The magnification at which a hotspot is shown."""


class HotspotTour:
    """Holds the hotspots for one class, from the strongest down."""

    def __init__(self, result: Result, class_index: int) -> None:
        self.class_index = class_index
        self.spots: dict[int, Hotspot] = {spot.row: spot for spot in hotspots(result, class_index)}
        """The hotspots by the row of their strongest patch."""

    def step(self, row: int | None, step: int) -> int | None:
        """Give the hotspot's row that lies `step` places on from this row."""
        return neighbour(list(self.spots), row, step)

    def label(self, row: int | None) -> str:
        """Say which hotspot a row is and what it holds, or nothing if it is none."""
        if row is None or row not in self.spots:
            return ""
        place, share = (
            list(self.spots).index(row) + 1,
            percent(self.spots[row].share, is_exact=True),
        )
        return f"Hotspot {place} of {len(self.spots)}: {share} of the evidence"


def neighbour(rows: list[int], row: int | None, step: int) -> int | None:
    """Step round a list. From outside it, forwards starts at its first row, back at its last."""
    if not rows:
        return None
    place = rows.index(row) + step if row in rows else min(step, 0)
    return rows[place % len(rows)]
