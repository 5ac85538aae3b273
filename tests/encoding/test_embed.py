import json
import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import h5py
import numpy as np
import openslide
import pytest
from PIL import Image
from typer.testing import CliRunner

import napari_ttis as ttis
from napari_ttis.cli import app
from napari_ttis.encoding.patch_pixels import PatchRequest
from napari_ttis.encoding.tiling import Tiling, find_tissue, patches_on
from tests.encoding.encoders import (
    embedder,
    needs_extra,
    tissue,
    write_slide,
    write_timm,
    write_vit,
)
from tests.files import garble_text, write_embeddings

pytestmark = needs_extra


def command(*arguments):
    """Run it on the CPU, whose float32 and batches of 8 the tests count on."""
    words = [*map(str, arguments), "--device", "cpu"]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def job(path, size=64):
    slide = ttis.open_slide(path)
    return slide, patches_on(slide, find_tissue(slide), Tiling(size=size))


def cancel_after(share):
    def progress(_, done):
        if done >= share:
            raise CancelledError

    return progress


def test_each_row_is_the_encoding_of_the_patch_at_its_position(tmp_path, tiny):
    import timm

    pixels = tissue(side=128)
    slide = write_slide(tmp_path / "a.1.tiff", pixels, mpp=0.25)
    ran = command("embed", slide, "--encoder", tiny, "--size", 64, "--out", tmp_path / "out")
    assert ran.stdout == "a.1: 24 patches of 64 px at 20× (128 px at 40×)\n"
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["a.1.h5"]
    bag = ttis.read_bag(tmp_path / "out/a.1.h5", slide=slide)
    assert (bag.patch_size, bag.encoder, bag.notes) == (128, "tiny", ())

    model = timm.create_model(f"local-dir:{tiny}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for (x, y), row in zip(bag.coords, bag.features, strict=True):
        image = transform(Image.fromarray(pixels[y : y + 128, x : x + 128]).reduce(2))
        np.testing.assert_allclose(row, model(image[None])[0].detach(), atol=1e-4)
    with h5py.File(tmp_path / "out/a.1.h5") as h5:
        assert h5["coords"].dtype == np.int64
        assert dict(h5["coords"].attrs) == {
            "name": "a.1",
            "savetodir": str(tmp_path / "out"),
            "patch_size": 64,
            "patch_size_level0": 128,
            "level0_magnification": 40,
            "target_magnification": 20,
            "overlap": 0,
            "level0_width": 1024,
            "level0_height": 768,
        }


@pytest.mark.parametrize(
    ("damage", "left"),
    [
        (bytes, 8),
        (lambda rows: rows[:-5], 9),
        (lambda rows: rows[:1000].ljust(len(rows), b"\0"), 14),
    ],
    ids=["cancelled", "killed within a row", "power cut"],
)
def test_a_stopped_run_leaves_no_file_and_resumes(tmp_path, slide, tiny, damage, left):
    whole, path = tmp_path / "whole.h5", tmp_path / "out/a.h5"
    embedder(tiny).embed(*job(slide), whole)
    with pytest.raises(CancelledError):
        embedder(tiny).embed(*job(slide), path, cancel_after(0.5))
    (rows,) = path.parent.iterdir()
    assert rows.name.startswith(".")
    assert not any(thread.name.startswith("read-patches") for thread in threading.enumerate())
    rows.write_bytes(damage(rows.read_bytes()))
    assert embedder(tiny).embed(*job(slide), path) == left
    assert list(path.parent.iterdir()) == [path]
    np.testing.assert_allclose(
        ttis.read_bag(path).features, ttis.read_bag(whole).features, atol=1e-5
    )


def test_a_damaged_earlier_file_is_named_and_left(tmp_path, slide, tiny):
    embedder(tiny).embed(*job(slide), path := tmp_path / "a.h5")
    garble_text(path)
    damaged = path.read_bytes()
    with pytest.raises(ttis.InputError, match=r"a\.h5 exists.*damaged"):
        embedder(tiny).embed(*job(slide), path)
    assert path.read_bytes() == damaged


def test_rows_of_other_weights_are_not_resumed(tmp_path, slide):
    model, path = write_timm(tmp_path / "model"), tmp_path / "a.h5"
    with pytest.raises(CancelledError):
        embedder(model).embed(*job(slide), path, cancel_after(0.5))
    assert embedder(write_timm(model, seed=1)).embed(*job(slide), path) == 24
    assert not list(tmp_path.glob(".*.rows"))


def test_unused_random_parameters_do_not_keep_a_run_from_resuming(tmp_path, slide):
    import transformers

    model = write_vit(tmp_path / "model", transformers.ViTImageProcessor(size=32))
    with pytest.raises(CancelledError):
        embedder(model).embed(*job(slide), tmp_path / "a.h5", cancel_after(0.5))
    assert embedder(model).embed(*job(slide), tmp_path / "a.h5") == 8


def test_patches_that_a_model_cannot_take_are_refused(tmp_path, slide):
    import transformers

    model = write_vit(tmp_path / "model", transformers.ViTImageProcessor(do_resize=False))
    with pytest.raises(ttis.InputError, match="model cannot encode these patches"):
        embedder(model).embed(*job(slide), tmp_path / "a.h5")
    assert embedder(model).embed(*job(slide, 32), tmp_path / "a.h5") > 0


def test_one_changed_byte_makes_large_weights_another_encoder(tmp_path):
    with (file := tmp_path / "model.safetensors").open("wb") as weights:
        weights.truncate(40 << 20)
        before = embedder("uni", file).identity
        weights.seek(3 << 19)
        weights.write(b"1")
    assert embedder("uni", file).identity != before


@pytest.mark.parametrize("footprint", [64, 128])
def test_what_lies_beyond_the_slide_is_black_as_in_openslide(tmp_path, footprint):
    pixels = tissue()[:229, :243]
    path = write_slide(tmp_path / "a.tiff", pixels, mpp=32 / footprint)
    slide, patches = job(path)
    assert (patches.coords.max(axis=0) + footprint > slide.size).all()
    reference = openslide.OpenSlide(path)
    read = PatchRequest(patches.coords, footprint, patches.size).read_from(slide)
    for found, corner in zip(read, patches.coords.tolist(), strict=True):
        expected = reference.read_region(corner, 0, (footprint,) * 2).convert("RGB")
        np.testing.assert_allclose(found, expected.reduce(footprint // 64), atol=1)


def test_an_earlier_versions_file_opens_but_is_not_taken_as_done(tmp_path, slide, tiny):
    (opened, patches), path = job(slide), tmp_path / "a.h5"
    embedder(tiny).embed(opened, patches, path)
    with h5py.File(path, "r+") as h5:
        attributes = h5["features"].attrs
        attributes["recipe"] = attributes["recipe"].partition(":")[2]
    before = path.read_bytes()
    with pytest.raises(ttis.InputError, match=r"earlier version.*--overwrite"):
        embedder(tiny).embed(opened, patches, path)
    assert path.read_bytes() == before
    assert len(ttis.read_bag(path)) == len(patches)


def test_reading_runs_ahead_of_the_encoder_but_not_far(tmp_path, tiny):
    slide, patches = job(write_slide(tmp_path / "a.tiff", tissue(20, 10)))
    reads, leads, read, is_ahead = [], [], slide.read, threading.Event()

    def counted(*box):
        reads.append(box)
        if len(reads) > 24:
            is_ahead.set()
        return read(*box)

    def progress(_, done):
        assert not done or is_ahead.wait(60)
        leads.append(len(reads) - done * len(patches))

    slide.read = counted
    embedder(tiny).embed(slide, patches, tmp_path / "a.h5", progress)
    assert len(patches) == 200
    assert 16 <= max(leads) <= 40


def test_a_second_run_keeps_what_is_there(tmp_path, slide, tiny):
    usual = ("embed", slide, "--encoder", tiny, "--out", tmp_path, "--size")
    assert "of 24 patches" in command(*usual, 64).stderr
    first = (tmp_path / "a.1.h5").read_bytes()
    assert "done before" in command(*usual, 64).stdout
    refused = command(*usual, 128)
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (1, True)
    assert (tmp_path / "a.1.h5").read_bytes() == first
    assert command(*usual, 128, "--overwrite").exit_code == 0
    assert ttis.read_bag(tmp_path / "a.1.h5").patch_size == 128


def test_one_bad_slide_fails_alone(tmp_path, slide, tiny):
    write_slide(tmp_path / "0 blank.tiff", np.full((300, 300, 3), 240, np.uint8))
    (tmp_path / "0 cut.svs").write_bytes(b"II*\0")
    ran = command("embed", tmp_path, "--encoder", tiny, "--size", 64, "--out", tmp_path / "out")
    assert ran.exit_code == 1
    assert "0 blank: No tissue" in ran.stderr
    assert "Error: 0 cut:" in ran.stderr
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["a.1.h5"]
    write_slide(tmp_path / "a.1.tif", tissue())
    with pytest.raises(ttis.InputError, match=r"both be saved as a\.1\.h5"):
        command("embed", tmp_path, "--out", tmp_path)


def test_workers_give_the_same_files(tmp_path, slide, tiny):
    distributed = pytest.importorskip("distributed")
    write_slide(tmp_path / "b.tiff", tissue(seed=1))
    usual = ("embed", tmp_path, "--encoder", tiny, "--size", 64, "--out")
    command(*usual, tmp_path / "serial")
    local = {"n_workers": 2, "processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with distributed.LocalCluster(**local, dashboard_address=None) as cluster:
        ran = command(*usual, tmp_path / "dask", "--scheduler", cluster.scheduler_address)
    assert ran.exit_code == 0
    for name in ("a.1.h5", "b.h5"):
        one, other = (ttis.read_bag(tmp_path / kind / name) for kind in ("serial", "dask"))
        np.testing.assert_allclose(one.features, other.features, atol=1e-5)


def test_the_patches_of_another_file_are_taken_as_they_are(tmp_path, slide, tiny):
    coords = np.array([[200, 70], [67, 131], [300, 190]])
    source = write_embeddings(tmp_path / "a.1.h5", np.ones((3, 4)), coords, patch_size=96)
    usual = ("embed", slide, "--encoder", tiny, "--patches-of", source, "--out")
    command(*usual, tmp_path / "out")
    bag = ttis.read_bag(tmp_path / "out/a.1.h5")
    assert (bag.coords.tolist(), bag.patch_size) == (coords.tolist(), 96)
    assert "also the source" in command(*usual, tmp_path, "--overwrite").stderr


def test_without_the_extra_a_preview_works_and_embedding_says_what_to_install(tmp_path, slide):
    script = (
        "import sys, json; sys.modules.update(timm=None, transformers=None, huggingface_hub=None)\n"
        "from napari_ttis.cli import app, main\n"
        "sys.argv[1:] = json.loads(sys.argv[1])\n"
        "app([*sys.argv[1:], '--preview'], standalone_mode=False); main()"
    )
    arguments = json.dumps(["embed", str(slide), "--size", "64", "--out", str(tmp_path)])
    ran = subprocess.run([sys.executable, "-c", script, arguments], capture_output=True, text=True)
    assert ran.stdout.startswith("a.1: 24 patches")
    assert Image.open(tmp_path / "previews/a.1.jpg").size == (1200, 900)
    assert ran.returncode == 1
    assert ran.stderr.endswith('pip install ".[encoders]"\n')
