"""The report's overview of a worklist, as the viewer shows it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_ttis.figures.report.pictures import data_uri
from napari_ttis.review.overview import (
    HIGHER_THAN,
    LABEL,
    OUTCOME,
    PREDICTION,
    RESTS_ON,
    WRONG,
    Overview,
)
from napari_ttis.wording.names import Names

_MAP_SIZE, _MOST_MAPS, _MOST_KINDS = (420, 320), 6, 100


def mistakes_first(overview: Overview) -> list[int]:
    """List the mistakes from the most confident down, and then the others from the least up.

    Risks and values have no mistakes, and go from the highest down.
    """
    wrong = set(overview.matching({OUTCOME: WRONG}) if OUTCOME in overview.columns else ())

    def rank(number: int) -> tuple[float, ...]:
        digest = overview.items[number].digest
        if digest and digest.value is not None:
            # By its place among the training patients, since two folds' risks have other zeros.
            return -(digest.share_below or 0), -digest.value
        probability = (digest and digest.probability) or 2.0
        return (-probability if number in wrong else probability,)

    return sorted(range(len(overview.items)), key=rank)


def overview_values(whole: Overview, names: Names, given: Sequence[str]) -> dict[str, Any]:
    """Give the values of cohort.html. Of the user's columns, only the `given` ones go into it."""
    overview = whole.narrowed(given, names.label)
    order, columns = mistakes_first(overview), overview.columns
    answers = [t for t in columns if columns[t].is_ordered and t not in (*given, RESTS_ON)]
    coloured = [t for t in (LABEL, PREDICTION, OUTCOME, *given, *answers) if t in columns]
    coloured = [t for t in coloured if len(columns[t].choices) <= min(_MOST_KINDS, len(order) / 2)]
    placed = int(np.isfinite(overview.points[:, 0]).sum())
    maps = {t: overview.map(t, _MAP_SIZE, order) for t in coloured[:_MOST_MAPS] if placed}
    if HIGHER_THAN in maps and HIGHER_THAN in answers:  # a legend has no row to read on from
        maps["Training patients who are lower"] = maps.pop(HIGHER_THAN)
    return {
        "confusion": overview.confusion(order),
        "has_values": any(item.has_value for item in overview.items),
        "has_standings": HIGHER_THAN in answers,
        "placed": placed,
        "maps": {title: (data_uri(pixels), legend) for title, (pixels, legend) in maps.items()},
        "headings": list(columns),
        "rows": [
            (names.title_of(overview.items[n].slide_id), [c.texts[n] for c in columns.values()])
            for n in order
        ],
    }
