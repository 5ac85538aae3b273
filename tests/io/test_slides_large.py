import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_ttis as ttis
from napari_ttis.core.progress import stage
from napari_ttis.io.slides import tile_cache
from napari_ttis.io.slides.tiff_level import TiffLevel
from tests.files import write_marked_slide
from tests.io import slide_files as files

SINGLE_LEVELS = {
    "tiled": lambda folder, levels: files.generic(folder, levels, tile=(256, 256)),
    "strips": lambda folder, levels: files.generic(folder, levels, rowsperstrip=9, compression=5),
    "raw": files.generic,
    "png": lambda folder, levels: files.picture(folder, levels, compress_level=0),
    "zarr": files.ome_zarr,
    "dicom": files.dicom,
}


@pytest.fixture(scope="module")
def wide():
    return files.pyramid(17_003, 301, count=1)[0]


@pytest.mark.parametrize("layout", SINGLE_LEVELS)
def test_threads_read_the_same_means_from_a_single_level(tmp_path, monkeypatch, wide, layout):
    monkeypatch.setattr(tile_cache, "_IN_MEMORY_BYTES", 1000)
    slide = ttis.open_slide(SINGLE_LEVELS[layout](tmp_path, [wide]))
    padded = Image.fromarray(np.pad(wide, ((0, 2048), (0, 2048), (0, 0)), constant_values=255))

    def check(seed):
        random = np.random.default_rng(seed)
        factor = int(random.choice([1, 2, 4, 8, 16, 32]))
        x, y = (random.integers([17_003, 301]) // factor * factor).tolist()
        expected = padded.reduce(factor, (x, y, x + 40 * factor, y + 30 * factor))
        pixels = slide.read(x, y, 40 * factor, 30 * factor, factor)
        np.testing.assert_allclose(pixels, expected, atol=0 if factor == 1 else 2)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(120)))
    assert len(slide.levels) == 1


@pytest.mark.parametrize("layout", ["tiled", "strips"])
def test_zooming_out_decodes_the_file_once(tmp_path, monkeypatch, wide, layout):
    decoded, decode = [], TiffLevel.decode
    monkeypatch.setattr(TiffLevel, "decode", lambda *a: decoded.append(a[1:]) or decode(*a))
    slide = ttis.open_slide(SINGLE_LEVELS[layout](tmp_path, [wide]))
    assert decoded == []
    for downsample in (64, 4, 16, 5.5):
        slide.read(0, 0, *slide.size, downsample)
    with tifffile.TiffFile(slide.path) as file:
        assert len(decoded) == len(set(decoded)) == len(file.pages[0].dataoffsets)


@pytest.mark.parametrize("downsamples", [(1,), (1, 64)])
def test_a_far_mark_stays_in_place_and_memory_is_bounded(tmp_path, downsamples):
    size = (12_031, 9039)
    path = write_marked_slide(tmp_path / "a.tif", size, [(11_001, 8003)], 512, 0.5, downsamples)
    slide = ttis.open_slide(path)
    tracemalloc.start()
    info = slide.info
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size[0] * size[1] * 3 / 5
    darkness = 255.0 - info.thumbnail[..., 1]
    centre = [np.average(axis + 0.5, weights=darkness) for axis in np.indices(darkness.shape)]
    assert np.multiply(centre, info.thumbnail_downsample) == pytest.approx([8259, 11_257], abs=1)


def test_the_first_pass_can_be_cancelled_and_taken_up_again(tmp_path):
    path = write_marked_slide(tmp_path / "a.tif", (5000, 4000), [(4000, 3200)], 512, 0.5, (1,))
    slide = ttis.open_slide(path)

    def cancel(name, done):
        if 0.2 < done < 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), stage(cancel, "Opening"):
        _ = slide.info
    np.testing.assert_array_equal(slide.info.thumbnail, ttis.open_slide(path).info.thumbnail)


def test_importing_the_readers_stays_light():
    code = (
        "import sys, napari_ttis.io.slides; print({'zarr', 'torch', 'napari'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
