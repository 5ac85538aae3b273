"""The colours of compressed tiles, and the ways in which DICOM lays out its frames."""

import shutil
from functools import partial
from itertools import product

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import encaps, uid

import napari_ttis as ttis
from tests.io import slide_files as files

PINK = (225, 150, 190)
TISSUE = np.full((32, 32, 3), PINK, np.uint8)
WITH_GLASS = np.concatenate([TISSUE[:16], np.full((16, 32, 3), 240, np.uint8)])
# TISSUE as YCbCr 4:2:2 with no colour transform, as Aperio stores it. imagecodecs cannot write it.
SUBSAMPLED = bytes.fromhex(
    "ff4fff51002f000000000020000000200000000000000000000000200000002000000000000000000003070101"
    "070201070201ff52000c00000001000504040001ff5c00134040484850484850484850484850484850ff640005"
    "000178ff90000a00000000002b0001ff93c7d40401dfc0f84100c7d404047f808080808080808080808080808080"
    "ffd9"
)


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def jpeg(pixels, stored, subsampling="444", bare=False):
    """A bare frame has no marker or component name that tells its colours, as Aperio's have not."""
    options = {"colorspace": "RGB", "outcolorspace": stored, "subsampling": subsampling}
    frame = bytes(imagecodecs.jpeg8_encode(pixels, level=100, **options))
    if bare:
        frame = frame[:2] + frame[4 + int.from_bytes(frame[4:6]) :]
        frame = frame.replace(b"R\x11\0G\x11\0B\x11\0", b"\0\x11\0\1\x11\0\2\x11\0")
        frame = frame.replace(b"R\0G\0B\0", b"\0\0\1\0\2\0")
    return frame


def jpeg_2000(pixels, **options):
    return bytes(imagecodecs.jpeg2k_encode(pixels, **{"codecformat": "j2k"} | options))


JPEGS = {
    "YCbCr": jpeg(TISSUE, "YCbCr"),
    "RGB": jpeg(TISSUE, "RGB"),
    "bare RGB": jpeg(TISSUE, "RGB", bare=True),
    "bare YCbCr": jpeg(WITH_GLASS, "YCbCr", bare=True),
    "bare, subsampled": jpeg(TISSUE, "YCbCr", "422", bare=True),
}
JPEG_2000S = {
    "reversible transform": jpeg_2000(TISSUE, mct=True, reversible=True),
    "irreversible transform": jpeg_2000(TISSUE, mct=True, reversible=False),
    "RGB": jpeg_2000(TISSUE, mct=False),
    "YCbCr": jpeg_2000(ycbcr(WITH_GLASS), mct=False),
    "subsampled": SUBSAMPLED,
    "JP2, RGB": jpeg_2000(TISSUE, mct=False, codecformat="jp2"),
    "JP2, sYCC": jpeg_2000(ycbcr(TISSUE), mct=False, codecformat="jp2", colorspace="SYCC"),
}
FRAMES = {
    **{f"JPEG, {name}": (uid.JPEGBaseline8Bit, frame) for name, frame in JPEGS.items()},
    **{f"JPEG 2000, {name}": (uid.JPEG2000, frame) for name, frame in JPEG_2000S.items()},
    "raw RGB": (uid.ExplicitVRLittleEndian, TISSUE.tobytes()),
    "raw YCbCr": (uid.ImplicitVRLittleEndian, ycbcr(WITH_GLASS).tobytes()),
}
if hasattr(imagecodecs, "htj2k_encode"):  # older versions only read it
    FRAMES["HTJ2K"] = uid.HTJ2K, bytes(imagecodecs.htj2k_encode(TISSUE))


def level_0(folder, pixels):
    return files.dicom(folder, [pixels], chosen="1.2.3.VOLUME0.dcm")


def rewrite(path, frames=None, syntax=uid.ExplicitVRLittleEndian, encapsulate=None, **fields):
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = syntax
    if frames:
        join = (encapsulate or encaps.encapsulate) if syntax.is_compressed else b"".join
        dataset.PixelData, dataset.NumberOfFrames = join(frames), len(frames)
    dataset.update(fields)
    dataset.save_as(path)
    return path


def tiles_of(pixels):
    return [tile for _, tile in files.tiles(pixels)]


def assert_pink(path):
    np.testing.assert_allclose(ttis.open_slide(path).read(0, 0, 32, 8), TISSUE[:8], atol=3)


@pytest.mark.parametrize("name", FRAMES)
def test_dicom_shows_the_true_colours_under_any_label(tmp_path, name):
    path, (syntax, frame) = level_0(tmp_path, TISSUE), FRAMES[name]
    for label in ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"):
        assert_pink(rewrite(path, [frame], syntax, PhotometricInterpretation=label))


@pytest.mark.parametrize(
    ("codecs", "frame"),
    [
        *(([7], f) for f in JPEGS.values()),
        *(([33003, 33005, 34712], f) for f in JPEG_2000S.values()),
    ],
    ids=[*JPEGS, *JPEG_2000S],
)
def test_tiff_shows_the_true_colours_under_any_label(tmp_path, codecs, frame):
    path = tmp_path / "a.tif"
    tifffile.imwrite(
        path, iter([frame]), shape=(32, 32, 3), dtype="u1", compression=8, **files.TILE
    )
    for codec in codecs:
        for label in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR):
            with tifffile.TiffFile(path, mode="r+b") as tiff:
                tiff.pages[0].tags["Compression"].overwrite(codec)
                tiff.pages[0].tags["PhotometricInterpretation"].overwrite(label)
            assert_pink(path)


@pytest.mark.parametrize(("label", "stored"), [("RGB", np.asarray), ("YBR_ICT", ycbcr)])
def test_the_label_decides_where_the_pixels_allow_both_whatever_the_padding(
    tmp_path, label, stored
):
    mauve = np.full((8, 8, 3), (177, 135, 162), np.uint8)
    frame = jpeg_2000(np.pad(stored(mauve), ((0, 24), (0, 24), (0, 0))), mct=False)
    path = rewrite(level_0(tmp_path, mauve), [frame], uid.JPEG2000, PhotometricInterpretation=label)
    np.testing.assert_allclose(ttis.open_slide(path).read(0, 0, 8, 8), mauve, atol=3)


PIXELS = files.pyramid(90, 60)[0]


@pytest.mark.parametrize(("has_bot", "fragments"), [(True, 1), (True, 3), (False, 1)])
def test_frames_are_found_with_and_without_their_offsets(tmp_path, has_bot, fragments):
    frames = [jpeg_2000(tile, reversible=True) for tile in tiles_of(PIXELS)]
    encapsulate = partial(encaps.encapsulate, has_bot=has_bot, fragments_per_frame=fragments)
    path = rewrite(level_0(tmp_path, PIXELS), frames, uid.JPEG2000Lossless, encapsulate)
    np.testing.assert_array_equal(ttis.open_slide(path).read(0, 0, 90, 60), PIXELS)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ttis.InputError, match="damaged"):
        ttis.open_slide(path).read(0, 0, 90, 60)


def at(x, y):
    frame, position = pydicom.Dataset(), pydicom.Dataset()
    position.ColumnPositionInTotalImagePixelMatrix = x + 1
    position.RowPositionInTotalImagePixelMatrix = y + 1
    frame.PlanePositionSlideSequence = [position]
    return frame


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_sparse_frames_lie_where_they_say(tmp_path, syntax):
    path, tiles = level_0(tmp_path, PIXELS), tiles_of(PIXELS)
    frames, expected = [tiles[5].tobytes(), tiles[1].tobytes()], np.full_like(PIXELS, 255)
    expected[32:, 64:], expected[:32, 32:64] = PIXELS[32:, 64:], PIXELS[:32, 32:64]
    rewrite(path, frames, syntax, PerFrameFunctionalGroupsSequence=[at(64, 32), at(32, 0)])
    np.testing.assert_array_equal(ttis.open_slide(path).read(0, 0, 90, 60), expected)
    rewrite(path, frames, syntax, PerFrameFunctionalGroupsSequence=[at(60, 32), at(32, 0)])
    with pytest.raises(ttis.InputError, match=r"cannot decode.*grid"):
        ttis.open_slide(path).read(0, 0, 90, 60)


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def grey(z, path="1"):
    return 100 + round(10 * z) + 60 * (path != "1")


def grid(level):
    return [(x, y) for y, x in product(range(0, 128 >> level, 32), repeat=2)]


def stack(level, heights, paths="1"):
    """List each frame's corner, height and optical path, in the order of TILED_FULL."""
    return [(corner, z, path) for path in paths for z in heights for corner in grid(level)]


def stacked(folder, levels, paths="1", is_sparse=True, **options):
    """Write two levels whose frames show their height and optical path as a grey."""
    path = files.dicom(folder, [np.zeros((side, side, 3), np.uint8) for side in (128, 64)])
    options["OpticalPathSequence"] = [item(OpticalPathIdentifier=name) for name in paths]
    for level, places in enumerate(levels):
        if is_sparse:
            places = [places[i] for i in np.random.default_rng(level).permutation(len(places))]
            groups = [at(*corner) for corner, _, _ in places]
            for group, (_, z, name) in zip(groups, places, strict=True):
                group.PlanePositionSlideSequence[0].ZOffsetInSlideCoordinateSystem = z
                group.OpticalPathIdentificationSequence = [item(OpticalPathIdentifier=name)]
            options["PerFrameFunctionalGroupsSequence"] = groups
            options["DimensionOrganizationType"] = "TILED_SPARSE"
        frames = [np.full_like(TISSUE, grey(z, name)).tobytes() for _, z, name in places]
        rewrite(path / f"1.2.3.VOLUME{level}.dcm", frames, **options)
    return ttis.open_slide(path)


def greys(slide):
    return [np.unique(slide.read(0, 0, 128, 128, step)).tolist() for step in (1, 2)]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(("is_sparse", "is_stated"), [(True, False), (True, True), (False, True)])
@pytest.mark.parametrize(
    ("heights", "paths"), [([-1.5, 0.5, 2], "1"), ([0.5], "21"), ([-2, 0.5], "12")]
)
def test_the_middle_plane_of_the_first_optical_path_is_shown(
    tmp_path, heights, paths, is_sparse, is_stated, syntax
):
    stated = {"TotalPixelMatrixFocalPlanes": len(heights)} if is_stated else {}
    levels = [stack(level, heights, paths) for level in (0, 1)]
    slide = stacked(tmp_path, levels, paths, is_sparse, syntax=syntax, **stated)
    assert greys(slide) == [[grey(0.5, paths[0])]] * 2


@pytest.mark.parametrize(("coarse", "shown"), [([0], 0), ([2, 3], 3), ([-1, 0, 1], 1)])
def test_the_plane_is_one_that_every_level_has(tmp_path, coarse, shown):
    slide = stacked(tmp_path, [stack(0, range(5)), stack(1, coarse)])
    assert greys(slide) == [[grey(shown)]] * 2


def test_a_gap_in_a_plane_is_not_filled_from_another(tmp_path):
    fine = stack(0, range(3))
    fine.remove(((32, 0), 1, "1"))
    assert greys(stacked(tmp_path, [fine, stack(1, range(3))])) == [[grey(1), 255], [grey(1)]]


@pytest.mark.parametrize("heights", [[0], [-3, 0, 3]])
def test_a_plane_that_follows_the_tissue_is_shown_whole(tmp_path, heights):
    fine = [((x, y), z + x / 320, path) for (x, y), z, path in stack(0, heights)]
    assert greys(stacked(tmp_path, [fine, stack(1, heights)])) == [[100, 101, 102, 103], [100]]


def test_a_level_in_several_files_is_joined_and_a_copy_is_ignored(tmp_path):
    path, frames = level_0(tmp_path, PIXELS), [tile.tobytes() for tile in tiles_of(PIXELS)]
    second = shutil.copy(path, path.with_name("0.dcm"))
    whole = {"ConcatenationUID": "1.9", "InConcatenationTotalNumber": 2}
    rewrite(path, frames[:4], InConcatenationNumber=1, **whole)
    rewrite(second, frames[4:], InConcatenationNumber=2, SOPInstanceUID="1.8", **whole)
    shutil.copy(path, path.with_name("copy"))
    np.testing.assert_array_equal(ttis.open_slide(path.parent).read(0, 0, 90, 60), PIXELS)
    second.unlink()
    with pytest.raises(ttis.InputError, match="some are missing"):
        ttis.open_slide(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frames": [b"ab"], "syntax": uid.JPEGLSLossless}, "transfer syntax JPEG-LS Lossless"),
        ({"PhotometricInterpretation": "MONOCHROME2"}, "8-bit MONOCHROME2"),
        ({"BitsAllocated": 16}, "16-bit RGB"),
        ({"PlanarConfiguration": 1}, "planar"),
        ({"TotalPixelMatrixFocalPlanes": 3}, "3 focal planes"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "OVERVIEW"]}, "only label, overview"),
    ],
)
def test_unsupported_dicom_is_refused_as_what_it_is(tmp_path, change, message):
    with pytest.raises(ttis.InputError, match=message) as caught:
        ttis.open_slide(rewrite(level_0(tmp_path, TISSUE), **change))
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("length", [140, 170, 330, 450])
def test_a_coarser_level_does_not_stand_in_for_a_cut_one(tmp_path, length):
    path = files.dicom(tmp_path, files.pyramid(64, 64), chosen="1.2.3.VOLUME0.dcm")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ttis.InputError, match=r"VOLUME0\.dcm.*truncated"):
        ttis.open_slide(path.parent)


def test_other_dicom_objects_are_named_or_passed_over(tmp_path):
    path = level_0(tmp_path, TISSUE)
    dataset = pydicom.dcmread(path)
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = uid.CTImageStorage
    dataset.save_as(path.with_name("ct.dcm"))
    with pytest.raises(ttis.InputError, match=r"ct\.dcm is not a .* but CT Image Storage"):
        ttis.open_slide(path.with_name("ct.dcm"))
    assert_pink(path.parent)
    rewrite(shutil.copy(path, path.with_name("deeper.dcm")), SOPInstanceUID="1.8")
    with pytest.raises(ttis.InputError, match="several images of one level"):
        ttis.open_slide(path)
