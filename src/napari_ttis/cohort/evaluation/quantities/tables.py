"""Write the CSV files of a survival or regression study. docs/training.md has their columns."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_ttis.cohort.evaluation import tables
from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.conditions import BASELINE
from napari_ttis.cohort.evaluation.outcomes import Tested
from napari_ttis.cohort.evaluation.quantities.outcome import QuantityOutcome, RiskOutcome
from napari_ttis.cohort.evaluation.tables import Row
from napari_ttis.core.arrays import Array
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.io.tables import write_csv
from napari_ttis.wording.predictions import prediction_cells


def write_tables(out: Path, findings: StudyResults[QuantityOutcome]) -> None:
    own: tables.Tables = {
        "predictions": (_predictions, findings.outcomes),
        "patients": (_predictions, findings.by_patient),
    }
    tables.write_tables(out, findings, own, _scores)
    for outcome in findings.scored:
        tables.write_outputs(out / "values", outcome, ["value"])
    for outcome in (each.explained for each in findings.outcomes):
        rows = [
            tables.with_others(_worklist_row(outcome, tested), tested)
            for tested in tables.saved_tests(outcome)
        ]
        write_csv(out / tables.results_folder(outcome.model) / "worklist.csv", rows)


def _cells(outcome: QuantityOutcome, tested: Tested) -> Row:
    task, outputs = outcome.task_of(tested.fold), tested.score.outputs
    blend, whole = (Prediction(task, outputs[c][0]) for c in (outcome.design.ttis, BASELINE))
    return tables.slide_cells(outcome, tested) | prediction_cells(blend, whole)


def _worklist_row(outcome: QuantityOutcome, tested: Tested) -> Row:
    cells = _cells(outcome, tested).items()
    return {name: cell for name, cell in cells if name != "model" and "all_patches" not in name}


def _predictions(outcome: QuantityOutcome) -> Iterator[Row]:
    for part in (outcome, *outcome.members):
        sides = {}
        if isinstance(part, RiskOutcome) and part.unit == "patient":
            for suffix, condition in (("", part.design.ttis), ("_all_patches", BASELINE)):
                sides[f"risk_group{suffix}"] = np.where(part.is_high(condition), "high", "low")
        for index, tested in enumerate(part.tested):
            row = _cells(part, tested) | {name: str(own[index]) for name, own in sides.items()}
            yield tables.with_others(row | tables.closing_cells(part, tested), tested)


def _scores(outcome: QuantityOutcome, rows: Array) -> Row:
    cells: Row = dict(outcome.counts(rows))
    for condition in outcome.whole_methods:
        scores = map(float, outcome.scores_among(rows, condition))
        for metric, score in zip(outcome.metrics, scores, strict=True):
            heading = f"{metric.name.lower()}_{tables.heading_of(condition)}"
            cells[heading] = None if math.isnan(score) else score
    return cells
