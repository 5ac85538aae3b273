"""Turn the trials' scores into each model's outcomes, by slide and by patient."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from napari_ttis.cohort.evaluation.conditions import BASELINE, Design
from napari_ttis.cohort.evaluation.outcomes import MEAN_OF_FOLDS, Outcome, Tested
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.evaluation.trials import Trial
from napari_ttis.cohort.shortcuts import SlideGroups
from napari_ttis.cohort.targets import LabelledSlide, Target, by_patient
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import Quantity, Task
from napari_ttis.core.patients import MOST_SLIDES

Kind = TypeVar("Kind", bound=Outcome)
_Scales = dict[int, tuple[float, float]]
"""These are the zero and the unit of each fold's outputs."""


@dataclass(frozen=True)
class StudyResults(Generic[Kind]):
    outcomes: Sequence[Kind]
    """These are by slide."""
    by_patient: Sequence[Kind] = ()
    """This is empty unless some patient has several slides, or the labels are of patients."""
    leads_with_patients: bool = False
    failed: Sequence[str] = ()
    """These slides could not be scored."""
    unscored_patients: Sequence[str] = ()

    @property
    def scored(self) -> Sequence[Kind]:
        """Give the outcomes by which the models are judged."""
        return self.by_patient if self.outcomes[0].target.is_of_patients else self.outcomes

    @property
    def also_by_patient(self) -> Sequence[Kind]:
        """Give the patients' outcomes, where they only stand beside the slides'."""
        return () if self.outcomes[0].target.is_of_patients else self.by_patient


def can_be_joined(cases: Sequence[LabelledSlide]) -> bool:
    """Tell whether a patient's slides have one label, against which their prediction is scored."""
    return len({(case.label, case.number) for case in cases}) == 1 and len(cases) <= MOST_SLIDES


def assemble_results(
    kind: type[Kind],
    target: Target,
    trials: Sequence[Trial],
    scores: Mapping[tuple[str, int], Score],
    joined: Mapping[tuple[str, int], Score],
    design: Design,
    groups: SlideGroups | None,
    failed: list[str],
) -> StudyResults[Kind]:
    """Make the outcomes from slides' scores and patients' `joined` ones, by name and trial."""
    slides: dict[str, list[Tested]] = defaultdict(list)
    patients: dict[str, list[Tested]] = defaultdict(list)
    unscored, group_of = set(), dict(groups.by_slide) if groups else {}
    for number, trial in enumerate(trials):
        fold = trial.fold.number
        for patient, cases in by_patient(trial.test).items():
            own = [(case, scores.get((case.slide_id, number))) for case in cases]
            slides[trial.model] += [Tested(case, fold, score) for case, score in own if score]
            score = own[0][1] if len(cases) == 1 else joined.get((patient, number))
            if score is None:
                unscored.add(patient)
                continue
            patients[trial.model].append(Tested(together := _as_one(cases), fold, score))
            group_of[together.slide_id] = group_of.get(cases[0].slide_id, "")
    groups = groups and groups._replace(by_slide=group_of)
    if target.is_of_patients and patients.keys() != slides.keys():
        raise InputError("No patient could be tested. Mend the faults named above.")

    def outcome(model: str, tested: list[Tested], unit: str) -> Kind:
        """Score one model. Folds that all test one cohort are scored alone, and as their mean."""
        own = {trial.fold.number: trial for trial in trials if trial.model == model}
        not_learnt = {fold: part for fold, t in own.items() if (part := t.info.not_learnt_on)}
        tasks = {fold: trial.info.task for fold, trial in own.items()}
        make = partial(kind, model, target, design=design, groups=groups, unit=unit)
        if len(own) == 1 or not all(trial.is_external for trial in own.values()):
            return make(tested, not_learnt=not_learnt, tasks=tasks)
        members = [
            make(
                [one for one in tested if one.fold == fold],
                not_learnt={fold: not_learnt[fold]} if fold in not_learnt else {},
                tasks=tasks,
            )
            for fold in own
        ]
        scales = _scales(kind, (patients if target.is_of_patients else slides)[model])
        means = [
            Tested(alike[0].case, MEAN_OF_FOLDS, _mean(alike, scales))
            for alike in zip(*(member.tested for member in members), strict=True)
        ]
        tasks = {MEAN_OF_FOLDS: _task_of_the_mean(tasks, scales)}
        return make(means, not_learnt=not_learnt, members=members, tasks=tasks)

    has_patients = bool(joined) or target.is_of_patients
    return StudyResults(
        [outcome(model, tested, "slide") for model, tested in slides.items()],
        [outcome(model, own, "patient") for model, own in patients.items()] if has_patients else [],
        bool(joined) and any(trial.info.joins_slides for trial in trials),
        sorted(failed),
        sorted(unscored) if has_patients else [],
    )


def _as_one(cases: Sequence[LabelledSlide]) -> LabelledSlide:
    """Give a patient's slides as one case, which keeps the cells that they all share."""
    first = cases[0]
    shared = set(first.others).intersection(*(case.others for case in cases))
    others = tuple(pair if pair in shared else (pair[0], "") for pair in first.others)
    return first._replace(slide_id="; ".join(case.slide_id for case in cases), others=others)


def _scales(kind: type[Outcome], tested: Sequence[Tested]) -> _Scales:
    """Take each fold's scale from all patches alone, so that every method is on the same one."""
    by_fold = defaultdict(list)
    for one in tested:
        by_fold[one.fold].append(one.score.outputs[BASELINE])
    return {fold: kind.common_scale(np.array(outputs)) for fold, outputs in by_fold.items()}


def _mean(alike: Sequence[Tested], scales: _Scales) -> Score:
    """Average the folds' outputs. Each fold was given the same random draws."""
    scores = [one.score for one in alike]
    first = scores[0]
    thresholds = [0.5 if score.threshold is None else score.threshold for score in scores]
    has_threshold = any(score.threshold is not None for score in scores)
    outputs = {
        condition: np.mean(
            [_on_scale(t.score.outputs[condition], *scales[t.fold]) for t in alike], 0
        )
        for condition in first.outputs
    }
    return Score(
        outputs,
        first.patches,
        round(np.mean([score.kept_by_any_view for score in scores])),
        foci=[],
        notes=tuple(dict.fromkeys(note for score in scores for note in score.notes)),
        threshold=float(np.mean(thresholds)) if has_threshold else None,
    )


def _task_of_the_mean(tasks: Mapping[int, Task], scales: _Scales) -> Task:
    """Let the mean of the folds' training medians stand for the median of their mean."""
    first = next(iter(tasks.values()))
    if not isinstance(first, Quantity):
        return first
    medians = [
        _on_scale(task.median, *scales[fold])
        for fold, task in tasks.items()
        if isinstance(task, Quantity) and task.median is not None
    ]
    return replace(
        first, reference=(float(np.mean(medians)),) if len(medians) == len(tasks) else ()
    )


def _on_scale(outputs: Any, zero: float, unit: float) -> Any:
    return (outputs - zero) / unit
