"""DICOM whole-slide images: the files of one series, each a level or a part of one."""

import math
import mmap
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pydicom import encaps, filereader, uid
from tifffile import COMPRESSION

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.kinds import is_named_as_dicom
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.colours import Codec, FrameDecoder
from napari_ttis.io.slides.compressed import CompressedTiles
from napari_ttis.io.slides.dicom_planes import Corner, Place, frames_of_one_plane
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
_IN_A_TIFF = {"jpeg": COMPRESSION.JPEG, "jpeg 2000": COMPRESSION.APERIO_JP2000_RGB}
_COLOURS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_PER_FRAME_GROUPS = 0x52009230
# pydicom takes a minute over a large level's per-frame groups, so these are found by their tags.
_COLUMN_AND_ROW = re.compile(
    rb"\x48\0\x1e\x02(?:SL\x04\0|\x04\0\0\0)(.{4})\x48\0\x1f\x02(?:SL\x04\0|\x04\0\0\0)(.{4})",
    re.DOTALL,
)
_Z_OFFSET = re.compile(rb"\x40\0\x4a\x07(?:DS(.)\0|(.)\0\0\0)", re.DOTALL)
_OPTICAL_PATH = re.compile(rb"\x48\0\x06\x01(?:SH(.)\0|(.)\0\0\0)", re.DOTALL)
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
    stored = _Pyramid(list(parts.values())).levels()
    for finer, level in pairwise(stored):
        if finer.size == level.size and not finer.spacing[0] < level.spacing[0]:
            raise InputError(
                f"{path} holds several images of one level, such as focal planes, but one is "
                f"expected. Keep only {finer.file.name} or {level.file.name}."
            )
    levels = levels_of([s.size for s in stored], [s.spacing for s in stored], stored[0].tile)
    return TiledSlide(path, stated_mpp(*stored[0].spacing), stored, levels)


def files_of_series(path: Path) -> list[Path]:
    """List a slide's own files, from its folder or from any one of them."""
    return [instance.file for instance in _series(path)]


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


class _Pyramid:
    """The levels show the same plane: the middle focal plane of the first optical path."""

    def __init__(self, levels: list[list[_Instance]]) -> None:
        self._levels = [sorted(parts, key=_part_number) for parts in sorted(levels, key=_rank)]
        self._path = next(iter(_optical_paths(self._levels[0][0].header)), None)

    def levels(self) -> list["_DicomLevel"]:
        return [
            _DicomLevel(parts, partial(self._shown, index))
            for index, parts in enumerate(self._levels)
        ]

    def _shown(self, index: int) -> dict[Corner, int]:
        return self._sparse[index] or _full_plane(self._levels[index], self._path)

    @cached_property
    def _sparse(self) -> list[dict[Corner, int]]:
        places = [[place for part in parts for place in _places(part)] for parts in self._levels]
        return frames_of_one_plane(places, self._path)


class _DicomLevel:
    dtype = np.dtype(np.uint8)

    def __init__(self, parts: list[_Instance], shown: Callable[[], dict[Corner, int]]) -> None:
        """`shown` gives the index of the frame at each corner."""
        self._parts, self._shown = parts, shown
        self.file, header, _ = parts[0]
        self.size = _size(header)
        self.tile = header.Columns, header.Rows
        self.spacing = _spacing(header)
        self._codec = _codec(self.file, header)
        numbers = list(map(_part_number, parts))
        count = header.get("InConcatenationTotalNumber") or len(parts)
        if numbers != list(range(1, count + 1)):
            raise InputError(
                f"{self.file} is one of several files of a level, and some are missing. "
                "Copy all of the slide's files into one folder."
            )
        frames, planes = sum(map(_frame_count, parts)), _focal_planes(header)
        is_full = header.get("DimensionOrganizationType") == "TILED_FULL"
        if is_full and planes > 1 and frames < planes * math.prod(_grid(header)):
            raise InputError(
                f"{self.file} states {planes} focal planes, but has too few frames for them. "
                f"{_CONVERT}"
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

    def colour_profile(self) -> bytes | None:
        paths = self._parts[0].header.get("OpticalPathSequence")
        return paths[0].get("ICCProfile") if paths else None

    def compressed_tiles(self) -> CompressedTiles | None:
        if self._codec == "none":
            return None
        return CompressedTiles(
            _IN_A_TIFF[self._codec], self.tile, self._read, self._decode.is_ycbcr
        )

    def _read(self, x: int, y: int) -> bytes:
        if (frame := self._frames.get((x, y))) is None:
            return b""
        with frame.file.open("rb") as opened:
            opened.seek(frame.start)
            data = opened.read(frame.end - frame.start)
        return data if self._codec == "none" else b"".join(encaps.generate_fragments(BytesIO(data)))

    @cached_property
    def _frames(self) -> dict[Corner, _Frame]:
        """The frames by their corners, listed on the first read so that opening stays quick."""
        frames: list[_Frame] = []
        for part in self._parts:
            with part.file.open("rb") as opened:
                length = _skip_to_pixels(part, opened)
                frames += self._frames_in(part, opened, length)
        shown, (wide, tall) = self._shown(), self.tile
        if any(x % wide or y % tall for x, y in shown):
            raise NotImplementedError("its frames overlap, or do not lie on a grid")
        return {corner: frames[index] for corner, index in shown.items()}

    def _frames_in(self, part: _Instance, opened: BinaryIO, length: int) -> list[_Frame]:
        """Locate a file's frames. `opened` stands at the pixel data, of this `length`."""
        count, end = _frame_count(part), part.file.stat().st_size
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


def _rank(parts: list[_Instance]) -> tuple[int, tuple[float, float]]:
    """Order levels from the finest. Padded levels can have the same size."""
    header = parts[0].header
    return -math.prod(_size(header)), _spacing(header)


def _part_number(part: _Instance) -> int:
    return part.header.get("InConcatenationNumber", 1)


def _frame_count(part: _Instance) -> int:
    return int(part.header.get("NumberOfFrames") or 1)


def _size(header: Any) -> tuple[int, int]:
    return header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows


def _grid(header: Any) -> tuple[int, int]:
    """Count the tiles across a level, and down it."""
    width, height = _size(header)
    return math.ceil(width / header.Columns), math.ceil(height / header.Rows)


def _focal_planes(header: Any) -> int:
    return header.get("TotalPixelMatrixFocalPlanes") or 1


def _optical_paths(header: Any) -> list[str]:
    return [path.get("OpticalPathIdentifier") for path in header.get("OpticalPathSequence") or ()]


def _full_plane(parts: list[_Instance], path: str | None) -> dict[Corner, int]:
    """Index frames that state no places. They run by row, by focal plane, then by optical path."""
    header, frames = parts[0].header, sum(map(_frame_count, parts))
    (across, down), planes, paths = _grid(header), _focal_planes(header), _optical_paths(header)
    earlier_paths = paths.index(path) if path in paths else 0
    first = (earlier_paths * planes + planes // 2) * across * down
    if frames < (count := first + across * down):
        raise ValueError(f"it has {frames:,} of its {count:,} frames")
    return {
        (i % across * header.Columns, i // across * header.Rows): first + i
        for i in range(across * down)
    }


def _spacing(header: Any) -> tuple[float, float]:
    """A pixel's width and height in µm, or NaN. DICOM lists the height first."""
    try:
        down, across = (
            header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        )
    except (AttributeError, IndexError, TypeError, ValueError):
        return math.nan, math.nan
    return microns(across, "mm"), microns(down, "mm")


def _skip_to_pixels(part: _Instance, opened: BinaryIO) -> int:
    """Move to the pixel data, and give their length."""
    with mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (pixels := _find_pixels(part, data)) is None:
            raise ValueError("it has no pixel data")
        opened.seek(pixels.end())
        return int.from_bytes(pixels[1], "little")


def _find_pixels(part: _Instance, data: mmap.mmap) -> re.Match[bytes] | None:
    is_implicit = part.header.file_meta.TransferSyntaxUID.is_implicit_VR
    return _PIXEL_DATA["implicit" if is_implicit else "explicit"].search(data, part.header_end)


def _places(part: _Instance) -> list[Place]:
    """Read where each frame lies. Frames that fill their level in order need not say."""
    with (
        part.file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        # A cut file fails the reads of its own level, and no others.
        if (pixels := _find_pixels(part, data)) is None:
            return []
        groups = data[part.header_end : pixels.start()]
    stated = _COLUMN_AND_ROW.findall(groups)
    corners = [(_integer(column) - 1, _integer(row) - 1) for column, row in stated]
    if corners and len(corners) != _frame_count(part):
        raise ValueError(f"it places {len(corners):,} of its {_frame_count(part):,} frames")
    heights = [float(z or 0) for z in _frame_texts(_Z_OFFSET, groups, len(corners))]
    return list(map(Place, corners, heights, _frame_texts(_OPTICAL_PATH, groups, len(corners))))


def _frame_texts(element: re.Pattern[bytes], groups: bytes, count: int) -> list[str]:
    """Read an element of each of `count` frames. The texts are empty unless all frames have it."""
    texts = []
    for found in element.finditer(groups):
        length = ord(found[1] or found[2])
        texts.append(groups[found.end() : found.end() + length].decode("latin-1").strip(" \0"))
    return texts if len(texts) == count else [""] * count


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
    return _CODECS[syntax]
