"""Removing patches, to test what a prediction rests on."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.explaining.what_if import views_within
from napari_ttis.core.progress import Progress, part
from napari_ttis.core.records.deletion import FRACTIONS, DeletionCurve
from napari_ttis.core.records.hotspots import HotspotTest, untested_hotspots
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import DecisiveSet, Result

if TYPE_CHECKING:  # they load torch, which a saved result does without
    from napari_ttis.core.engine import Engine
    from napari_ttis.core.model.inference import Inference

MOST_EVIDENCE = 0.9
_TRIED_ALONE, _RANDOM_ORDERS = 3, 5


def descending(scores: Array) -> Ints:
    """Order rows from the highest score down. Ties go to the lowest row, and NaN comes last."""
    return np.argsort(-scores, kind="stable")


def deletion_curve(
    engine: "Engine",
    scores: Floats,
    *,
    like: Result | None = None,
    of_blend: bool = False,
    for_class: str | int | None = None,
    seed: int = 0,
    fractions: tuple[float, ...] = FRACTIONS,
    progress: Progress | None = None,
) -> DeletionCurve:
    """Remove patches by their scores, from those that took part in `like`, or else the engine's.

    With `of_blend`, the patches are those that the views of `like` kept, and
    each step is a what-if.
    """
    took_part = engine.rows if like is None else like.rows
    rows = np.flatnonzero(like.votes) if like and of_blend else took_part
    random = np.random.default_rng(seed)
    shuffles = [random.permutation(rows) for _ in range(_RANDOM_ORDERS)]

    def trace(inference: "Inference") -> DeletionCurve:
        predict: Callable[[Ints], Floats]
        if like and of_blend:
            attention, predict = like.attention, partial(_blend_from, engine, inference, like)
        else:
            attention, predict = engine.baseline(inference, rows)[1], engine.predict
        maps = [each[rows] for each in (scores, attention) if each is not None]
        orders = [rows[descending(each)] for each in maps] + shuffles
        removed, curves = _curves_of(predict, orders, (0, *fractions))
        task = inference.info.task if like is None else like.task
        return DeletionCurve(
            fractions=np.array((0, *fractions)),
            removed=removed,
            probabilities=curves[0],
            attention=curves[1] if len(maps) > 1 else None,
            random=curves[len(maps) :],
            class_names=task.class_names,
            class_index=task.index_of(
                task.winner(curves[0, 0]) if for_class is None else for_class
            ),
            is_of_blend=of_blend,
        )

    return engine.passes("Removing patches", progress, trace)


def evidence_deletion_curve(
    engine: "Engine",
    result: Result,
    fractions: tuple[float, ...] = FRACTIONS,
    progress: Progress | None = None,
) -> DeletionCurve:
    """Test the evidence that a result shows, against the prediction that it explains."""
    assert result.explained is not None
    return deletion_curve(
        engine,
        result.explained.evidence(),
        like=result,
        of_blend=result.explained is result.blend,
        seed=result.settings.seed,
        fractions=fractions,
        progress=progress,
    )


def _blend_from(engine: "Engine", inference: "Inference", result: Result, rows: Ints) -> Floats:
    """Give the blend's output with only these rows left, or NaN if no view kept any of them."""
    keep = np.zeros(len(result.clusters), bool)
    keep[rows] = True
    if not (views := views_within(result.views, keep)):
        return np.full(len(result.class_names), np.nan)
    return engine.blend_output(inference, views, result.settings)


def _blend_without(engine: "Engine", inference: "Inference", result: Result, rows: Ints) -> Floats:
    others = np.delete(np.arange(len(result.clusters)), rows)
    return _blend_from(engine, inference, result, others)


def _curves_of(
    predict: Callable[[Ints], Floats], orders: list[Ints], fractions: tuple[float, ...]
) -> tuple[Ints, Floats]:
    """Give the (steps,) numbers removed and the (orders, steps, C) outputs. One patch stays."""
    count = len(orders[0])
    removed = np.ceil(np.round(np.array(fractions) * count, 6)).clip(max=count - 1).astype(int)
    numbers, steps = np.unique(removed, return_inverse=True)
    probabilities, total = list[Floats](), len(orders) * len(numbers)
    whole = predict(np.sort(orders[0]))
    for order in orders:
        for number in numbers:
            with part(len(probabilities) / total, (len(probabilities) + 1) / total):
                probabilities.append(predict(np.sort(order[number:])) if number else whole)
    return removed, np.reshape(probabilities, (len(orders), len(numbers), -1))[:, steps]


def with_hotspot_tests(
    engine: "Engine", result: Result, progress: Progress | None = None
) -> Result:
    """Add the blend without each hotspot, and from each alone."""

    def test(inference: "Inference") -> Result:
        tests, spots = dict(result.hotspot_tests), untested_hotspots(result)
        for done, spot in enumerate(spots):
            rows = np.array(spot.rows)
            with part(done / len(spots), (done + 1) / len(spots)):
                tests[spot.rows] = HotspotTest(
                    without=_blend_without(engine, inference, result, rows),
                    alone=_blend_from(engine, inference, result, rows),
                )
        return replace(result, hotspot_tests=tests)

    return engine.passes("Testing the hotspots", progress, test)


def with_decisive_set(engine: "Engine", result: Result, progress: Progress | None = None) -> Result:
    """Add the fewest patches found whose removal changes the blend's class."""

    def search(inference: "Inference") -> Result:
        blend_without = partial(_blend_without, engine, inference, result)
        return replace(result, decisive=decisive_set(result, blend_without))

    return engine.passes("Seeking the patches that decide", progress, search)


def decisive_set(result: Result, blend_without: Callable[[Ints], Floats]) -> DecisiveSet:
    """Remove patches from the most evidence down, until the blend's class changes.

    The number doubles until it does, and is then bisected. The strongest are also tried alone.
    """
    assert result.blend is not None
    task, before = result.blend.task, result.blend.output
    winner, rival = result.blend.class_index, task.runner_up(before)
    kept = np.flatnonzero(result.votes)
    order = kept[descending((result.evidence(winner) - result.evidence(rival))[kept])]
    most = len(order) - 1  # one patch must stay
    most_tries = _TRIED_ALONE + 2 * most.bit_length() + 1
    tried = 0

    @cache
    def without(start: int, end: int) -> DecisiveSet | None:
        nonlocal tried
        rows, tried = np.sort(order[start:end]), tried + 1
        with part((tried - 1) / most_tries, tried / most_tries):
            after = blend_without(rows)
        if not task.differ(after, before):
            return None
        return DecisiveSet(rows=rows, probabilities=after)

    for place in range(min(_TRIED_ALONE, most)):
        if found := without(place, place + 1):
            return found
    # Double the number removed until the class changes, and then bisect.
    holds, changes = 0, 1
    while holds < most and not without(0, changes):
        holds, changes = changes, min(2 * changes, most)
    if holds == most:
        return DecisiveSet(rows=order[:0], probabilities=before)
    while changes - holds > 1:
        middle = (holds + changes) // 2
        if without(0, middle):
            changes = middle
        else:
            holds = middle
    found = without(0, changes)
    assert found is not None
    return found


def strongest_rows(prediction: Prediction, class_index: int) -> Ints:
    """List the rows with evidence for a class, strongest first."""
    values = prediction.evidence(class_index)
    rows = np.flatnonzero(values > 0)
    return rows[descending(values[rows])]


def main_rows(prediction: Prediction) -> Ints:
    """List the fewest rows, ascending, that hold `MOST_EVIDENCE` for the predicted class."""
    values = prediction.evidence()
    # Sorting values is ten times as fast as sorting rows, and the dock asks at every step.
    if not len(ranked := np.sort(values[values > 0])[::-1]):
        return np.zeros(0, np.int64)
    held = ranked.cumsum()
    last = held.searchsorted(MOST_EVIDENCE * held[-1])
    above, tied = np.flatnonzero(values > ranked[last]), np.flatnonzero(values == ranked[last])
    return np.sort(np.concatenate([above, tied[: last + 1 - len(above)]]))
