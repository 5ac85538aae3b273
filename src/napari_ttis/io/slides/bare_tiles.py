"""JPEG and JPEG 2000 tiles with only the segments that a decoder needs.

Comments and application segments can hold any text. A tile that cannot be followed from its first
byte to its end is a ValueError.
"""

import re
from collections.abc import Callable

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN = 0xDA
# Baseline, extended and progressive frames, Huffman and quantisation tables, the restart interval.
_FRAMES = (0xC0, 0xC1, 0xC2)
_JPEG_SEGMENTS = {*_FRAMES, 0xC4, 0xDB, 0xDD, _SCAN}
# In a scan's data, 0xFF is otherwise followed only by 0, a restart marker or a fill byte.
_NEXT_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_TIFF_SUBSAMPLINGS = ((1, 1), (2, 1), (2, 2), (4, 1))
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"

_CODESTREAM, _TILE_PART, _DATA = b"\xff\x4f", b"\xff\x90", b"\xff\x93"
# Capabilities, sizes, coding styles, lengths, quantisation, regions, progression, packet headers.
_JPEG_2000_SEGMENTS = {*range(0x50, 0x54), 0x55, *range(0x57, 0x5A), *range(0x5C, 0x62), 0x63}


class BareJpegs:
    """Strips one level's tiles. They mostly share a header, which is then worked out only once."""

    def __init__(self, holds_ycbcr: Callable[[bytes], bool]) -> None:
        self._holds_ycbcr = holds_ycbcr
        self._header = self._bare_header = b""

    def __call__(self, tile: bytes) -> bytes:
        if not (self._header and tile.startswith(self._header)):
            segments, end = _jpeg_header(tile)
            # The segments that told the colours are gone, so one of our own tells them.
            colours = _ADOBE + bytes([self._holds_ycbcr(tile)])
            self._header, self._bare_header = tile[:end], b"".join([_START, colours, *segments])
        parts, at = [self._bare_header], len(self._header)
        while tile[at : at + 2] != _END:
            if (marker := _NEXT_MARKER.search(tile, at)) is None:
                raise ValueError("a JPEG tile has no end")
            parts.append(tile[at : marker.start()])
            segments, at = _jpeg_segments(tile, marker.start())
            parts += segments
        return b"".join([*parts, _END])


def bare_jpeg_tables(tables: bytes) -> bytes:
    return b"".join([_START, *_jpeg_header(tables)[0], _END])


def jpeg_subsampling(tile: bytes) -> tuple[int, int]:
    """Give the luma samples for each chroma sample, across and down."""
    for segment in _jpeg_header(tile)[0]:
        if segment[1] in _FRAMES:
            luma, chroma = segment[11], segment[14]
            subsampling = (luma >> 4) // (chroma >> 4), (luma & 15) // (chroma & 15)
            if subsampling in _TIFF_SUBSAMPLINGS:
                return subsampling
    raise ValueError("a JPEG tile is of a rare kind")


def bare_jpeg_2000(tile: bytes) -> bytes:
    """Give the codestream alone, without its comments or the boxes of a JP2 file."""
    at = tile.index(_CODESTREAM + b"\xff\x51") + 2
    parts = [_CODESTREAM]
    while tile[at : at + 2] != _TILE_PART:
        segment = _segment(tile, at)
        if segment[1] in _JPEG_2000_SEGMENTS:
            parts.append(segment)
        at += len(segment)
    while tile[at : at + 2] == _TILE_PART:
        data = _start_of_data(tile, at)
        length = int.from_bytes(tile[at + 6 : at + 10])
        end = at + length if length else tile.index(_END, data)  # the last need not say
        parts.append(tile[at:end])
        at = end
    if tile[at : at + 2] != _END:
        raise ValueError("a JPEG 2000 tile has no end")
    return b"".join([*parts, _END])


def is_jpeg_2000_subsampled(codestream: bytes) -> bool:
    steps_across = _segment(codestream, len(_CODESTREAM))[41::3]
    return len(set(steps_across)) > 1


def _start_of_data(tile: bytes, part: int) -> int:
    """Pass over a tile-part's header. Other headers state its length, so it cannot be cut."""
    at = part + len(_segment(tile, part))
    while tile[at : at + 2] != _DATA:
        segment = _segment(tile, at)
        if segment[1] not in _JPEG_2000_SEGMENTS:
            raise ValueError("a JPEG 2000 tile has a comment among its data")
        at += len(segment)
    return at


def _jpeg_header(tile: bytes) -> tuple[list[bytes], int]:
    if not tile.startswith(_START):
        raise ValueError("a tile is no JPEG")
    return _jpeg_segments(tile, len(_START))


def _jpeg_segments(tile: bytes, at: int) -> tuple[list[bytes], int]:
    """List the needed segments up to the next scan's data or the end, and say where that is."""
    kept = []
    while tile[at : at + 2] != _END:
        if tile[at : at + 2] == b"\xff\xff":  # a fill byte
            at += 1
            continue
        segment = _segment(tile, at)
        at += len(segment)
        if segment[1] in _JPEG_SEGMENTS:
            kept.append(segment)
        if segment[1] == _SCAN:
            break
    return kept, at


def _segment(tile: bytes, at: int) -> bytes:
    """Give a marker with its length and content, which both formats lay out alike."""
    length = int.from_bytes(tile[at + 2 : at + 4])
    if tile[at : at + 1] != b"\xff" or not 2 <= length <= len(tile) - at - 2:
        raise ValueError("a tile's header is damaged")
    return tile[at : at + 2 + length]
