"""One model's test predictions beside their labels, and the numbers that follow from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from napari_ttis.cohort.evaluation import metrics
from napari_ttis.cohort.evaluation.conditions import BASELINE, Condition, Design
from napari_ttis.cohort.evaluation.metrics import Estimate, Metric
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.shortcuts import SlideGroups, subgroups_in
from napari_ttis.cohort.targets import LabelledSlide, Target
from napari_ttis.core.arrays import Array, Floats
from napari_ttis.core.model.tasks import Task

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


class MapScores(NamedTuple):
    """Means over the slides, by map."""

    slides: int
    means: dict[str, Estimate]
    gains: dict[str, Estimate]
    """The evidence's lead over each other map."""


class Outcome(ABC):
    """Score one model's predictions, which are of slides or else of patients.

    Each kind of label has a subclass, which names its metrics and works them out.
    """

    about_scores: ClassVar[str]
    """This follows "Means over the folds", and ends with "Differences are" or the like."""
    about_falls: ClassVar[str]
    """This says what the maps' deletion test measures."""

    def __init__(
        self,
        model: str,
        target: Target,
        tested: Sequence[Tested],
        design: Design,
        groups: SlideGroups | None = None,
        not_learnt: Mapping[int, str] | None = None,
        *,
        unit: str = "slide",
        members: Sequence[Self] = (),
        tasks: Mapping[int, Task] | None = None,
    ) -> None:
        self.unit, self.members = unit, members
        """If it scores the mean of the folds' predictions, `members` has each fold alone."""
        self.model, self.target, self.design, self.groups = model, target, design, groups
        self.not_learnt = dict(not_learnt or {})
        """These folds have not learnt, each with the part of its slides that showed it."""
        self._tasks = dict(tasks or {})
        self.tested = sorted(tested, key=lambda one: (one.case.slide_id, one.fold))
        self.labels = np.array([one.case.label for one in self.tested])
        self.folds = np.array([one.fold for one in self.tested])
        self._outputs = {
            condition: np.stack([self._comparable(one.score, condition) for one in self.tested])
            for condition in design.conditions
        }
        cases = [one.case for one in self.tested]
        self.subgroups = [
            each for each in subgroups_in(cases) if not groups or each.column != groups.column
        ]
        units = groups.blocks(cases) if groups else [case.patient for case in cases]
        self.units = len(set(units))
        """This counts the patients, or else the groups, that are resampled."""
        # The same resamples for every condition, which is what pairs the differences.
        self._weights = metrics.patient_weights(units, design.settings.seed)

    @property
    @abstractmethod
    def metrics(self) -> tuple[Metric, ...]:
        """List what is scored, the leading metric first."""

    @property
    @abstractmethod
    def fall(self) -> Metric:
        """Say how the falls of the deletion test are written."""

    @abstractmethod
    def _weighted(self, rows: Array, outputs: Floats, weights: Floats) -> Floats:
        """Give (metrics, weightings) from one fold's rows, and their outputs in one draw."""

    def _comparable(self, score: Score, condition: Condition) -> Floats:
        return score.outputs[condition]

    @staticmethod
    def common_scale(outputs: Floats) -> tuple[float, float]:
        """Give the zero and the unit by which one fold's outputs can be averaged with others'."""
        return 0.0, 1.0

    @cached_property
    def _resampled(self) -> dict[Condition, Floats]:
        return {
            condition: metrics.mean_over_folds(self._weighted, outputs, self.folds, self._weights)
            for condition, outputs in self._outputs.items()
        }

    def task_of(self, fold: int) -> Task:
        """Give the task of a fold's model, which may know its training patients' numbers."""
        return self._tasks.get(fold, self.target.task)

    @property
    def title(self) -> str:
        """Name the model in a table or plot, with a mark if one of its folds has not learnt."""
        return self.model + (NOT_LEARNT_MARK if self.not_learnt else "")

    @property
    def explained(self) -> Self:
        """Give the outcome whose results are saved and whose maps are tested. A mean has none."""
        return self.members[0] if self.members else self

    @property
    def whole_methods(self) -> list[Condition]:
        """List the methods that give one prediction for a slide."""
        return [BASELINE, *self.design.blends]

    def scores(self, condition: Condition) -> list[Estimate]:
        """Give a condition's scores, in the order of `metrics`."""
        return [metrics.estimate(values) for values in self._resampled[condition]]

    def gains(self, condition: Condition, over: Condition = BASELINE) -> list[Estimate]:
        return [metrics.estimate(v) for v in self._resampled[condition] - self._resampled[over]]

    def scores_among(self, rows: Array, condition: Condition) -> Floats:
        """Score the rows that this mask chooses, without intervals."""
        weights = rows[None].astype(float)
        outputs, folds = self._outputs[condition], self.folds
        return metrics.mean_over_folds(self._weighted, outputs, folds, weights)[:, 0]

    def each_fold(self) -> Iterator[tuple[int, Self, Array]]:
        """Yield each fold's number, the outcome that holds its predictions, and a mask of them."""
        for part in self.members or [self]:
            yield from ((int(fold), part, part.folds == fold) for fold in np.unique(part.folds))

    def each_group(self, groups: SlideGroups) -> Iterator[tuple[str, Array]]:
        """Yield each group's name and a mask of its rows, the largest group first."""
        return masks_by_name([groups.by_slide[one.case.slide_id] for one in self.tested])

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


def masks_by_name(names: Sequence[str]) -> Iterator[tuple[str, Array]]:
    """Yield each name and a mask of the rows that have it, the commonest name first."""
    distinct, owners, sizes = np.unique(names, return_inverse=True, return_counts=True)
    for index in np.argsort(-sizes, kind="stable"):
        yield str(distinct[index]), owners == index
