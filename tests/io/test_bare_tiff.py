import io
from functools import partial

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from napari_ttis.core.errors import InputError
from napari_ttis.io.slides import bare_tiff, open_slide
from napari_ttis.io.slides.bare_tiff import Encoding, write_bare_tiff
from napari_ttis.io.slides.icc import bare_profile
from tests import profiles
from tests.io import slide_files
from tests.io.slide_files import JPEG, PYRAMIDS, TILE, pyramid, write_pages

NAME = b"DOE^JANE"
LEVELS = pyramid(203, 150)
PROFILE = profiles.profile()
BARE_PROFILE = bare_profile(PROFILE)
WRITERS = PYRAMIDS | {
    "SCN, with an origin": partial(slide_files.leica, origin=(64, 32)),
    "MIRAX, with an origin": partial(slide_files.mirax, origin=(64, 32)),
}
COPIED = ("TIFF, tiled", "TIFF, JPEG", "SVS, JPEG", "SVS, JPEG 2000")


def copy_of(path, **options):
    slide, target = open_slide(path, **options), path.parent / "copy.tiff"
    encoding = write_bare_tiff(slide, target)
    assert NAME not in target.read_bytes()
    return slide, open_slide(target), encoding


def whole(slide, index=0):
    return slide.read_step(index, 0, 0, *slide.levels[index][:2])


def as_openslide_reads(slide):
    with openslide.OpenSlide(slide.path) as other:
        assert (other.level_count, list(other.associated_images)) == (len(slide.levels), [])
        return np.asarray(other.read_region((0, 0), 0, slide.size))[..., :3]


def segment(marker, content=NAME):
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


def with_tiles(folder, encode, **options):
    tiles = (encode(np.ascontiguousarray(tile)) for _, tile in slide_files.tiles(LEVELS[0]))
    about = {"shape": LEVELS[0].shape, "dtype": np.uint8, "iccprofile": PROFILE, "software": NAME}
    return write_pages(folder / "a.tif", [(tiles, TILE | about | options)])


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_keeps_its_pixels_levels_scale_and_origin(tmp_path, name):
    slide, copy, encoding = copy_of(WRITERS[name](tmp_path, LEVELS))
    assert (copy.levels, copy.mpp, copy.origin) == (slide.levels, slide.mpp, slide.origin)
    assert encoding is Encoding.COPIED or name not in COPIED
    for index in range(len(slide.levels)):
        np.testing.assert_array_equal(whole(copy, index), whole(slide, index))
    np.testing.assert_array_equal(as_openslide_reads(copy), whole(slide))


@pytest.mark.parametrize("options", [{}, {"keep_rgb": True}, {"progressive": True}])
def test_jpeg_tiles_lose_every_segment_that_can_hold_text(tmp_path, options):
    def encode(tile):
        Image.fromarray(tile).save(stored := io.BytesIO(), "JPEG", comment=NAME, **options)
        return b"\xff\xd8" + segment(0xE1) + stored.getvalue()[2:-2] + segment(0xFE) + b"\xff\xd9"

    tables = b"\xff\xd8" + segment(0xFE) + b"\xff\xd9"
    path = with_tiles(tmp_path, lambda t: encode(t) + NAME, compression="jpeg", jpegtables=tables)
    slide, copy, encoding = copy_of(path, mpp=0.3)
    assert (encoding, copy.mpp, copy.colour_profile()) == (Encoding.COPIED, 0.3, BARE_PROFILE)
    np.testing.assert_array_equal(whole(copy), whole(slide))
    np.testing.assert_array_equal(as_openslide_reads(copy), whole(slide))


@pytest.mark.parametrize("colours", ["RGB", "YCbCr"])
def test_jpeg_2000_tiles_lose_their_comments(tmp_path, colours):
    def encode(tile):
        samples = np.asarray(Image.fromarray(tile).convert(colours))
        stream = imagecodecs.jpeg2k_encode(samples, codecformat="j2k", reversible=True, mct=False)
        return stream.replace(b"\xff\x90", segment(0x64, b"\0\1" + NAME) + b"\xff\x90", 1) + NAME

    compression = 33005 if colours == "RGB" else 33003
    about = {"compression": compression, "description": b"Aperio Image Library|MPP = 0.5|" + NAME}
    slide, copy, encoding = copy_of(with_tiles(tmp_path, encode, photometric="rgb", **about))
    assert (encoding, copy.mpp, copy.colour_profile()) == (Encoding.COPIED, 0.5, BARE_PROFILE)
    np.testing.assert_array_equal(whole(copy), whole(slide))
    assert np.abs(as_openslide_reads(copy).astype(int) - LEVELS[0]).max() <= 3


def test_a_tile_that_was_left_out_stays_glass_and_a_damaged_one_is_named(tmp_path):
    def encode(tile, first=b""):
        is_first = np.array_equal(tile, LEVELS[0][:32, :32])
        return first if is_first else imagecodecs.jpeg8_encode(tile)

    slide, copy, encoding = copy_of(with_tiles(tmp_path, encode, compression="jpeg"))
    assert (encoding, whole(copy)[:32, :32].min()) == (Encoding.COPIED, 255)
    np.testing.assert_array_equal(whole(copy), whole(slide))
    (other := tmp_path / "other").mkdir()
    with pytest.raises(InputError, match=r"a\.tif is damaged near x 0, y 0"):
        copy_of(with_tiles(other, partial(encode, first=NAME), compression="jpeg"))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_picture_keeps_its_exact_pixels_and_profile_but_no_text(tmp_path, name):
    (text := PngInfo()).add_text("Patient", NAME.decode())
    about = {"comment": NAME, "pnginfo": text, "icc_profile": PROFILE}
    slide, copy, encoding = copy_of(slide_files.picture(tmp_path, LEVELS, name, **about))
    assert NAME in slide.path.read_bytes()
    assert (encoding, copy.colour_profile()) == (Encoding.LOSSLESS, BARE_PROFILE)
    np.testing.assert_array_equal(whole(copy), whole(slide))


def test_a_large_slide_whose_tiles_cannot_be_copied_becomes_jpeg(tmp_path, monkeypatch):
    monkeypatch.setattr(bare_tiff, "_MOST_LOSSLESS_PIXELS", 1000)
    slide, copy, encoding = copy_of(slide_files.generic(tmp_path, LEVELS, rowsperstrip=7))
    assert (encoding, copy.levels) == (Encoding.JPEG, slide.levels)
    assert np.abs(whole(copy).astype(int) - LEVELS[0]).mean() < 5
    np.testing.assert_array_equal(as_openslide_reads(copy), whole(copy))


def test_a_label_that_passes_for_a_level_stays_behind(tmp_path):
    pages = [(level, TILE | JPEG) for level in (*LEVELS, slide_files.label_for(LEVELS))]
    slide, copy, encoding = copy_of(write_pages(tmp_path / "a.tif", pages))
    assert (len(slide.levels), encoding) == (4, Encoding.COPIED)
    with tifffile.TiffFile(copy.path) as tiff:
        assert [page.shape for page in tiff.pages] == [level.shape for level in LEVELS]


@pytest.mark.parametrize(
    "name", ["CMU-1-Small-Region.svs", "CMU-1-Small-Region_dicom", "TCGA-CR-7395-01A-01-TS1.svs"]
)
def test_scanners_own_tiles_are_copied(real_data, tmp_path, name):
    slide, box = open_slide(real_data / "slides" / name), (900, 900, 500, 500)
    path = tmp_path / "copy.tiff"
    assert write_bare_tiff(slide, path) is Encoding.COPIED
    copy, content = open_slide(path), path.read_bytes()
    assert copy.levels == slide.levels
    np.testing.assert_array_equal(copy.read_shown(*box), slide.read_shown(*box))
    np.testing.assert_array_equal(copy.read(*box), slide.read(*box))
    assert not [word for word in (b"CMU-1", b"TCGA", b"Kakadu", b"Filename") if word in content]
