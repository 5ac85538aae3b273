"""Stepping through a result's hotspots, as both docks do with Space."""

from napari_ttis.core.records.hotspots import Hotspot, hotspots
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import percent
from napari_ttis.wording.robustness import hotspot_effect
from napari_ttis.wording.tissue_types import type_of
from napari_ttis.workspace.display import Display

HOTSPOT_POWER = 20
"""The magnification at which a hotspot is shown."""


class HotspotTour:
    """Holds the hotspots for one class, from the strongest down."""

    def __init__(self, result: Result, class_index: int) -> None:
        self._result, self.class_index = result, class_index
        self.spots: dict[int, Hotspot] = {spot.row: spot for spot in hotspots(result, class_index)}
        """The hotspots by the row of their strongest patch."""

    def step(self, row: int | None, step: int) -> int | None:
        """Give the hotspot's row that lies `step` places on from this row."""
        return neighbour(list(self.spots), row, step)

    def label(self, row: int | None) -> str:
        """Say which hotspot a row is and what it holds, or nothing if it is none."""
        if row is None or row not in self.spots:
            return ""
        place = list(self.spots).index(row) + 1
        result, share = self._result, percent(self.spots[row].share, is_exact=True)
        source = " from all patches" if result.predates_blend_evidence else ""
        name = result.class_names[self.class_index]
        return f"Hotspot {place} of {len(self.spots)}: {share} of the evidence for {name}{source}"

    def effect(self, row: int | None) -> list[str]:
        """Say what the hotspot at this row is made of and does to the prediction, if known."""
        if row is None or row not in self.spots:
            return []
        effect = hotspot_effect(self._result, self.spots[row], self.class_index)
        made_of = type_of(self._result, self.spots[row].rows)
        return [f"It is {made_of}.", *effect] if made_of else effect


def tour_on_show(
    result: Result | None, display: Display, earlier: HotspotTour | None
) -> HotspotTour | None:
    """Give the tour for the class whose evidence is on show, or else for the predicted one.

    An `earlier` tour of the same result is kept if it is of that class.
    """
    if result is None or result.blend is None:
        return None
    index = display.evidence_class(result)
    if earlier is not None and earlier.class_index == index:
        return earlier
    return HotspotTour(result, index)


def neighbour(rows: list[int], row: int | None, step: int) -> int | None:
    """Step round a list. From outside it, forwards starts at its first row, back at its last."""
    if not rows:
        return None
    place = rows.index(row) + step if row in rows else min(step, 0)
    return rows[place % len(rows)]
