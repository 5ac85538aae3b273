import json
import shutil
import struct

import numpy as np
import pytest
import tifffile

import napari_ttis as ttis
from tests.files import truncated
from tests.io import slide_files as files

LEVELS = files.pyramid(200, 152)
ONE_FILE = {
    **{name: write for name, write in files.PYRAMIDS.items() if "TIFF" in name or "SVS" in name},
    "PNG": files.picture,
    "JPEG": lambda folder, levels: files.picture(folder, levels, "a.jpg"),
}


def test_bad_slides_are_named(tmp_path, case):
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((5, 8, 8), np.uint8))
    tifffile.imwrite(tmp_path / "if.ome.tif", np.zeros((6, 8, 8), "u2"), metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "ink.tif", np.zeros((8, 8, 4), np.uint8), photometric="separated")
    tifffile.imwrite(tmp_path / "only.tif", LEVELS[0], description="macro", metadata=None)
    for name in ("empty.svs", "empty.png", "empty.dcm"):
        (tmp_path / name).touch()
    cover = files.mirax(tmp_path, LEVELS)
    shutil.rmtree(tmp_path / "a")
    files.dicom(tmp_path, LEVELS)
    for path, message in [
        (tmp_path / "absent.svs", "does not exist"),
        (tmp_path, "is a folder"),
        (tmp_path / "empty.svs", "cannot be read as a slide"),
        (tmp_path / "empty.png", "cannot be read as a slide"),
        (tmp_path / "empty.dcm", "not a DICOM whole-slide image"),
        (case.embeddings, "cannot be read as a slide"),
        (truncated(case.slide, tmp_path, 0.4), "truncated"),
        (tmp_path / "stack.tif", "5 planes"),
        (tmp_path / "if.ome.tif", "6 channels"),
        (tmp_path / "ink.tif", "SEPARATED"),
        (tmp_path / "only.tif", "only label and macro"),
        (cover, "Slidedat.ini"),
        (files.dicom(tmp_path, LEVELS, series="1.2.4"), "several DICOM slides"),
    ]:
        with pytest.raises(ttis.InputError, match=f"{path.name}.*{message}"):
            ttis.open_slide(path)


@pytest.mark.parametrize("layout", ONE_FILE)
def test_a_garbled_file_is_read_or_refused_by_name(tmp_path, layout):
    path = ONE_FILE[layout](tmp_path, LEVELS)
    data, random, refusals = np.fromfile(path, np.uint8), np.random.default_rng(0), []
    for trial in range(12):
        garbled = data.copy()
        garbled[random.integers(300 if trial % 2 else len(data), size=4)] = random.integers(256)
        (garbled if trial % 3 else garbled[: random.integers(len(data))]).tofile(path)
        try:
            assert ttis.open_slide(path).info.thumbnail.shape[2] == 3
        except ttis.InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(path.name in message for message in refusals)


@pytest.mark.parametrize("write", [files.PYRAMIDS["TIFF, JPEG"], files.philips])
def test_one_bad_tile_leaves_the_rest_readable(tmp_path, write):
    path = write(tmp_path, LEVELS)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tag = tiff.pages[0].tags["TileOffsets"]
        # Philips files are read by libtiff, which takes any bytes for an uncompressed tile.
        tag.overwrite((1 << 30 if write is files.philips else 4, *tag.value[1:]))
    slide = ttis.open_slide(path)
    with pytest.raises(ttis.InputError, match="damaged near x 0, y 0"):
        slide.read(0, 0, 20, 20)
    np.testing.assert_allclose(slide.read(64, 64, 30, 30), LEVELS[0][64:94, 64:94], atol=4)


def test_a_leica_file_without_its_objective_does_not_end_the_process(tmp_path):
    path = files.leica(tmp_path, LEVELS)
    path.write_bytes(path.read_bytes().replace(b"objective>", b"objectivx>"))
    with pytest.raises(ttis.InputError, match="names no objective"):
        ttis.open_slide(path)


def test_a_cut_picture_fails_every_read(tmp_path):
    slide = ttis.open_slide(truncated(files.picture(tmp_path, LEVELS, "a.jpg"), tmp_path))
    for _ in range(2):
        with pytest.raises(ttis.InputError, match=r"cut\.jpg is truncated"):
            slide.read(0, 0, 9, 9)


def test_huge_sizes_are_refused_from_the_header(tmp_path):
    jpeg = files.picture(tmp_path, LEVELS, "a.jpg")
    size, huge = struct.pack(">2H", 152, 200), struct.pack(">2H", 30_000, 30_000)
    jpeg.write_bytes(jpeg.read_bytes().replace(size, huge, 1))
    tiff = files.generic(tmp_path, LEVELS[:1], compression="zlib", rowsperstrip=152)
    with tifffile.TiffFile(tiff, mode="r+b") as opened:
        opened.pages[0].tags["ImageWidth"].overwrite(2**31, dtype="I")
    store = files.ome_zarr(tmp_path, LEVELS[:1], version=2)
    header = store / "s0" / ".zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"shape": [3, 10**6, 10**6]}))
    for path, message in [(jpeg, "too short"), (tiff, "limits"), (store, "limits")]:
        with pytest.raises(ttis.InputError, match=f"{path.name}.*{message}"):
            ttis.open_slide(path)


def test_a_damaged_store_is_named(tmp_path):
    store = files.ome_zarr(tmp_path, LEVELS, version=2)
    (store / "s0" / "0.0.0").write_bytes(b"cut")
    with pytest.raises(ttis.InputError, match=r"a\.ome\.zarr is damaged"):
        ttis.open_slide(store).read(0, 0, 9, 9)
    header = store / "s0" / ".zarray"
    fields = json.loads(header.read_text())
    # Decoding these would run code from the file.
    for codec in ({"filters": [{"id": "pickle"}]}, {"compressor": {"id": "pickle"}}):
        header.write_text(json.dumps(fields | codec))
        with pytest.raises(ttis.InputError, match=r"cannot be read.*pickle"):
            ttis.open_slide(store)
    shutil.rmtree(store / "s0")
    with pytest.raises(ttis.InputError, match=r"a\.ome\.zarr cannot be read"):
        ttis.open_slide(store)
