"""An evaluation in words and Markdown tables."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np
from scipy.stats import binomtest

from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.conditions import BASELINE, label_of
from napari_ttis.cohort.evaluation.faithfulness import LEAST_PATCHES, MAPS
from napari_ttis.cohort.evaluation.metrics import METRICS, RESAMPLES, Estimate, doubt_about_classes
from napari_ttis.cohort.evaluation.mistakes import (
    Cause,
    GroupScore,
    by_fold,
    by_group,
    causes,
    confusion,
    plainest_cause,
    whole_methods,
)
from napari_ttis.cohort.evaluation.outcomes import NOT_LEARNT_MARK, Outcome, Tested
from napari_ttis.cohort.evaluation.trials import folder_name
from napari_ttis.cohort.learning_check import REMEDIES
from napari_ttis.core.words import counted
from napari_ttis.review.worklist import STUDY_RESULTS

_ABLATIONS = {"views": "Each view alone", "clusters": "Clusters", "ratio": "Ratio"}
_NOTES_SHOWN, _GROUPS_SHOWN, _COLUMNS_SHOWN = 5, 20, 2


def not_learnt_warning(outcome: Outcome) -> str:
    """Name the folds that have not learnt, and give the accuracy of the others alone."""
    failed = outcome.not_learnt
    parts = sorted(set(failed.values()))
    folds = f"fold{'s' * (len(failed) > 1)} {', '.join(map(str, failed))}"
    words = (
        f"Warning: {outcome.model} has not learnt in {folds}: on its own {' or '.join(parts)} "
        "slides it does little or no better than guessing."
    )
    if others := [fold for fold in by_fold(outcome, 0) if int(fold.name) not in failed]:
        accuracy = fmean(fold.accuracies[BASELINE] for fold in others)
        words += (
            f" The figures marked{NOT_LEARNT_MARK} include every fold. The others alone give "
            f"{accuracy * 100:.1f} % with all patches, which flatters the model."
        )
    else:
        words += f" No fold has learnt, so the figures marked{NOT_LEARNT_MARK} are no result."
    return " ".join([words, *(REMEDIES[part] for part in parts)])


def warnings(
    outcomes: Sequence[Outcome], class_names: Sequence[str], *, may_be_swapped: bool
) -> list[str]:
    """Warn of each model whose test slides, over all folds, are no better than chance."""
    alerts = []
    for outcome in outcomes:
        calls, has_learnt = outcome.calls(BASELINE)[:, 0], outcome.has_learnt
        ask = may_be_swapped and has_learnt
        doubt = doubt_about_classes(outcome.labels, calls, class_names, ask)
        findings = [doubt] if doubt else []
        auc = outcome.scores(BASELINE)[METRICS.index("AUC")].value
        # Slides of one class alone have no AUC, and can show nothing.
        if not has_learnt and not math.isnan(auc):
            findings.append(
                f"cannot be told from guessing: luck could give its AUC of {auc * 100:.0f} %. "
                "Either it found no signal in this cohort, or the patients are too few to tell."
            )
        if findings:
            guess = "" if has_learnt else " These slides do not show that it has learnt."
            alerts.append(f"Warning: {outcome.model} {' It '.join(findings)}{guess}")
    return alerts


def headlines(findings: StudyResults, class_names: Sequence[str]) -> list[str]:
    """Give each model's line by slide and by patient, the latter first if one was trained so."""
    outcomes = [*findings.outcomes, *findings.by_patient]
    if findings.leads_with_patients:
        outcomes = [*findings.by_patient, *findings.outcomes]
    left_out = ""
    if count := len(findings.unscored_patients):
        left_out = f" It leaves out {counted(count, 'patient')} without one label or prediction."
    return [headline(o, class_names) + left_out * (o.unit == "patient") for o in outcomes]


def headline(outcome: Outcome, class_names: Sequence[str]) -> str:
    ttis = outcome.design.ttis
    total = outcome.changes(ttis)
    by_class = [outcome.changes(ttis, label) for label in range(len(class_names))]
    fixed, broken = (
        ", ".join(f"{n} {getattr(c, kind):.0f}" for n, c in zip(class_names, by_class, strict=True))
        for kind in ("fixed", "broken")
    )
    gain = outcome.gains(ttis)[0]
    verdict = "no clear difference"
    # With a handful of changes, the bootstrap's interval is too narrow to go by alone.
    changed = round(total.fixed + total.broken)
    if gain.excludes_zero and binomtest(round(total.fixed), changed).pvalue < 0.05:
        verdict = "a gain" if gain.low > 0 else "a loss"
    calibrated = "".join(
        f" Calibrated, {_percent(outcome.scores(c)[0])} %: {_gain(outcome.gains(c)[0])} points."
        for c in outcome.design.blends[1:]
    )
    title = outcome.title + (" by patient" if outcome.unit == "patient" else "")
    accuracy = "Accuracy, as a mean over the folds" if len(set(outcome.folds)) > 1 else "Accuracy"
    if outcome.members:
        accuracy = f"Accuracy of the mean of {len(outcome.members)} folds' predictions"
    return (
        f"{title}: of {counted(total.slides, outcome.unit)}, TTIS fixed {total.fixed:.0f} "
        f"({fixed}) and broke {total.broken:.0f} ({broken}). {accuracy}: "
        f"{_percent(outcome.scores(BASELINE)[0])} % with all patches, "
        f"{_percent(outcome.scores(ttis)[0])} % with TTIS: {_gain(gain)} points, {verdict}."
        f"{calibrated}"
    )


def slide_notes(outcomes: Sequence[Outcome]) -> list[str]:
    """The commonest warnings of the slides' own results."""
    pairs = {(t.case.slide_id, n) for o in outcomes for t in o.tested for n in t.score.notes}
    counts = Counter(sorted(note for _, note in pairs))
    notes = [f"{note} (slides: {count:,})" for note, count in counts.most_common(_NOTES_SHOWN)]
    if len(counts) > _NOTES_SHOWN:
        notes.append("predictions.csv has each slide's notes.")
    return notes


def markdown(
    findings: StudyResults,
    class_names: Sequence[str],
    alerts: Sequence[str],
    facts: Sequence[str],
) -> str:
    """`alerts` stand above everything, and `facts` say what was run and what was left out."""
    outcomes, patients = findings.outcomes, list(_patients(findings.by_patient))
    explained = [outcome.explained for outcome in outcomes]
    blocks = [
        "# Does TTIS help on this cohort?",
        *(f"**{_escaped(alert)}**" for alert in alerts),
        *map(_escaped, headlines(findings, class_names)),
        *(patients if findings.leads_with_patients else ()),
        *_mistakes(outcomes, class_names),
        *_folds(outcomes, class_names),
        *_subgroups(outcomes, class_names),
        *_groups(outcomes, class_names),
        *_changes(outcomes, class_names),
        *_comparison(outcomes),
        *(() if findings.leads_with_patients else patients),
        *_maps(explained),
        *_foci(explained),
        *_ablations(outcomes),
        "## What was run",
        "\n".join(f"- {_escaped(fact)}" for fact in facts),
    ]
    return "\n\n".join(blocks) + "\n"


def _mistakes(outcomes: Sequence[Outcome], class_names: Sequence[str]) -> Iterator[str]:
    yield "## Where is the model wrong?"
    for outcome in outcomes:
        counts = confusion(outcome, len(class_names))
        wrong = counts.sum() - counts.trace()
        words = f"{_escaped(outcome.title)} with TTIS: {wrong:,} of {counts.sum():,} wrong."
        if cause := plainest_cause(outcome, len(class_names)):
            words += f" {_escaped(_cause_in_words(cause, outcome))}"
        worklist = f"{STUDY_RESULTS}/{folder_name(outcome.model)}/mistakes.csv"
        if outcome.members and (own := outcome.explained.is_wrong.sum()):
            words += (
                f" The saved results, and the tests of maps and foci, are those of fold "
                f"{outcome.explained.folds[0]}. `napari-ttis review {worklist}` opens the {own:,} "
                "that it gets wrong."
            )
        elif wrong and not outcome.members:
            words += f" `napari-ttis review {worklist}` opens them."
        yield words
    yield "![Confusion matrices and reliability diagrams](mistakes.png)"


def _cause_in_words(cause: Cause, outcome: Outcome) -> str:
    name, wrong, slides = cause.group.name, cause.group.wrong, cause.group.slides.sum()
    place = {
        "patient": f"are of one patient, {name}",
        "fold": f"are in fold {name}",
        "subgroup": f"have the {cause.column} “{name}”",
    }[cause.kind]
    if cause.kind == "fold" and int(name) in outcome.not_learnt:
        place += ", which has not learnt"
    others = len(outcome.tested) - slides
    wrong_in_others = outcome.is_wrong.sum() - wrong
    return (
        f"{wrong:,} of those {place}. Of these {slides:,} slides {100 - wrong / slides * 100:.0f} "
        f"% are right, and of the others {100 - wrong_in_others / others * 100:.0f} %."
    )


def _folds(outcomes: Sequence[Outcome], class_names: Sequence[str]) -> Iterator[str]:
    yield "## By fold"
    yield "Test slides, and accuracy (%)."
    rows = []
    for outcome in outcomes:
        for fold in by_fold(outcome, len(class_names)):
            mark = " (has not learnt)" if int(fold.name) in outcome.not_learnt else ""
            rows.append([outcome.title, fold.name + mark, *_group_cells(fold)])
    yield _table(["Model", "Fold", *_group_headings(outcomes, class_names)], rows)


def _subgroups(outcomes: Sequence[Outcome], class_names: Sequence[str]) -> Iterator[str]:
    columns = {groups.column for outcome in outcomes for groups in outcome.subgroups}
    if not columns:
        return
    found = [cause for outcome in outcomes for cause in causes(outcome, len(class_names))]
    ranked = [cause.column for cause in sorted(found, key=lambda cause: cause.by_luck)]
    shown = sorted(columns, key=ranked.index)[:_COLUMNS_SHOWN]
    yield "## By subgroup"
    if len(columns) > len(shown):
        yield "These columns best explain the mistakes. subgroups.csv has all."
    for column in shown:
        yield _table(
            ["Model", column, *_group_headings(outcomes, class_names)],
            (
                [outcome.title, group.name, *_group_cells(group)]
                for outcome in outcomes
                for groups in outcome.subgroups
                if groups.column == column
                for group in by_group(outcome, groups, len(class_names))
            ),
        )


def _groups(outcomes: Sequence[Outcome], class_names: Sequence[str]) -> Iterator[str]:
    if (groups := outcomes[0].groups) is None:
        return
    yield f"## By {_escaped(groups.column)}"
    yield f"Slides and accuracy (%), of up to {_GROUPS_SHOWN} of the largest. groups.csv has all."
    yield _table(
        ["Model", groups.column, *_group_headings(outcomes, class_names)],
        (
            [o.title, group.name, *_group_cells(group)]
            for o in outcomes
            for group in by_group(o, groups, len(class_names))[:_GROUPS_SHOWN]
        ),
    )


def _group_headings(outcomes: Sequence[Outcome], class_names: Sequence[str]) -> list[str]:
    return [*class_names, *(label_of("comparison", each) for each in whole_methods(outcomes[0]))]


def _group_cells(group: GroupScore) -> list[object]:
    return [*group.slides, *(f"{share * 100:.0f}" for share in group.accuracies.values())]


def _changes(outcomes: Sequence[Outcome], class_names: Sequence[str]) -> Iterator[str]:
    yield "## Slides fixed and broken"
    yield "Against the prediction from all patches. Random sampling is the mean of its draws."
    rows = []
    for outcome in outcomes:
        for label, name in enumerate(class_names):
            ttis, random = (
                outcome.changes(c, label) for c in (outcome.design.ttis, outcome.design.random)
            )
            counts = [f"{count:.0f}" for count in ttis]
            rows.append(
                [outcome.title, name, *counts, f"{random.fixed:.1f}", f"{random.broken:.1f}"]
            )
    headings = "Model|Label|Slides|TTIS fixed|TTIS broke|Wrong to wrong|Random fixed|Random broke"
    yield _table(headings.split("|"), rows)


def _comparison(outcomes: Sequence[Outcome]) -> Iterator[str]:
    yield "## All patches, random sampling and TTIS"
    units = "patients"
    if groups := outcomes[0].groups:
        units = f"{outcomes[0].units:,} groups of {_escaped(groups.column)}"
    scores = "Means over the folds"
    if any(outcome.members for outcome in outcomes):
        scores = "The scores of the mean of the folds' predictions"
    yield (
        f"{scores}, in per cent. F1 and AUC are means over the classes. Differences are "
        f"in points, with 95 % intervals from {RESAMPLES:,} paired resamples of the {units}. They "
        "do not cover another seed's training, and are not corrected for multiple comparisons."
    )
    yield from _score_tables(outcomes)
    shares = ", ".join(f"{o.model} {o.share_kept_by_any_view * 100:.0f} %" for o in outcomes)
    yield f"Together, the views keep more of a slide than one random draw does: {_escaped(shares)}."
    yield "![Differences from all patches](comparison.png)"


def _patients(outcomes: Sequence[Outcome]) -> Iterator[str]:
    if outcomes:
        yield "## By patient"
        yield (
            "Each patient is predicted once, from the patches that were chosen in all their "
            "slides. The scores are in per cent, and the other sections are by slide."
        )
        yield from _score_tables(outcomes)


def _score_tables(outcomes: Sequence[Outcome]) -> Iterator[str]:
    design = outcomes[0].design
    yield _table(
        ["Model", "Patches", *METRICS],
        (
            [o.title, label_of("comparison", c), *map(_percent, o.scores(c))]
            for o in outcomes
            for c in design.experiments["comparison"]
        ),
    )
    pairs = [(design.ttis, BASELINE), (design.ttis, design.random), (design.random, BASELINE)]
    pairs += [(calibrated, BASELINE) for calibrated in design.blends[1:]]
    yield _table(
        ["Model", "Difference", *METRICS],
        (
            [o.title, f"{one.method} − {other.method}", *map(_gain, o.gains(one, other))]
            for o in outcomes
            for one, other in pairs
        ),
    )
    if rows := [row for outcome in outcomes for row in _each_fold(outcome)]:
        yield "Each fold's model alone, and the scores' 95 % intervals:"
        yield _table(["Model", "Fold", "Patches", *METRICS], rows)


def _each_fold(outcome: Outcome) -> Iterator[list[str]]:
    """Score the folds that all tested one cohort, and then both kinds of their mean."""
    for condition in whole_methods(outcome) if outcome.members else ():
        name = label_of("comparison", condition)
        scores = [member.scores(condition) for member in outcome.members]
        for member, own in zip(outcome.members, scores, strict=True):
            yield [member.title, str(member.folds[0]), name, *map(_with_interval, own)]
        values = 100 * np.array(scores)[:, :, 0].T
        spreads = (f"{own.mean():.1f} ± {own.std(ddof=1):.1f}" for own in values)
        yield [outcome.title, "Mean of their scores ± SD", name, *spreads]
        means = map(_with_interval, outcome.scores(condition))
        yield [outcome.title, "Mean of their predictions", name, *means]


def _maps(outcomes: Sequence[Outcome]) -> Iterator[str]:
    if table := _map_table(outcomes, Tested.falls, MAPS):
        yield "## Are the maps faithful to the model?"
        yield (
            "The mean fall of the blend's log-odds for its class once a map's top 10, 20, 30 and "
            f"50 % of the kept patches are removed, on slides of {LEAST_PATCHES} patches or more. "
            "More is better. A model without attention has its own score in that place."
        )
        yield table
    if table := _map_table(outcomes, Tested.patch_aucs, MAPS[:2]):
        yield "## Do the maps find the outlines?"
        yield (
            "The mean AUC with which a map ranks a slide's outlined patches above its others; "
            "chance is 0.5. The evidence is that for the slide's label. A map can be faithful to "
            "a model that looks elsewhere."
        )
        yield table


def _map_table(
    outcomes: Sequence[Outcome], of: Callable[[Tested], dict[str, float]], maps: Sequence[str]
) -> str | None:
    rows = []
    for outcome in outcomes:
        if scores := outcome.map_scores(of):
            method = next(one.score.maps.method for one in outcome.tested if one.score.maps)
            means = (_decimal(scores.means[m].value) if m in scores.means else "–" for m in maps)
            gains = (_lead(scores.gains[m]) if m in scores.gains else "–" for m in maps[1:])
            rows.append([outcome.title, method, scores.slides, *means, *gains])
    names, leads = map(str.capitalize, maps), (f"Evidence − {name}" for name in maps[1:])
    return _table(["Model", "Evidence by", "Slides", *names, *leads], rows) if rows else None


def _foci(outcomes: Sequence[Outcome]) -> Iterator[str]:
    rows = [(outcome.title, kept) for outcome in outcomes for kept in outcome.foci_kept()]
    if not rows:
        return
    design = outcomes[0].design
    yield "## Annotated foci"
    yield (
        "A focus is kept if one patch that overlaps it is. Random sampling's counts are exact "
        "expectations, for as many patches as all the views keep together, and as one view keeps."
    )
    views = [view.capitalize() for view in design.settings.views]
    yield _table(
        ["Model", "Size", "Foci", "Any view", "Random, as many", *views, "Random, as one view"],
        (
            [
                model,
                k.size,
                k.foci,
                k.by_any_view,
                f"{k.expected_of_all_views:.1f}",
                *k.by_view.values(),
                f"{k.expected_of_one_view:.1f}",
            ]
            for model, k in rows
        ),
    )
    if untiled := max(sum(kept.untiled for kept in o.foci_kept()) for o in outcomes):
        yield (
            f"**Foci that overlap no patch, and are not counted above: {untiled:,}.** The tiling "
            "missed them, or the annotations and the patches are not aligned."
        )
    yield "Slides still called positive (given their label), by the size of their widest focus:"
    yield _table(
        ["Model", "Size", "Slides", *(label_of("comparison", c) for c in rows[0][1].called)],
        ([m, k.size, k.slides, *(f"{round(n, 1):g}" for n in k.called.values())] for m, k in rows),
    )
    yield "![Foci kept](foci.png)"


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
        yield _table(
            ["Model", "Patches", *METRICS],
            (
                [o.title, label_of(experiment, c), *map(_both, o.scores(c), o.gains(c))]
                for o in outcomes
                for c in design.experiments[experiment]
            ),
        )


def _percent(score: Estimate) -> str:
    return "–" if math.isnan(score.value) else f"{score.value * 100:.1f}"


def _with_interval(score: Estimate) -> str:
    if math.isnan(score.value):
        return "–"
    return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * number for number in score))


def _gain(gain: Estimate) -> str:
    if math.isnan(gain.value):
        return "–"
    value, low, high = (
        f"{number * 100:+.1f}".replace("-", "−") if number else "0" for number in gain
    )
    return f"{value} ({low} to {high})"


def _decimal(number: float, sign: str = "") -> str:
    return f"{round(number, 2) + 0.0:{sign}.2f}".replace("-", "−")


def _lead(gain: Estimate) -> str:
    return "{} ({} to {})".format(*(_decimal(number, "+") for number in gain))


def _both(score: Estimate, gain: Estimate) -> str:
    return f"{_percent(score)}; {_gain(gain)}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [" | ".join(_escaped(str(cell)) for cell in row) for row in (headings, *rows)]
    lines.insert(1, " | ".join(["---"] * len(headings)))
    return "\n".join(f"| {line} |" for line in lines)


def _escaped(text: str) -> str:
    """Names stay text. An underscore within a word means nothing to Markdown."""
    return re.sub(r"[\\`*\[\]<|~$&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
