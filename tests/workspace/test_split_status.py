import napari_ttis as ttis
from napari_ttis.core.records.result import SplitStatus
from napari_ttis.io.checkpoints import save_model
from tests.cases import make_model
from tests.driven import Driven

SEEN = SplitStatus(
    status="trained on", fold=1, note="Trained on: this slide is in the training set."
)


def test_a_standing_outlives_reruns_but_not_its_checkpoint(case, tmp_path):
    result = ttis.run(ttis.read_bag(case.embeddings), ttis.load_model(case.model))
    ttis.save_result(result.with_split_status(SEEN), tmp_path / "saved.ttis")
    workspace = Driven()
    for step in (
        lambda: workspace.open(tmp_path / "saved.ttis"),
        lambda: workspace.set_ratio(0.5),
        lambda: workspace.configure(clusters=2) or workspace.run(),
        lambda: workspace.what_ifs.exclude([0, 1]),
        workspace.what_ifs.undo,
    ):
        step()
        assert workspace.settle().split_status == SEEN
        assert workspace.notes().count(SEEN.note) == 1
    assert (workspace.result.k, workspace.result.settings.ratio, workspace.errors) == (2, 0.5, [])

    save_model(make_model(seed=1), tmp_path / "other.safetensors")
    workspace.open(tmp_path / "other.safetensors")
    workspace.settle()
    workspace.run()
    assert workspace.settle().split_status is None
