import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import napari_ttis as ttis
from napari_ttis.io.kinds import is_ome_zarr
from napari_ttis.io.slides.levels import levels_of
from napari_ttis.io.slides.vendor import VendorSlide
from tests.io import slide_files as files
from tests.io.slide_files import MPP, PYRAMIDS, pyramid


def assert_levels(slide, levels, origin=(0, 0), atol=1):
    for index, level in enumerate(levels):
        height, width, _ = np.multiply(level.shape, 2**index)
        np.testing.assert_allclose(slide.read(*origin, width, height, 2**index), level, atol=atol)


def assert_no_label(slide):
    for downsample in (1, 4, 8, 16):
        pixels = slide.read(0, 0, *slide.size, downsample).astype(int)
        assert (pixels[..., 1] - pixels[..., 0]).max() <= 0


@pytest.mark.parametrize("layout", PYRAMIDS)
@settings(max_examples=5)
@given(width=st.integers(70, 300), height=st.integers(70, 300), seed=st.integers(0, 99))
def test_every_layout_reads_back_without_its_label(tmp_path_factory, layout, width, height, seed):
    if layout in ("Philips", "BIF"):
        # OpenSlide interpolates between the pixels of a level whose size was rounded.
        width, height = width // 4 * 4, height // 4 * 4
    levels = pyramid(width, height, seed)
    slide = ttis.open_slide(PYRAMIDS[layout](tmp_path_factory.mktemp("病理 é"), levels))
    assert (slide.size, slide.mpp, slide.origin) == ((width, height), pytest.approx(MPP), (0, 0))
    assert [level.downsample_x for level in slide.levels] == [1, 2, 4]
    assert_levels(slide, levels, atol=4 if layout.endswith("JPEG") else 1)
    assert_no_label(slide)


@pytest.mark.parametrize("write", [files.leica, files.mirax])
@settings(max_examples=5)
@given(cells=st.tuples(*[st.integers(1, 4)] * 4))
def test_a_scan_lies_at_the_origin_of_its_bounds(tmp_path_factory, write, cells):
    x, y, width, height = (128 * count for count in cells)
    levels = pyramid(width, height)
    slide = ttis.open_slide(write(tmp_path_factory.mktemp("病理 é"), levels, (x, y)))
    assert (slide.origin, slide.info.origin, slide.mpp) == ((x, y), (x, y), pytest.approx(MPP))
    assert_levels(slide, levels, (x, y))
    assert slide.read(0, 0, x, y).min() == 255
    assert_no_label(slide)


@pytest.mark.parametrize(
    "write",
    [
        lambda folder, levels: ttis.open_slide(files.dicom(folder, levels, steps=[1, 4])),
        lambda folder, levels: VendorSlide(files.generic(folder, levels, **files.TILE)),
    ],
    ids=["DICOM", "OpenSlide"],
)
def test_a_rounded_level_is_not_stretched(tmp_path, write):
    pixels = np.full((1003, 1003, 3), 255, np.uint8)
    pixels[900:960, 880:940] = 0
    slide = write(tmp_path, [pixels, pixels[2:1000:4, 2:1000:4]])
    darkness = 255.0 - slide.read(800, 800, 200, 200, 4)[..., 0]
    centre = [np.average(axis + 0.5, weights=darkness) * 4 for axis in np.indices((50, 50))]
    assert centre == pytest.approx([130, 110], abs=1)


GREY = pyramid(90, 70)[0][..., 0]
PALETTE = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)
RGBA = np.dstack([PALETTE[GREY], GREY])
OVER_WHITE = 255 - (255 - RGBA[..., :3]) * (GREY[..., None] / 255)


@pytest.mark.parametrize(
    ("name", "stored", "options", "shown"),
    [
        ("a.tif", GREY, {"tile": (32, 32)}, GREY),
        ("a.tif", GREY.astype(np.uint16) * 257, {"compression": "zlib"}, GREY),
        ("a.tif", GREY, {"photometric": "miniswhite"}, 255 - GREY),
        ("a.tif", GREY > 150, {}, 255 * (GREY <= 150)),
        ("a.tif", GREY, {"colormap": PALETTE.T.astype(np.uint16) * 257}, PALETTE[GREY]),
        ("a.tif", RGBA, {}, OVER_WHITE),
        ("a.tif", np.moveaxis(PALETTE[GREY], 2, 0), {"imagej": True}, PALETTE[GREY]),
        ("a.png", GREY, {}, GREY),
        ("a.png", GREY.astype(np.uint16) * 257, {}, GREY),
        ("a.png", RGBA, {}, OVER_WHITE),
        ("a.JPG", PALETTE[GREY], {"format": "PNG"}, PALETTE[GREY]),
        ("a.jpeg", GREY, {"quality": 100, "progressive": True}, GREY),
    ],
)
def test_every_kind_of_pixel_is_shown_as_rgb(tmp_path, name, stored, options, shown):
    if name == "a.tif":
        tifffile.imwrite(tmp_path / name, stored, **options)
    else:
        Image.fromarray(stored).save(tmp_path / name, **options)
    expected = np.broadcast_to(np.atleast_3d(shown), (70, 90, 3))
    pixels = ttis.open_slide(tmp_path / name).read(0, 0, 90, 70)
    np.testing.assert_allclose(pixels, expected, atol=2 if name == "a.jpeg" else 0.5)


def test_a_padded_level_is_not_stretched_over_the_slide(tmp_path):
    levels = pyramid(400, 272)
    padded = np.pad(levels[1], ((0, 24), (0, 8), (0, 0)))
    slide = ttis.open_slide(files.generic(tmp_path, [levels[0], padded, levels[2]], **files.TILE))
    assert len(slide.levels) == 1
    assert_levels(slide, levels)


def padded_zarr(folder, levels):
    path = files.ome_zarr(folder, levels[:1], version=2)
    group = zarr.open_group(path)
    (image,) = group.attrs["multiscales"]
    image["datasets"] = []
    for index, level in enumerate(levels):
        group.create_array(f"p{index}", data=level.transpose(2, 0, 1), chunks=(3, 32, 32))
        scale = {"type": "scale", "scale": [1, *[250 * 2**index] * 2]}
        image["datasets"].append({"path": f"p{index}", "coordinateTransformations": [scale]})
    group.attrs["multiscales"] = [image]
    return path


def tiff_with_resolutions(folder, levels):
    pages = [
        (level, files.TILE | files.PER_CM | {"resolution": (4e4 / 2**i,) * 2, "subfiletype": i > 0})
        for i, level in enumerate(levels)
    ]
    return files.write_pages(folder / "a.tif", pages)


@pytest.mark.parametrize(
    ("write", "size", "count"),
    [
        *((write, (544, 544), 4) for write in (files.philips, files.ventana, files.ome_tiff)),
        (files.ome_tiff, (544, 288), 4),
        (files.generic, (544, 544), 4),
        (tiff_with_resolutions, (544, 288), 5),
        # The last levels have one size, and the sizes alone suggest a step of three.
        *((write, (544, 288), 7) for write in (files.dicom, padded_zarr)),
        *((write, (96, 96), 3) for write in (files.dicom, padded_zarr, tiff_with_resolutions)),
    ],
)
def test_levels_padded_to_whole_tiles_stay_in_place(tmp_path, write, size, count):
    levels = pyramid(*size, count=count)
    options = files.TILE if write is files.generic else {}
    slide = ttis.open_slide(write(tmp_path, [files.padded(level) for level in levels], **options))
    assert [level[2:] for level in slide.levels] == [(2**i, 2**i) for i in range(count)]
    assert_levels(slide, levels)


@pytest.mark.parametrize(
    ("sizes", "stated", "expected"),
    [
        ([(6400, 3200), (1600, 800), (400, 200)], [1, 1, 1], [1, 4, 16]),
        ([(6400, 3200), (1600, 800), (400, 200)], [1, 2, 4], [1, 4, 16]),
        ([(6400, 3200), (1600, 800)], [1, 900], [1, 4]),
        ([(6000, 3000), (2400, 1200)], [1, 2.5], [1, 2.5]),
        ([(6000, 3000), (2400, 1200)], [np.nan] * 2, [1, 2.5]),
        ([(6000, 3000), (2560, 1280)], [1, 2.5], [1, 2.5]),
        ([(6000, 3000), (3072, 1536), (1536, 768)], [0.243, 0.485, 0.971], [1, 2, 4]),
        ([(6000, 3000), (2816, 1280)], [1, 2], [1, 2]),
        ([(768, 768), (256, 256)], [1, 4], [1, 4]),
        ([(1280, 1280), (768, 768), (512, 512), (256, 256)], [0] * 4, [1, 2, 4]),
    ],
)
def test_stated_spacings_count_where_the_sizes_allow_them(sizes, stated, expected):
    levels = levels_of(sizes, [(spacing, spacing) for spacing in stated], (256, 256))
    assert [level[2:] for level in levels] == [(factor, factor) for factor in expected]


@pytest.mark.parametrize("encoding", ["utf-8", "shift_jis", "gbk", "big5", "cp949"])
def test_a_description_in_any_code_page_keeps_the_scale_and_hides_the_label(tmp_path, encoding):
    levels, title = pyramid(128, 96), "病理\u3000組織".encode(encoding) + b"\x81"
    pages = [
        (pixels, files.TILE | {"description": b"Aperio Image Library\r\n" + text + title})
        for pixels, text in [
            *((level, b"|Title = " + title + b"|MPP = 0.25|User = ") for level in levels),
            (files.label_for(levels), b"label 9x9 "),
        ]
    ]
    ome = files.ome_tiff(tmp_path, levels)
    xml = tifffile.tiffcomment(ome).encode()
    tifffile.tiffcomment(ome, xml.replace(b'Name="Image1"', b'Name="' + title + b'"'))
    assert title in ome.read_bytes()
    for path in (files.write_pages(tmp_path / "a.svs", pages), ome):
        slide = ttis.open_slide(path)
        assert (slide.size, slide.mpp, len(slide.levels)) == ((128, 96), MPP, 3)
        assert_no_label(slide)


def test_a_scanner_file_that_openslide_rejects_does_not_show_its_macro(tmp_path):
    path = files.leica(tmp_path, pyramid(128, 128))
    path.write_bytes(path.read_bytes().replace(b"2010/10/01", b"2099/10/01"))
    with pytest.raises(ttis.InputError, match="scanner's own format"):
        ttis.open_slide(path)


def test_only_images_are_ome_zarr(tmp_path):
    zarr.open_group(tmp_path / "b.zarr", mode="w").create_array("features", data=np.ones((9, 4)))
    image = files.ome_zarr(tmp_path, pyramid(90, 70), unit=None)
    assert [is_ome_zarr(p) for p in (image, tmp_path / "b.zarr", tmp_path / "c")] == [1, 0, 0]
    assert ttis.open_slide(image).mpp is None
