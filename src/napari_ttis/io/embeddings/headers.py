"""What NumPy files say about their arrays, before any numbers are read."""

import zipfile
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def npy_header(file: IO[bytes]) -> Header:
    major, _ = npy.read_magic(file)
    shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
    return Header(shape, dtype)


def npz_headers(archive: zipfile.ZipFile) -> dict[str, Header]:
    headers = {}
    for name in archive.namelist():
        if name.endswith(".npy"):
            with archive.open(name) as member:
                headers[name.removesuffix(".npy")] = npy_header(member)
    return headers
