"""The CSV files of an evaluation. docs/training.md describes their columns."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from napari_ttis.cohort.evaluation.conditions import BASELINE, RANDOM, Condition
from napari_ttis.cohort.evaluation.metrics import METRICS, Estimate
from napari_ttis.cohort.evaluation.outcomes import Outcome, Tested
from napari_ttis.cohort.evaluation.trials import folder_name
from napari_ttis.io.files import check_writable
from napari_ttis.io.tables import write_csv

Row = dict[str, Any]
Names = Sequence[str]


def changed_folder(out: Path, model: str) -> Path:
    return out / "changed" / folder_name(model)


def write_tables(out: Path, outcomes: Sequence[Outcome], class_names: Names) -> None:
    for name, rows_of in {
        "predictions": _predictions,
        "changes": _changes,
        "metrics": _metrics,
        "maps": _maps,
        "foci": _foci,
        "foci_by_size": _foci_by_size,
    }.items():
        if rows := [row for outcome in outcomes for row in rows_of(outcome, class_names)]:
            write_csv(out / f"{name}.csv", rows)
    for outcome in outcomes:
        file = check_writable(out / "probabilities") / f"{folder_name(outcome.model)}.csv"
        write_csv(file, list(_probabilities(outcome, class_names)))
        # Reversed, so that a slide's first fold stands, as its result does.
        listed = {one.case.slide_id: one for one in reversed(outcome.changed)}
        if rows := [_prediction(outcome, listed[name], class_names) for name in sorted(listed)]:
            write_csv(changed_folder(out, outcome.model) / "worklist.csv", rows)


def _slide(outcome: Outcome, tested: Tested, class_names: Names) -> Row:
    case = tested.case
    return {
        "slide_id": case.slide_id,
        "case_id": case.patient,
        "label": class_names[case.label],
        "model": outcome.model,
        "fold": tested.fold,
    }


def _prediction(outcome: Outcome, tested: Tested, class_names: Names) -> Row:
    design, label, score = outcome.design, tested.case.label, tested.score
    after, before = (score.probabilities[c][0] for c in (design.ttis, BASELINE))
    effect = {before.argmax(): "broken", after.argmax(): "fixed"}.get(label, "wrong to wrong")
    row = _slide(outcome, tested, class_names)
    row["effect"] = effect if before.argmax() != after.argmax() else ""
    for suffix, probabilities in (("", after), ("_all_patches", before)):
        row[f"prediction{suffix}"] = class_names[probabilities.argmax()]
        row |= {
            f"p{suffix}({n})": float(p) for n, p in zip(class_names, probabilities, strict=True)
        }
    draws = score.probabilities[design.random].argmax(axis=1)
    return row | {
        "random_draws_right": float((draws == label).mean()),
        "patches": score.patches,
        "kept_by_any_view": score.kept_by_any_view,
        "notes": " ".join(score.notes),
    }


def _predictions(outcome: Outcome, class_names: Names) -> Iterator[Row]:
    return (_prediction(outcome, tested, class_names) for tested in outcome.tested)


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
    for condition in (outcome.design.ttis, outcome.design.random):
        for label, name in enumerate(class_names):
            row = {"model": outcome.model, "method": condition.method, "label": name}
            yield row | outcome.changes(condition, label)._asdict()


def _metrics(outcome: Outcome, class_names: Names) -> Iterator[Row]:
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
                yield row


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
            **{f"right_{c.method.lower().replace(' ', '_')}": n for c, n in kept.called.items()},
        }
