"""Score a classifier, and count the slides whose class changed."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_ttis.cohort.evaluation import metrics
from napari_ttis.cohort.evaluation.annotated import SIZES
from napari_ttis.cohort.evaluation.conditions import BASELINE, Condition
from napari_ttis.cohort.evaluation.metrics import METRICS, Metric
from napari_ttis.cohort.evaluation.outcomes import Outcome
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.model.tasks import Classification


class Changes(NamedTuple):
    """Say what a way of sampling did to one class's slides. Random draws are averaged."""

    slides: int
    fixed: float
    broken: float
    wrong_to_wrong: float


class FociKept(NamedTuple):
    size: str
    foci: int
    """So many overlap a patch. No sampling can keep the others."""
    untiled: int
    by_any_view: int
    expected_of_all_views: float
    by_view: dict[str, int]
    expected_of_one_view: float
    slides: int
    """The widest focus of so many has this size."""
    called: dict[Condition, float]
    """So many of `slides` were given their label."""


class ClassOutcome(Outcome):
    about_scores = (
        ", in per cent. F1 and AUC are means over the classes. Differences are in points,"
    )
    about_falls = "The mean fall of the blend's log-odds for its class"

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return tuple(Metric(name, decimals=1, is_in_per_cent=True) for name in METRICS)

    @property
    def fall(self) -> Metric:
        return Metric("Fall", decimals=2)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.target.task.class_names

    def _comparable(self, score: Score, condition: Condition) -> Floats:
        return score.task.decision_scores(score.outputs[condition])

    def _weighted(self, rows: Array, outputs: Floats, weights: Floats) -> Floats:
        return metrics.weighted(self.labels[rows], outputs, weights)

    def calls(self, condition: Condition) -> Ints:
        """Give the (slides, draws) predicted classes."""
        return Classification().winner(self._outputs[condition])

    @cached_property
    def is_right(self) -> dict[Condition, Array]:
        """Tell for each slide whether each of the `whole_methods` gets it right."""
        return {method: self.calls(method)[:, 0] == self.labels for method in self.whole_methods}

    @cached_property
    def is_wrong(self) -> Array:
        """Tell for each slide whether TTIS gets it wrong."""
        return ~self.is_right[self.design.ttis]

    def changes(self, condition: Condition, label: int | None = None) -> Changes:
        rows = np.full(len(self.labels), True) if label is None else self.labels == label
        labels = self.labels[rows, None]
        before, after = self.calls(BASELINE)[rows], self.calls(condition)[rows]
        kinds = (
            (before != labels) & (after == labels),
            (before == labels) & (after != labels),
            (before != labels) & (after != labels) & (before != after),
        )
        return Changes(len(labels), *(float(kind.sum(axis=0).mean()) for kind in kinds))

    @property
    def has_learnt(self) -> bool:
        patients = [one.case.patient for one in self.tested]
        return metrics.has_learnt(self.labels, self._outputs[BASELINE][:, 0], self.folds, patients)

    def foci_kept(self) -> list[FociKept]:
        """Group the foci by size. Without annotations, there are none."""
        focus_outcomes = [focus for one in self.tested for focus in one.score.foci]
        widest = np.array([one.score.foci[0].size if one.score.foci else "" for one in self.tested])
        is_right = {
            condition: (self.calls(condition) == self.labels[:, None]).mean(axis=1)
            for condition in self.design.experiments["comparison"]
        }
        summary = []
        for size in SIZES if focus_outcomes else ():
            alike = [focus for focus in focus_outcomes if focus.size == size]
            tiled = [focus for focus in alike if focus.patches]
            summary.append(
                FociKept(
                    size,
                    len(tiled),
                    len(alike) - len(tiled),
                    sum(bool(focus.kept_by) for focus in tiled),
                    sum(focus.chance_of_all_views for focus in tiled),
                    {v: sum(v in f.kept_by for f in tiled) for v in self.design.settings.views},
                    sum(focus.chance for focus in tiled),
                    int(np.count_nonzero(widest == size)),
                    {c: float(right[widest == size].sum()) for c, right in is_right.items()},
                )
            )
        return summary
