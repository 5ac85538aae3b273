"""A file that is valid, or forbidden, is not blamed."""

import errno
import gzip
import io
import json
import os
import pickle
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
import zarr
from safetensors.numpy import save

import napari_ttis as ttis
from napari_ttis.io.annotations import find_annotations, read_annotations
from napari_ttis.io.embeddings import embedding_files_in, read_embeddings
from tests.io import slide_files as files

LEVELS = files.pyramid(64, 64)
FEATURES = np.ones((4, 8), np.float32)


def said(read, path):
    with pytest.raises(ttis.InputError) as caught:
        read(path)
    message = str(caught.value)
    assert path.name in message
    assert "damaged" not in message
    return message


def whole_slide(path):
    return ttis.open_slide(path).info


@pytest.mark.parametrize(
    ("read", "name", "content", "words"),
    [
        (whole_slide, "a.czi", b"ZISRAWFILE" + bytes(99), "Zeiss CZI"),
        (whole_slide, "a.svs", b"ZISRAWFILE" + bytes(99), "Zeiss CZI"),
        (whole_slide, "a.isyntax", b'<DataObject ObjectType="DPUfsImport">', "iSyntax"),
        (whole_slide, "a.kfb", b"\xf1\x01\xee\xee" + bytes(99), "does not know its format"),
        (whole_slide, "a.vsi", b"II*\0", "Olympus VSI"),
        (whole_slide, "a.jp2", imagecodecs.jpeg2k_encode(LEVELS[0]), "JPEG 2000"),
        (whole_slide, "a.png", imagecodecs.webp_encode(LEVELS[0]), "WebP"),
        (whole_slide, "a.jpg", imagecodecs.jpeg8_encode(LEVELS[0].astype("u2")), "8-bit"),
        (whole_slide, "a.svs", b"<!DOCTYPE html><html>Sign in</html>", "HTML"),
        (whole_slide, "a.svs", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (read_embeddings, "a.csv", b"x,y,f0\n0,0,0.5\n", "plain text"),
        (read_embeddings, "a.parquet", b"PAR1\x15\x04", "Parquet"),
        (read_embeddings, "a.pkl", pickle.dumps(FEATURES), "pickle"),
        (read_embeddings, "a.safetensors", save({"features": FEATURES}), "a safetensors file"),
        (read_embeddings, "a.h5.gz", gzip.compress(b"a"), "gzip"),
        (read_embeddings, "a.tfrecords", b"\x10\x01" + bytes(99), "does not know its format"),
        (read_annotations, "a.json", b'{"images": [], "annotations": []}', "well-formed JSON"),
        (read_annotations, "a.ndpa", b"<annotations/>", "<annotations> XML"),
        (read_annotations, "a.xml", b'<?xml version="1.0" encoding="GBK"?><a/>', "encoding"),
        (read_annotations, "a.geojson", '{"name": "é"}'.encode("cp1252"), "UTF-8"),
        (read_annotations, "a.geojson", gzip.compress(b"{}"), "gzip"),
        (read_annotations, "a.qpdata", b"\xac\xed\0\x05t\0", "does not know its format"),
        (ttis.load_class_vectors, "a.vectors", b"\x93NUMPY\x01\0", "NumPy array"),
        (ttis.load_class_vectors, "a.json", b'{"Tumor": [1, 2]}', "JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named(tmp_path, read, name, content, words):
    (tmp_path / name).write_bytes(content)
    assert words in said(read, tmp_path / name)


@pytest.mark.parametrize("codec", [32809, 34661, 60000])
def test_an_unsupported_tiff_codec_is_named(tmp_path, codec):
    for path in (files.generic(tmp_path, LEVELS[:1], **files.TILE), files.svs(tmp_path, LEVELS)):
        with tifffile.TiffFile(path, mode="r+b") as tiff:
            tiff.pages[0].tags["Compression"].overwrite(codec)
        assert str(codec) in said(whole_slide, path)


def test_unsupported_embeddings_are_named(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = {"chunks": (4, 8), "compression": 32999, "allow_unknown_filter": True}
        features = file.create_dataset("features", (4, 8), "f4", **options)
        features.id.write_direct_chunk((0, 0), b"packed")
    assert "HDF5 filter 32999" in said(read_embeddings, tmp_path / "a.h5")
    zarr.create_array(tmp_path / "a.zarr", data=FEATURES, zarr_format=2)
    header = tmp_path / "a.zarr" / ".zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"compressor": {"id": "novel"}}))
    assert "novel" in said(read_embeddings, tmp_path / "a.zarr")
    for zipped in (True, False):
        torch.save({"w": torch.ones(3)}, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
        assert "checkpoint" in said(read_embeddings, tmp_path / "a.pt")


def test_a_picture_is_read_by_its_content(tmp_path):
    png = files.picture(tmp_path, LEVELS, "b.tif", format="PNG")
    for path in (png, files.generic(tmp_path, LEVELS).rename(tmp_path / "b.png")):
        np.testing.assert_array_equal(ttis.open_slide(path).read(0, 0, 64, 64), LEVELS[0])


@pytest.fixture
def forbid(monkeypatch):
    """File modes would not do: they do not bind root, nor anyone on Windows."""
    failing = {}

    def guarded(function):
        def call(path=".", *arguments, **options):
            if isinstance(path, str | Path) and (number := failing.get(Path(path))):
                raise OSError(number, os.strerror(number), str(path))
            return function(path, *arguments, **options)

        return call

    for module, name in [(io, "open"), (os, "scandir"), (os, "listdir")]:
        monkeypatch.setattr(module, name, guarded(getattr(module, name)))
    return lambda path, number=errno.EACCES: failing.update({path: number})


@pytest.mark.parametrize(
    ("read", "name"),
    [
        *((ttis.open_slide, name) for name in ("a.svs", "a.png", "a.dcm")),
        *((read_embeddings, name) for name in ("a.h5", "a.pt")),
        (read_annotations, "a.geojson"),
        (ttis.load_class_vectors, "a.vectors"),
        (ttis.load_result, "a.ttis"),
    ],
)
def test_the_system_is_blamed_for_its_own_faults(tmp_path, forbid, read, name):
    (path := tmp_path / name).touch()
    forbid(path)
    assert said(read, path).startswith(f"Permission to read {path} was denied")
    forbid(path, errno.EIO)
    assert os.strerror(errno.EIO) in said(read, path)


@pytest.mark.parametrize(
    ("write", "part"),
    [
        (files.dicom, "a"),
        (files.dicom, "a/1.2.3.VOLUME0.dcm"),
        (files.mirax, "a/Data0000.dat"),
        (files.ome_zarr, "a.ome.zarr/zarr.json"),
        (files.ome_zarr, "a.ome.zarr/s0/c/0/0/0"),
    ],
)
def test_a_forbidden_part_of_a_slide_is_named(tmp_path, forbid, write, part):
    path = write(tmp_path, LEVELS)
    forbid(tmp_path / part)
    with pytest.raises(ttis.InputError, match=f"{Path(part).name}(: Permission| was) denied"):
        whole_slide(path)


def test_forbidden_inputs_are_not_passed_over_or_called_incomplete(tmp_path, forbid):
    bag, drawn, store = tmp_path / "a.pt", tmp_path / "a.xml", tmp_path / "b.zarr"
    bag.touch()
    drawn.touch()
    zarr.create_array(store, data=FEATURES)
    for path in (bag, drawn, store / "c"):
        forbid(path)
    assert embedding_files_in(tmp_path) == [bag, store]
    assert find_annotations(tmp_path / "a.svs") == [drawn]
    assert "Permission" in said(read_embeddings, store)
