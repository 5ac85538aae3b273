"""The report's lead: whether the model helped, in a sentence, a figure and narrow tables."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from napari_ttis.core.words import percent
from napari_ttis.figures.assistance import assistance_page, share_in_words
from napari_ttis.figures.lettering import MM_PER_INCH
from napari_ttis.figures.rendering import as_matplotlib, matplotlib_context
from napari_ttis.review.assistance import Assistance, StepOutcome, Tally
from napari_ttis.review.assistance_table import reviewer_titles, step_title
from napari_ttis.review.verdict import p_value, points, verdict
from napari_ttis.wording.names import Names

_Groups = Mapping[str, Sequence[StepOutcome]]
_Cells = dict[str, str]
"""A row's texts by their headings."""


class GroupedTable(NamedTuple):
    headings: list[str]
    groups: dict[str, list[_Cells]]
    """Each reviewer's rows."""


def assistance_values(assistance: Assistance, names: Names) -> dict[str, Any]:
    """Give the values of the lead in review.html."""
    if not assistance.outcomes:
        return {"sentence": verdict(assistance), "figure": None}
    titles = reviewer_titles(assistance, names.reviewer)
    people = [reviewer for reviewer in titles if reviewer is not None]
    # With one reviewer, all together would repeat the same rows.
    shown = [None, *people] if len(people) > 1 else people
    groups = {titles[reviewer]: assistance.of(reviewer) for reviewer in shown}
    return {
        "sentence": verdict(assistance),
        "figure": _figure_uri(groups),
        "has_hollow": any(
            each.answers < group[0].answers for group in groups.values() for each in group
        ),
        "positive": assistance.positive and names.label(assistance.positive),
        "changes": _table(groups, _change_rows),
        "accuracy": _table(groups, _accuracy_rows),
        "conduct": _table(groups, _conduct_rows),
    }


def _figure_uri(groups: _Groups) -> str:
    with matplotlib_context():
        page = assistance_page(groups)
    figure = as_matplotlib(page, 72, (page.width / MM_PER_INCH, page.height / MM_PER_INCH))
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Creator": None, "Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _table(groups: _Groups, rows_of: Callable[[StepOutcome], Iterator[_Cells]]) -> GroupedTable:
    """Leave out the reviewers and the columns that have nothing to say."""
    rows = {
        name: [row for each in group for row in rows_of(each)] for name, group in groups.items()
    }
    every = [row for own in rows.values() for row in own]
    headings = dict.fromkeys(heading for row in every for heading in row)
    return GroupedTable(
        [heading for heading in headings if any(row[heading] for row in every)],
        {name: own for name, own in rows.items() if own},
    )


def _change_rows(outcome: StepOutcome) -> Iterator[_Cells]:
    for before, change in (
        ("alone", outcome.since_alone),
        ("prediction", outcome.since_prediction),
    ):
        if change is None:
            continue
        gain, low, high = map(points, change.gain)
        yield {
            "Step": f"{step_title(outcome)} against {before}",
            "Answers": f"{change.answers:,}",
            "Helped": f"{change.helped:,}",
            "Harmed": f"{change.harmed:,}",
            "Gain in points": f"{gain} ({low} to {high})",
            "p by patient": p_value(change.p_by_patient),
            "p, McNemar": p_value(change.p_mcnemar),
        }


def _accuracy_rows(outcome: StepOutcome) -> Iterator[_Cells]:
    sensitivity, specificity = outcome.sensitivity, outcome.specificity
    yield {
        "Step": step_title(outcome),
        "Right": f"{outcome.right:,} of {outcome.answers:,}",
        "Unsure": f"{outcome.unsure:,}",
        "Accuracy": share_in_words(outcome.accuracy),
        "Sensitivity": share_in_words(sensitivity) if sensitivity else "",
        "Specificity": share_in_words(specificity) if specificity else "",
        "Model’s accuracy": share_in_words(outcome.model_accuracy),
    }


def _conduct_rows(outcome: StepOutcome) -> Iterator[_Cells]:
    confidences = " / ".join(f"{count:,}" for count in outcome.confidences)
    seconds = outcome.median_seconds
    yield {
        "Step": step_title(outcome),
        "Followed": _tally_text(outcome.followed),
        "Swayed": _tally_text(outcome.swayed),
        "Confidence: low / medium / high": confidences if any(outcome.confidences) else "",
        "Median seconds": "" if seconds is None else f"{seconds:,.1f}",
    }


def _tally_text(tally: Tally | None) -> str:
    if tally is None:
        return ""
    counts = f"{tally.hits:,} of {tally.among:,}"
    return counts if tally.share is None else f"{counts} ({percent(tally.share, is_exact=True)})"
