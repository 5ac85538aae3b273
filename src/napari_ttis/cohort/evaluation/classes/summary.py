"""What the summary says of classifiers."""

import math
from collections.abc import Iterator, Sequence

from scipy.stats import binomtest

from napari_ttis.cohort.evaluation.classes.mistakes import (
    Cause,
    GroupScore,
    by_fold,
    by_group,
    causes,
    confusion,
    plainest_cause,
)
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.conditions import BASELINE, label_of
from napari_ttis.cohort.evaluation.markdown import escaped, table
from napari_ttis.cohort.evaluation.metrics import METRICS, doubt_about_classes
from napari_ttis.cohort.evaluation.summary import Words, fold_title, headline_title, leading_score
from napari_ttis.cohort.evaluation.tables import results_folder
from napari_ttis.core.words import counted

_GROUPS_SHOWN, _COLUMNS_SHOWN = 20, 2


def warnings(outcome: ClassOutcome, is_ready: bool) -> list[str]:
    """Warn if the test slides, over all folds, are no better than chance.

    A model that was trained here cannot have its class names in the wrong order.
    """
    calls, has_learnt = outcome.calls(BASELINE)[:, 0], outcome.has_learnt
    doubt = doubt_about_classes(outcome.labels, calls, outcome.class_names, is_ready and has_learnt)
    findings = [doubt] if doubt else []
    auc = outcome.scores(BASELINE)[METRICS.index("AUC")].value
    # Slides of one class alone have no AUC, and can show nothing.
    if not has_learnt and not math.isnan(auc):
        findings.append(
            f"cannot be told from guessing: luck could give its AUC of {auc * 100:.0f} %. "
            "Either it found no signal in this cohort, or the patients are too few to tell."
        )
    guess = "" if has_learnt else " These slides do not show that it has learnt."
    return [f"Warning: {outcome.model} {' It '.join(findings)}{guess}"] if findings else []


def _sections(outcomes: Sequence[ClassOutcome]) -> Iterator[str]:
    for section in (_mistakes, _folds, _subgroups, _groups, _changes):
        yield from section(outcomes)


def headline(outcome: ClassOutcome) -> str:
    ttis, accuracy = outcome.design.ttis, outcome.metrics[0]
    total = outcome.changes(ttis)
    by_class = {name: outcome.changes(ttis, i) for i, name in enumerate(outcome.class_names)}
    fixed = ", ".join(f"{name} {own.fixed:.0f}" for name, own in by_class.items())
    broken = ", ".join(f"{name} {own.broken:.0f}" for name, own in by_class.items())
    gain = outcome.gains(ttis)[0]
    verdict = "no clear difference"
    # With a handful of changes, the bootstrap's interval is too narrow to go by alone.
    changed = round(total.fixed + total.broken)
    if gain.excludes_zero and binomtest(round(total.fixed), changed).pvalue < 0.05:
        verdict = "a gain" if gain.low > 0 else "a loss"
    calibrated = "".join(
        f" Calibrated, {accuracy.write(outcome.scores(c)[0].value)} %: "
        f"{accuracy.gain(outcome.gains(c)[0])} points."
        for c in outcome.design.blends[1:]
    )
    size = counted(total.slides, outcome.unit)
    if (distinct := len({one.case for one in outcome.tested})) < total.slides:
        size = f"{total.slides:,} tests of {counted(distinct, outcome.unit)}"
    return (
        f"{headline_title(outcome)}: of {size}, TTIS fixed {total.fixed:.0f} "
        f"({fixed}) and broke {total.broken:.0f} ({broken}). "
        f"{leading_score(outcome)}: "
        f"{accuracy.write(outcome.scores(BASELINE)[0].value)} % with all patches, "
        f"{accuracy.write(outcome.scores(ttis)[0].value)} % with TTIS: "
        f"{accuracy.gain(gain)} points, {verdict}.{calibrated}"
    )


def _mistakes(outcomes: Sequence[ClassOutcome]) -> Iterator[str]:
    yield "## Where is the model wrong?"
    for outcome in outcomes:
        counts = confusion(outcome)
        wrong = counts.sum() - counts.trace()
        words = f"{escaped(outcome.title)} with TTIS: {wrong:,} of {counts.sum():,} wrong."
        if cause := plainest_cause(outcome):
            words += f" {escaped(_cause_in_words(cause, outcome))}"
        worklist = (results_folder(outcome.model) / "mistakes.csv").as_posix()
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


def _cause_in_words(cause: Cause, outcome: ClassOutcome) -> str:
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


def _folds(outcomes: Sequence[ClassOutcome]) -> Iterator[str]:
    yield "## By fold"
    yield "Test slides, and accuracy (%)."
    rows = []
    for outcome in outcomes:
        for fold in by_fold(outcome):
            rows.append([outcome.title, fold_title(outcome, int(fold.name)), *_group_cells(fold)])
    yield table(["Model", "Fold", *_group_headings(outcomes)], rows)


def _subgroups(outcomes: Sequence[ClassOutcome]) -> Iterator[str]:
    columns = {groups.column for outcome in outcomes for groups in outcome.subgroups}
    if not columns:
        return
    found = [cause for outcome in outcomes for cause in causes(outcome)]
    ranked = [cause.column for cause in sorted(found, key=lambda cause: cause.by_luck)]
    shown = sorted(columns, key=ranked.index)[:_COLUMNS_SHOWN]
    yield "## By subgroup"
    if len(columns) > len(shown):
        yield "These columns best explain the mistakes. subgroups.csv has all."
    for column in shown:
        yield table(
            ["Model", column, *_group_headings(outcomes)],
            (
                [outcome.title, group.name, *_group_cells(group)]
                for outcome in outcomes
                for groups in outcome.subgroups
                if groups.column == column
                for group in by_group(outcome, groups)
            ),
        )


def _groups(outcomes: Sequence[ClassOutcome]) -> Iterator[str]:
    if (groups := outcomes[0].groups) is None:
        return
    yield f"## By {escaped(groups.column)}"
    yield f"Slides and accuracy (%), of up to {_GROUPS_SHOWN} of the largest. groups.csv has all."
    yield table(
        ["Model", groups.column, *_group_headings(outcomes)],
        (
            [o.title, group.name, *_group_cells(group)]
            for o in outcomes
            for group in by_group(o, groups)[:_GROUPS_SHOWN]
        ),
    )


def _group_headings(outcomes: Sequence[ClassOutcome]) -> list[str]:
    return [
        *outcomes[0].class_names,
        *(label_of("comparison", each) for each in outcomes[0].whole_methods),
    ]


def _group_cells(group: GroupScore) -> list[object]:
    return [*group.slides, *(f"{share * 100:.0f}" for share in group.accuracies.values())]


def _changes(outcomes: Sequence[ClassOutcome]) -> Iterator[str]:
    yield "## Slides fixed and broken"
    yield "Against the prediction from all patches. Random sampling is the mean of its draws."
    rows = []
    for outcome in outcomes:
        for label, name in enumerate(outcome.class_names):
            ttis = outcome.changes(outcome.design.ttis, label)
            random = outcome.changes(outcome.design.random, label)
            counts = [f"{count:.0f}" for count in ttis]
            rows.append(
                [outcome.title, name, *counts, f"{random.fixed:.1f}", f"{random.broken:.1f}"]
            )
    headings = "Model|Label|Slides|TTIS fixed|TTIS broke|Wrong to wrong|Random fixed|Random broke"
    yield table(headings.split("|"), rows)


def _foci(outcomes: Sequence[ClassOutcome]) -> Iterator[str]:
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
    yield table(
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
    yield table(
        ["Model", "Size", "Slides", *(label_of("comparison", c) for c in rows[0][1].called)],
        ([m, k.size, k.slides, *(f"{round(n, 1):g}" for n in k.called.values())] for m, k in rows),
    )
    yield "![Foci kept](foci.png)"


WORDS = Words(warnings, headline, _sections, _foci)
