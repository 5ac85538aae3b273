"""The Trust page: is the evidence map faithful, and does the prediction hold at other ratios?"""

import math

import numpy as np
from numpy.typing import ArrayLike
from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.stability import DRAWS, Stability
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.result import ALL_PATCHES, BLEND, Result
from napari_ttis.gui.kit.bars import class_titles
from napari_ttis.gui.kit.plot import Curves, Line, Plot
from napari_ttis.gui.kit.widgets import Menu, button, column_in, hint, row, show_text, text_label
from napari_ttis.palettes import PREDICTION_COLOURS
from napari_ttis.wording.predictions import owner_in_words
from napari_ttis.wording.robustness import faithfulness, map_verdict
from napari_ttis.workspace.explore.findings import Findings
from napari_ttis.workspace.explore.state import Workspace


class TrustPage(QWidget):
    def __init__(self, workspace: Workspace, findings: Findings) -> None:
        super().__init__()
        self._workspace, self._findings = workspace, findings
        self._shown: Stability | None = None
        self.check = button("Check this prediction", "", findings.check)
        self.shown_class = Menu("The class in the lower plot.", lambda _: self.refresh())
        self.deletion, self.faithfulness = Plot(), text_label()
        self.plot, self.summary, self.obstacle = Plot(), text_label(), hint()
        self.about = hint(
            "This removes patches in the order of their evidence, to see whether the map is true "
            f"to the model. It also runs TTIS at other ratios, beside {DRAWS} random subsets of "
            "each size. It shows how steady the prediction is, not whether it is right."
        )
        self.verdict = text_label(bold=True)
        buttons = row(self.check, self.shown_class, stretch=[0, 1])
        parts = (
            self.deletion,
            self.faithfulness,
            self.plot,
            self.summary,
            self.verdict,
            self.about,
        )
        column_in(self, buttons, self.obstacle, *parts).addStretch()

    def refresh(self) -> None:
        result, found = self._workspace.result, self._findings.stability()
        obstacle = self._workspace.first.why_no_rerun("Checking")
        if result is None or result.blend is None:
            obstacle = "Without a model there is no prediction to check."
        show_text(self.obstacle, obstacle)
        self.check.setEnabled(obstacle is None)
        curve, name = self._findings.deletion_curve(), self._findings.tested_score() or "evidence"
        self.deletion.show_curves(_deletion_curves(curve, name) if curve else None)
        show_text(self.faithfulness, faithfulness(curve, name) if curve else None)
        self.shown_class.setVisible(bool(found and result and result.has_classes))
        self.about.setVisible(found is None and curve is None)
        if found and result:
            index = self.shown_class.value if found is self._shown else result.class_index()
            self._shown = found
            self.shown_class.offer(class_titles(result), index)
        self.plot.show_curves(
            _ratio_curves(found, result, self.shown_class.value) if found and result else None
        )
        show_text(self.summary, found.in_words(result) if found and result else None)
        verdicts = [
            map_verdict(curve, name) if curve else "",
            found.verdict(result) if found and result else "",
        ]
        show_text(self.verdict, " ".join(filter(None, verdicts)))


def _deletion_curves(curve: DeletionCurve, name: str) -> Curves:
    """Plot a value, or a class's log-odds, since a probability near 1 would hide the fall."""
    whose = BLEND if curve.is_of_blend else ALL_PATCHES
    lines = [Line(f"by {name[:12]}", PREDICTION_COLOURS[BLEND], curve.plotted(curve.probabilities))]
    if curve.attention is not None:
        lines.append(Line("by attention", None, curve.plotted(curve.attention), is_dashed=True))
    random = curve.plotted(curve.random)
    even_odds = [0] if curve.task.has_classes else []
    return Curves(
        title=f"{curve.plotted_name} in {owner_in_words(whose)}, by % removed",
        x=curve.fractions,
        lines=lines,
        band=("at random", random),
        x_ticks={share: f"{100 * share:g}" for share in (0, 0.01, 0.05, 0.1, 0.3, 0.5, 0.9)},
        y_ticks=_ticks(even_odds, random, *(line.values for line in lines)),
        scale=math.sqrt,
    )


def _ratio_curves(found: Stability, result: Result, index: int) -> Curves:
    assert result.baseline is not None
    assert result.blend is not None
    task, everything = result.task, np.full(len(found.ratios), result.baseline.number(index))
    ttis, random = task.number(found.ttis, index), task.number(found.random, index).T
    name = task.title if isinstance(task, Quantity) else task.number_name(index)
    y_ticks = {share: f"{share:g}" for share in (0, 0.25, 0.5, 0.75, 1)}
    return Curves(
        title=f"{name}, by % of patches kept",
        x=found.ratios,
        lines=[
            Line("TTIS", PREDICTION_COLOURS["blend"], ttis),
            Line("all patches", PREDICTION_COLOURS["all patches"], everything, is_dashed=True),
        ],
        band=("random subsets", random),
        x_ticks={ratio: f"{100 * ratio:g}" for ratio in (0.02, 0.05, 0.1, 0.2, 0.5, 1)},
        y_ticks=y_ticks if task.has_classes else _ticks(ttis, random, everything),
        scale=math.log,
        marked=(result.settings.ratio, result.blend.number(index)),
    )


def _ticks(*values: ArrayLike) -> dict[float, str]:
    from matplotlib.ticker import MaxNLocator  # slow to import

    shown = np.concatenate(list(map(np.ravel, values)))
    ticks = MaxNLocator(4).tick_values(shown.min(), shown.max())
    return {tick: f"{tick:g}".replace("-", "−") for tick in ticks}
