"""How robust a prediction is, in words: what it rests on, and how much of it is the seed."""

import numpy as np

from napari_ttis.analysis.evidence import area_mm2, importance, views_that_miss
from napari_ttis.core.arrays import Ints
from napari_ttis.core.explaining.removal import MOST_EVIDENCE, DeletionCurve, main_rows
from napari_ttis.core.records.prediction import OWN_LOGIT
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted, listed, percent, with_share


def rests_on(result: Result) -> str | None:
    """Say how few patches hold most of the evidence, and which removal changes the class."""
    if result.evidence_method in (None, OWN_LOGIT):  # whose values are no shares of anything
        return None
    name = result.class_names[result.class_index()]
    line = f"No patch holds evidence for {name}"
    if len(rows := main_rows(result)):
        verb = "holds" if len(rows) == 1 else "hold"
        line = (
            f"{len(rows):,} of {counted(result.patches, 'patch')}{_area(result, rows)} {verb} "
            f"{percent(MOST_EVIDENCE)} of the evidence for {name}"
        )
    if (decisive := result.decisive) is None:
        return f"{line}."
    if not len(decisive.rows):
        return f"{line}; no removal that was tried changes the class."
    other = result.class_names[result.task.winner(decisive.probabilities)]
    return f"{line}; removing {counted(len(decisive.rows), 'patch')} turns it to {other}."


def seed_range(result: Result) -> str | None:
    """Give the predicted class's probability over the seeds that were tried."""
    if not result.seeds or len(result.seeds) < 2:
        return None
    index, blends = result.class_index(), np.array(list(result.seeds.values()))
    low, high = percent(blends[:, index].min()), percent(blends[:, index].max())
    span = f"{low} with each" if low == high else f"{low} to {high}"
    return f"Over {len(blends)} seeds: {with_share(result.class_names[index], span)}."


def cautions(result: Result) -> list[str]:
    """List the reasons to doubt this prediction, beyond its notes."""
    found = []
    if result.decisive and len(result.decisive.rows) == 1:
        other = result.class_names[result.task.winner(result.decisive.probabilities)]
        row = result.decisive.rows[0]
        found.append(f"One patch decides: without patch {row}, the prediction is {other}.")
    blends = list((result.seeds or {}).values())
    if others := sum(result.task.differ(blend, blends[0]) for blend in blends):
        found.append(f"The class depends on the seed: {others} of {len(blends)} seeds change it.")
    if (missed := views_that_miss(result)) and (weighed := importance(result)):
        views = f"{listed(list(missed))} view{'s' if len(missed) > 1 else ''}"
        shares = listed([percent(share) for share in missed.values()])
        found.append(f"The {views} left out patches with {shares} of the {weighed[0]}.")
    return found


def faithfulness(curve: DeletionCurve, name: str) -> str:
    """Say what the deletion curve of the map with this name shows."""
    fall = {order: f"{value:.2f}".replace("-", "−") for order, value in curve.fall.items()}
    by_attention = f"{fall['attention']} by attention and " if "attention" in fall else ""
    return (
        f"Removing 10 to 50\xa0% of the patches by their {name} lowers the log-odds by "
        f"{fall['scores']} on average, against {by_attention}{fall['random']} at random."
    )


def _area(result: Result, rows: Ints) -> str:
    if (area := area_mm2(result, rows)) is None:
        return ""
    return f" ({np.format_float_positional(area, 2, fractional=False, trim='-')}\xa0mm²)"
