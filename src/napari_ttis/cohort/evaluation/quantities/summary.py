"""What the summary says of survival and regression models."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from napari_ttis.cohort.evaluation.conditions import BASELINE, label_of
from napari_ttis.cohort.evaluation.markdown import table
from napari_ttis.cohort.evaluation.quantities.outcome import (
    QuantityOutcome,
    RiskOutcome,
    ValueOutcome,
)
from napari_ttis.cohort.evaluation.quantities.risk_groups import log_rank_p, p_in_words, risk_groups
from napari_ttis.cohort.evaluation.summary import Words, fold_title, headline_title, leading_score
from napari_ttis.cohort.splitting import LEAST_TO_VALIDATE, can_validate
from napari_ttis.core.words import counted

_CHANCE = 0.5


def headline(outcome: QuantityOutcome) -> str:
    ttis, metric = outcome.design.ttis, outcome.metrics[0]
    counts = outcome.counts(np.full(len(outcome.tested), True))
    sizes = ", ".join(counted(count, noun.removesuffix("s")) for noun, count in counts.items())
    gain, verdict = outcome.gains(ttis)[0], "no clear difference"
    if gain.excludes_zero and _has_enough_patients(outcome):
        verdict = "a gain" if (gain.low > 0) != metric.is_an_error else "a loss"
    whole, chosen = (outcome.scores(condition) for condition in (BASELINE, ttis))
    others = "".join(
        f" {other.name}: {other.write(before.value)} and {other.write(after.value)}."
        for other, before, after in zip(outcome.metrics[1:], whole[1:], chosen[1:], strict=True)
    )
    return (
        f"{headline_title(outcome)}: {sizes}. {leading_score(outcome)}: "
        f"{metric.with_interval(whole[0])} with all patches, "
        f"{metric.write(chosen[0].value)} with TTIS: {metric.gain(gain)}, {verdict}.{others}"
    )


def _has_enough_patients(outcome: QuantityOutcome) -> bool:
    """Tell whether the intervals can be trusted. Resamples of a handful are too alike."""
    return can_validate([one.case for one in outcome.tested])


def _doubt(outcome: QuantityOutcome, index: int, chance: float, question: str) -> list[str]:
    """Warn unless the interval of this metric lies above chance. `question` is for below it."""
    metric, score = outcome.metrics[index], outcome.scores(BASELINE)[index]
    name, start = metric.name.lower(), f"Warning: {outcome.model}"
    if math.isnan(score.value):
        return [f"{start} has no {name}: within each fold, its answers or the labels do not vary."]
    if not _has_enough_patients(outcome):
        return [
            f"{start} was tested on fewer than {LEAST_TO_VALIDATE} patients, too few to trust its "
            "scores or their intervals."
        ]
    if score.low > chance:
        return []
    found = f"{name} of {metric.with_interval(score)}"
    if score.high < chance:
        return [f"{start} has a {found}, clearly below the {chance:g} of chance.{question}"]
    return [
        f"{start} cannot be told from guessing: luck could give its {found}. Either it found no "
        "signal in this cohort, or the patients are too few to tell."
    ]


def _risk_warnings(outcome: RiskOutcome, is_ready: bool) -> list[str]:
    question = (
        " Is something the wrong way round? Check whether the status needs --event-column or "
        "--censored-column, and whether a higher output of this model means a shorter life."
    )
    return _doubt(outcome, 0, _CHANCE, question if is_ready else "")


def _value_warnings(outcome: ValueOutcome, is_ready: bool) -> list[str]:
    question = " Was it trained on the label that --label-column names?"
    if doubts := _doubt(outcome, 1, 0, question if is_ready else ""):
        return doubts
    metric, error = outcome.metrics[0], outcome.scores(BASELINE)[0]
    if error.low <= (of_the_median := outcome.error_of_the_median):
        return []
    return [
        f"Warning: {outcome.model} follows the labels, but its MAE of {metric.write(error.value)} "
        f"is above the {metric.write(of_the_median)} of always guessing their median."
        + (" Was it trained on labels in another unit?" if is_ready else "")
    ]


def _risk_sections(outcomes: Sequence[RiskOutcome]) -> Iterator[str]:
    yield "## Do patients with a high risk fare worse?"
    known = {o.training_median(fold) is not None for o in outcomes for fold in map(int, o.folds)}
    medians = {True: "its training patients", False: "its test patients"}
    yield (
        "Within each fold, a risk is high if it is above the median of "
        f"{', or if that is unknown, of '.join(medians[k] for k in sorted(known, reverse=True))}. "
        "The curves pool the folds' groups, and ticks mark censored patients."
    )
    rows = []
    for outcome in outcomes:
        for condition in outcome.whole_methods:
            groups = risk_groups(outcome, condition)
            sizes = (f"{group.has_event.sum():,} / {len(group.times):,}" for group in groups)
            name = label_of("comparison", condition)
            rows.append([outcome.title, name, *sizes, p_in_words(log_rank_p(*groups))])
    sides = (f"{side} risk: events / patients" for side in ("Low", "High"))
    yield table(["Model", "Patches", *sides, "Log-rank"], rows)
    yield "![Kaplan–Meier curves](kaplan_meier.png)"
    yield from _folds(outcomes)


def _value_sections(outcomes: Sequence[ValueOutcome]) -> Iterator[str]:
    yield "## How close are the values?"
    error = outcomes[0].metrics[0].write(outcomes[0].error_of_the_median)
    yield f"Always guessing each fold's median label would give an MAE of {error}."
    yield "![Predicted against true](predicted.png)"
    yield from _folds(outcomes)


def _folds(outcomes: Sequence[QuantityOutcome]) -> Iterator[str]:
    first, rows = outcomes[0], []
    for outcome in outcomes:
        for fold, part, own in outcome.each_fold():
            scores = np.transpose([part.scores_among(own, c) for c in part.whole_methods])
            cells = (
                m.write(v) for m, pair in zip(first.metrics, scores, strict=True) for v in pair
            )
            title = fold_title(outcome, fold)
            rows.append([outcome.title, title, *part.counts(own).values(), *cells])
    counts = map(str.capitalize, first.counts(np.full(len(first.tested), True)))
    headings = (f"{m.name}, {c.method}" for m in first.metrics for c in first.whole_methods)
    yield "## By fold"
    yield table(["Model", "Fold", *counts, *headings], rows)


OF_RISKS = Words(_risk_warnings, headline, _risk_sections)
OF_VALUES = Words(_value_warnings, headline, _value_sections)
