"""What-ifs, picks and examples, without a window."""

import numpy as np
import pytest
import shapely

import napari_ttis as ttis
from napari_ttis.workspace.explore.examples import Examples
from napari_ttis.workspace.explore.findings import Analyses
from napari_ttis.workspace.explore.inspection import Inspection
from tests.driven import Driven, ran

FOLD = np.arange(0, 400, 3)


@pytest.fixture
def workspace(case):
    return ran(case)


def on_smaller_bag(case, rows, **settings):
    bag = ttis.Bag(case.bag.features[rows], case.bag.coords[rows], 64)
    return ttis.run(bag, ttis.load_model(case.model), ttis.Settings(**settings))


def assert_is_run_on(result, case, rows, **settings):
    smaller, whole = (on_smaller_bag(case, r, **settings) for r in (rows, np.arange(400)))
    np.testing.assert_array_equal(result.probabilities, smaller.probabilities)
    for name, view in smaller.views.items():
        np.testing.assert_array_equal(result.views[name].indices, rows[view.indices])
    if len(rows) < 400:
        np.testing.assert_array_equal(result.original.probabilities, whole.probabilities)
    else:
        assert result.original is None


def test_exclusions_add_up_and_are_undone_in_turn(workspace, case):
    rest = np.setdiff1d(np.arange(400), FOLD)
    workspace.exclude(FOLD)
    workspace.exclude(np.arange(200), keep_only=True)
    assert_is_run_on(workspace.settle(), case, rest[rest < 200])
    workspace.restore_all()
    assert_is_run_on(workspace.settle(), case, np.arange(400))
    for rows in (rest[rest < 200], rest, np.arange(400), np.arange(400)):
        workspace.undo_exclusion()
        assert_is_run_on(workspace.settle(), case, rows)
    assert workspace.errors == []


def test_the_original_follows_the_settings_and_exclusions_survive_saving(workspace, case, tmp_path):
    workspace.exclude(FOLD, keep_only=True)
    workspace.set_ratio(0.6)
    workspace.save_result(tmp_path / "a.ttis")
    assert_is_run_on(workspace.settle(), case, FOLD, ratio=0.6)
    assert workspace.result_path == tmp_path / "a.ttis"

    later = Driven()
    later.open(tmp_path / "a.ttis")
    assert_is_run_on(later.settle(), case, FOLD, ratio=0.6)
    assert later.result.has_stand_ins
    assert later.result_path == tmp_path / "a.ttis"
    later.configure(clusters=2)
    later.run()
    assert_is_run_on(later.settle(), case, FOLD, ratio=0.6, clusters=2)
    assert later.result_path is None


def test_excluding_everything_is_refused(workspace):
    result = workspace.result
    workspace.exclude(np.arange(400))
    assert workspace.settle() is result
    assert "no patch" in workspace.errors.pop()
    assert workspace.before_exclusions == []


def test_a_region_picks_the_patches_whose_middle_it_holds_or_else_the_one_it_touches(
    workspace, case
):
    inspection, coords = Inspection(workspace), case.bag.coords
    inspection.pick_region(shapely.Point(700, 800).buffer(300, quad_segs=256))
    expected = np.flatnonzero(np.hypot(*(coords + 32 - (700, 800)).T) < 300)
    np.testing.assert_array_equal(workspace.display.picked, expected)
    inspection.pick_region(shapely.Point(coords[5] + 5).buffer(2))
    assert inspection.pick.rows.tolist() == [5]


def test_picks_end_with_what_they_were_picked_from(workspace, case, tmp_path):
    inspection = Inspection(workspace)
    inspection.pick_clusters("clusters", [2])
    workspace.set_ratio(0.5)
    workspace.settle()
    assert set(inspection.gallery()) == set(np.flatnonzero(workspace.result.clusters == 2))
    inspection.look_at(7)
    assert workspace.settle().has_stand_ins
    workspace.configure(clusters=3)
    workspace.run()
    workspace.settle()
    assert (inspection.pick, workspace.display.picked, inspection.focus) == (None, None, 7)
    workspace.files.set_patch_size(32)
    workspace.settle()
    assert inspection.focus is None


def test_examples_guide_the_class_view_here_and_from_a_file(workspace, case, tmp_path):
    examples, features = Examples(workspace), case.bag.features.astype(float)
    examples.mark("a", np.array([1, 2, 3]))
    examples.mark("é", np.array([3, 4]))
    examples.guide()
    examples.save(tmp_path / "a.vectors")
    means = np.array([features[[1, 2]].mean(axis=0), features[[3, 4]].mean(axis=0)])
    expected = ttis.run(case.bag, ttis.load_model(case.model), guidance=means)
    np.testing.assert_array_equal(workspace.settle().probabilities, expected.probabilities)
    assert workspace.result.class_source == "example patches (a: 2, é: 2)"
    assert "Clustering embeddings" not in workspace.stages

    later = ran(case)
    plain = later.result
    later.open(vectors=tmp_path / "a.vectors", run=True)
    np.testing.assert_array_equal(
        later.settle().views["class"].starts, expected.views["class"].starts
    )
    assert (plain.views["class"].starts != expected.views["class"].starts).any()
    Examples(later).stop_guiding()
    np.testing.assert_array_equal(later.settle().probabilities, plain.probabilities)


def test_a_stability_check_is_never_shown_for_another_result(workspace):
    findings = Analyses(workspace, workspace.posted.put)
    findings.check_stability()
    workspace.settle()
    workspace.set_ratio(0.5)
    workspace.settle()
    assert findings.stability().of.settings.ratio == 0.3
    workspace.exclude(FOLD)
    workspace.settle()
    assert findings.stability() is None
