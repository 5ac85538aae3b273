import queue
import sys

import pytest

import napari_ttis as ttis
from napari_ttis.review.worklist import open_worklist
from napari_ttis.workspace.review.cohort_types import CohortTypes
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
def folder(tmp_path):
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
    from napari_ttis.cohort import tissue_types

    measure, types = tissue_types.measure_removals, Driven(folder)

    def cancelled(*arguments):
        types.jobs.cancel()
        return measure(*arguments)

    monkeypatch.setattr(tissue_types, "measure_removals", cancelled)
    monkeypatch.setattr(tissue_types, "USUAL_TYPES", 3)
    types.count()
    types.settle()
    assert (len(types.found.unmeasured), types.trouble) == (3, None)
