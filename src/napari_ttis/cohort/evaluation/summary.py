"""An evaluation in words and Markdown tables, as far as all kinds of label share them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.conditions import BASELINE, Condition, label_of
from napari_ttis.cohort.evaluation.faithfulness import LEAST_PATCHES, MAPS
from napari_ttis.cohort.evaluation.markdown import escaped, table
from napari_ttis.cohort.evaluation.metrics import RESAMPLES, Metric
from napari_ttis.cohort.evaluation.outcomes import NOT_LEARNT_MARK, Outcome, Tested
from napari_ttis.cohort.learning_check import REMEDIES
from napari_ttis.cohort.targets import Times
from napari_ttis.core.words import counted, fixed

_ABLATIONS = {"views": "Each view alone", "clusters": "Clusters", "ratio": "Ratio"}
_NOTES_SHOWN = 5


class Words(NamedTuple):
    """Hold what is said only of one kind of label. Each part takes that kind's outcomes."""

    warnings: Callable[[Any, bool], list[str]]
    """This is also told whether the model was trained elsewhere."""
    headline: Callable[[Any], str]
    sections: Callable[[Sequence[Any]], Iterable[str]]
    after_the_maps: Callable[[Sequence[Any]], Iterable[str]] = lambda outcomes: ()


def not_learnt_warning(outcome: Outcome) -> str:
    """Name the folds that have not learnt, and give the score of the others alone."""
    failed = outcome.not_learnt
    parts = sorted(set(failed.values()))
    folds = f"fold{'s' * (len(failed) > 1)} {', '.join(map(str, failed))}"
    words = (
        f"Warning: {outcome.model} has not learnt in {folds}: on its own {' or '.join(parts)} "
        "slides it does little or no better than guessing."
    )
    others = [
        part.scores_among(rows, BASELINE)[0]
        for fold, part, rows in outcome.each_fold()
        if fold not in failed
    ]
    if others:
        metric = outcome.metrics[0]
        score = metric.write(fmean(others)) + (" %" if metric.is_in_per_cent else "")
        words += (
            f" The figures marked{NOT_LEARNT_MARK} include every fold. The others alone give "
            f"{score} with all patches, which flatters the model."
        )
    else:
        words += f" No fold has learnt, so the figures marked{NOT_LEARNT_MARK} are no result."
    return " ".join([words, *(REMEDIES[part] for part in parts)])


def headlines(findings: StudyResults[Any], words: Words) -> list[str]:
    """Give each model's line by slide and by patient, the latter first if one was trained so."""
    outcomes = [*findings.scored, *findings.also_by_patient]
    if findings.leads_with_patients:
        outcomes = [*findings.also_by_patient, *findings.scored]
    left_out = ""
    if count := len(findings.unscored_patients):
        left_out = f" It leaves out {counted(count, 'patient')} without one label or prediction."
    return [words.headline(o) + left_out * (o.unit == "patient") for o in outcomes]


def headline_title(outcome: Outcome) -> str:
    """Name the model in its line of the answer. Survival is only ever scored by patient."""
    if outcome.unit == "patient" and not isinstance(outcome.target, Times):
        return f"{outcome.title} by patient"
    return outcome.title


def fold_title(outcome: Outcome, fold: int) -> str:
    return f"{fold} (has not learnt)" if fold in outcome.not_learnt else str(fold)


def leading_score(outcome: Outcome) -> str:
    """Name the first metric, and say what it was worked out from."""
    name = outcome.metrics[0].name
    if outcome.members:
        return f"{name} of the mean of {len(outcome.members)} folds' predictions"
    return f"{name}, as a mean over the folds" if len(set(outcome.folds)) > 1 else name


def slide_notes(outcomes: Sequence[Outcome]) -> list[str]:
    """The commonest warnings of the slides' own results."""
    pairs = {(t.case.slide_id, n) for o in outcomes for t in o.tested for n in t.score.notes}
    counts = Counter(sorted(note for _, note in pairs))
    notes = [f"{note} (slides: {count:,})" for note, count in counts.most_common(_NOTES_SHOWN)]
    if len(counts) > _NOTES_SHOWN:
        notes.append("predictions.csv has each slide's notes.")
    return notes


def markdown(
    findings: StudyResults[Any], words: Words, alerts: Sequence[str], facts: Sequence[str]
) -> str:
    """`alerts` stand above everything, and `facts` say what was run and what was left out."""
    outcomes, patients = findings.scored, list(_patients(findings.also_by_patient))
    explained = [outcome.explained for outcome in findings.outcomes]
    blocks = [
        "# Does TTIS help on this cohort?",
        *(f"**{escaped(alert)}**" for alert in alerts),
        *map(escaped, headlines(findings, words)),
        *(patients if findings.leads_with_patients else ()),
        *words.sections(outcomes),
        *_comparison(outcomes),
        *(() if findings.leads_with_patients else patients),
        *_maps(explained),
        *words.after_the_maps(explained),
        *_ablations(outcomes),
        "## What was run",
        "\n".join(f"- {escaped(fact)}" for fact in facts),
    ]
    return "\n\n".join(blocks) + "\n"


def _comparison(outcomes: Sequence[Outcome]) -> Iterator[str]:
    yield "## All patches, random sampling and TTIS"
    units = "patients"
    if groups := outcomes[0].groups:
        units = f"{outcomes[0].units:,} groups of {escaped(groups.column)}"
    scores = "Means over the folds"
    if any(outcome.members for outcome in outcomes):
        scores = "The scores of the mean of the folds' predictions"
    yield (
        f"{scores}{outcomes[0].about_scores} with 95 % intervals from {RESAMPLES:,} paired "
        f"resamples of the {units}. They do not cover another seed's training, and are not "
        "corrected for multiple comparisons."
    )
    yield from _score_tables(outcomes)
    shares = ", ".join(f"{o.model} {o.share_kept_by_any_view * 100:.0f} %" for o in outcomes)
    yield f"Together, the views keep more of a slide than one random draw does: {escaped(shares)}."
    yield "![Differences from all patches](comparison.png)"


def _patients(outcomes: Sequence[Outcome]) -> Iterator[str]:
    if outcomes:
        unit = "scores are in per cent, and the " if outcomes[0].metrics[0].is_in_per_cent else ""
        yield "## By patient"
        yield (
            "Each patient is predicted once, from the patches that were chosen in all their "
            f"slides. The {unit}other sections are by slide."
        )
        yield from _score_tables(outcomes)


def _score_tables(outcomes: Sequence[Outcome]) -> Iterator[str]:
    design, metrics = outcomes[0].design, outcomes[0].metrics
    names = [metric.name for metric in metrics]
    yield table(
        ["Model", "Patches", *names],
        (
            [o.title, label_of("comparison", c), *_scores(o, c)]
            for o in outcomes
            for c in design.experiments["comparison"]
        ),
    )
    pairs = [(design.ttis, BASELINE), (design.ttis, design.random), (design.random, BASELINE)]
    pairs += [(calibrated, BASELINE) for calibrated in design.blends[1:]]
    yield table(
        ["Model", "Difference", *names],
        (
            [o.title, f"{one.method} − {other.method}", *_gains(o, one, other)]
            for o in outcomes
            for one, other in pairs
        ),
    )
    if rows := [row for outcome in outcomes for row in _each_fold(outcome)]:
        yield "Each fold's model alone, and the scores' 95 % intervals:"
        yield table(["Model", "Fold", "Patches", *names], rows)


def _scores(outcome: Outcome, condition: Condition) -> list[str]:
    values = (score.value for score in outcome.scores(condition))
    return list(map(Metric.write, outcome.metrics, values))


def _gains(outcome: Outcome, condition: Condition, over: Condition = BASELINE) -> list[str]:
    return list(map(Metric.gain, outcome.metrics, outcome.gains(condition, over)))


def _each_fold(outcome: Outcome) -> Iterator[list[str]]:
    """Score the folds that all tested one cohort, and then both kinds of their mean."""
    metrics = outcome.metrics
    for condition in outcome.whole_methods if outcome.members else ():
        name = label_of("comparison", condition)
        scores = [member.scores(condition) for member in outcome.members]
        for member, own in zip(outcome.members, scores, strict=True):
            cells = map(Metric.with_interval, metrics, own)
            yield [member.title, str(member.folds[0]), name, *cells]
        spreads = (
            f"{metric.write(values.mean())} ± {metric.write(values.std(ddof=1))}"
            for metric, values in zip(metrics, np.array(scores)[:, :, 0].T, strict=True)
        )
        yield [outcome.title, "Mean of their scores ± SD", name, *spreads]
        means = map(Metric.with_interval, metrics, outcome.scores(condition))
        yield [outcome.title, "Mean of their predictions", name, *means]


def _maps(outcomes: Sequence[Outcome]) -> Iterator[str]:
    if rows := _map_table(outcomes, Tested.falls, MAPS):
        yield "## Are the maps faithful to the model?"
        yield (
            f"{outcomes[0].about_falls} once a map's top 10, 20, 30 and "
            f"50 % of the kept patches are removed, on slides of {LEAST_PATCHES} patches or more. "
            "More is better. A model without attention has its own score in that place."
        )
        yield rows
    if rows := _map_table(outcomes, Tested.patch_aucs, MAPS[:2]):
        yield "## Do the maps find the outlines?"
        yield (
            "The mean AUC with which a map ranks a slide's outlined patches above its others; "
            "chance is 0.5. The evidence is that for the slide's label. A map can be faithful to "
            "a model that looks elsewhere."
        )
        yield rows


def _map_table(
    outcomes: Sequence[Outcome], of: Callable[[Tested], dict[str, float]], maps: Sequence[str]
) -> str | None:
    rows = []
    for outcome in outcomes:
        if scores := outcome.map_scores(of):
            method = next(one.score.maps.method for one in outcome.tested if one.score.maps)
            places = outcome.fall.decimals
            means = {m: fixed(own.value, places) for m, own in scores.means.items()}
            gains = {
                m: "{} ({} to {})".format(*(fixed(n, places, signed=True) for n in own))
                for m, own in scores.gains.items()
            }
            cells = [*(means.get(m, "–") for m in maps), *(gains.get(m, "–") for m in maps[1:])]
            rows.append([outcome.title, method, scores.slides, *cells])
    names, leads = map(str.capitalize, maps), (f"Evidence − {name}" for name in maps[1:])
    return table(["Model", "Evidence by", "Slides", *names, *leads], rows) if rows else None


def _ablations(outcomes: Sequence[Outcome]) -> Iterator[str]:
    design = outcomes[0].design
    if not design.ablate:
        return
    yield "## Ablations"
    yield (
        "Each score is followed by its difference from all patches. A setting that is chosen from "
        "these tables has seen the test folds: confirm it on other slides."
    )
    yield "![Ablations](ablations.png)"
    for experiment, title in _ABLATIONS.items():
        yield f"### {title}"
        yield table(
            ["Model", "Patches", *(metric.name for metric in outcomes[0].metrics)],
            (
                [
                    o.title,
                    label_of(experiment, c),
                    *map("{}; {}".format, _scores(o, c), _gains(o, c)),
                ]
                for o in outcomes
                for c in design.experiments[experiment]
            ),
        )
