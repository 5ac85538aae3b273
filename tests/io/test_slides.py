import io

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import napari_ttis as ttis
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.io.slides.vendor import VendorSlide
from tests.files import write_marked_slide
from tests.io import slide_files

PIXELS = np.random.default_rng(0).integers(0, 256, (301, 423, 3), np.uint8)
LAYOUTS = {
    "tiled.tif": {"tile": (64, 48), "compression": "zlib"},
    "strips.TIFF": {"rowsperstrip": 37, "compression": "lzw"},
    "plain.ome.tif": {},
}


@pytest.fixture(scope="module", params=[*LAYOUTS, "flat.png", "through OpenSlide"])
def slide(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("病理 é") / request.param
    if path.suffix == ".png":
        Image.fromarray(PIXELS).save(path)
    elif request.param in LAYOUTS:
        tifffile.imwrite(path, PIXELS, **LAYOUTS[request.param])
    else:
        tifffile.imwrite(path, PIXELS, **LAYOUTS["tiled.tif"])
        return VendorSlide(path)
    return ttis.open_slide(path)


@given(
    x=st.integers(-100, 500),
    y=st.integers(-100, 400),
    columns=st.integers(1, 90),
    rows=st.integers(1, 90),
    downsample=st.sampled_from([1, 2, 3]),
)
def test_a_box_is_the_mean_of_its_pixels_and_white_outside(slide, x, y, columns, rows, downsample):
    padded = np.pad(PIXELS, ((500, 500), (500, 500), (0, 0)), constant_values=255)
    box = padded[500 + y :, 500 + x :][: rows * downsample, : columns * downsample]
    expected = box.reshape(rows, downsample, columns, downsample, 3).mean(axis=(1, 3))
    pixels = slide.read(x, y, columns * downsample, rows * downsample, downsample)
    assert (slide.size, slide.mpp, pixels.dtype) == ((423, 301), None, np.uint8)
    np.testing.assert_allclose(pixels, expected, atol=0 if downsample == 1 else 1)


@pytest.mark.parametrize("downsample", [1, 2.5, 4, 8, 16, 64, 128])
def test_a_far_mark_stays_in_place_at_every_downsample(tmp_path, downsample):
    path = write_marked_slide(tmp_path / "a.tif", (20_031, 15_039), [(19_001, 14_003)], 512)
    darkness = 255.0 - ttis.open_slide(path).read(18_500, 13_500, 1280, 1280, downsample)[..., 1]
    rows, columns = np.indices(darkness.shape) + 0.5
    centre = [np.average(axis, weights=darkness) * downsample for axis in (columns, rows)]
    assert centre == pytest.approx([501 + 256, 503 + 256], abs=0.1 * downsample)


@pytest.mark.parametrize(
    ("name", "options", "mpp"),
    [
        ("a.tif", {"resolution": (40_000, 40_000), "resolutionunit": "centimeter"}, 0.25),
        ("a.tif", {"resolution": (50_800, 50_800), "resolutionunit": "inch"}, 0.5),
        ("a.tif", {"resolution": (300, 300), "resolutionunit": "inch"}, None),
        ("a.tif", {"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ("a.tif", {"resolution": (96, 96), "resolutionunit": "centimeter"}, None),
        ("a.tif", {"resolution": (40_000, 40_000), "resolutionunit": "none"}, None),
        ("a.tif", {"resolution": (40_000, 20_000), "resolutionunit": "centimeter"}, None),
        ("a.tif", {"resolution": (4, 4), "imagej": True, "metadata": {"unit": "micron"}}, 0.25),
        ("a.svs", {"description": "Aperio Image Library|AppMag = 20", "metadata": None}, None),
        ("a.ome.tif", {"metadata": {"PhysicalSizeX": 1, "PhysicalSizeXUnit": "pixel"}}, None),
        (
            "a.svs",
            {"description": "Aperio Image Library|AppMag = 20|MPP = 0,4990", "metadata": None},
            0.499,
        ),
        ("a.ome.tif", {"metadata": {"PhysicalSizeX": 230, "PhysicalSizeXUnit": "nm"}}, 0.23),
    ],
)
def test_scale_comes_from_the_file(tmp_path, name, options, mpp):
    tifffile.imwrite(tmp_path / name, PIXELS, tile=(64, 64), **options)
    assert ttis.open_slide(tmp_path / name).mpp == pytest.approx(mpp)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize(("dpi", "mpp"), [(72, None), (96, None), (50_800, 0.5)])
def test_a_pictures_default_resolution_is_no_scale(tmp_path, name, dpi, mpp):
    Image.fromarray(PIXELS).save(tmp_path / name, dpi=(dpi, dpi))
    assert ttis.open_slide(tmp_path / name).mpp == pytest.approx(mpp)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_pillows_limit_neither_binds_a_slide_nor_is_changed(tmp_path, name, monkeypatch):
    Image.fromarray(np.full((600, 500, 3), 128, np.uint8)).save(tmp_path / name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)
    with pytest.raises(Image.DecompressionBombError):
        Image.open(tmp_path / name)
    assert (ttis.open_slide(tmp_path / name).read(400, 500, 100, 100) == 128).all()
    assert Image.MAX_IMAGE_PIXELS == 100_000


def test_a_given_scale_is_checked_and_replaces_the_files(case):
    stated, given = ttis.open_slide(case.slide).info, ttis.open_slide(case.slide, mpp=32).info
    assert [(info.mpp, info.mpp_is_given) for info in (stated, given)] == [(0.5, False), (32, True)]
    for mpp in (0, -0.5, np.nan, np.inf, 250, "0.5", True):
        with pytest.raises(ttis.InputError, match=f"scale given for {case.slide.name}"):
            ttis.open_slide(case.slide, mpp=mpp)


def test_real_dicom_ome_and_jpeg_files_open(real_data):
    folder = real_data / "slides"
    # The DICOM copy holds the SVS's tiles compressed a second time, as JPEG of quality 90.
    original = ttis.open_slide(folder / "CMU-1-Small-Region.svs").read(960, 1200, 240, 240)
    Image.fromarray(original).save(copy := io.BytesIO(), "JPEG", quality=90)
    dicom = folder / "CMU-1-Small-Region_dicom"
    for path in (dicom, *dicom.iterdir()):
        slide = ttis.open_slide(path)
        assert (slide.size, slide.mpp) == ((2220, 2967), 0.499)
        np.testing.assert_allclose(slide.read(960, 1200, 240, 240), Image.open(copy), atol=1)
    for path, read in [
        (folder / "OS-1-detail.ome.tif", tifffile.imread),
        (folder / "C3L-03262-22_orig_1.jpg", Image.open),
    ]:
        slide = ttis.open_slide(path)
        np.testing.assert_array_equal(slide.read(0, 0, *slide.size), read(path))


def test_slides_are_found_by_their_whole_name(tmp_path):
    for name in ("a.1.SVS", "a.2.svs", "b.svs", "b.tiff", "a.1.h5"):
        (tmp_path / name).touch()
    assert SlideIndex(tmp_path).find("a.1").name == "a.1.SVS"
    assert SlideIndex(tmp_path).find("a") is None
    with pytest.raises(ttis.InputError, match=r"both b\.svs and b\.tiff"):
        SlideIndex(tmp_path).find("b")


def test_slides_are_found_in_sub_folders(tmp_path):
    for name in (
        "x/y/b.ndpi",
        "masks/b.jpg",
        "x/c.svs",
        "z/c.svs",
        "x/d.ome.tif",
        "b.zarr/.zgroup",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "x/loop").symlink_to(tmp_path / "x")
    assert SlideIndex(tmp_path).find("b").resolve() == tmp_path / "x/y/b.ndpi"
    assert (
        SlideIndex(tmp_path).find("d.ome")
        == SlideIndex(tmp_path).find("d")
        == tmp_path / "x/d.ome.tif"
    )
    with pytest.raises(ttis.InputError, match=r"both x.c\.svs and z.c\.svs"):
        SlideIndex(tmp_path).find("c")


@pytest.mark.parametrize("write", [slide_files.dicom, slide_files.mirax, slide_files.ome_zarr])
def test_slides_that_are_or_have_folders_are_found(tmp_path, write):
    path = write(tmp_path, slide_files.pyramid(64, 64))
    assert SlideIndex(tmp_path).find("a") == path


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("pancreas.tiff", 0.526),
        ("C3L-01663-21.tiff", None),
        ("CMU-1-Small-Region.svs", 0.499),
        ("TCGA-CR-7395-01A-01-TS1.svs", None),
        ("test3-TRITC 2 (560).ndpi", 0.228),
    ],
)
def test_real_slides_equal_openslide(real_data, name, mpp):
    path = real_data / "slides" / name
    slide, peer = ttis.open_slide(path), openslide.OpenSlide(path)
    assert (slide.size, slide.mpp) == (peer.dimensions, pytest.approx(mpp, abs=1e-3))
    x, y = slide.size[0] // 2, slide.size[1] // 2
    expected = np.asarray(peer.read_region((x, y), 0, (600, 500)).convert("RGB"))
    np.testing.assert_allclose(slide.read(x, y, 600, 500), expected, atol=2)
