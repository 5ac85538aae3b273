import json
import pickle
import re
import sys
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import zarr

import napari_ttis as ttis
from napari_ttis.core.progress import stage
from napari_ttis.io.embeddings import read_embeddings
from tests.io import embedding_layouts as layouts
from tests.io.embedding_layouts import h5, make_tiling, pt

T = make_tiling()
FOLDERS = (layouts.lazyslide, layouts.zarr_group, layouts.tiatoolbox_2)
ONE_FILE = [write for write in layouts.LAYOUTS if write not in FOLDERS]


def refused(path, message):
    with pytest.raises(ttis.InputError) as caught:
        read_embeddings(path)
    # Without the folder, which is named after the test.
    assert re.search(message, str(caught.value).replace(str(path.parent), ""))
    assert path.name in str(caught.value)


def test_other_files_are_refused_as_what_they_are(tmp_path):
    def at(name):
        return tmp_path / name

    refused(h5(at("a.h5"), coords=T.coords), "patch file.*24 patches")
    refused(h5(at("a.h5"), coords=T.coords, attention_scores=T.features), "CLAM heatmap")
    refused(h5(at("a.h5"), features=T.features[0], coords=T.coords), "slide-level")
    refused(h5(at("a.h5"), features=T.features[:1], coords=T.coords), "slide-level")
    refused(h5(at("a.h5"), {"feat_type": "patient"}, feats=T.features[:1]), "patient-level")
    refused(h5(at("a.h5"), {"unit": "mm"}, feats=T.features, coords=T.coords), "in 'mm'")
    refused(h5(at("a.h5"), features=T.features, offsets=[0, 10, 24]), "several slides")
    refused(h5(at("a.h5"), features=T.features, coords=T.coords.T), r"\(2, 24\)")
    refused(h5(at("a.h5"), features=T.features.astype("S4")), "real numbers")
    refused(h5(at("a.h5"), vectors=T.features), "holds vectors.*must be named")
    refused(pt(at("a.pt"), torch.nn.Linear(2, 2).state_dict()), "checkpoint")
    refused(pt(at("a.pt"), torch.ones(768)), "slide-level")
    refused(pt(at("a.pt"), torch.ones(3, 4).to_sparse()), "dense")
    np.save(at("a.npy"), T.coords)
    refused(at("a.npy"), "patch file")
    at("a.h5").write_text("version https://git-lfs.github.com/spec/v1")
    refused(at("a.h5"), "git lfs pull")
    at("a.h5").write_text("")
    refused(at("a.h5"), "is empty")
    with zipfile.ZipFile(at("a.zip"), "w") as archive:
        archive.writestr("a.h5", "")
    refused(at("a.zip"), "Unzip it")
    refused(layouts.lazyslide(tmp_path, T, encoders=()), "without patch embeddings")
    refused(tmp_path, "folder")


def test_tiles_that_no_longer_match_their_features_are_refused(tmp_path):
    store = layouts.lazyslide(tmp_path, T)
    zarr.open_array(store / "tables/uni_tiles/obs/tile_id", mode="r+")[3] = 1
    refused(store, "tiled again")


def test_a_reviewers_install_does_not_blame_a_sound_store(tmp_path, monkeypatch):
    store = layouts.lazyslide(tmp_path, T)
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ttis.InputError, match="reviewer's install has no duckdb"):
        read_embeddings(store)


def test_tiles_in_geoarrow_encoding_are_refused(tmp_path):
    store = layouts.lazyslide(tmp_path, T)
    rings = [[[{"x": 0.0, "y": 0.0}] * 4]] * len(T.coords)
    about = {"version": "1.1.0", "columns": {"geometry": {"encoding": "polygon"}}}
    tiles = pa.table({"tile_id": 3 * np.arange(len(rings)), "geometry": rings})
    tiles = tiles.replace_schema_metadata({"geo": json.dumps(about)})
    pq.write_table(tiles, store / "shapes/tiles/shapes.parquet")
    refused(store, "GeoArrow")


def test_damaged_tiles_give_a_bag_or_a_message(tmp_path):
    store = layouts.lazyslide(tmp_path / "study [1]", T)
    np.testing.assert_array_equal(read_embeddings(store).coords, T.coords)
    whole = np.fromfile(tiles := store / "shapes/tiles/shapes.parquet", np.uint8)
    whole[:-20].tofile(tiles)
    refused(store, "cannot be read")
    random = np.random.default_rng(0)
    for _ in range(12):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=3)] = random.integers(256, size=3)
        damaged.tofile(tiles)
        with suppress(ttis.InputError), np.errstate(all="ignore"):
            assert np.isfinite(read_embeddings(store).coords).all()


@pytest.mark.parametrize(
    ("shape", "message"), [((3_000_000, 8), "limits"), ((2_000_000, 16_384), "GB of memory")]
)
def test_limits_are_enforced_from_the_header(tmp_path, monkeypatch, shape, message):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Free", (), {"available": 10**10}))
    header = {"descr": "<f2", "fortran_order": False, "shape": shape}
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(tmp_path / "b.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "features.npy")
    zarr.create_array(tmp_path / "c.zarr", shape=shape, dtype="f2", chunks=(1, 1))
    pt(tmp_path / "d.pt", torch.ones(1).expand(shape))
    for name in ("a.npy", "b.npz", "c.zarr", "d.pt"):
        refused(tmp_path / name, message)


def test_features_that_were_never_written_are_not_read_as_zeros(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (24, 5), "f4", chunks=(8, 5))[:16] = 1
    refused(tmp_path / "a.h5", "only 2 of the 3 chunks")
    store = layouts.lazyslide(tmp_path, T)
    (store / "tables/uni_tiles/X/c/1/0").unlink()
    refused(store, "only 3 of the 4 chunks")
    refused(layouts.zipped(store), "only 3 of the 4 chunks")


def test_no_code_in_a_file_runs(tmp_path):
    witness = tmp_path / "witness"

    class Touch:
        def __reduce__(self):
            return open, (str(witness), "w")

    path = pt(tmp_path / "a.pt", {"features": T.features, "config": Touch()})
    np.testing.assert_array_equal(read_embeddings(path).features, T.features)
    np.savez(tmp_path / "b.npz", features=T.features, config=np.array([Touch()]))
    np.testing.assert_array_equal(read_embeddings(tmp_path / "b.npz").features, T.features)
    np.save(tmp_path / "c.npy", np.full((3, 4), Touch()))
    refused(tmp_path / "c.npy", "real numbers")
    (tmp_path / "d.pt").write_bytes(pickle.dumps(Touch()))
    refused(tmp_path / "d.pt", "no tensor")
    assert not witness.exists()


@pytest.mark.parametrize("write", ONE_FILE)
def test_a_damaged_file_gives_a_bag_or_a_message(tmp_path, write):
    (folder := tmp_path / "a" / "b" / "c").mkdir(parents=True)
    path = write(folder, T)
    whole = np.fromfile(path, np.uint8)
    for share in (0.01, 0.3, 0.6, 0.95):
        whole[: int(share * len(whole))].tofile(path)
        refused(path, "damaged")
    random = np.random.default_rng(0)
    for _ in range(12):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=3)] = random.integers(256, size=3)
        damaged.tofile(path)
        with suppress(ttis.InputError):
            assert np.isfinite(read_embeddings(path).features).all()


@pytest.mark.parametrize(("anchor", "offset"), [(b"GCOL", 24), (b"unit", 9)])
def test_damage_that_would_hang_or_crash_hdf5_is_caught(tmp_path, anchor, offset):
    path = layouts.stamp(tmp_path, T)
    data = bytearray(path.read_bytes())
    data[data.index(anchor) + offset] = 0x7F
    path.write_bytes(data)
    refused(path, "damaged.*attribute")


@pytest.mark.parametrize("kind", [RuntimeError, ValueError, PermissionError, NotImplementedError])
def test_reading_can_be_cancelled(tmp_path, kind):
    calls, raised = [], kind("cancelled")

    def cancel(name, done):
        calls.append(done)
        if len(calls) > 1:
            raise raised

    with pytest.raises(kind, match=r"^cancelled$") as caught, stage(cancel, "Reading"):
        read_embeddings(layouts.npz(tmp_path, T))
    assert caught.value is raised
