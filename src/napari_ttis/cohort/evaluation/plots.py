"""An evaluation's plots."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from napari_ttis.cohort.evaluation.conditions import (
    ALL,
    CALIBRATED,
    RANDOM,
    RATIOS,
    TTIS,
    Condition,
    label_of,
)
from napari_ttis.cohort.evaluation.metrics import Metric
from napari_ttis.cohort.evaluation.outcomes import Outcome
from napari_ttis.figures.lettering import font_families, missing_letters, printable
from napari_ttis.figures.rendering import matplotlib_context
from napari_ttis.io.files import written_atomically
from napari_ttis.palettes import INK, PREDICTION_COLOURS, VIEW_COLOURS

COLOURS = {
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
WIDTH, _DPI = 9, 130


def write_plots(
    out: Path, outcomes: Sequence[Outcome], draw_own: Callable[[Sequence[Any]], dict[str, Figure]]
) -> list[str]:
    """Write the plots that every study has, and those that `draw_own` gives for its labels.

    Return a warning if they hold letters that no font can draw.
    """
    with matplotlib_context(), matplotlib.rc_context(_STYLE | {"font.family": font_families()}):
        figures = {"comparison": _comparison(outcomes), **draw_own(outcomes)}
        if outcomes[0].design.ablate:
            figures["ablations"] = _ablations(outcomes)
        for name, figure in figures.items():
            with written_atomically(out / f"{name}.png") as scratch:
                figure.set_dpi(_DPI)
                FigureCanvasAgg(figure).print_png(scratch)  # savefig would draw it twice
        texts = (text.get_text() for figure in figures.values() for text in figure.findobj(Text))
        missing = missing_letters(printable("".join(texts)))
    if not missing:
        return []
    return [
        f"Warning: no installed font has the letters {missing}, so the plots show them as boxes. "
        "Install Noto Sans CJK."
    ]


def _gains(outcome: Outcome, conditions: Sequence[Condition], metric: int) -> Any:
    """Give the values, lows and highs of one metric's differences from all patches."""
    gains = [outcome.gains(condition)[metric] for condition in conditions]
    return np.array(gains).T * outcome.metrics[metric].scale


def _difference(outcome: Outcome) -> str:
    unit = " in points," if outcome.metrics[0].is_in_per_cent else ""
    return f"Difference from all patches,{unit} with its 95 % interval"


def _title(metric: Metric) -> str:
    return metric.name + (" (lower is better)" if metric.is_an_error else "")


def _comparison(outcomes: Sequence[Outcome]) -> Figure:
    figure = Figure((WIDTH, 1.4 + 0.5 * len(outcomes)))
    design, rows = outcomes[0].design, np.arange(len(outcomes))
    shown = (*design.blends, design.random)
    metrics = outcomes[0].metrics
    have_one_unit = metrics[0].is_in_per_cent
    grid = figure.subplots(1, len(metrics), sharex=have_one_unit, sharey=True, squeeze=False)
    for metric, axes in enumerate(grid[0]):
        axes.axvline(0, color="black", linewidth=0.6)
        for shift, condition in zip(np.linspace(-0.2, 0.2, len(shown)), shown, strict=True):
            value, low, high = np.hstack([_gains(o, [condition], metric) for o in outcomes])
            colour, label = COLOURS[condition.method], label_of("comparison", condition)
            axes.hlines(rows + shift, low, high, color=colour)
            axes.plot(value, rows + shift, "o", color=colour, label=None if metric else label)
        axes.set(title=_title(metrics[metric]), ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(rows, [outcome.title for outcome in outcomes])
    figure.supxlabel(_difference(outcomes[0]), size="medium")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _ablations(outcomes: Sequence[Outcome]) -> Figure:
    height = (2.8, 4.2, 5.4)[len(outcomes[0].metrics) - 1]
    figure = Figure((WIDTH, height * len(outcomes)))
    parts = figure.subfigures(len(outcomes), squeeze=False)[:, 0]
    for outcome, part in zip(outcomes, parts, strict=True):
        experiments = outcome.design.experiments
        grid = part.subplots(len(outcome.metrics), 3, sharex="col", sharey="row", squeeze=False)
        for metric, (views, clusters, ratios) in enumerate(grid):
            for axes, name in ((views, "views"), (clusters, "clusters")):
                _dots(axes, outcome, experiments[name], metric)
                ticks = [label_of(name, one).removeprefix("K = ") for one in experiments[name]]
                axes.set_xticks(range(len(ticks)), ticks)
                axes.set_xlim(-0.5, len(ticks) - 0.5)
            for method in (RANDOM, TTIS):
                conditions = [one for one in experiments["ratio"] if one.method == method]
                value, low, high = _gains(outcome, conditions, metric)
                shares, colour = np.multiply(RATIOS, 100), COLOURS[method]
                ratios.fill_between(shares, low, high, color=colour, alpha=0.2, linewidth=0)
                ratios.plot(shares, value, ".-", color=colour, label=method[0].upper() + method[1:])
            ratios.set_xlim(103, 7)
            views.set_ylabel(_title(outcome.metrics[metric]))
            for axes in (views, clusters, ratios):
                axes.axhline(0, color="black", linewidth=0.6)
        titles = ("View", "Clusters (K)", "Patches kept by a view or a draw (%)")
        for axes, title in zip(grid[-1], titles, strict=True):
            axes.set_xlabel(title)
        grid[0, 2].legend()
        part.suptitle(f"{outcome.title}: {_difference(outcome).lower()}", size="large")
    return figure


def _dots(axes: Any, outcome: Outcome, conditions: Sequence[Condition], metric: int) -> None:
    value, low, high = _gains(outcome, conditions, metric)
    colours = [COLOURS[one.method] for one in conditions]
    axes.vlines(range(len(value)), low, high, colors=colours)
    axes.scatter(range(len(value)), value, color=colours, zorder=3)
