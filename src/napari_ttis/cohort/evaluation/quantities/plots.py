"""Draw Kaplan–Meier curves for a survival model, and a regression's values against the labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from napari_ttis.cohort.evaluation.conditions import TTIS, label_of
from napari_ttis.cohort.evaluation.plots import COLOURS, WIDTH
from napari_ttis.cohort.evaluation.quantities.outcome import RiskOutcome, ValueOutcome
from napari_ttis.cohort.evaluation.quantities.risk_groups import (
    RiskGroup,
    log_rank_p,
    p_in_words,
    risk_groups,
)
from napari_ttis.cohort.targets import Times, Values
from napari_ttis.core.arrays import Floats
from napari_ttis.core.model.tasks import Survival
from napari_ttis.palettes import as_hex, class_colours

_SIDES = dict(zip(("Low", "High"), map(as_hex, class_colours(Survival().class_names)), strict=True))


def survival_curves(outcomes: Sequence[RiskOutcome]) -> dict[str, Figure]:
    figure = Figure((WIDTH, 4.2 * len(outcomes)))
    heights = [5, 1] * len(outcomes)
    grid = figure.subplots(len(heights), 2, sharex=True, height_ratios=heights)
    for outcome, curves, counts in zip(outcomes, grid[::2], grid[1::2], strict=True):
        assert isinstance(outcome.target, Times)
        end = outcome.numbers.max()
        ticks = np.array([t for t in MaxNLocator(6).tick_values(0, end) if t <= end])
        for condition, above, below in zip(outcome.whole_methods, curves, counts, strict=True):
            groups = risk_groups(outcome, condition)
            for side, group in zip(_SIDES, groups, strict=True):
                _curve(above, side, group)
            method, p = label_of("comparison", condition), p_in_words(log_rank_p(*groups))
            above.set(title=f"{outcome.title}. {method}: log-rank {p}", ylim=(0, 103))
            above.set(xticks=ticks, xlim=(-0.05 * end, 1.03 * end), xlabel=outcome.target.title)
            above.tick_params(labelbottom=True)
            above.legend(loc="lower left")
            _numbers_at_risk(below, groups, ticks)
        curves[0].set_ylabel("Without the event (%)")
    return {"kaplan_meier": figure}


def _curve(axes: Any, side: str, group: RiskGroup) -> None:
    if not len(group.times):
        return
    steps, censored = np.unique(group.times), group.times[~group.has_event]
    label = f"{side} risk: {group.has_event.sum():,} of {len(group.times):,} had the event"
    shares = [100, *100 * group.survival(steps)]
    axes.step([0, *steps], shares, where="post", color=_SIDES[side], label=label)
    axes.plot(censored, 100 * group.survival(censored), "|", color=_SIDES[side], markersize=5)


def _numbers_at_risk(axes: Any, groups: Sequence[RiskGroup], ticks: Floats) -> None:
    for row, (colour, group) in enumerate(zip(_SIDES.values(), groups, strict=True)):
        for time, count in zip(ticks, group.at_risk(ticks), strict=True):
            axes.text(time, row, f"{count:,}", ha="center", va="center", color=colour)
    axes.set_yticks([0, 1], list(_SIDES))
    axes.set(ylim=(1.6, -0.6), frame_on=False)
    axes.set_title("Patients at risk", loc="left", size="medium")
    axes.tick_params(length=0, labelbottom=False)


def against_labels(outcomes: Sequence[ValueOutcome]) -> dict[str, Figure]:
    figure = Figure((WIDTH, 4.4 * len(outcomes)))
    grid = figure.subplots(len(outcomes), 2, squeeze=False, sharex="row", sharey="row")
    for outcome, panels in zip(outcomes, grid, strict=True):
        assert isinstance(outcome.target, Values)
        name = outcome.target.title
        shown = np.concatenate([outcome.numbers, *map(outcome.values, outcome.whole_methods)])
        margin = 0.04 * (np.ptp(shown) or 1)
        limits = shown.min() - margin, shown.max() + margin
        for condition, axes in zip(outcome.whole_methods, panels, strict=True):
            values = outcome.values(condition)
            axes.plot(limits, limits, color="black", linewidth=0.6)
            axes.scatter(outcome.numbers, values, 12, [COLOURS[TTIS]], alpha=0.5, linewidths=0)
            pairs = zip(outcome.metrics, outcome.scores(condition), strict=True)
            scores = "\n".join(f"{metric.name} {metric.write(own.value)}" for metric, own in pairs)
            axes.text(0.03, 0.97, scores, transform=axes.transAxes, va="top")
            axes.set_title(f"{outcome.title}. {label_of('comparison', condition)}")
            axes.set(xlim=limits, ylim=limits, xlabel=f"True {name}", aspect="equal")
        panels[0].set_ylabel(f"Predicted {name}")
    return {"predicted": figure}
