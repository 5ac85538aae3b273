"""The report's overview of a worklist, as the viewer shows it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_ttis.figures.report.pictures import data_uri
from napari_ttis.review.overview import CONFIDENCE, LABEL, OUTCOME, PREDICTION, WRONG, Overview
from napari_ttis.wording.names import Names

_MAP_SIZE, _MOST_MAPS, _MOST_KINDS = (420, 320), 6, 100


def mistakes_first(overview: Overview) -> list[int]:
    """The mistakes from the most confident down, and then the other slides from the least up."""
    wrong = set(overview.matching({OUTCOME: WRONG}) if OUTCOME in overview.columns else ())

    def rank(number: int) -> float:
        digest = overview.items[number].digest
        probability = (digest and digest.probability) or 2.0
        return -probability if number in wrong else probability

    return sorted(range(len(overview.items)), key=rank)


def overview_values(whole: Overview, names: Names, given: Sequence[str]) -> dict[str, Any]:
    """Give the values of cohort.html. Of the user's columns, only the `given` ones go into it."""
    overview = whole.narrowed(given, names.label)
    order, columns = mistakes_first(overview), overview.columns
    coloured = [t for t in (LABEL, PREDICTION, OUTCOME, *given, CONFIDENCE) if t in columns]
    coloured = [t for t in coloured if len(columns[t].choices) <= min(_MOST_KINDS, len(order) / 2)]
    placed = int(np.isfinite(overview.points[:, 0]).sum())
    maps = {t: overview.map(t, _MAP_SIZE, order) for t in coloured[:_MOST_MAPS] if placed}
    return {
        "confusion": overview.confusion(order),
        "placed": placed,
        "maps": {title: (data_uri(pixels), legend) for title, (pixels, legend) in maps.items()},
        "headings": list(columns),
        "rows": [
            (names.title_of(overview.items[n].slide_id), [c.texts[n] for c in columns.values()])
            for n in order
        ],
    }
