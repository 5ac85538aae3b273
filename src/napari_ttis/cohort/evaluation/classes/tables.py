"""Write the CSV files of a study of classifiers. docs/training.md describes their columns."""

from collections.abc import Iterator
from pathlib import Path

from napari_ttis.cohort.evaluation import tables
from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.classes.mistakes import confusion, group_score, reliability
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.conditions import BASELINE
from napari_ttis.cohort.evaluation.outcomes import Tested
from napari_ttis.cohort.evaluation.tables import (
    Row,
    closing_cells,
    heading_of,
    result_path,
    results_folder,
    saved_tests,
    slide_cells,
    with_others,
)
from napari_ttis.cohort.evaluation.trials import folder_name
from napari_ttis.core.arrays import Array
from napari_ttis.core.model.tasks import Classification
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.io.files import check_writable
from napari_ttis.io.tables import write_csv
from napari_ttis.wording.predictions import prediction_cells

_CHANGED = "changed"
_OF_A_WORKLIST = ("slide_id", "case_id", "label", "fold", "prediction")


def write_tables(out: Path, findings: StudyResults[ClassOutcome]) -> None:
    outcomes = findings.outcomes
    explained = [outcome.explained for outcome in outcomes]
    own: tables.Tables = {
        "predictions": (_predictions, outcomes),
        "patients": (_predictions, findings.by_patient),
        "changes": (_changes, outcomes),
        "confusion": (_confusion, outcomes),
        "reliability": (_reliability, outcomes),
        "foci": (_foci, explained),
        "foci_by_size": (_foci_by_size, explained),
    }
    tables.write_tables(out, findings, own, _scores)
    for outcome in outcomes:
        headings = [f"p({name})" for name in outcome.class_names]
        tables.write_outputs(out / "probabilities", outcome, headings)
        _write_changed(out, outcome.explained)
        _write_worklists(out / results_folder(outcome.model), outcome.explained)


def _write_changed(out: Path, outcome: ClassOutcome) -> None:
    """Write a worklist of the saved results whose class TTIS changed, if there are any."""
    rows = []
    for tested in saved_tests(outcome):
        row = _prediction(outcome, tested)
        if row["effect"]:
            # Relative to the worklist, so that the study's folder can be moved.
            path = Path("..", "..", result_path(outcome.model, tested.case.slide_id))
            rows.append(row | {"result_path": path.as_posix()})
    if rows:
        folder = check_writable(out / _CHANGED / folder_name(outcome.model))
        write_csv(folder / "worklist.csv", rows)


def _write_worklists(folder: Path, outcome: ClassOutcome) -> None:
    """Write a worklist of all slides, and one of the wrong ones from the most confident down."""
    rows = []
    for tested in saved_tests(outcome):
        whole = _prediction(outcome, tested)
        row = {name: whole[name] for name in _OF_A_WORKLIST}
        row["confidence"] = tested.score.confidence(outcome.design.ttis)
        rows.append(with_others(row, tested))
    write_csv(folder / "worklist.csv", rows)
    if wrong := [row for row in rows if row["prediction"] != row["label"]]:
        write_csv(folder / "mistakes.csv", sorted(wrong, key=lambda row: -row["confidence"]))


def _prediction(outcome: ClassOutcome, tested: Tested) -> Row:
    design, label, score = outcome.design, tested.case.label, tested.score
    after, before = (score.calls(c)[0] for c in (design.ttis, BASELINE))
    effect = {before: "broken", after: "fixed"}.get(label, "wrong to wrong")
    row = slide_cells(outcome, tested)
    row["effect"] = effect if before != after else ""
    task = Classification(outcome.class_names, score.threshold)
    row |= prediction_cells(
        Prediction(task, score.outputs[design.ttis][0]),
        Prediction(task, score.outputs[BASELINE][0]),
    )
    draws = score.calls(design.random)
    for calibrated in design.blends[1:]:
        row["prediction_calibrated"] = outcome.class_names[score.calls(calibrated)[0]]
    row["random_draws_right"] = float((draws == label).mean())
    return with_others(row | closing_cells(outcome, tested), tested)


def _predictions(outcome: ClassOutcome) -> Iterator[Row]:
    for part in (outcome, *outcome.members):
        yield from (_prediction(part, tested) for tested in part.tested)


def _changes(outcome: ClassOutcome) -> Iterator[Row]:
    for condition in (*outcome.design.blends, outcome.design.random):
        for label, name in enumerate(outcome.class_names):
            row = {"model": outcome.model, "method": condition.method, "label": name}
            yield row | outcome.changes(condition, label)._asdict()


def _confusion(outcome: ClassOutcome) -> Iterator[Row]:
    headings = [f"predicted({name})" for name in outcome.class_names]
    for label, counts in zip(outcome.class_names, confusion(outcome).tolist(), strict=True):
        yield {"model": outcome.model, "label": label} | dict(zip(headings, counts, strict=True))


def _reliability(outcome: ClassOutcome) -> Iterator[Row]:
    for condition in outcome.whole_methods:
        for each in reliability(outcome, condition):
            yield {"model": outcome.model, "method": condition.method} | each._asdict()


def _scores(outcome: ClassOutcome, rows: Array) -> Row:
    group = group_score(outcome, rows)
    by_class = zip(outcome.class_names, group.slides.tolist(), strict=True)
    return {
        "slides": int(group.slides.sum()),
        **{f"slides({name})": count for name, count in by_class},
        **{f"accuracy_{heading_of(c)}": share for c, share in group.accuracies.items()},
        "wrong_ttis": group.wrong,
    }


def _foci(outcome: ClassOutcome) -> Iterator[Row]:
    for tested in outcome.tested:
        calls = _prediction(outcome, tested)
        for focus in tested.score.foci:
            yield slide_cells(outcome, tested) | {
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


def _foci_by_size(outcome: ClassOutcome) -> Iterator[Row]:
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
            **{f"right_{heading_of(c)}": n for c, n in kept.called.items()},
        }
