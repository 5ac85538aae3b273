"""A second model follows the first one's settings, class vectors and exclusions."""

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.workspace.explore.examples import Examples
from napari_ttis.workspace.explore.inspection import Inspection
from tests.cases import make_model
from tests.driven import Driven, ran
from tests.files import write_embeddings, write_in_microns

SECOND_SEED = 3


@pytest.fixture
def workspace(case):
    workspace = ran(case)
    workspace.open(second_model=make_model(seed=SECOND_SEED))
    workspace.settle()
    return workspace


def guide(workspace):
    examples = Examples(workspace)
    examples.mark("a", np.array([1, 2]))
    examples.mark("b", np.array([3, 4]))
    examples.guide()
    return workspace.settle()


def test_the_second_model_follows_new_class_vectors(workspace, case):
    plain = workspace.result.other
    guided = guide(workspace)
    expected = ttis.run(case.bag, make_model(seed=SECOND_SEED), guidance=guided.class_vectors)
    assert (expected.probabilities != plain.probabilities).all()
    np.testing.assert_array_equal(guided.other.probabilities, expected.probabilities)

    Examples(workspace).stop_guiding()
    np.testing.assert_array_equal(workspace.settle().other.probabilities, plain.probabilities)


def test_the_class_vectors_stay_open_after_a_swap(workspace):
    source = guide(workspace).class_source
    workspace.comparison.swap()
    workspace.settle()
    workspace.run()
    result = workspace.settle()
    assert result.class_source == result.other.class_source == source


def test_a_hasty_swap_keeps_the_ratio_and_the_exclusions(workspace):
    workspace.set_ratio(0.5)
    workspace.what_ifs.exclude(np.arange(9))
    while workspace.jobs.busy:
        workspace.posted.get(timeout=120)()
    assert workspace.second.is_behind(workspace.result)
    second = workspace.result.other.model

    workspace.comparison.swap()
    result = workspace.settle()
    assert result.model == second
    for each in (result, result.other):
        assert (each.settings.ratio, each.patches) == (0.5, 391)


def test_the_second_model_follows_a_correction(case, tmp_path):
    coarse = write_embeddings(tmp_path / "case.1.h5", case.bag.features, case.bag.coords // 4)
    workspace = Driven()
    models = {"model": case.model, "second_model": case.model}
    workspace.open(slide=case.slide, embeddings=coarse, run=True, **models)
    workspace.settle()
    workspace.answer(next(iter(workspace.question.answers)))
    result = workspace.settle()
    for own in (result, result.other):
        np.testing.assert_array_equal(own.coords, case.bag.coords)
        assert own.patch_size == 64


@pytest.mark.parametrize("has_own_embeddings", [False, True])
def test_the_second_model_follows_a_new_scale(case, tmp_path, has_own_embeddings):
    features, coords = case.bag.features, case.bag.coords
    shared = write_in_microns(tmp_path / "shared/case.1.h5", features, coords)
    workspace = Driven()
    workspace.open(slide=case.slide, embeddings=shared, model=case.model, run=True)
    workspace.settle()
    own = write_in_microns(tmp_path / "own/case.1.h5", features + 1, coords)
    workspace.open(second_model=case.model, second_embeddings=own if has_own_embeddings else None)
    np.testing.assert_array_equal(workspace.settle().other.coords, coords)

    workspace.files.set_mpp(0.55)
    workspace.settle()
    workspace.run()
    result = workspace.settle()
    assert workspace.errors == []
    assert (result.other.embeddings.path == own) == has_own_embeddings
    for each in (result, result.other):
        np.testing.assert_allclose(each.coords, coords * 0.5 / 0.55, atol=0.5)


def test_the_patches_that_decide_are_let_go_with_their_prediction(workspace):
    inspection = Inspection(workspace)
    for change in (lambda: workspace.set_ratio(0.6), workspace.comparison.swap):
        inspection.pick_decisive()
        assert inspection.pick is not None
        change()
        workspace.settle()
        assert inspection.pick is None
    inspection.pick_rows("By hand", np.arange(5))
    workspace.set_ratio(0.3)
    workspace.settle()
    assert inspection.pick.title == "By hand"
