"""Removing patches, to test what a prediction rests on."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.explaining.trials import Trials, quickest_trials
from napari_ttis.core.progress import Progress, part
from napari_ttis.core.records.deletion import FRACTIONS, DeletionCurve
from napari_ttis.core.records.hotspots import HotspotTest, Rows, untested_hotspots
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import DecisiveSet, Result

if TYPE_CHECKING:  # they load torch, which a saved result does without
    from napari_ttis.core.engine import Engine
    from napari_ttis.core.model.inference import Inference

MOST_EVIDENCE = 0.9
_TRIED_ALONE, _RANDOM_ORDERS = 3, 5
_LEAST_ALONE = 0.1
"""Where a try is a pass of the model, a patch tried alone needs this share of the evidence."""
_CLOSE_ENOUGH = 0.25
"""Where a try is a pass, bisection ends once the number is known to within this share."""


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

    With `of_blend`, the patches are those that the views of `like` kept, and each step is a
    what-if.
    """
    took_part = engine.rows if like is None else like.rows
    rows = np.flatnonzero(like.votes) if like and of_blend else took_part
    random = np.random.default_rng(seed)
    shuffles = [random.permutation(rows) for _ in range(_RANDOM_ORDERS)]

    def trace(inference: "Inference") -> DeletionCurve:
        without_first: Callable[[Ints], Callable[[int], Floats]]
        if like and like.blend and of_blend:
            attention, whole = like.attention, like.blend.output
            without_first = quickest_trials(engine, inference, like).without_first
        else:
            baseline, attention = engine.baseline(inference, rows)
            whole, without_first = baseline.output, partial(_all_without_first, engine)
        maps = [each[rows] for each in (scores, attention) if each is not None]
        orders = [rows[descending(each)] for each in maps] + shuffles
        removed, curves = _curves_of(whole, without_first, orders, (0, *fractions))
        task = inference.info.task if like is None else like.task
        return DeletionCurve(
            fractions=np.array((0, *fractions)),
            removed=removed,
            probabilities=curves[0],
            attention=curves[1] if len(maps) > 1 else None,
            random=curves[len(maps) :],
            task=task,
            class_index=Prediction(task, whole).index_of(for_class),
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
    index = result.explained.class_index
    return deletion_curve(
        engine,
        result.explained.evidence(index),
        like=result,
        for_class=index,
        of_blend=not result.predates_blend_evidence,
        seed=result.settings.seed,
        fractions=fractions,
        progress=progress,
    )


def _all_without_first(engine: "Engine", order: Ints) -> Callable[[int], Floats]:
    return lambda count: engine.predict(np.sort(order[count:]))


def _curves_of(
    whole: Floats,
    without_first: Callable[[Ints], Callable[[int], Floats]],
    orders: list[Ints],
    fractions: tuple[float, ...],
) -> tuple[Ints, Floats]:
    """Give the (steps,) numbers removed and the (orders, steps, C) outputs. One patch stays."""
    count = len(orders[0])
    removed = np.ceil(np.round(np.array(fractions) * count, 6)).clip(max=count - 1).astype(int)
    numbers, steps = np.unique(removed, return_inverse=True)
    probabilities, total = list[Floats](), len(orders) * len(numbers)
    for without in map(without_first, orders):
        for number in numbers.tolist():
            with part(len(probabilities) / total, (len(probabilities) + 1) / total):
                probabilities.append(without(number) if number else whole)
    return removed, np.reshape(probabilities, (len(orders), len(numbers), -1))[:, steps]


def with_hotspot_tests(
    engine: "Engine", result: Result, progress: Progress | None = None
) -> Result:
    """Add the blend without each hotspot, and from each alone."""

    def test(inference: "Inference") -> Result:
        tests, spots = dict(result.hotspot_tests), untested_hotspots(result)
        trials = quickest_trials(engine, inference, result)
        for done, spot in enumerate(spots):
            rows = np.array(spot.rows)
            with part(done / len(spots), (done + 1) / len(spots)):
                tests[spot.rows] = HotspotTest(trials.without(rows), trials.only(rows))
        return replace(result, hotspot_tests=tests, decisive=_smallest_decisive(result, tests))

    return engine.passes("Testing the hotspots", progress, test)


def _smallest_decisive(result: Result, tests: dict[Rows, HotspotTest]) -> DecisiveSet | None:
    """Give the result's decisive set, or a hotspot that changes the class with fewer patches."""
    assert result.blend is not None
    found = [result.decisive] if result.decisive and len(result.decisive.rows) else []
    found += [
        DecisiveSet(rows=np.array(rows), probabilities=test.without)
        for rows, test in tests.items()
        if np.isfinite(test.without).all() and result.task.differ(test.without, result.blend.output)
    ]
    return min(found, key=lambda each: len(each.rows), default=result.decisive)


def with_decisive_set(engine: "Engine", result: Result, progress: Progress | None = None) -> Result:
    """Add the fewest patches found whose removal changes the blend's class."""

    def search(inference: "Inference") -> Result:
        assert result.blend is not None
        trials, before = quickest_trials(engine, inference, result), result.blend.output
        found = decisive_set(result, trials)
        if trials.is_quick and len(found.rows):
            # The sums round otherwise than the model, which has the last word.
            by_model = Trials(engine, inference, result)
            found = replace(found, probabilities=by_model.without(found.rows))
            if not result.task.differ(found.probabilities, before):
                found = decisive_set(result, by_model)
        return replace(result, decisive=found)

    return engine.passes("Seeking the patches that decide", progress, search)


def decisive_set(result: Result, trials: Trials) -> DecisiveSet:
    """Remove patches from the most evidence down, until the blend's class changes.

    The strongest are first tried alone, and then the number that is removed is bisected.
    """
    assert result.blend is not None
    task, before = result.blend.task, result.blend.output
    winner, rival = result.blend.class_index, task.runner_up(before)
    kept = np.flatnonzero(result.votes)
    leads = (result.evidence(winner) - result.evidence(rival))[kept]
    ranking = descending(leads)
    order, leads = kept[ranking], leads[ranking].clip(0)
    most = len(order) - 1  # one patch must stay
    most_tries, tried = _TRIED_ALONE + 2 * most.bit_length() + 1, 0

    def attempt(rows: Ints, output: Callable[[], Floats]) -> DecisiveSet | None:
        nonlocal tried
        tried += 1
        with part((tried - 1) / most_tries, tried / most_tries):
            after = output()
        if not task.differ(after, before):
            return None
        return DecisiveSet(rows=np.sort(rows), probabilities=after)

    for place in range(min(_TRIED_ALONE, most)):
        alone = order[place : place + 1]
        is_worth_a_try = trials.is_quick or leads[place] >= _LEAST_ALONE * leads.sum()
        if is_worth_a_try and (found := attempt(alone, partial(trials.without, alone))):
            return found

    without_first, fewest = trials.without_first(order), None
    holds, changes = 0, most + 1
    slack = 0 if trials.is_quick else _CLOSE_ENOUGH
    while changes - holds > (1 if fewest is None else max(1, slack * holds)):
        if fewest is None and trials.is_quick:
            # Doubling is the surer way, since a class can change back when yet more is removed.
            count = min(max(1, 2 * holds), most)
        elif fewest is None and changes - holds <= slack * holds:
            count = most
        else:
            # The geometric middle finds one patch as soon as it finds thousands.
            count = max(holds + 1, math.isqrt(max(1, holds) * changes))
        if found := attempt(order[:count], partial(without_first, count)):
            fewest, changes = found, count
        else:
            holds = count
    return fewest or DecisiveSet(rows=order[:0], probabilities=before)


def strongest_rows(prediction: Prediction, class_index: int) -> Ints:
    """List the rows with evidence for a class, strongest first."""
    values = prediction.evidence(class_index)
    rows = np.flatnonzero(values > 0)
    return rows[descending(values[rows])]


def main_rows(prediction: Prediction, class_index: int | None = None) -> Ints:
    """List the fewest rows, ascending, that hold `MOST_EVIDENCE` for a class, or the predicted."""
    values = prediction.evidence(prediction.class_index if class_index is None else class_index)
    # Sorting values is ten times as fast as sorting rows, and the dock asks at every step.
    if not len(ranked := np.sort(values[values > 0])[::-1]):
        return np.zeros(0, np.int64)
    held = ranked.cumsum()
    last = held.searchsorted(MOST_EVIDENCE * held[-1])
    above, tied = np.flatnonzero(values > ranked[last]), np.flatnonzero(values == ranked[last])
    return np.sort(np.concatenate([above, tied[: last + 1 - len(above)]]))
