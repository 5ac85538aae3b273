"""Write the CSV files of an evaluation. docs/training.md describes their columns."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from napari_ttis.cohort.evaluation.conditions import BASELINE, RANDOM, Condition
from napari_ttis.cohort.evaluation.metrics import METRICS, Estimate
from napari_ttis.cohort.evaluation.mistakes import (
    GroupScore,
    by_fold,
    by_group,
    confusion,
    reliability,
    whole_methods,
)
from napari_ttis.cohort.evaluation.outcomes import Outcome, Tested
from napari_ttis.cohort.evaluation.trials import folder_name
from napari_ttis.io.files import check_writable
from napari_ttis.io.tables import plain_heading, write_csv
from napari_ttis.review.worklist import STUDY_RESULTS

Row = dict[str, Any]
Names = Sequence[str]


_CHANGED = "changed"
_OF_A_WORKLIST = ("slide_id", "case_id", "label", "fold", "prediction")


def result_path(model: str, slide_id: str) -> Path:
    """Return where a model's result for a slide lies, relative to the study's folder."""
    return _results_folder(model) / f"{slide_id}.ttis"


def write_tables(
    out: Path, outcomes: Sequence[Outcome], by_patient: Sequence[Outcome], class_names: Names
) -> None:
    explained = [outcome.explained for outcome in outcomes]
    tables: dict[str, tuple[Callable[[Outcome, Names], Iterator[Row]], Sequence[Outcome]]] = {
        "predictions": (_predictions, outcomes),
        "patients": (_predictions, by_patient),
        "changes": (_changes, outcomes),
        "metrics": (_metrics, outcomes),
        "patient_metrics": (_metrics, by_patient),
        "confusion": (_confusion, outcomes),
        "reliability": (_reliability, outcomes),
        "folds": (_folds, outcomes),
        "groups": (_groups, outcomes),
        "subgroups": (_subgroups, outcomes),
        "maps": (_maps, explained),
        "foci": (_foci, explained),
        "foci_by_size": (_foci_by_size, explained),
    }
    for name, (rows_of, listed) in tables.items():
        if rows := [row for outcome in listed for row in rows_of(outcome, class_names)]:
            write_csv(out / f"{name}.csv", rows)
    for outcome in outcomes:
        file = check_writable(out / "probabilities") / f"{folder_name(outcome.model)}.csv"
        parts = (outcome, *outcome.members)
        write_csv(file, [row for part in parts for row in _probabilities(part, class_names)])
        _write_changed(out, outcome.explained, class_names)
        _write_worklists(out / _results_folder(outcome.model), outcome.explained, class_names)


def _results_folder(model: str) -> Path:
    return Path(STUDY_RESULTS, folder_name(model))


def _saved_tests(outcome: Outcome) -> list[Tested]:
    """Return the test whose result is saved, which is the first fold's, for each slide by id."""
    first: dict[str, Tested] = {}
    for tested in outcome.tested:
        first.setdefault(tested.case.slide_id, tested)
    return [first[slide_id] for slide_id in sorted(first)]


def _write_changed(out: Path, outcome: Outcome, class_names: Names) -> None:
    """Write a worklist of the saved results whose class TTIS changed, if there are any."""
    rows = []
    for tested in _saved_tests(outcome):
        row = _prediction(outcome, tested, class_names)
        if row["effect"]:
            # Relative to the worklist, so that the study's folder can be moved.
            path = Path("..", "..", result_path(outcome.model, tested.case.slide_id))
            rows.append(row | {"result_path": path.as_posix()})
    if rows:
        folder = check_writable(out / _CHANGED / folder_name(outcome.model))
        write_csv(folder / "worklist.csv", rows)


def _write_worklists(folder: Path, outcome: Outcome, class_names: Names) -> None:
    """Write a worklist of all slides, and one of the wrong ones from the most confident down."""
    rows = []
    for tested in _saved_tests(outcome):
        whole = _prediction(outcome, tested, class_names)
        row = {name: whole[name] for name in _OF_A_WORKLIST}
        row["confidence"] = tested.score.confidence(outcome.design.ttis)
        rows.append(_with_others(row, tested))
    write_csv(folder / "worklist.csv", rows)
    if wrong := [row for row in rows if row["prediction"] != row["label"]]:
        write_csv(folder / "mistakes.csv", sorted(wrong, key=lambda row: -row["confidence"]))


def _with_others(row: Row, tested: Tested) -> Row:
    """Add the label table's other columns, renamed if they would be taken for ours."""
    taken = set(map(plain_heading, (*row, "result_path", "slide_path")))
    return row | {
        f"{title} (label table)" if plain_heading(title) in taken else title: text
        for title, text in tested.case.others
    }


def _slide(outcome: Outcome, tested: Tested, class_names: Names) -> Row:
    case = tested.case
    return {
        "slide_id": case.slide_id,
        "case_id": case.patient,
        "label": class_names[case.label],
        "model": outcome.model,
        "fold": tested.fold_name,
    }


def _prediction(outcome: Outcome, tested: Tested, class_names: Names) -> Row:
    design, label, score = outcome.design, tested.case.label, tested.score
    after, before = (score.calls(c)[0] for c in (design.ttis, BASELINE))
    effect = {before: "broken", after: "fixed"}.get(label, "wrong to wrong")
    row = _slide(outcome, tested, class_names)
    row["effect"] = effect if before != after else ""
    for suffix, condition in (("", design.ttis), ("_all_patches", BASELINE)):
        row[f"prediction{suffix}"] = class_names[score.calls(condition)[0]]
        probabilities = score.probabilities[condition][0]
        row |= {
            f"p{suffix}({n})": float(p) for n, p in zip(class_names, probabilities, strict=True)
        }
    draws = score.calls(design.random)
    for calibrated in design.blends[1:]:
        row["prediction_calibrated"] = class_names[score.calls(calibrated)[0]]
    row |= {
        "random_draws_right": float((draws == label).mean()),
        "patches": score.patches,
        "kept_by_any_view": score.kept_by_any_view,
        "not_learnt_on": outcome.not_learnt.get(tested.fold),
        "notes": " ".join(score.notes),
    }
    return _with_others(row, tested)


def _predictions(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for part in (outcome, *outcome.members):
        yield from (_prediction(part, tested, class_names) for tested in part.tested)


def _condition(condition: Condition) -> Row:
    is_default = condition.clusters is None and condition.method not in (BASELINE.method, RANDOM)
    return condition._asdict() | ({"clusters": "auto"} if is_default else {})


def _probabilities(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    headings = [f"p({name})" for name in class_names]
    for tested in outcome.tested:
        slide = _slide(outcome, tested, class_names)
        for condition, draws in tested.score.probabilities.items():
            for draw, probabilities in enumerate(draws.tolist()):
                row = slide | _condition(condition) | {"draw": draw}
                yield row | dict(zip(headings, probabilities, strict=True))


def _changes(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for condition in (*outcome.design.blends, outcome.design.random):
        for label, name in enumerate(class_names):
            row = {"model": outcome.model, "method": condition.method, "label": name}
            yield row | outcome.changes(condition, label)._asdict()


def _metrics(outcome: Outcome, class_names: Names) -> Iterator[Row]:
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
            for index, metric in enumerate(METRICS):
                row = {"model": outcome.model, "experiment": experiment, **_condition(condition)}
                row["metric"] = metric
                for name, estimates in columns.items():
                    row |= _with_interval(name, estimates[index])
                yield row | {"folds_not_learnt": len(outcome.not_learnt)}


def _confusion(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for label, counts in zip(class_names, confusion(outcome, len(class_names)), strict=True):
        called = {f"predicted({n})": int(c) for n, c in zip(class_names, counts, strict=True)}
        yield {"model": outcome.model, "label": label} | called


def _reliability(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for condition in whole_methods(outcome):
        for each in reliability(outcome, condition):
            yield {"model": outcome.model, "method": condition.method} | each._asdict()


def _folds(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for fold in by_fold(outcome, len(class_names)):
        row = {"model": outcome.model, "fold": fold.name} | _group_score(fold, class_names)
        yield row | {"not_learnt_on": outcome.not_learnt.get(int(fold.name))}


def _groups(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for group in by_group(outcome, outcome.groups, len(class_names)) if outcome.groups else ():
        yield {"model": outcome.model, "group": group.name} | _group_score(group, class_names)


def _subgroups(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for groups in outcome.subgroups:
        for group in by_group(outcome, groups, len(class_names)):
            row = {"model": outcome.model, "column": groups.column, "group": group.name}
            yield row | _group_score(group, class_names)


def _group_score(group: GroupScore, class_names: Names) -> Row:
    return {
        "slides": int(group.slides.sum()),
        **{f"slides({n})": int(count) for n, count in zip(class_names, group.slides, strict=True)},
        **{f"accuracy_{_heading(c)}": share for c, share in group.accuracies.items()},
        "wrong_ttis": group.wrong,
    }


def _heading(condition: Condition) -> str:
    return condition.method.lower().replace(" ", "_")


def _with_interval(name: str, estimate: Estimate) -> Row:
    headings = (name, f"{name}_low", f"{name}_high")
    return {h: None if math.isnan(v) else v for h, v in zip(headings, estimate, strict=True)}


def _maps(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for tested in outcome.tested:
        row = {f"fall_{name}": fall for name, fall in tested.falls().items()}
        if row := row | {f"patch_auc_{name}": auc for name, auc in tested.patch_aucs().items()}:
            yield _slide(outcome, tested, class_names) | row


def _foci(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for tested in outcome.tested:
        calls = _prediction(outcome, tested, class_names)
        for focus in tested.score.foci:
            yield _slide(outcome, tested, class_names) | {
                "focus": focus.label,
                "x": round(focus.x),
                "y": round(focus.y),
                "diameter_mm": focus.diameter_mm,
                "size": focus.size,
                "patches": focus.patches,
                "kept_by": " ".join(focus.kept_by),
                "chance_as_one_view": focus.chance,
                "chance_as_all_views": focus.chance_of_all_views,
                **{c: calls[c] for c in ("prediction", "prediction_all_patches")},
                "random_draws_right": calls["random_draws_right"],
            }


def _foci_by_size(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    for kept in outcome.foci_kept():
        yield {
            "model": outcome.model,
            "size": kept.size,
            "foci": kept.foci,
            "untiled": kept.untiled,
            "kept_by_any_view": kept.by_any_view,
            "expected_as_all_views": kept.expected_of_all_views,
            **{f"kept_by_{view}": count for view, count in kept.by_view.items()},
            "expected_as_one_view": kept.expected_of_one_view,
            "slides": kept.slides,
            **{f"right_{_heading(c)}": n for c, n in kept.called.items()},
        }
