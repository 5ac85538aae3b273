"""One model's test predictions beside their labels, and the numbers that follow from them."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from napari_ttis.cohort.evaluation import metrics
from napari_ttis.cohort.evaluation.annotated import SIZES
from napari_ttis.cohort.evaluation.conditions import BASELINE, Condition, Design
from napari_ttis.cohort.evaluation.metrics import Estimate
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.labels import LabelledSlide
from napari_ttis.cohort.shortcuts import SlideGroups, subgroups_in
from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.model.tasks import Classification

NOT_LEARNT_MARK = " †"
MEAN_OF_FOLDS = -1
"""This stands for the fold of a prediction that is the mean of all folds'."""


class Tested(NamedTuple):
    case: LabelledSlide
    fold: int
    score: Score

    @property
    def fold_name(self) -> int | str:
        return "mean" if self.fold == MEAN_OF_FOLDS else self.fold

    def falls(self) -> dict[str, float]:
        return self.score.maps.falls if self.score.maps else {}

    def patch_aucs(self) -> dict[str, float]:
        """How well each map finds the outlines. The evidence is that for the slide's label."""
        if (maps := self.score.maps) is None or not maps.evidence_aucs:
            return {}
        attention = {} if maps.attention_auc is None else {"attention": maps.attention_auc}
        return {"evidence": maps.evidence_aucs[self.case.label], **attention}


class Changes(NamedTuple):
    """What a way of sampling did to one class's slides. Of random draws, the mean."""

    slides: int
    fixed: float
    broken: float
    wrong_to_wrong: float


class FociKept(NamedTuple):
    size: str
    foci: int
    """Those that overlap a patch. No sampling can keep the others."""
    untiled: int
    by_any_view: int
    expected_of_all_views: float
    by_view: dict[str, int]
    expected_of_one_view: float
    slides: int
    """Those whose widest focus has this size."""
    called: dict[Condition, float]
    """How many of `slides` were given their label."""


class MapScores(NamedTuple):
    """Means over the slides, by map."""

    slides: int
    means: dict[str, Estimate]
    gains: dict[str, Estimate]
    """The evidence's lead over each other map."""


class Outcome:
    """Scores one model's predictions, which are of slides or else of patients."""

    def __init__(
        self,
        model: str,
        tested: Sequence[Tested],
        design: Design,
        groups: SlideGroups | None = None,
        not_learnt: Mapping[int, str] | None = None,
        *,
        unit: str = "slide",
        members: Sequence["Outcome"] = (),
    ) -> None:
        self.unit, self.members = unit, members
        """If it scores the mean of the folds' predictions, `members` has each fold alone."""
        self.model, self.design, self.groups = model, design, groups
        self.not_learnt = dict(not_learnt or {})
        """These folds have not learnt, each with the part of its slides that showed it."""
        self.tested = sorted(tested, key=lambda one: (one.case.slide_id, one.fold))
        self.labels = np.array([one.case.label for one in self.tested])
        self.folds = np.array([one.fold for one in self.tested])
        self._scores = {
            condition: np.stack(
                [
                    t.score.task.decision_scores(t.score.probabilities[condition])
                    for t in self.tested
                ]
            )
            for condition in design.conditions
        }
        cases = [one.case for one in self.tested]
        self.subgroups = [
            each for each in subgroups_in(cases) if not groups or each.column != groups.column
        ]
        units = groups.blocks(cases) if groups else [case.patient for case in cases]
        self.units = len(set(units))
        """How many patients, or else groups, are resampled."""
        # The same resamples for every condition, which is what pairs the differences.
        self._weights = weights = metrics.patient_weights(units, design.settings.seed)
        self._metrics = {
            condition: metrics.mean_over_folds(self.labels, scores, self.folds, weights)
            for condition, scores in self._scores.items()
        }

    @property
    def title(self) -> str:
        """Name the model in a table or plot, with a mark if one of its folds has not learnt."""
        return self.model + (NOT_LEARNT_MARK if self.not_learnt else "")

    @property
    def explained(self) -> "Outcome":
        """Give the outcome whose results are saved and whose maps are tested. A mean has none."""
        return self.members[0] if self.members else self

    def calls(self, condition: Condition) -> Ints:
        """Give the (slides, draws) predicted classes."""
        return Classification().winner(self._scores[condition])

    @property
    def is_wrong(self) -> Array:
        """Tell for each slide whether TTIS gets it wrong."""
        return self.calls(self.design.ttis)[:, 0] != self.labels

    def scores(self, condition: Condition) -> list[Estimate]:
        """In the order of `METRICS`."""
        return [metrics.estimate(values) for values in self._metrics[condition]]

    def gains(self, condition: Condition, over: Condition = BASELINE) -> list[Estimate]:
        return [metrics.estimate(v) for v in self._metrics[condition] - self._metrics[over]]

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
        return metrics.has_learnt(self.labels, self._scores[BASELINE][:, 0], self.folds, patients)

    @property
    def share_kept_by_any_view(self) -> float:
        return float(np.mean([t.score.kept_by_any_view / t.score.patches for t in self.tested]))

    def map_scores(self, of: Callable[[Tested], dict[str, float]]) -> MapScores | None:
        """Over the slides for which `of` gives any score. None if there is no such slide."""
        scores = list(map(of, self.tested))
        if not (rows := [row for row, own in enumerate(scores) if own]):
            return None
        weights = self._weights[:, rows]
        with np.errstate(invalid="ignore"):  # a resample may hold none of these slides
            means = {
                name: weights @ [scores[row][name] for row in rows] / weights.sum(axis=1)
                for name in scores[rows[0]]
            }
        return MapScores(
            len(rows),
            {name: metrics.estimate(values) for name, values in means.items()},
            {
                n: metrics.estimate(means["evidence"] - v)
                for n, v in means.items()
                if n != "evidence"
            },
        )

    def foci_kept(self) -> list[FociKept]:
        """By size. Empty without annotations."""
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
