import shutil

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.io.checkpoints import save_model
from napari_ttis.workspace.explore.opening import parse_class_names
from tests.cases import make_model
from tests.driven import Driven, ran
from tests.files import truncated, write_case, write_embeddings


@pytest.fixture
def workspace(case):
    return ran(case)


def direct(case, **settings):
    return ttis.run(case.bag, ttis.load_model(case.model), ttis.Settings(**settings))


def test_the_ratio_changes_without_clustering_or_scoring_again(workspace, case):
    workspace.configure(clusters=2)  # not yet run, so the slider must ignore it
    for percent in range(31, 61):
        workspace.set_ratio(percent / 100)
    np.testing.assert_array_equal(
        workspace.settle().probabilities, direct(case, ratio=0.6).probabilities
    )
    afterwards = {"Explaining", "Seeking the patches that decide", "Testing the hotspots"}
    assert workspace.stages == {
        "Updating",
        "Sampling",
        "Blending",
        "Trying other seeds",
        *afterwards,
    }
    assert {result.settings.ratio for result in workspace.shown if result} == {0.3, 0.31, 0.6}


def test_another_model_clears_the_result_but_reuses_its_clusters(workspace, tmp_path):
    first = workspace.result
    save_model(make_model(seed=1), tmp_path / "other.safetensors")
    workspace.open(tmp_path / "other.safetensors")
    assert workspace.settle() is None
    workspace.run()
    assert (workspace.settle().probabilities != first.probabilities).all()
    assert "Clustering embeddings" not in workspace.stages


def test_a_late_result_is_never_shown(workspace):
    workspace.configure(clusters=2)
    workspace.run()
    workspace.let_the_job_finish_unseen()
    workspace.configure(clusters=3)
    workspace.run()
    workspace.settle()
    assert {result.k for result in workspace.shown if result} == {6, 3}


def test_another_slide_drops_the_patches_and_the_run_under_way(workspace, tmp_path):
    workspace.configure(clusters=2)
    workspace.run()
    workspace.let_the_job_finish_unseen()
    (other := write_case(tmp_path, "other", seed=1)).embeddings.unlink()
    workspace.open(other.slide)
    assert workspace.settle() is workspace.inputs.bag is None
    assert workspace.inputs.model is not None
    assert 2 not in {result.k for result in workspace.shown if result}


def test_embeddings_of_another_name_are_flagged(workspace, tmp_path):
    assert "belong together" not in " ".join(workspace.notes())
    (other := write_case(tmp_path, "other", seed=1)).slide.unlink()
    workspace.open(other.embeddings)
    assert workspace.settle() is None
    assert "belong together" in " ".join(workspace.notes())


def test_bad_input_gives_one_message_and_leaves_everything_open(workspace, case, tmp_path):
    inputs, result, bag = workspace.inputs, workspace.result, case.bag
    save_model(make_model(width=20), tmp_path / "wide.safetensors")
    for path, message in [
        (tmp_path / "absent.svs", "does not exist"),
        (truncated(case.slide, tmp_path, 0.4), "truncated"),
        (truncated(case.embeddings, tmp_path), "truncated"),
        (truncated(case.model, tmp_path), "cut.safetensors"),
        (shutil.copy(case.embeddings, tmp_path / "a.ttis"), "not a TTIS result"),
        (tmp_path / "wide.safetensors", "expects 20 features per patch, but case.1.h5 has 16"),
        (write_embeddings(tmp_path / "nan.h5", bag.features * np.nan, bag.coords), "non-finite"),
        (write_embeddings(tmp_path / "far.h5", bag.features, bag.coords * 4), "do not fit"),
    ]:
        workspace.open(path)
        workspace.run()
        assert workspace.settle() is result
        assert workspace.inputs is inputs
        assert message in workspace.errors.pop()
        assert workspace.errors == []


def test_class_names_are_remembered_for_the_checkpoint_wherever_it_lies(workspace, case, tmp_path):
    probabilities = workspace.result.probabilities
    workspace.files.rename_classes("LUAD, LSCC, other")
    assert workspace.settle().class_names == ("LUAD", "LSCC", "other")
    assert workspace.result.probabilities is probabilities
    workspace.files.rename_classes("too, few")
    assert workspace.settle().class_names == ("LUAD", "LSCC", "other")
    assert "3 classes" in workspace.errors.pop()

    later = Driven()
    later.open(shutil.copy(case.model, tmp_path / "copy.safetensors"))
    later.settle()
    assert later.inputs.model.class_names == ("LUAD", "LSCC", "other")
    assert ttis.load_model(case.model).class_names[0] == "Class 0"


def test_a_map_stays_on_show_when_its_class_is_renamed(workspace):
    workspace.show_map("evidence:Class 1")
    workspace.files.rename_classes("LUAD, LSCC, other")
    result = workspace.settle()
    assert workspace.display.patch_map(result).legend.title.startswith("Evidence for LSCC")


def test_a_result_is_never_laid_on_a_slide_that_it_does_not_fit(tmp_path, case):
    far = ttis.Bag(case.bag.features, case.bag.coords * 3, slide_id="case.1")
    ttis.save_result(ttis.run(far), tmp_path / "a.ttis")
    workspace = Driven()
    workspace.open(tmp_path / "a.ttis", case.slide)
    assert workspace.settle().slide is workspace.inputs.slide is None
    assert "do not fit" in workspace.errors.pop()
    workspace.open(write_case(tmp_path, "other").slide)
    assert workspace.settle() is None
    assert workspace.inputs.slide.path.name == "other.tiff"


def test_a_patch_size_set_by_hand_survives_saving(workspace, tmp_path):
    workspace.files.set_patch_size(80)
    assert workspace.settle() is None
    workspace.run()
    workspace.save_result(tmp_path / "a.ttis")
    workspace.settle()
    later = Driven()
    later.open(tmp_path / "a.ttis")
    later.set_ratio(0.5)
    assert (later.settle().patch_size, later.result.budget, later.notes()) == (80, 200, [])


@pytest.mark.parametrize("typed", ["a b, c", " a b ;c; ", "0 = a b, 1 = c", "1: c; 0: a b,"])
def test_class_names_as_people_type_them(typed):
    assert parse_class_names(typed) == ["a b", "c"]


def test_misnumbered_classes_are_refused():
    with pytest.raises(ttis.InputError, match="numbered 1, 2"):
        parse_class_names("1 = a, 2 = b")


@pytest.mark.parametrize("lost", [None, "slide", "embeddings", "model"])
def test_a_saved_result_opens_with_whatever_is_left_of_its_inputs(tmp_path, case, lost):
    own = write_case(tmp_path)
    first = ran(own)
    first.save_result(tmp_path / "a.ttis")
    first.settle()
    if lost:
        getattr(own, lost).write_text("replaced by another file")

    workspace = Driven()
    workspace.open(tmp_path / "a.ttis")
    np.testing.assert_array_equal(workspace.settle().probabilities, first.result.probabilities)
    assert ("thumbnail" in " ".join(workspace.notes())) == (lost == "slide")
    if lost in ("embeddings", "model"):
        assert lost in workspace.first.why_no_rerun()
        workspace.open(case.embeddings, case.model)
    workspace.set_ratio(0.5)
    np.testing.assert_array_equal(
        workspace.settle().probabilities, direct(case, ratio=0.5).probabilities
    )
    assert "Clustering embeddings" not in workspace.stages
    assert workspace.result.slide.size == (2100, 1700)
    assert "64 px is inferred" in " ".join(workspace.notes())
    assert workspace.errors == []
