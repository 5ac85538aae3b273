import queue
import sys
from functools import partial

import pytest

import napari_ttis as ttis
from napari_ttis.core.explaining.completion import ONLY_EVIDENCE
from napari_ttis.review.worklist import open_worklist
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.review.cohort_types import CohortTypes
from tests import driven
from tests.review.test_session import Driven as DrivenReview
from tests.review.typed_cases import write_typed_worklist


class Driven(CohortTypes):
    def __init__(self, path):
        self.posted = queue.Queue()
        super().__init__(self.posted.put)
        self.open(open_worklist(path), None)
        self.settle()

    def settle(self):
        while not self.is_idle:
            self.posted.get(timeout=60)()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return write_typed_worklist(tmp_path)


def test_a_count_says_what_it_lacks_and_keeps_the_types_that_there_are(folder, monkeypatch):
    ttis.tissue_types(folder, count=3)
    (folder / "mistakes.csv").write_text("slide_id\nfirst\n")
    types = Driven(folder / "mistakes.csv")
    assert (types.lacks_slides, types.found.unmeasured) == (False, [])
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        types.count()
    assert "reviewer's install, which has no torch" in types.trouble

    (moved := folder / "moved").mkdir()
    (folder / "features" / "third.h5").rename(moved / "third.h5")
    bag = ttis.read_bag(folder / "features" / "first.h5")
    again = ttis.run(
        bag, ttis.load_model(folder / "model.safetensors", class_names=["Normal", "Tumour"])
    )
    ttis.save_result(again, folder / "first.ttis")
    types = Driven(folder / "mistakes.csv")
    assert types.lacks_slides
    types.count()
    types.settle()
    assert (list(types.left_out), types.may_lack_embeddings) == (["third"], True)
    types.count(moved)
    types.settle()
    assert (types.trouble, types.left_out, types.lacks_slides) == (None, {}, False)
    assert (len(types.found.rows), len(types.found.items)) == (3, 3)


def test_types_that_were_saved_before_a_cancel_are_shown(folder, monkeypatch):
    from napari_ttis.cohort.tissue_types import plan, updating

    measure, types = updating.measure_removals, Driven(folder)

    def cancelled(*arguments):
        types.jobs.cancel()
        return measure(*arguments)

    monkeypatch.setattr(updating, "measure_removals", cancelled)
    monkeypatch.setattr(plan, "USUAL_TYPES", 3)
    types.count()
    types.settle()
    assert (len(types.found.unmeasured), types.trouble) == (3, None)


def test_the_latest_names_outlast_what_ifs_and_runs(folder, monkeypatch):
    monkeypatch.setattr("napari_ttis.workspace.explore.state._IN_THE_BACKGROUND", ONLY_EVIDENCE)
    found, workspace = ttis.tissue_types(folder, count=3), driven.Driven()
    workspace.files.open(Request(result=folder / "first.ttis"))
    for number in (1, 2):
        workspace.what_ifs.exclude_type(number)
        result = workspace.settle()
        assert result.excluded.tolist() == result.tissue_types.rows_of(number).tolist()
    found.rename(1, "stroma")
    workspace.renew_types(folder / "first.ttis")
    for change in (partial(workspace.set_ratio, 0.5), workspace.what_ifs.undo, workspace.run):
        change()
        assert workspace.settle().tissue_types.names.title(1) == "stroma"
    assert workspace.errors == []


def test_a_blinded_review_has_no_types_and_hands_none_over(folder):
    ttis.tissue_types(folder, count=3)
    review, workspace = DrivenReview(folder, blind=True), driven.Driven()
    review.slide_review.diagnose("Normal")
    for _ in range(2):
        review.reveal()
    review.slide_review.renew_types()
    assert review.slide_review.result.tissue_types is None
    workspace.files.open(review.slide_review.request)
    assert (workspace.settle().slide_id, workspace.result.tissue_types) == ("Slide 1", None)
