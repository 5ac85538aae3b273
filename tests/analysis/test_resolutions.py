"""TIAToolbox's boxes count in pixels of a resolution that it does not store."""

import numpy as np
import pytest
import zarr

import napari_ttis as ttis
from napari_ttis.case.placement import ResolutionError
from tests.driven import Driven
from tests.files import write_marked_slide

SIDE = 64
TISSUE = np.array([(x, y) for x in range(30, 52) for y in range(8, 8 + x // 3)]) * SIDE


def slide_of(folder, mpp):
    return write_marked_slide(folder / "a.tiff", (4096, 3600), TISSUE, SIDE, mpp, (1, 4))


def store_of(folder, scale, corners=TISSUE):
    root = zarr.create_group(folder / "a.zarr", zarr_format=2)
    root["features"] = np.random.default_rng(0).normal(size=(len(corners), 4))
    root["coordinates"] = np.hstack([corners, corners + SIDE]) / scale
    return folder / "a.zarr"


def test_level_0_is_taken_if_nothing_else_fits(tmp_path):
    bag = ttis.read_bag(store_of(tmp_path, 1), slide=slide_of(tmp_path, 0.5))
    np.testing.assert_array_equal(bag.coords, TISSUE)
    assert (bag.patch_size, bag.correction) == (SIDE, None)


@pytest.mark.parametrize(
    ("mpp", "scale", "offered", "right"),
    [
        (0.25, 2, ["scale=2"], "auto"),
        (0.37, 0.5 / 0.37, ["mpp=0.5"], "mpp=0.5"),
        # These two are too close for the tissue to tell, yet half a patch apart at the far side.
        (0.2527, 0.5 / 0.2527, ["scale=2", "mpp=0.5"], "mpp=0.5"),
        (0.504, 1, ["scale=1", "mpp=0.5"], "scale=1"),
    ],
)
def test_any_other_resolution_is_asked_for(mpp, scale, offered, right, tmp_path):
    store, slide = store_of(tmp_path, scale), slide_of(tmp_path, mpp)
    with pytest.raises(ResolutionError, match=f"--fix-coords {offered[0]}") as caught:
        ttis.read_bag(store, slide=slide)
    assert [each.typed for each in caught.value.possible] == offered
    if len(offered) > 1:
        with pytest.raises(ResolutionError):
            ttis.read_bag(store, slide=slide, correction="auto")
    bag = ttis.read_bag(store, slide=slide, correction=right)
    np.testing.assert_allclose(bag.coords, TISSUE, atol=0.1)
    assert bag.patch_size == pytest.approx(SIDE, abs=0.01)
    assert "Level 0 is assumed" not in " ".join(bag.notes)


def test_an_unusual_resolution_does_not_pass_for_level_0(tmp_path):
    with pytest.raises(ResolutionError, match="Give any other"):
        ttis.read_bag(store_of(tmp_path, 1.04), slide=slide_of(tmp_path, 0.5))


def test_the_dock_has_a_button_for_each_resolution(tmp_path):
    workspace = Driven()
    workspace.open(slide=slide_of(tmp_path, 0.2527), embeddings=store_of(tmp_path, 0.5 / 0.2527))
    workspace.settle()
    assert list(workspace.question.answers)[:2] == ["1/2 of level 0", "0.5 µm/px"]
    workspace.answer("0.5 µm/px")
    workspace.settle()
    np.testing.assert_allclose(workspace.inputs.bag.coords, TISSUE, atol=0.1)


def test_overlapping_boxes_grow_with_their_corners(tmp_path):
    store = store_of(tmp_path, 2, np.vstack([TISSUE, TISSUE + np.array([SIDE // 2, 0])]))
    assert ttis.read_bag(store, correction="scale=2").patch_size == SIDE


def test_a_resolution_in_microns_needs_the_slides_own(tmp_path):
    with pytest.raises(ttis.InputError, match="needs the slide, with its µm/px"):
        ttis.read_bag(store_of(tmp_path, 2), correction="mpp=0.5")
