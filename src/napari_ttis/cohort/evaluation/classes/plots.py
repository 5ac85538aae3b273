"""Draw a classifier's mistakes, and the foci that were kept."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from napari_ttis.cohort.evaluation.classes.mistakes import calibration_error, confusion, reliability
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.conditions import TTIS
from napari_ttis.cohort.evaluation.plots import COLOURS, WIDTH

_MOST_WRITTEN = 12


def figures(outcomes: Sequence[ClassOutcome]) -> dict[str, Figure]:
    drawn = {"mistakes": _mistakes(outcomes)}
    if annotated := [o.explained for o in outcomes if o.explained.foci_kept()]:
        drawn["foci"] = _foci(annotated)
    return drawn


def _mistakes(outcomes: Sequence[ClassOutcome]) -> Figure:
    """Draw a confusion matrix and a reliability diagram for each model."""
    class_names = outcomes[0].class_names
    classes, names = len(class_names), [name[:24] for name in class_names]
    figure = Figure((WIDTH, (3.2 + min(classes, 30) / 10) * len(outcomes)))
    grid = figure.subplots(len(outcomes), 2, squeeze=False)
    for outcome, (matrix, diagram) in zip(outcomes, grid, strict=True):
        counts = confusion(outcome)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        matrix.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (label, call), count in np.ndenumerate(counts) if classes <= _MOST_WRITTEN else ():
            colour = "white" if shares[label, call] > 0.5 else "black"
            matrix.text(call, label, f"{count:,}", ha="center", va="center", color=colour)
        matrix.set_xticks(range(classes), names, rotation=45, ha="right", rotation_mode="anchor")
        matrix.set_yticks(range(classes), names)
        matrix.set(title=f"{outcome.title}: slides", xlabel="Predicted by TTIS", ylabel="Label")
        diagram.axline((100, 100), slope=1, color="black", linewidth=0.6)
        for condition in outcome.whole_methods:
            bins = reliability(outcome, condition)
            _, confidence, accuracy = 100 * np.array(bins).T
            label = f"{condition.method}: off by {100 * calibration_error(bins):.1f} points"
            diagram.plot(confidence, accuracy, ".-", color=COLOURS[condition.method], label=label)
        diagram.set(title="Is its confidence earned?", xlabel="Confidence (%)", ylabel="Right (%)")
        diagram.legend(loc="lower right")
    return figure


def _foci(outcomes: Sequence[ClassOutcome]) -> Figure:
    figure = Figure((WIDTH, 0.5 + 2.5 * len(outcomes)))
    grid = figure.subplots(len(outcomes), squeeze=False)[:, 0]
    for outcome, axes in zip(outcomes, grid, strict=True):
        sizes, views = outcome.foci_kept(), outcome.design.settings.views
        bars: list[tuple[str, Any, Sequence[float]]] = [
            ("Any view", COLOURS[TTIS], [kept.by_any_view for kept in sizes]),
            ("Random, as many", "0.45", [kept.expected_of_all_views for kept in sizes]),
            *((v.capitalize(), COLOURS[v], [kept.by_view[v] for kept in sizes]) for v in views),
            ("Random, as one view", "0.75", [kept.expected_of_one_view for kept in sizes]),
        ]
        totals, width = np.array([kept.foci for kept in sizes]), 0.8 / (len(bars) + 0.5)
        for index, (label, colour, counts) in enumerate(bars):
            places = np.arange(len(sizes)) - 0.4 + (index + 0.5 + 0.5 * (index > 1)) * width
            shares = np.divide(counts, np.maximum(totals, 1)) * 100
            drawn = axes.bar(places, shares, width * 0.92, color=colour, label=label)
            texts = [f"{share:.0f}" if n else "" for share, n in zip(shares, totals, strict=True)]
            axes.bar_label(drawn, texts, fontsize="small")
        axes.set_xticks(range(len(sizes)), [f"{kept.size} (n = {kept.foci:,})" for kept in sizes])
        axes.set(ylabel=f"{outcome.title}: foci kept (%)", ylim=(0, 110))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure
