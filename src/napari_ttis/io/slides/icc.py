"""ICC colour profiles: turning a scanner's colours into sRGB, and copying one without its text."""

import struct
from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

from napari_ttis.core.arrays import Pixels

_HEADER_BYTES = 128
_TAG_ENTRY = struct.Struct(">4sII")
_COLOUR_TAGS = (
    *(b"rXYZ", b"gXYZ", b"bXYZ", b"rTRC", b"gTRC", b"bTRC", b"wtpt", b"bkpt", b"chad"),
    *(b"A2B0", b"A2B1", b"A2B2", b"D2B0", b"D2B1", b"D2B2"),
)
# The version, class and colour spaces; the signature; the intent and illuminant.
_COLOUR_FIELDS = (slice(8, 24), slice(36, 40), slice(64, 80))
_BARE_NAME = "Scanner"
_PROBE_LEVELS = np.arange(0, 256, 15, dtype=np.uint8)


@lru_cache(4)  # a cohort's slides share their scanner's profile
def transform_to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """Build a profile's transform. Give None if it is broken, is not for RGB, or is sRGB itself."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            "RGB",
            "RGB",
            ImageCms.Intent.PERCEPTUAL,  # which reproduces Aperio ImageScope's colours
            ImageCms.Flags.NOCACHE,  # so that threads can share it
        )
    except (ImageCms.PyCMSError, OSError, ValueError):
        return None
    colours = np.stack(np.meshgrid(*[_PROBE_LEVELS] * 3), axis=-1).reshape(1, -1, 3)
    change = np.abs(apply_transform(transform, colours).astype(int) - colours).max()
    return transform if change > 1 else None  # copies of sRGB differ by their rounding


def apply_transform(transform: ImageCms.ImageCmsTransform, pixels: Pixels) -> Pixels:
    return np.asarray(transform.apply(Image.fromarray(pixels)))


def bare_profile(profile: bytes | None) -> bytes | None:
    """Copy only a profile's colours, since its text and dates can tell the lab or the scanner.

    A profile that changes nothing on the screen is left out.
    """
    if profile is None or transform_to_srgb(profile) is None:
        return None
    tags = _naming_tags(version=profile[8])
    count = int.from_bytes(profile[_HEADER_BYTES : _HEADER_BYTES + 4])
    table = profile[_HEADER_BYTES + 4 :][: count * _TAG_ENTRY.size]
    for name, start, length in _TAG_ENTRY.iter_unpack(table):
        if name in _COLOUR_TAGS:
            tags.setdefault(name, profile[start : start + length])

    first = _HEADER_BYTES + 4 + len(tags) * _TAG_ENTRY.size
    entries, body = b"", b""
    starts: dict[bytes, int] = {}
    for name, data in tags.items():
        if data not in starts:  # the intents often share one table of several megabytes
            starts[data] = first + len(body)
            body += data + bytes(-len(data) % 4)
        entries += _TAG_ENTRY.pack(name, starts[data], len(data))
    header = bytearray(_HEADER_BYTES)
    header[:4] = (first + len(body)).to_bytes(4)
    for field in _COLOUR_FIELDS:
        header[field] = profile[field]
    return bytes(header) + len(tags).to_bytes(4) + entries + body


def _naming_tags(version: int) -> dict[bytes, bytes]:
    """Give the description and copyright that a profile must have, in its version's encoding."""
    if version >= 4:
        text = _BARE_NAME.encode("utf-16-be")
        tag = struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(text), 28) + text
        return {b"desc": tag, b"cprt": tag}
    text = _BARE_NAME.encode() + b"\0"
    untranslated = bytes(78)
    return {
        b"desc": struct.pack(">4s4xI", b"desc", len(text)) + text + untranslated,
        b"cprt": struct.pack(">4s4x", b"text") + text,
    }
