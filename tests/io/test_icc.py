import numpy as np
import pydicom
import pytest
from PIL import Image

from napari_ttis.encoding.patch_pixels import PatchRequest
from napari_ttis.encoding.tiling import Tiling, find_tissue, patches_on
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.bare_tiff import write_bare_tiff
from napari_ttis.io.slides.vendor import VendorSlide
from napari_ttis.workspace.alias import Renamed
from tests.io import slide_files
from tests.profiles import LAB, STAIN, in_srgb, profile, shows, write_stained

LEVELS = slide_files.pyramid(203, 150)
WHOLE = (0, 0, 203, 150)


def dicom(folder, icc):
    path = slide_files.dicom(folder, LEVELS)
    for file in path.iterdir():
        header, light = pydicom.dcmread(file), pydicom.Dataset()
        light.ICCProfile = icc
        header.OpticalPathSequence = [light]
        header.save_as(file)
    return open_slide(path)


def tiff(folder, icc):
    return open_slide(slide_files.generic(folder, LEVELS, iccprofile=icc, tile=(32, 32)))


def svs(folder, icc):
    return open_slide(slide_files.svs(folder, LEVELS, iccprofile=icc, tile=(32, 32)))


def by_openslide(folder, icc):
    return VendorSlide(tiff(folder, icc).path)


def png(folder, icc):
    return open_slide(slide_files.picture(folder, LEVELS, "a.png", icc_profile=icc))


def jpeg(folder, icc):
    return open_slide(slide_files.picture(folder, LEVELS, "a.jpg", icc_profile=icc))


@pytest.mark.parametrize("write", [tiff, svs, by_openslide, dicom, png, jpeg])
def test_a_slide_is_shown_through_its_profile_and_read_as_stored(tmp_path, write):
    slide = write(tmp_path, profile())
    stored = np.asarray(Image.open(slide.path)) if write is jpeg else LEVELS[0]
    assert np.abs(in_srgb(stored) - stored).mean() > 10
    for shown in (slide.read_shown(*WHOLE), slide.info.thumbnail):
        assert np.abs(shown - in_srgb(stored)).max() < 2
    np.testing.assert_array_equal(slide.read(*WHOLE), stored)


@pytest.mark.parametrize(
    "icc", [b"no profile", profile()[:200], profile(b"GRAY"), profile(b"CMYK")], ids=range(4)
)
def test_a_broken_or_foreign_profile_shows_the_stored_pixels(tmp_path, icc):
    slide = tiff(tmp_path, icc)
    assert not slide.is_colour_managed
    np.testing.assert_array_equal(slide.read_shown(*WHOLE), LEVELS[0])
    write_bare_tiff(slide, tmp_path / "copy.tiff")
    assert open_slide(tmp_path / "copy.tiff").colour_profile() is None


def test_a_box_may_overhang_or_miss_the_slide(tmp_path):
    slide = tiff(tmp_path, profile())
    for box in ((-20, -10, 260, 200, 2), (300, 0, 8, 8), (-30, -30, 8, 8)):
        assert np.abs(slide.read_shown(*box) - in_srgb(slide.read(*box))).max() < 2


@pytest.mark.parametrize("version", [2, 4])
def test_a_blinded_slide_looks_the_same_without_the_profiles_text(tmp_path, version):
    slide = tiff(tmp_path, profile(version=version))
    write_bare_tiff(slide, copy := tmp_path / "copy.tiff")
    for blinded in (open_slide(copy), Renamed(slide, "Slide 1")):
        np.testing.assert_array_equal(blinded.read_shown(*WHOLE), slide.read_shown(*WHOLE))
    assert LAB in slide.path.read_bytes()
    assert LAB[:4] not in copy.read_bytes()


def test_the_tiling_and_the_encoder_ignore_the_profile(tmp_path):
    plain = open_slide(write_stained(tmp_path / "plain.tiff", None))
    slide = open_slide(write_stained(tmp_path / "a.tiff", profile()))
    tissue = find_tissue(slide)
    np.testing.assert_array_equal(tissue.mask, find_tissue(plain).mask)
    assert shows(tissue.overview, in_srgb(STAIN))
    coords = patches_on(slide, tissue, Tiling(size=64)).coords
    request = PatchRequest(coords, 64, 64, np.asarray)
    np.testing.assert_array_equal(request.read_from(slide), request.read_from(plain))
