import shutil
from itertools import product

import h5py
import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.io.checkpoints import save_model
from tests.cases import make_model
from tests.driven import Driven, ran
from tests.files import write_case, write_embeddings, write_geojson


def opened(*paths, **request):
    workspace = Driven()
    workspace.open(*paths, **request)
    workspace.settle()
    return workspace


def answer(workspace, words):
    workspace.answer(words)
    return workspace.settle()


@pytest.mark.parametrize("first", ["slide", "embeddings"])
def test_either_finds_the_other_and_the_annotations(tmp_path, first):
    own = write_case(tmp_path)
    drawn = write_geojson(tmp_path / "case.1.geojson", 100, 100, 200)
    workspace = opened(**{first: getattr(own, first)}, run=True)
    inputs = workspace.inputs
    assert (inputs.slide.path, inputs.bag.source.path) == (own.slide, own.embeddings)
    assert (inputs.annotations.path, workspace.result.patches) == (drawn, 400)


def test_embeddings_of_the_next_case_bring_their_own_slide(case, tmp_path):
    workspace, other = ran(case), write_case(tmp_path, "other", seed=1)
    workspace.open(other.embeddings)
    assert (workspace.settle(), workspace.inputs.slide.path) == (None, other.slide)


@pytest.mark.parametrize("left", ["bag", "result", "both"])
def test_the_next_slide_does_not_inherit_patches_that_had_no_slide(tmp_path, left):
    first, second = write_case(tmp_path, "first"), write_case(tmp_path, "second", seed=1)
    first.slide.unlink()
    workspace = opened(embeddings=first.embeddings, run=left != "bag")
    if left == "result":
        workspace.files.close("bag")
    workspace.open(second.slide)
    assert (workspace.settle(), workspace.inputs.bag.slide_id) == (None, "second")


def test_a_slide_without_embeddings_of_its_own_takes_those_that_are_open(tmp_path):
    own = write_case(tmp_path)
    # A name of its own, since the search for partners reaches other tests' folders.
    renamed = own.slide.rename(tmp_path / "without-a-bag.tiff")
    workspace = opened(embeddings=own.embeddings, run=True)
    workspace.open(renamed)
    assert workspace.settle().slide.source.path == renamed
    assert "belong together" in " ".join(workspace.notes())


def test_files_opened_in_quick_succession_never_mix_and_the_last_wins(tmp_path):
    # Names of its own, since the search for partners reaches other tests' folders.
    cases = write_case(tmp_path, "one"), write_case(tmp_path, "two", seed=1)
    files = [path for own in cases for path in (own.slide, own.embeddings)]
    for paths in product(files[:2], files, files):
        workspace, pairs = Driven(), set()
        workspace.changed.connect(lambda now=workspace, seen=pairs: seen.add(names_open(now)))
        for path in paths:
            workspace.open(path)
        workspace.settle()
        assert not pairs & {("one", "two"), ("two", "one")}, paths
        assert names_open(workspace) == (paths[-1].stem,) * 2, paths


def names_open(workspace):
    slide, bag = workspace.inputs.slide, workspace.inputs.bag
    return slide and slide.path.stem, bag and bag.slide_id


def test_two_candidates_are_a_question(case, tmp_path):
    slide = shutil.copy(case.slide, tmp_path)
    for name in ("features_conch", "features_uni"):
        (tmp_path / name).mkdir()
        shutil.copy(case.embeddings, tmp_path / name)
    workspace = opened(slide=tmp_path / case.slide.name, run=True)
    assert (workspace.inputs.bag, str(workspace.inputs.slide.path)) == (None, slide)
    first, second = workspace.question.answers
    assert "conch" in first
    assert answer(workspace, second).embeddings.path.parent.name == "features_uni"
    assert workspace.question is None


def test_patches_outside_the_slide_are_refused_until_the_offer_is_taken(case, tmp_path):
    far = write_embeddings(tmp_path / "case.1.h5", case.bag.features, case.bag.coords * 4)
    workspace = opened(slide=case.slide, embeddings=far, model=case.model, run=True)
    assert "smaller copy" in workspace.errors.pop()
    assert workspace.inputs.bag is None
    result = answer(workspace, "Divide by 4")
    np.testing.assert_array_equal(result.coords, case.bag.coords)
    assert result.probabilities is not None

    workspace.save_result(tmp_path / "a.ttis")
    workspace.files.set_mpp(0.3)
    assert workspace.settle().mpp == 0.3
    np.testing.assert_array_equal(workspace.inputs.bag.coords, case.bag.coords)
    later = opened(tmp_path / "a.ttis")
    assert later.first.why_no_rerun() is None
    assert "corrected on request" in " ".join(later.notes())


def test_patches_in_a_corner_are_shown_with_a_warning_and_an_offer(case, tmp_path):
    near = write_embeddings(tmp_path / "case.1.h5", case.bag.features, case.bag.coords // 4)
    workspace = opened(slide=case.slide, embeddings=near, run=True)
    assert "may be misplaced" in workspace.notes()[0]
    assert workspace.result.patch_size == 16
    np.testing.assert_array_equal(answer(workspace, "Multiply by 4").coords, case.bag.coords)
    assert "misplaced" not in " ".join(workspace.notes())


def test_a_result_made_without_its_slide_is_corrected_too(case, tmp_path):
    ttis.save_result(
        ttis.run(ttis.Bag(case.bag.features, case.bag.coords * 4)), tmp_path / "a.ttis"
    )
    workspace = opened(tmp_path / "a.ttis")
    workspace.open(case.slide)
    workspace.settle()
    np.testing.assert_array_equal(answer(workspace, "Divide by 4").coords, case.bag.coords)


def test_positions_in_microns_follow_the_scale_that_is_typed(tmp_path):
    own = write_case(tmp_path, mpp=None)
    write_embeddings(own.embeddings, own.bag.features, own.bag.coords * 0.25)
    with h5py.File(own.embeddings, "a") as file:
        file.move("features", "feats")
        file.attrs.update(unit="um", tile_size_um=16.0)
    workspace = opened(own.slide)
    assert "does not state its µm/px" in workspace.errors.pop()
    workspace.files.set_mpp(0.25)
    workspace.settle()
    np.testing.assert_array_equal(workspace.inputs.bag.coords, own.bag.coords)
    assert workspace.inputs.bag.patch_size == 64
    assert "typed in" in " ".join(workspace.notes())


def test_annotations_stay_with_their_slide(case, tmp_path):
    workspace = ran(case)
    workspace.open(write_geojson(tmp_path / "far.geojson", 9000, 100, 50))
    workspace.settle()
    assert "lie outside" in workspace.errors.pop()
    workspace.open(write_geojson(tmp_path / "near.geojson", 100, 100, 50))
    assert workspace.settle() is not None
    assert len(workspace.inputs.annotations.regions) == 1
    workspace.open(write_case(tmp_path, "other", seed=1).slide)
    workspace.settle()
    assert workspace.inputs.annotations is None


def test_each_models_result_is_held_while_its_patches_are_open(case, tmp_path):
    workspace = ran(case)
    first = workspace.result
    save_model(make_model(seed=1), tmp_path / "second.safetensors")
    workspace.open(model=tmp_path / "second.safetensors", run=True)
    workspace.settle()
    workspace.set_ratio(0.5)
    second = workspace.settle()
    assert (second.model.name, second.settings.ratio) == ("second.safetensors", 0.5)
    assert (second.other.model, second.other.settings.ratio) == (first.model, 0.5)
    workspace.open(write_case(tmp_path, "next", seed=1).embeddings)
    assert (workspace.settle(), workspace.second) == (None, None)
