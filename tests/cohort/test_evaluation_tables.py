import numpy as np

from napari_ttis.cohort.evaluation import outcomes
from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.classes.tables import write_tables
from napari_ttis.cohort.evaluation.conditions import BASELINE, Design
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.targets import Classes, LabelledSlide
from napari_ttis.core.records.settings import Settings
from tests.cohort.labelled import CLASSES, rows_of


def test_the_changed_worklist_lists_only_changes_that_its_results_show(tmp_path):
    design, tested = Design(Settings(), draws=1), []
    for label, (slide_id, changing_fold) in enumerate({"early": 0, "late": 1}.items()):
        case = LabelledSlide(slide_id, slide_id, label, None)
        for fold in (0, 1):
            probabilities = dict.fromkeys(design.conditions, np.array([[0.2, 0.8]]))
            if fold == changing_fold:
                probabilities[BASELINE] = np.array([[0.8, 0.2]])
            tested.append(outcomes.Tested(case, fold, Score(probabilities, 1, 1, [], ())))
    (tmp_path / "results/m").mkdir(parents=True)
    write_tables(tmp_path, StudyResults([ClassOutcome("M", Classes(CLASSES), tested, design)]))

    changes = [row for row in rows_of(tmp_path / "predictions.csv") if row["effect"]]
    assert [(row["slide_id"], row["fold"]) for row in changes] == [("early", "0"), ("late", "1")]
    (listed,) = rows_of(tmp_path / "changed/m/worklist.csv")
    assert listed == changes[0] | {"result_path": "../../results/m/early.ttis"}
