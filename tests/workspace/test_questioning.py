"""What-ifs, picks and examples, without a window."""

import numpy as np
import pytest
import shapely

import napari_ttis as ttis
from napari_ttis.io.checkpoints import save_model
from napari_ttis.models.s4mil import S4MIL
from napari_ttis.workspace.explore.examples import Examples
from napari_ttis.workspace.explore.findings import Findings
from napari_ttis.workspace.explore.inspection import Inspection
from tests.cases import make_model, planted, seeded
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


def assert_is_held_on(result, case, rows, **settings):
    whole = on_smaller_bag(case, np.arange(400), **settings)
    expected = ttis.what_if(case.bag, ttis.load_model(case.model), whole, keep=rows)
    np.testing.assert_array_equal(result.probabilities, expected.probabilities)
    np.testing.assert_array_equal(result.votes, expected.votes)
    np.testing.assert_array_equal(result.original.probabilities, whole.probabilities)


def test_exclusions_add_up_and_are_undone_in_turn(workspace, case):
    rest = np.setdiff1d(np.arange(400), FOLD)
    workspace.what_ifs.exclude(FOLD)
    workspace.what_ifs.exclude(np.arange(200), keep_only=True)
    assert_is_held_on(workspace.settle(), case, rest[rest < 200])
    workspace.what_ifs.run_afresh()
    assert_is_run_on(workspace.settle(), case, rest[rest < 200])
    workspace.what_ifs.restore_all()
    assert_is_run_on(workspace.settle(), case, np.arange(400))
    for check, rows in [
        (assert_is_run_on, rest[rest < 200]),
        (assert_is_held_on, rest[rest < 200]),
        (assert_is_held_on, rest),
        (assert_is_run_on, np.arange(400)),
        (assert_is_run_on, np.arange(400)),
    ]:
        workspace.what_ifs.undo()
        check(workspace.settle(), case, rows)
    assert workspace.errors == []


@pytest.mark.parametrize("check", [assert_is_held_on, assert_is_run_on])
def test_the_original_follows_the_settings_and_exclusions_survive_saving(
    workspace, case, tmp_path, check
):
    workspace.what_ifs.exclude(FOLD, keep_only=True)
    if check is assert_is_run_on:
        workspace.what_ifs.run_afresh()
    workspace.set_ratio(0.6)
    workspace.save_result(tmp_path / "a.ttis")
    check(workspace.settle(), case, FOLD, ratio=0.6)
    assert workspace.first.saved_as == tmp_path / "a.ttis"

    later = Driven()
    later.open(tmp_path / "a.ttis")
    check(later.settle(), case, FOLD, ratio=0.6)
    assert later.result.decisive is not None
    assert later.first.saved_as == tmp_path / "a.ttis"
    later.configure(clusters=2)
    later.run()
    check(later.settle(), case, FOLD, ratio=0.6, clusters=2)
    assert later.first.saved_as is None


def test_a_file_stops_holding_a_result_whose_classes_are_renamed(workspace, tmp_path):
    workspace.save_result(tmp_path / "a.ttis")
    workspace.files.close("annotations")
    workspace.settle()
    assert workspace.first.saved_as == tmp_path / "a.ttis"
    workspace.files.rename_classes("x, y, z")
    assert workspace.settle().baseline.task.class_names == ("x", "y", "z")
    assert workspace.first.saved_as is None


def test_patches_that_no_view_kept_can_be_run_afresh(workspace, case):
    result, dropped = workspace.result, np.flatnonzero(workspace.result.votes == 0)
    workspace.what_ifs.exclude(dropped, keep_only=True)
    assert workspace.settle() is result
    assert "No view kept any" in workspace.errors.pop()
    workspace.answer("Run TTIS afresh")
    assert_is_run_on(workspace.settle(), case, dropped)


def test_the_prediction_shows_first_and_the_rest_gives_way_to_the_user(workspace, case, tmp_path):
    save_model(seeded(lambda: S4MIL(16, 2, hidden_width=8)), path := tmp_path / "s4.safetensors")
    workspace.open(model=path, run=True)
    while workspace.jobs.busy:
        workspace.posted.get(timeout=60)()
    assert workspace.result.probabilities is not None
    assert (workspace.result.evidence_method, workspace.jobs.idle) == (None, False)
    workspace.set_ratio(0.5)
    result = workspace.settle()
    expected = ttis.run(case.bag, ttis.load_model(path), ttis.Settings(ratio=0.5), seeds=5)
    np.testing.assert_array_equal(result.evidence(), expected.evidence())
    np.testing.assert_array_equal(result.decisive.rows, expected.decisive.rows)
    np.testing.assert_equal(result.seeds, expected.seeds)
    assert not any(r.seeds for r in workspace.shown[-5:] if r.settings.ratio == 0.3)
    workspace.set_ratio(0.6)
    expected = ttis.run(case.bag, ttis.load_model(path), ttis.Settings(ratio=0.6))
    np.testing.assert_array_equal(workspace.settle().evidence(), expected.evidence())
    assert "Weighing the evidence of all patches" not in workspace.stages


def test_excluding_everything_is_refused(workspace):
    result = workspace.result
    workspace.what_ifs.exclude(np.arange(400))
    assert workspace.settle() is result
    assert "no patch" in workspace.errors.pop()
    assert workspace.first.before_exclusions == ()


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
    workspace.settle()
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
    findings = Findings(workspace, workspace.posted.put)
    findings.check()
    assert workspace.settle().deletion is findings.deletion_curve() is not None
    workspace.set_ratio(0.5)
    workspace.settle()
    assert findings.stability().of.settings.ratio == 0.3
    assert findings.deletion_curve() is None  # it was of another blend
    found, result = findings.stability(), workspace.result
    assert "holds" in found.verdict(result)
    assert "close call" in found.verdict(planted(result, 1 - result.probabilities))
    workspace.what_ifs.exclude(FOLD)
    result = workspace.settle()
    assert findings.stability() is findings.deletion_curve() is None
    findings.check()
    workspace.settle()
    found = findings.stability()
    np.testing.assert_array_equal(found.ttis[found.ratios == 0.5][0], result.probabilities)
    np.testing.assert_array_equal(findings.deletion_curve().probabilities[0], result.probabilities)


def test_a_hotspots_words_leave_with_the_blends_map(workspace):
    inspection = Inspection(workspace)
    inspection.step_hotspots(1)
    assert inspection.hotspot_words()[0].startswith("Hotspot 1 of")
    inspection.show_evidence_of("all patches", workspace.result.class_index())
    assert (inspection.hotspot_words(), len(inspection.chosen_rows())) == ([], 1)


def test_a_second_model_on_the_same_embeddings_takes_a_new_patch_size(workspace):
    workspace.open(second_model=make_model(seed=3))
    workspace.settle()
    workspace.files.set_patch_size(32)
    workspace.run()
    result = workspace.settle()
    assert (result.patch_size, result.other.patch_size) == (32, 32)
