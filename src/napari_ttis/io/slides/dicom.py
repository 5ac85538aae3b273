"""DICOM whole-slide images: the files of one series, each a level or a part of one."""

import math
import mmap
import re
from collections import defaultdict
from functools import cached_property
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pydicom import encaps, filereader, uid

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.kinds import is_named_as_dicom
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.colours import Codec, FrameDecoder
from napari_ttis.io.slides.levels import levels_of
from napari_ttis.io.slides.scale import microns, stated_mpp
from napari_ttis.io.slides.tiled import TiledSlide

_CODECS: dict[str, Codec] = {
    uid.ImplicitVRLittleEndian: "none",
    uid.ExplicitVRLittleEndian: "none",
    uid.JPEGBaseline8Bit: "jpeg",
    uid.JPEGExtended12Bit: "jpeg",
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg 2000"),
}
_COLOURS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_PER_FRAME_GROUPS = 0x52009230
# pydicom takes a minute over a large level's per-frame groups, so these are found by their tags.
_COLUMN_AND_ROW = re.compile(
    rb"\x48\0\x1e\x02(?:SL\x04\0|\x04\0\0\0)(.{4})\x48\0\x1f\x02(?:SL\x04\0|\x04\0\0\0)(.{4})",
    re.DOTALL,
)
_PIXEL_DATA = {
    "explicit": re.compile(rb"\xe0\x7f\x10\0O[BW]\0\0(.{4})", re.DOTALL),
    "implicit": re.compile(rb"\xe0\x7f\x10\0(.{4})", re.DOTALL),
}
_CONVERT = "Export the slide as an RGB pyramidal TIFF."


class _Instance(NamedTuple):
    file: Path
    header: Any
    header_end: int


def read_dicom(path: Path) -> Slide:
    """Open a slide from its folder, or from any one of its files."""
    parts: dict[str, list[_Instance]] = defaultdict(list)
    for instance in _series(path):
        header = instance.header
        if header.ImageType[2] == "VOLUME":  # and not a label, an overview or a thumbnail
            parts[header.get("ConcatenationUID") or header.SOPInstanceUID].append(instance)
    if not parts:
        raise InputError(
            f"{path} holds no scan, only label, overview or thumbnail images. "
            "Copy all of the slide's files into one folder."
        )
    # Padded levels can have the same size.
    stored = sorted(map(_DicomLevel, parts.values()), key=lambda s: (-math.prod(s.size), s.spacing))
    for finer, level in pairwise(stored):
        if finer.size == level.size and not finer.spacing[0] < level.spacing[0]:
            raise InputError(
                f"{path} holds several images of one level, such as focal planes, but one is "
                f"expected. Keep only {finer.file.name} or {level.file.name}."
            )
    levels = levels_of([s.size for s in stored], [s.spacing for s in stored], stored[0].tile)
    return TiledSlide(path, stated_mpp(*stored[0].spacing), stored, levels)


def _series(path: Path) -> list[_Instance]:
    """The slide's images, each once, though a file may have been copied under another name."""
    chosen = _instance(path) if path.is_file() else None
    if chosen and (kind := _kind(chosen.header)) != uid.VLWholeSlideMicroscopyImageStorage:
        raise InputError(
            f"{path} is not a DICOM whole-slide image, but {getattr(kind, 'name', 'unnamed')}. "
            "Choose a file of the slide itself."
        )
    by_series: dict[str, dict[str, _Instance]] = defaultdict(dict)
    files = sorted((path.parent if chosen else path).iterdir())
    for instance in map(_instance, filter(_is_dicom, files)):
        if _kind(header := instance.header) == uid.VLWholeSlideMicroscopyImageStorage:
            by_series[header.SeriesInstanceUID][header.SOPInstanceUID] = instance
    if chosen:
        return list(by_series[chosen.header.SeriesInstanceUID].values())
    found = [list(instances.values()) for instances in by_series.values()]
    if len(found) > 1:
        raise InputError(
            f"{path} holds several DICOM slides, such as {found[0][0].file.name} and "
            f"{found[1][0].file.name}. Choose a file of the one that you want."
        )
    if not found:
        raise InputError(
            f"{path} is a folder that holds neither an OME-Zarr image nor a DICOM whole-slide "
            "image. Choose the slide's own file or folder."
        )
    return found[0]


def _is_dicom(file: Path) -> bool:
    try:
        return file.is_file() and format_of(file) is Format.DICOM
    except PermissionError:
        if is_named_as_dicom(file):
            raise
        return False


def _instance(file: Path) -> _Instance:
    """Read a file's header. A cut file is an error, lest a coarser level pass for level 0."""
    with naming_faults(file, "DICOM", [Format.DICOM]), file.open("rb") as opened:
        header = filereader.read_partial(opened, lambda tag, *_: tag >= _PER_FRAME_GROUPS)
        is_slide = _kind(header) == uid.VLWholeSlideMicroscopyImageStorage
        if not header or (is_slide and opened.tell() >= file.stat().st_size):
            raise ValueError("it ends before its pixels")
        return _Instance(file, header, opened.tell())


def _kind(header: Any) -> Any:
    return header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")


class _Frame(NamedTuple):
    file: Path
    start: int
    end: int


class _DicomLevel:
    dtype = np.dtype(np.uint8)

    def __init__(self, parts: list[_Instance]) -> None:
        self._parts = sorted(parts, key=lambda part: part.header.get("InConcatenationNumber", 1))
        self.file, header, _ = self._parts[0]
        self.size = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
        self.tile = header.Columns, header.Rows
        self.spacing = _spacing(header)
        self._codec = _codec(self.file, header)
        numbers = [part.header.get("InConcatenationNumber", 1) for part in self._parts]
        count = header.get("InConcatenationTotalNumber") or len(parts)
        if numbers != list(range(1, count + 1)):
            raise InputError(
                f"{self.file} is one of several files of a level, and some are missing. "
                "Copy all of the slide's files into one folder."
            )
        is_ycbcr = header.PhotometricInterpretation != "RGB"
        self._decode = FrameDecoder(self._codec, is_ycbcr, self.size, self.tile, self._read)

    def decode(self, x: int, y: int) -> Array | None:
        if (x, y) not in self._frames:
            return None
        pixels = self._decode(self._read(x, y))
        if pixels.shape != (*self.tile[::-1], 3):
            raise ValueError(f"a frame has the shape {pixels.shape}")
        return pixels

    def _read(self, x: int, y: int) -> bytes:
        frame = self._frames[x, y]
        with frame.file.open("rb") as opened:
            opened.seek(frame.start)
            data = opened.read(frame.end - frame.start)
        return data if self._codec == "none" else b"".join(encaps.generate_fragments(BytesIO(data)))

    @cached_property
    def _frames(self) -> dict[tuple[int, int], _Frame]:
        """The frames by their corners, listed on the first read so that opening stays quick."""
        frames: list[_Frame] = []
        corners: list[tuple[int, int]] = []
        for part in self._parts:
            with part.file.open("rb") as opened:
                own_corners, length = _skip_to_pixels(part, opened)
                frames += self._frames_in(part, opened, length)
            corners += own_corners
        (width, height), (wide, tall) = self.size, self.tile
        if any(x % wide or y % tall for x, y in corners):
            raise NotImplementedError("its frames overlap, or do not lie on a grid")
        if not corners:
            across = math.ceil(width / wide)
            if len(frames) < (count := across * math.ceil(height / tall)):
                raise ValueError(f"it has {len(frames):,} of its {count:,} frames")
            # Further frames are those of other optical paths.
            frames = frames[:count]
            corners = [(i % across * wide, i // across * tall) for i in range(count)]
        return dict(zip(corners, frames, strict=True))

    def _frames_in(self, part: _Instance, opened: BinaryIO, length: int) -> list[_Frame]:
        """Locate a file's frames. `opened` stands at the pixel data, of this `length`."""
        count, end = int(part.header.get("NumberOfFrames") or 1), part.file.stat().st_size
        if self._codec == "none":
            size = 3 * math.prod(self.tile)
            if length < count * size:
                raise NotImplementedError("its uncompressed frames are subsampled")
            first = opened.tell()
            starts, end = list(range(first, end, size)[:count]), first + count * size
        elif offsets := encaps.parse_basic_offsets(opened):
            starts = [opened.tell() + offset for offset in offsets]
        else:
            starts = encaps.parse_fragments(opened)[1][: 1 if count == 1 else None]
        if len(starts) > count:
            raise NotImplementedError("its frames are in fragments, with no table of offsets")
        if len(starts) < count:
            raise ValueError(f"it has {len(starts):,} of its {count:,} frames")
        return [_Frame(part.file, *span) for span in pairwise([*starts, end])]


def _spacing(header: Any) -> tuple[float, float]:
    """A pixel's width and height in µm, or NaN. DICOM lists the height first."""
    try:
        down, across = (
            header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        )
    except (AttributeError, IndexError, TypeError, ValueError):
        return math.nan, math.nan
    return microns(across, "mm"), microns(down, "mm")


def _skip_to_pixels(part: _Instance, opened: BinaryIO) -> tuple[list[tuple[int, int]], int]:
    """Gives the frames' corners, unless they fill the level row by row, and the pixels' length."""
    is_implicit = part.header.file_meta.TransferSyntaxUID.is_implicit_VR
    with mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pixels = _PIXEL_DATA["implicit" if is_implicit else "explicit"].search(
            data, part.header_end
        )
        if pixels is None:
            raise ValueError("it has no pixel data")
        opened.seek(pixels.end())
        stated = _COLUMN_AND_ROW.findall(data, part.header_end, pixels.start())
        corners = [(_integer(column) - 1, _integer(row) - 1) for column, row in stated]
        return corners, int.from_bytes(pixels[1], "little")


def _integer(stored: bytes) -> int:
    return int.from_bytes(stored, "little", signed=True)


def _codec(file: Path, header: Any) -> Codec:
    """The frames' codec. Valid DICOM that cannot be shown is refused by name."""
    syntax, colours = header.file_meta.TransferSyntaxUID, header.PhotometricInterpretation
    if syntax not in _CODECS:
        raise InputError(
            f"{file} has the transfer syntax {syntax.name}, but only uncompressed, JPEG and "
            f"JPEG 2000 frames are supported. {_CONVERT}"
        )
    is_planar = _CODECS[syntax] == "none" and header.get("PlanarConfiguration")
    if colours not in _COLOURS or header.BitsAllocated != 8 or is_planar:
        raise InputError(
            f"{file} holds {'planar ' if is_planar else ''}{header.BitsAllocated}-bit {colours} "
            f"pixels, but only interleaved 8-bit colour is supported in DICOM. {_CONVERT}"
        )
    if (planes := header.get("TotalPixelMatrixFocalPlanes") or 1) > 1:
        raise InputError(f"{file} holds {planes} focal planes, but one is expected. {_CONVERT}")
    return _CODECS[syntax]
