import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis.encoding.preview import MASK_EDGE, preview
from napari_ttis.encoding.tiling import Tiling, _tissue_shares, find_tissue, patches_on
from tests.encoding.encoders import tissue, write_slide


def tiled(path, mpp=None, **tiling):
    slide = ttis.open_slide(path, mpp=mpp)
    return patches_on(slide, find_tissue(slide), Tiling(**tiling))


def test_the_patches_are_exactly_the_tissue_row_by_row(slide):
    expected = [[64 * x, 64 * y] for y in range(1, 5) for x in range(1, 7)]
    assert tiled(slide, size=64).coords.tolist() == expected


@pytest.mark.parametrize(
    ("mpp", "magnification", "footprint"),
    [(0.526, 20, 64), (0.44, 20, 64), (0.228, 20, 128), (0.5, 10, 128), (0.32, 20, 100)],
)
def test_the_footprint_follows_the_scan(slide, mpp, magnification, footprint):
    patches = tiled(slide, mpp, magnification=magnification, size=64)
    assert (patches.footprint, patches.size, patches.warning) == (footprint, 64, None)


def test_enlarging_a_coarse_scan_is_warned_of(slide):
    patches = tiled(slide, 1.0, size=64)
    assert patches.footprint == 32
    assert "scanned at 10×" in patches.warning


def test_pale_tissue_and_fat_cells_are_kept_and_a_large_hole_is_not(tmp_path):
    pixels = np.full((1536, 2048, 3), 243, np.uint8)
    pixels[256:1280, 256:1792] = (238, 228, 238)
    pixels[512:768, 256 + 32 : 512 + 32] = 243
    pixels[512:1024, 1024:1536] = 243
    cells = {(x, y) for x, y in (tiled(write_slide(tmp_path / "a.tiff", pixels)).coords // 256)}
    hole = {(4, 2), (5, 2), (4, 3), (5, 3)}
    assert cells == {(x, y) for x in range(1, 7) for y in range(1, 5)} - hole


@given(st.integers(0, 99), st.integers(1, 30))
def test_tissue_shares_are_exact_for_fractional_steps(seed, quarters):
    mask = np.random.default_rng(seed).random((9, 13)) < 0.5
    rows, columns = (-(-4 * side // quarters) for side in mask.shape)
    fine = np.zeros((rows * quarters, columns * quarters))
    fine[:36, :52] = mask.repeat(4, 0).repeat(4, 1)
    expected = fine.reshape(rows, quarters, columns, quarters).mean(axis=(1, 3))
    np.testing.assert_allclose(
        _tissue_shares(mask, quarters / 4, columns, rows), expected, atol=1e-4
    )


def test_what_cannot_be_tiled_says_why(tmp_path, slide):
    with pytest.raises(ttis.InputError, match=r"b\.tiff does not state its µm/px.*--mpp"):
        tiled(write_slide(tmp_path / "b.tiff", tissue(), mpp=None))
    with pytest.raises(ttis.InputError, match=r"No tissue was found in c\.tiff"):
        tiled(write_slide(tmp_path / "c.tiff", np.full((600, 600, 3), 240, np.uint8)))
    with pytest.raises(ttis.InputError, match="try smaller"):
        tiled(slide, size=2048)
    with pytest.raises(ttis.InputError, match="magnification is nan"):
        Tiling(magnification=float("nan"))
    large = write_slide(tmp_path / "d.tiff", np.full((1500, 1500, 3), 99, np.uint8))
    with pytest.raises(ttis.InputError, match="over 2,000,000 patches"):
        tiled(large, 20, size=32)


def test_the_preview_greys_out_all_but_the_patches(slide):
    opened = ttis.open_slide(slide)
    found = find_tissue(opened)
    picture = preview(found, patches_on(opened, found, Tiling(size=64)), side=512).astype(int)
    assert np.abs(picture[96::64, 96::64][:4, :6] - tissue()[96::64, 96::64][:4, :6]).max() < 6
    assert picture[20, 20].max() < 170
    assert (picture[100, 50:70] == MASK_EDGE).all(axis=1).any()


def test_the_pale_submucosa_of_a_real_slide_is_kept(real_data):
    cells = {tuple(c) for c in tiled(real_data / "slides/pancreas.tiff").coords // 256}
    submucosa = {(x, y) for x in range(18, 24) for y in range(34, 68)}  # with a few empty tears
    assert len(submucosa & cells) > 0.95 * len(submucosa)
    assert len(cells) < 0.45 * 89 * 106
