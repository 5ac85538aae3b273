"""Save and load the .ttis file, which holds one result in HDF5, and mark it as out of date."""

import os
from contextlib import closing, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.digest import Digest, digest_of
from napari_ttis.core.records.notes import NoteKind, without
from napari_ttis.core.records.result import Result
from napari_ttis.io.files import PathLike, as_path, existing_file, writing, written_atomically
from napari_ttis.io.hdf5 import check_text, reading
from napari_ttis.io.overwriting import OverwriteError, holds_work, is_as_written, refuse_input
from napari_ttis.io.result_layout import datasets_of, digest_from, result_in
from napari_ttis.io.tissue_types import patch_types_near

FORMAT = "napari-ttis result"
FORMAT_VERSION = 5
SAVE_RESULT = "save_result"
"""The public call records what it has written under this name."""

_MOST = 1_000_000
"""A digest has at most so many values, so that a damaged size cannot exhaust the memory."""


def save_result(result: Result, path: PathLike) -> None:
    """Write a .ttis file, which replaces an earlier one only once it is whole."""
    file = as_path(path)
    refuse_input(file, result.input_files)
    datasets = datasets_of(result, file.parent)
    # In memory first: once a write to its own file has failed, HDF5 crashes the process.
    content = BytesIO()
    with writing(file), h5py.File(content, "w", libver="v110") as h5:
        h5.attrs.update(format=np.bytes_(FORMAT), format_version=FORMAT_VERSION)
        for name, array in datasets.items():
            h5.create_dataset(name, data=array, compression=1, shuffle=True, fletcher32=True)
    with written_atomically(file) as scratch:
        scratch.write_bytes(content.getbuffer())
    mark_out_of_date(file, False)


def check_replaceable(file: Path, by: Result) -> None:
    """Refuse to replace anything but a result whose exclusions and scores the new one keeps."""
    refuse_input(file, by.input_files)
    if not holds_work(file):
        return
    try:
        earlier = load_result(file)
    except InputError:
        raise OverwriteError(f"{file} exists, and is no result that this version reads.") from None
    is_same_model = earlier.model is None or earlier.model.is_same_model(by.model)
    is_rerun = earlier.slide_id == by.slide_id and is_same_model
    if not (is_rerun or is_as_written(file, SAVE_RESULT)):
        raise OverwriteError(f"{file} holds the result of another slide or model.")
    is_same_bag = earlier.bag_fingerprint == by.bag_fingerprint
    if len(earlier.excluded) and not (is_same_bag and np.array_equal(earlier.rows, by.rows)):
        raise OverwriteError(f"{file} holds a what-if, with patches that were excluded.")
    if earlier.scores and not (is_same_bag and earlier.scores.keys() <= by.scores.keys()):
        raise OverwriteError(f"{file} holds your own scores.")


def mark_out_of_date(file: Path, is_out_of_date: bool = True) -> None:
    """Put an empty file beside the result, which `load_result` turns into a note.

    So a batch can set thousands before it starts, and they outlast a kill or a full disk.
    """
    with writing(file):
        if is_out_of_date:
            _mark_of(file).touch()
        elif is_marked(file):
            _mark_of(file).unlink(missing_ok=True)


def is_marked(file: Path) -> bool:
    return os.path.exists(_mark_of(file))  # noqa: PTH110, which never raises


def _mark_of(file: Path) -> Path:
    return file.with_name(f".{file.stem}.old")


def load_result(path: PathLike) -> Result:
    """Read a .ttis file. This needs neither torch nor the inputs of the run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the file is no result, is damaged, or is from a later version.

    Examples
    --------
    >>> ttis.load_result("a.ttis").slide_id
    'a'
    """
    file = existing_file(path, "a saved result")
    return with_tissue_types(read_result(file), file)


def read_result(file: Path, *, with_thumbnail: bool = True) -> Result:
    """Read the file alone. The thumbnail takes half the time, and can be left blank."""
    with reading(file, "a TTIS result") as h5:
        check_text(h5, [h5.attrs])
        if h5.attrs.get("format") != FORMAT.encode():
            raise InputError(f"{file} is not a TTIS result. Choose a .ttis file.")
        if (version := h5.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{file} has format version {version}, but this napari-ttis reads up to "
                f"{FORMAT_VERSION}. Upgrade napari-ttis to open it."
            )
        result = result_in(h5, file, with_thumbnail=with_thumbnail)
    if is_marked(file):
        others = without(result.notes, NoteKind.OUT_OF_DATE)
        return replace(result, notes=(NoteKind.OUT_OF_DATE(), *others))
    return result


def with_tissue_types(result: Result, file: Path) -> Result:
    """Give a result the types that lie near this file now, if its patches have any there."""
    try:
        types = patch_types_near(file, result.bag_fingerprint)
    except InputError:  # the overview and the command say why, and the result is sound
        return result
    is_theirs = types is not None and len(types.unmerged) == len(result.clusters)
    return replace(result, tissue_types=types) if is_theirs else result


def load_digest(file: Path) -> Digest:
    """Read a result's digest, and not its patches, which may therefore be damaged."""
    # Through h5py's lower layer, since its objects cost more than these few bytes do.
    with (
        suppress(Exception),  # `load_result` then names the fault
        closing(h5py.h5f.open(os.fsencode(file), h5py.h5f.ACC_RDONLY)) as h5,
    ):
        h5py.h5a.open(h5, b"format_version").read(version := np.zeros((), np.int64))
        stored = _short_vector(h5, b"digest", np.uint8)
        has_mean = h5.links.exists(b"mean_embedding")
        mean = _short_vector(h5, b"mean_embedding", np.float32) if has_mean else None
        if version <= FORMAT_VERSION:
            return digest_from(stored, mean)
    return digest_of(load_result(file))


def _short_vector(h5: Any, name: bytes, dtype: type) -> Array:
    dataset = h5py.h5d.open(h5, name)
    (length,) = dataset.shape
    if length > _MOST:
        raise ValueError("it is too long")
    values: Array = np.empty(length, dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values
