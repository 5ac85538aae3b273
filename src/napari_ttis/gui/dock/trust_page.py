"""The Trust page: is the evidence map faithful, and does the prediction hold at other ratios?"""

import math

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.stability import DRAWS, Stability
from napari_ttis.core.records.deletion import DeletionCurve, log_odds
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
        if result is None or result.probabilities is None:
            obstacle = "Without a model there is no prediction to check."
        show_text(self.obstacle, obstacle)
        self.check.setEnabled(obstacle is None)
        curve, name = self._findings.deletion_curve(), self._findings.tested_score() or "evidence"
        self.deletion.show_curves(_deletion_curves(curve, name) if curve else None)
        show_text(self.faithfulness, faithfulness(curve, name) if curve else None)
        self.shown_class.setVisible(found is not None)
        self.about.setVisible(found is None and curve is None)
        if found and result:
            index = self.shown_class.value if found is self._shown else result.class_index()
            self._shown = found
            self.shown_class.offer(class_titles(result), index)
        self.plot.show_curves(
            _ratio_curves(found, result, self.shown_class.value) if found and result else None
        )
        show_text(self.summary, found.in_words(result.class_names) if found and result else None)
        verdicts = [
            map_verdict(curve, name) if curve else "",
            found.verdict(result) if found and result else "",
        ]
        show_text(self.verdict, " ".join(filter(None, verdicts)))


def _deletion_curves(curve: DeletionCurve, name: str) -> Curves:
    """In log-odds, since a probability near 1 would hide the fall."""
    from matplotlib.ticker import MaxNLocator  # slow to import

    whose = BLEND if curve.is_of_blend else ALL_PATCHES
    class_name = curve.class_names[curve.class_index]
    own = log_odds(curve.probabilities, curve.class_index)
    lines = [Line(f"by {name[:12]}", PREDICTION_COLOURS[BLEND], own)]
    if curve.attention is not None:
        odds = log_odds(curve.attention, curve.class_index)
        lines.append(Line("by attention", None, odds, is_dashed=True))
    random = log_odds(curve.random, curve.class_index)
    values = np.concatenate([[0], random.ravel(), *(line.values for line in lines)])
    ticks = MaxNLocator(4).tick_values(values.min(), values.max())
    return Curves(
        title=f"Log-odds of {class_name} in {owner_in_words(whose)}, by % removed",
        x=curve.fractions,
        lines=lines,
        band=("at random", random),
        x_ticks={share: f"{100 * share:g}" for share in (0, 0.01, 0.05, 0.1, 0.3, 0.5, 0.9)},
        y_ticks={tick: f"{tick:g}".replace("-", "−") for tick in ticks},
        scale=math.sqrt,
    )


def _ratio_curves(found: Stability, result: Result, index: int) -> Curves:
    assert result.baseline is not None
    assert result.probabilities is not None
    everything = np.full(len(found.ratios), result.baseline.probabilities[index])
    return Curves(
        title=f"p({result.class_names[index]}), by % of patches kept",
        x=found.ratios,
        lines=[
            Line("TTIS", PREDICTION_COLOURS["blend"], found.ttis[:, index]),
            Line("all patches", PREDICTION_COLOURS["all patches"], everything, is_dashed=True),
        ],
        band=("random subsets", found.random[..., index].T),
        x_ticks={ratio: f"{100 * ratio:g}" for ratio in (0.02, 0.05, 0.1, 0.2, 0.5, 1)},
        y_ticks={share: f"{share:g}" for share in (0, 0.25, 0.5, 0.75, 1)},
        scale=math.log,
        marked=(result.settings.ratio, float(result.probabilities[index])),
    )
