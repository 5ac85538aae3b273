"""Turn the trials' scores into each model's outcomes, by slide and by patient."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from napari_ttis.cohort.evaluation.conditions import Design
from napari_ttis.cohort.evaluation.outcomes import MEAN_OF_FOLDS, Outcome, Tested
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.evaluation.trials import Trial
from napari_ttis.cohort.labels import LabelledSlide
from napari_ttis.cohort.shortcuts import SlideGroups
from napari_ttis.core.patients import MOST_SLIDES


class StudyResults(NamedTuple):
    outcomes: list[Outcome]
    by_patient: Sequence[Outcome] = ()
    """This is empty unless some patient has several slides."""
    leads_with_patients: bool = False
    failed: Sequence[str] = ()
    """These slides could not be scored."""
    unscored_patients: Sequence[str] = ()


def by_patient(cases: Iterable[LabelledSlide]) -> dict[str, list[LabelledSlide]]:
    groups = defaultdict(list)
    for case in sorted(cases):
        groups[case.patient].append(case)
    return groups


def can_be_joined(cases: Sequence[LabelledSlide]) -> bool:
    """Tell whether a patient's slides have one label, against which their prediction is scored."""
    return len({case.label for case in cases}) == 1 and len(cases) <= MOST_SLIDES


def assembled(
    trials: Sequence[Trial],
    scores: Mapping[tuple[str, int], Score],
    joined: Mapping[tuple[str, int], Score],
    design: Design,
    groups: SlideGroups | None,
    failed: list[str],
) -> StudyResults:
    """Take the scores of slides and the `joined` ones of patients, each by name and trial."""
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

    def outcomes(tested: dict[str, list[Tested]], unit: str) -> list[Outcome]:
        own_trials = {model: [t for t in trials if t.model == model] for model in tested}
        return [_outcome(own_trials[m], rows, design, groups, unit) for m, rows in tested.items()]

    return StudyResults(
        outcomes(slides, "slide"),
        outcomes(patients, "patient") if joined else [],
        bool(joined) and any(trial.joins_slides for trial in trials),
        sorted(failed),
        sorted(unscored) if joined else [],
    )


def _as_one(cases: Sequence[LabelledSlide]) -> LabelledSlide:
    """Give a patient's slides as one case, which keeps the cells that they all share."""
    first = cases[0]
    shared = set(first.others).intersection(*(case.others for case in cases))
    others = tuple(pair if pair in shared else (pair[0], "") for pair in first.others)
    return first._replace(slide_id="; ".join(case.slide_id for case in cases), others=others)


def _outcome(
    trials: Sequence[Trial],
    tested: list[Tested],
    design: Design,
    groups: SlideGroups | None,
    unit: str,
) -> Outcome:
    """Score one model. Folds that all test the same cohort are scored alone, and as their mean."""
    model = trials[0].model
    not_learnt = {trial.fold.number: trial.not_learnt_on for trial in trials if trial.not_learnt_on}
    if not trials[0].is_external or len(trials) == 1:
        return Outcome(model, tested, design, groups, not_learnt, unit=unit)
    members = []
    for fold in (trial.fold.number for trial in trials):
        own = [one for one in tested if one.fold == fold]
        own_not_learnt = {fold: not_learnt[fold]} if fold in not_learnt else {}
        members.append(Outcome(model, own, design, groups, own_not_learnt, unit=unit))
    means = [
        Tested(alike[0].case, MEAN_OF_FOLDS, _mean([one.score for one in alike]))
        for alike in zip(*(member.tested for member in members), strict=True)
    ]
    return Outcome(model, means, design, groups, not_learnt, unit=unit, members=members)


def _mean(scores: Sequence[Score]) -> Score:
    """Average the folds' outputs. Each fold was given the same random draws."""
    first = scores[0]
    thresholds = [0.5 if score.threshold is None else score.threshold for score in scores]
    has_threshold = any(score.threshold is not None for score in scores)
    return Score(
        {c: np.mean([score.probabilities[c] for score in scores], 0) for c in first.probabilities},
        first.patches,
        round(np.mean([score.kept_by_any_view for score in scores])),
        foci=[],
        notes=tuple(dict.fromkeys(note for score in scores for note in score.notes)),
        threshold=float(np.mean(thresholds)) if has_threshold else None,
    )
