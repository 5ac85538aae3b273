"""An evaluation's plots."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from napari_ttis.cohort.evaluation.conditions import (
    ALL,
    CALIBRATED,
    RANDOM,
    RATIOS,
    TTIS,
    Condition,
    label_of,
)
from napari_ttis.cohort.evaluation.metrics import METRICS, Estimate
from napari_ttis.cohort.evaluation.mistakes import (
    calibration_error,
    confusion,
    reliability,
    whole_methods,
)
from napari_ttis.cohort.evaluation.outcomes import Outcome
from napari_ttis.io.files import written_atomically
from napari_ttis.palettes import INK, PREDICTION_COLOURS, VIEW_COLOURS

_COLOURS = {
    name: tuple(channel / 255 for channel in colour)
    for name, colour in {
        TTIS: INK,
        CALIBRATED: PREDICTION_COLOURS["blend"],
        RANDOM: (150, 150, 150),
        ALL: (150, 150, 150),
        **VIEW_COLOURS,
    }.items()
}
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,
}
_WIDTH, _DPI = 9, 130
_MOST_WRITTEN = 12
_DIFFERENCE = "Difference from all patches, in points, with its 95 % interval"


def write_plots(out: Path, outcomes: Sequence[Outcome], class_names: Sequence[str]) -> None:
    with matplotlib.rc_context(_STYLE):
        figures = {
            "comparison": _comparison(outcomes),
            "mistakes": _mistakes(outcomes, class_names),
        }
        if outcomes[0].design.ablate:
            figures["ablations"] = _ablations(outcomes)
        if annotated := [o.explained for o in outcomes if o.explained.foci_kept()]:
            figures["foci"] = _foci(annotated)
        for name, figure in figures.items():
            with written_atomically(out / f"{name}.png") as scratch:
                figure.set_dpi(_DPI)
                FigureCanvasAgg(figure).print_png(scratch)  # savefig would draw it twice


def _points(gains: Sequence[Estimate]) -> Any:
    """The values, lows and highs."""
    return np.array(gains).T * 100


def _comparison(outcomes: Sequence[Outcome]) -> Figure:
    figure = Figure((_WIDTH, 1.4 + 0.5 * len(outcomes)))
    design, rows = outcomes[0].design, np.arange(len(outcomes))
    shown = (*design.blends, design.random)
    for metric, axes in enumerate(figure.subplots(1, 3, sharex=True, sharey=True)):
        axes.axvline(0, color="black", linewidth=0.6)
        for shift, condition in zip(np.linspace(-0.2, 0.2, len(shown)), shown, strict=True):
            value, low, high = _points([o.gains(condition)[metric] for o in outcomes])
            colour, label = _COLOURS[condition.method], label_of("comparison", condition)
            axes.hlines(rows + shift, low, high, color=colour)
            axes.plot(value, rows + shift, "o", color=colour, label=None if metric else label)
        axes.set(title=METRICS[metric], ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(rows, [outcome.title for outcome in outcomes])
    figure.supxlabel(_DIFFERENCE, size="medium")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _mistakes(outcomes: Sequence[Outcome], class_names: Sequence[str]) -> Figure:
    """A confusion matrix and a reliability diagram for each model."""
    classes, names = len(class_names), [name[:24] for name in class_names]
    figure = Figure((_WIDTH, (3.2 + min(classes, 30) / 10) * len(outcomes)))
    grid = figure.subplots(len(outcomes), 2, squeeze=False)
    for outcome, (matrix, diagram) in zip(outcomes, grid, strict=True):
        counts = confusion(outcome, classes)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        matrix.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (label, call), count in np.ndenumerate(counts) if classes <= _MOST_WRITTEN else ():
            colour = "white" if shares[label, call] > 0.5 else "black"
            matrix.text(call, label, f"{count:,}", ha="center", va="center", color=colour)
        matrix.set_xticks(range(classes), names, rotation=45, ha="right", rotation_mode="anchor")
        matrix.set_yticks(range(classes), names)
        matrix.set(title=f"{outcome.title}: slides", xlabel="Predicted by TTIS", ylabel="Label")
        diagram.axline((100, 100), slope=1, color="black", linewidth=0.6)
        for condition in whole_methods(outcome):
            bins = reliability(outcome, condition)
            _, confidence, accuracy = 100 * np.array(bins).T
            label = f"{condition.method}: off by {100 * calibration_error(bins):.1f} points"
            diagram.plot(confidence, accuracy, ".-", color=_COLOURS[condition.method], label=label)
        diagram.set(title="Is its confidence earned?", xlabel="Confidence (%)", ylabel="Right (%)")
        diagram.legend(loc="lower right")
    return figure


def _ablations(outcomes: Sequence[Outcome]) -> Figure:
    figure = Figure((_WIDTH, 5.4 * len(outcomes)))
    parts = figure.subfigures(len(outcomes), squeeze=False)[:, 0]
    for outcome, part in zip(outcomes, parts, strict=True):
        experiments = outcome.design.experiments
        grid = part.subplots(len(METRICS), 3, sharex="col", sharey="row")
        for metric, (views, clusters, ratios) in enumerate(grid):
            for axes, name in ((views, "views"), (clusters, "clusters")):
                _dots(axes, outcome, experiments[name], metric)
                ticks = [label_of(name, one).removeprefix("K = ") for one in experiments[name]]
                axes.set_xticks(range(len(ticks)), ticks)
                axes.set_xlim(-0.5, len(ticks) - 0.5)
            for method in (RANDOM, TTIS):
                conditions = [one for one in experiments["ratio"] if one.method == method]
                value, low, high = _points([outcome.gains(one)[metric] for one in conditions])
                shares, colour = np.multiply(RATIOS, 100), _COLOURS[method]
                ratios.fill_between(shares, low, high, color=colour, alpha=0.2, linewidth=0)
                ratios.plot(shares, value, ".-", color=colour, label=method[0].upper() + method[1:])
            ratios.set_xlim(103, 7)
            views.set_ylabel(METRICS[metric])
            for axes in (views, clusters, ratios):
                axes.axhline(0, color="black", linewidth=0.6)
        titles = ("View", "Clusters (K)", "Patches kept by a view or a draw (%)")
        for axes, title in zip(grid[-1], titles, strict=True):
            axes.set_xlabel(title)
        grid[0, 2].legend()
        part.suptitle(f"{outcome.title}: {_DIFFERENCE.lower()}", size="large")
    return figure


def _dots(axes: Any, outcome: Outcome, conditions: Sequence[Condition], metric: int) -> None:
    value, low, high = _points([outcome.gains(one)[metric] for one in conditions])
    colours = [_COLOURS[one.method] for one in conditions]
    axes.vlines(range(len(value)), low, high, colors=colours)
    axes.scatter(range(len(value)), value, color=colours, zorder=3)


def _foci(outcomes: Sequence[Outcome]) -> Figure:
    figure = Figure((_WIDTH, 0.5 + 2.5 * len(outcomes)))
    grid = figure.subplots(len(outcomes), squeeze=False)[:, 0]
    for outcome, axes in zip(outcomes, grid, strict=True):
        sizes, views = outcome.foci_kept(), outcome.design.settings.views
        bars: list[tuple[str, Any, Sequence[float]]] = [
            ("Any view", _COLOURS[TTIS], [kept.by_any_view for kept in sizes]),
            ("Random, as many", "0.45", [kept.expected_of_all_views for kept in sizes]),
            *((v.capitalize(), _COLOURS[v], [kept.by_view[v] for kept in sizes]) for v in views),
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
