import shutil
import subprocess
import sys
import threading
from typing import NamedTuple

import h5py
import numpy as np
import pytest
import shapely
import tifffile
import torch
from scipy import ndimage

from napari_ttis.core.errors import InputError
from napari_ttis.demo import build as building
from napari_ttis.demo.case import demo_case
from napari_ttis.demo.embeddings import embed
from napari_ttis.demo.training import train
from napari_ttis.io.checkpoints import load_model
from napari_ttis.workspace.explore.inspection import Inspection
from tests.driven import ran


class Patches(NamedTuple):
    features: np.ndarray
    coords: np.ndarray
    size: int
    in_focus: np.ndarray


class Cancelled(Exception):
    pass


@pytest.fixture(scope="session")
def case(demo_cache):
    return demo_case(folder=demo_cache)


@pytest.fixture(scope="module")
def pixels(case):
    return tifffile.imread(case.slide)


@pytest.fixture(scope="module")
def patches(case):
    with h5py.File(case.embeddings) as file:
        features, coords = file["features"][:], file["coords"][:]
        size = file["coords"].attrs["patch_size_level0"]
    *centre, radius = case.tumour_focus
    in_focus = np.linalg.norm(coords + size / 2 - centre, axis=1) < radius
    return Patches(features, coords, size, in_focus)


@pytest.fixture(scope="module")
def model(case):
    return load_model(case.model)


def p_tumour(model, features):
    with torch.no_grad():
        return model(torch.from_numpy(features)).softmax(-1)[1].item()


def test_slide_is_a_calibrated_pyramid_of_jpeg_tiles(case, pixels):
    with tifffile.TiffFile(case.slide) as tiff:
        page, levels = tiff.pages[0], tiff.series[0].levels
        assert page.is_tiled
        assert page.compression == tifffile.COMPRESSION.JPEG
        assert page.get_resolution(tifffile.RESUNIT.MICROMETER) == pytest.approx((1, 1))
        top = levels[-1].asarray()
    assert max(top.shape) < 512
    step = len(pixels) // len(top)
    averaged = pixels[..., 1].reshape(len(top), step, -1, step).mean(axis=(1, 3))
    assert np.abs(averaged - top[..., 1]).mean() < 3


def test_embedding_file_says_what_it_is(case, model):
    with h5py.File(case.embeddings) as file:
        assert file.attrs["note"].startswith("Synthetic demo")
        assert file["features"].attrs["encoder"] == model.info.encoder
        assert (file["features"].dtype, file["coords"].dtype) == (np.float32, np.int64)
    assert model.info.class_names == ("Normal", "Tumour")


def test_there_are_many_patches_and_few_in_the_focus(patches):
    assert len(np.unique(patches.coords, axis=0)) == len(patches.features) >= 3000
    assert 0.015 < patches.in_focus.mean() < 0.03


def test_patches_cover_the_tissue_and_not_the_glass(patches, pixels):
    # Closing fills the fat cells, which are as pale as glass, but not the lumen.
    tissue = ndimage.grey_closing(pixels[::2, ::2, 1] < 225, size=49)
    side = patches.size // 2
    share = tissue.reshape(-1, side, tissue.shape[1] // side, side).mean(axis=(1, 3))
    covered = np.zeros(share.shape, bool)
    covered[tuple(patches.coords.T[::-1] // patches.size)] = True
    assert share[covered].min() > 0.25
    assert covered[share == 1].mean() > 0.99


def test_embeddings_come_from_the_slides_pixels(patches, pixels):
    features, coords, size, _ = patches
    np.testing.assert_allclose(embed(pixels, coords[::17]), features[::17], atol=1e-4)
    colours = [pixels[y : y + size, x : x + size].mean(axis=(0, 1)) for x, y in coords[::17]]
    np.testing.assert_allclose(features[::17, :3] * 255 / 3, colours, atol=0.01)


def test_the_focus_decides_the_verdict(model, patches):
    assert 0.85 < p_tumour(model, patches.features) < 0.99
    assert p_tumour(model, patches.features[~patches.in_focus]) < 0.2


def test_the_verdict_survives_subsampling(model, patches):
    for kept in np.random.default_rng(0).random((50, len(patches.features))) < 0.3:
        assert p_tumour(model, patches.features[kept]) > 0.6
        assert p_tumour(model, patches.features[kept & ~patches.in_focus]) < 0.4


def test_attention_is_highest_on_the_focus(model, patches):
    with torch.no_grad():
        attention = model.pool(torch.from_numpy(patches.features)).scores.softmax(0).numpy()
    assert patches.in_focus[np.argsort(-attention)[:40]].all()
    assert attention[patches.in_focus].sum() > 0.9


def test_training_repeats_and_leaves_global_state_alone(patches, monkeypatch):
    monkeypatch.setattr("napari_ttis.demo.training._STEPS", 5)
    examples = patches.features[~patches.in_focus], patches.features[patches.in_focus]
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = train(*examples, seed=1)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads
    torch.rand(1)
    torch.testing.assert_close(train(*examples, seed=1).state_dict(), first.state_dict())


def test_a_cache_hit_loads_nothing_heavy(case, demo_cache):
    script = (
        "import pathlib, sys; from napari_ttis.demo.case import demo_case;"
        "print(demo_case(folder=pathlib.Path(sys.argv[1])).tumour_focus,"
        "[name for name in ('torch', 'numba', 'napari') if name in sys.modules])"
    )
    output = subprocess.check_output([sys.executable, "-c", script, demo_cache], text=True)
    assert output.strip() == f"{case.tumour_focus} []"


@pytest.mark.parametrize("name", ["*.tiff", "*.h5", "*.safetensors", "*.json"])
@pytest.mark.parametrize("damage", ["deleted", "truncated"])
def test_a_damaged_cache_is_rebuilt_once(case, demo_cache, tmp_path, monkeypatch, name, damage):
    builds = []

    def copy_the_section(slide, embeddings, progress):
        builds.append("section")
        shutil.copy(case.slide, slide)
        shutil.copy(case.embeddings, embeddings)
        return case.tumour_focus

    def copy_the_model(model, progress):
        builds.append("model")
        shutil.copy(case.model, model)

    monkeypatch.setattr(building, "write_section", copy_the_section)
    monkeypatch.setattr(building, "write_model", copy_the_model)
    shutil.copytree(demo_cache, tmp_path, dirs_exist_ok=True)
    intact = demo_case(folder=tmp_path)
    assert not builds

    (victim,) = tmp_path.rglob(name)
    if damage == "deleted":
        victim.unlink()
    else:
        victim.write_bytes(victim.read_bytes()[:-10])
    assert demo_case(folder=tmp_path) == demo_case(folder=tmp_path) == intact
    assert builds == (["model"] if name == "*.safetensors" else ["section", "model"])


def test_cancelling_in_mid_write_leaves_no_file_and_no_thread(tmp_path):
    def cancel_once_bytes_are_written(_stage, _done):
        if any(path.is_file() and path.stat().st_size > 1000 for path in tmp_path.rglob("*")):
            raise Cancelled

    threads = set(threading.enumerate())
    with pytest.raises(Cancelled):
        demo_case(cancel_once_bytes_are_written, folder=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert set(threading.enumerate()) <= threads


def test_an_unusable_cache_gets_a_clear_message(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match=r"Cannot create .*taken"):
        demo_case(folder=tmp_path / "taken")


def test_excluding_the_tumour_focus_flips_the_prediction(case):
    workspace = ran(case)
    inspection = Inspection(workspace)
    x, y, radius = case.tumour_focus
    inspection.pick_region(shapely.Point(x, y).buffer(radius))
    inspection.exclude()
    result = workspace.settle()
    assert 0 < len(result.excluded) < 0.05 * len(result.clusters)
    assert result.class_names[result.original.probabilities.argmax()] == "Tumour"
    assert result.class_names[result.probabilities.argmax()] != "Tumour"
