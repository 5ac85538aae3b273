"""A synthetic ICC profile, and what it must give, worked out without a colour engine."""

import struct

import numpy as np
import tifffile

LAB = b"St Elsewhere, scanner 1234"
STAIN, GLASS = (190, 90, 150), (244, 244, 244)
_GAMMA = 1.5
# The colorants of sRGB, adapted to D50, as columns.
_SRGB = np.array([[0.4360, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7139]])
# Each of the scanner's primaries is this mixture of sRGB's.
_MIXTURE = np.array([[0.7, 0.3, 0.0], [0.0, 0.8, 0.2], [0.1, 0.0, 0.9]])


def profile(space=b"RGB ", version=2):
    """Build a scanner's profile of a matrix and a gamma, which names its lab in several places."""

    def xyz(values):
        return struct.pack(">4s4x3i", b"XYZ ", *(round(65536 * value) for value in values))

    tags = dict.fromkeys((b"cprt", b"targ", b"DevD"), b"text\x00\x00\x00\x00" + LAB + b"\x00")
    tags[b"wtpt"] = white = xyz([0.9642, 1, 0.8249])
    for letter, colorant in zip((b"r", b"g", b"b"), (_SRGB @ _MIXTURE).T, strict=True):
        tags[letter + b"XYZ"] = xyz(colorant)
        tags[letter + b"TRC"] = struct.pack(">4s4xIH", b"curv", 1, round(256 * _GAMMA))
    first, table, body = 132 + 12 * len(tags), b"", b""
    for name, data in tags.items():
        table += struct.pack(">4sII", name, first + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    header = struct.pack(
        ">I4xB3x4s4s4s12x4s", first + len(body), version, b"scnr", space, b"XYZ ", b"acsp"
    )
    header = (header.ljust(68, b"\0") + white[8:] + LAB[:4]).ljust(128, b"\0")
    return header + struct.pack(">I", len(tags)) + table + body


def in_srgb(stored):
    linear = (np.asarray(stored) / 255) ** _GAMMA @ _MIXTURE.T
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def write_stained(path, icc):
    """Write 512 px of glass, with one stain from 64 to 448."""
    pixels = np.full((512, 512, 3), GLASS, np.uint8)
    pixels[64:448, 64:448] = STAIN
    scale = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
    tifffile.imwrite(path, pixels, tile=(256, 256), metadata=None, iccprofile=icc, **scale)
    return path


def shows(pixels, colour):
    """Tell whether a good part of a picture has this colour."""
    return (np.abs(np.asarray(pixels)[..., :3] - np.array(colour)).max(axis=-1) <= 2).mean() > 0.1
