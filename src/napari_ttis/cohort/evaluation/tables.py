"""The CSV files and the cells that every evaluation has. docs/training.md describes them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.conditions import BASELINE, RANDOM, Condition
from napari_ttis.cohort.evaluation.metrics import Estimate
from napari_ttis.cohort.evaluation.outcomes import Outcome, Tested
from napari_ttis.cohort.evaluation.trials import folder_name
from napari_ttis.core.arrays import Array
from napari_ttis.io.files import check_writable
from napari_ttis.io.tables import plain_heading, write_csv
from napari_ttis.review.worklist import STUDY_RESULTS

Row = dict[str, Any]
Tables = dict[str, tuple[Callable[[Any], Iterator[Row]], Sequence[Outcome]]]
"""By each table's name, this is what gives an outcome's rows, and the outcomes to list."""
ScoreCells = Callable[[Any, Array], Row]
"""This gives the cells that score those of an outcome's rows which a mask chooses."""


def result_path(model: str, slide_id: str) -> Path:
    """Return where a model's result for a slide lies, relative to the study's folder."""
    return results_folder(model) / f"{slide_id}.ttis"


def write_tables(
    out: Path, findings: StudyResults[Any], own: Tables, scores_of: ScoreCells
) -> None:
    """Write the tables that every study has, and those of its `own` kind of label."""
    shared: Tables = {
        "folds": (partial(_folds, scores_of), findings.scored),
        "groups": (partial(_groups, scores_of), findings.scored),
        "subgroups": (partial(_subgroups, scores_of), findings.scored),
        "metrics": (_metrics, findings.scored),
        "patient_metrics": (_metrics, findings.also_by_patient),
        "maps": (_maps, [outcome.explained for outcome in findings.outcomes]),
    }
    for name, (rows_of, listed) in (own | shared).items():
        if rows := [row for outcome in listed for row in rows_of(outcome)]:
            write_csv(out / f"{name}.csv", rows)


def write_outputs(folder: Path, outcome: Outcome, headings: Sequence[str]) -> None:
    """Write a model's outputs under every method, setting and draw."""
    rows = []
    for part in (outcome, *outcome.members):
        for tested in part.tested:
            slide = slide_cells(part, tested)
            for condition, draws in tested.score.outputs.items():
                for draw, output in enumerate(draws.tolist()):
                    row = slide | _condition(condition) | {"draw": draw}
                    rows.append(row | dict(zip(headings, output, strict=True)))
    write_csv(check_writable(folder) / f"{folder_name(outcome.model)}.csv", rows)


def results_folder(model: str) -> Path:
    return Path(STUDY_RESULTS, folder_name(model))


def saved_tests(outcome: Outcome) -> list[Tested]:
    """Return the test whose result is saved, which is the first fold's, for each slide by id."""
    first: dict[str, Tested] = {}
    for tested in outcome.tested:
        first.setdefault(tested.case.slide_id, tested)
    return [first[slide_id] for slide_id in sorted(first)]


def with_others(row: Row, tested: Tested) -> Row:
    """Add the label table's other columns, renamed if they would be taken for ours."""
    taken = set(map(plain_heading, (*row, "result_path", "slide_path")))
    return row | {
        f"{title} (label table)" if plain_heading(title) in taken else title: text
        for title, text in tested.case.others
    }


def slide_cells(outcome: Outcome, tested: Tested) -> Row:
    case = tested.case
    return {
        "slide_id": case.slide_id,
        "case_id": case.patient,
        **outcome.target.cells(case),
        "model": outcome.model,
        "fold": tested.fold_name,
    }


def closing_cells(outcome: Outcome, tested: Tested) -> Row:
    """Give the cells that follow the predictions, in a table of slides or of patients."""
    return {
        "patches": tested.score.patches,
        "kept_by_any_view": tested.score.kept_by_any_view,
        "not_learnt_on": outcome.not_learnt.get(tested.fold),
        "notes": " ".join(tested.score.notes),
    }


def _condition(condition: Condition) -> Row:
    is_default = condition.clusters is None and condition.method not in (BASELINE.method, RANDOM)
    return condition._asdict() | ({"clusters": "auto"} if is_default else {})


def _folds(scores_of: ScoreCells, outcome: Outcome) -> Iterator[Row]:
    for fold, part, rows in outcome.each_fold():
        row = {"model": outcome.model, "fold": fold} | scores_of(part, rows)
        yield row | {"not_learnt_on": outcome.not_learnt.get(fold)}


def _groups(scores_of: ScoreCells, outcome: Outcome) -> Iterator[Row]:
    if outcome.groups:
        for name, rows in outcome.each_group(outcome.groups):
            yield {"model": outcome.model, "group": name} | scores_of(outcome, rows)


def _subgroups(scores_of: ScoreCells, outcome: Outcome) -> Iterator[Row]:
    for groups in outcome.subgroups:
        for name, rows in outcome.each_group(groups):
            row = {"model": outcome.model, "column": groups.column, "group": name}
            yield row | scores_of(outcome, rows)


def _metrics(outcome: Outcome) -> Iterator[Row]:
    if not outcome.members:
        yield from _own_metrics(outcome)
        return
    for part in (outcome, *outcome.members):
        yield from (row | {"fold": part.tested[0].fold_name} for row in _own_metrics(part))


def _own_metrics(outcome: Outcome) -> Iterator[Row]:
    for experiment, conditions in outcome.design.experiments.items():
        for condition in conditions:
            columns = {"value": outcome.scores(condition), "gain": outcome.gains(condition)}
            chance = Condition(RANDOM, condition.ratio)
            if condition.method not in (BASELINE.method, RANDOM):
                columns["gain_over_random"] = outcome.gains(condition, chance)
            for index, metric in enumerate(outcome.metrics):
                row = {"model": outcome.model, "experiment": experiment, **_condition(condition)}
                row["metric"] = metric.name
                for name, estimates in columns.items():
                    row |= _with_interval(name, estimates[index])
                yield row | {"folds_not_learnt": len(outcome.not_learnt)}


def heading_of(condition: Condition) -> str:
    return condition.method.lower().replace(" ", "_")


def _with_interval(name: str, estimate: Estimate) -> Row:
    headings = (name, f"{name}_low", f"{name}_high")
    return {h: None if math.isnan(v) else v for h, v in zip(headings, estimate, strict=True)}


def _maps(outcome: Outcome) -> Iterator[Row]:
    for tested in outcome.tested:
        row = {f"fall_{name}": fall for name, fall in tested.falls().items()}
        if row := row | {f"patch_auc_{name}": auc for name, auc in tested.patch_aucs().items()}:
            yield slide_cells(outcome, tested) | row
