"""How robust a prediction is, in words: what it rests on, and how much of it is the seed."""

import numpy as np

from napari_ttis.analysis.evidence import area_mm2, dropped_evidence
from napari_ttis.core.arrays import Ints
from napari_ttis.core.explaining.removal import MOST_EVIDENCE, main_rows
from napari_ttis.core.model.tasks import HIGHER
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.headline import verdict
from napari_ttis.core.records.hotspots import Hotspot
from napari_ttis.core.records.prediction import OWN_LOGIT, Prediction
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted, decimal, listed, percent

_CLEAR_LEAD = 1.02


def rests_on(result: Result) -> str | None:
    """Say how few patches hold most of the evidence, and which removal changes the class."""
    explained = result.explained
    if explained is None or explained.evidence_method == OWN_LOGIT:  # which is no share of anything
        return None
    subject = f"the evidence for {explained.class_name}"
    if result.predates_blend_evidence:
        subject += f" from all patches ({verdict(explained)})"
    line = f"No patch holds any of {subject}"
    if len(rows := main_rows(explained)):
        verb = "holds" if len(rows) == 1 else "hold"
        line = (
            f"{len(rows):,} of {counted(result.patches, 'patch')}{_area(result, rows)} {verb} "
            f"{percent(MOST_EVIDENCE)} of {subject}"
        )
    if (decisive := result.decisive) is None:
        return f"{line}."
    if not len(decisive.rows):
        return f"{line}; no removal that was tried changes the class."
    other = result.class_names[result.task.winner(decisive.probabilities)]
    turned = "the blend" if result.predates_blend_evidence else "it"
    return f"{line}; removing {counted(len(decisive.rows), 'patch')} turns {turned} to {other}."


def hotspot_effect(result: Result, spot: Hotspot, class_index: int) -> list[str]:
    """Say what the blend is without a hotspot and from it alone, if that was tested."""
    if spot.test is None or result.blend is None:
        return []
    without, alone = (Prediction(result.task, output) for output in spot.test)
    if np.isnan(without.output).any():
        return ["The views kept nothing else, so the prediction is its alone."]
    if not result.has_classes:
        change = decimal(without.number() - result.blend.number(), signed=True, digits=2)
        return [f"Without it, {verdict(without)} ({change}).", f"From it alone, {verdict(alone)}."]
    meaning = "the prediction stays"
    if without.differs_from(result.blend):
        meaning = "it decides the prediction"
    elif class_index == result.blend.class_index:
        meaning = "the rest of the slide says the same"
    return [f"Without it, {verdict(without)}: {meaning}.", f"From it alone, {verdict(alone)}."]


def seed_range(result: Result) -> str | None:
    """Give the value, or the predicted class's probability, over the seeds that were tried."""
    if not result.seeds or len(result.seeds) < 2:
        return None
    task, index = result.task, result.class_index()
    numbers = task.number(np.array(list(result.seeds.values())), index)
    low, high = map(task.number_in_words, (numbers.min(), numbers.max()))
    span = f"{low} with each" if low == high else f"{low} to {high}"
    return f"Over {len(numbers)} seeds: {task.in_words(index, span)}."


def dropped_in_words(result: Result) -> str | None:
    """Say so if the selection left out patches that matter to the prediction from all patches."""
    if (dropped := dropped_evidence(result)) is None:
        return None
    who = "Every view dropped"
    if len(dropped.views) < len(result.views):
        who = f"The {listed(dropped.views)} view{'s' if len(dropped.views) > 1 else ''} dropped"
    return (
        f"{who} {counted(len(dropped.rows), 'patch')} with {percent(dropped.share)} of the "
        f"evidence for {result.class_names[dropped.class_index]} from all patches."
    )


def cautions(result: Result) -> list[str]:
    """List what a reader should know of this prediction, beyond its notes."""
    return [*doubts(result), *filter(None, [dropped_in_words(result)])]


def doubts(result: Result) -> list[str]:
    """List the small changes that give another class."""
    found = []
    if result.decisive and len(result.decisive.rows) == 1:
        other = result.class_names[result.task.winner(result.decisive.probabilities)]
        row = result.decisive.rows[0]
        found.append(f"One patch decides: without patch {row}, the prediction is {other}.")
    blends = list((result.seeds or {}).values())
    if others := sum(result.task.differ(blend, blends[0]) for blend in blends):
        found.append(f"The class depends on the seed: {others} of {len(blends)} seeds change it.")
    return found


def faithfulness(curve: DeletionCurve, name: str) -> str:
    """Say what the deletion curve of the map with this name shows."""
    task = curve.task
    # A value's unit may be of any size.
    digits = ".2f" if task.has_classes else ".3g"
    fall = {order: f"{value:{digits}}".replace("-", "−") for order, value in curve.fall.items()}
    verb = "lowers" if task.has_classes or curve.class_index == HIGHER else "raises"
    by_attention = f"{fall['attention']} by attention and " if "attention" in fall else ""
    return (
        f"Removing 10 to 50\xa0% of the {'kept ' if curve.is_of_blend else ''}patches by their "
        f"{name} {verb} the {task.score_name} by {fall['scores']} on average, against "
        f"{by_attention}{fall['random']} at random."
    )


def map_verdict(curve: DeletionCurve, name: str) -> str:
    """Say whether the map with this name can be relied on, by its deletion curve."""
    fall = curve.fall
    if fall["scores"] <= max(0, curve.fall_by_luck):
        return (
            f"Do not rely on the map of {name} here: removing its strongest patches does not "
            "clearly matter more than removing any."
        )
    if fall.get("attention", 0) > _CLEAR_LEAD * fall["scores"]:
        return (
            f"The map of {name} is true to the model, but on this slide attention finds the "
            "patches that matter better. Look at both."
        )
    return f"The map of {name} is true to the model."


def _area(result: Result, rows: Ints) -> str:
    if (area := area_mm2(result, rows)) is None:
        return ""
    return f" ({np.format_float_positional(area, 2, fractional=False, trim='-')}\xa0mm²)"
