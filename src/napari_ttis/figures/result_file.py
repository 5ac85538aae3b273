"""The file that holds a figure's result, which a command may name for as long as it does."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.digest import fingerprint_of
from napari_ttis.core.records.result import Result
from napari_ttis.io.files import as_path
from napari_ttis.io.hdf5 import reading
from napari_ttis.io.result_layout import identity_in
from napari_ttis.io.results import load_digest, load_result

_Stamp = tuple[int, int, int]


@dataclass(frozen=True)
class ResultFile:
    """A .ttis file, as it was when it was known to hold a certain result."""

    path: Path
    stamp: _Stamp | None
    slide: Path | None
    """Where the file says that the slide is, which may not be where it was found."""

    @property
    def is_unchanged(self) -> bool:
        """Tell whether the file has been neither replaced nor removed since."""
        return self.stamp is not None and _stamp_of(self.path) == self.stamp


def load_with_file(path: Path) -> tuple[Result, ResultFile]:
    """Load a result, and note the state of its file."""
    path = as_path(path)
    stamp = _stamp_of(path)  # before reading, so that a write in between counts as a change
    result = load_result(path)
    slide = result.slide.source.path if result.slide else None
    return result, ResultFile(path, stamp, slide)


def file_holding(result: Result, path: Path | None) -> ResultFile | None:
    """Note the state of the file that a result came from or went to, if it still holds it.

    Another program may have replaced the file while the result was open, so its digest and its
    record are checked. Its patches are not read.
    """
    if path is None:
        return None
    path = as_path(path)
    stamp = _stamp_of(path)
    with suppress(InputError):
        if load_digest(path).fingerprint != fingerprint_of(result):
            return None
        with reading(path, "a TTIS result") as h5:
            slide_id, scores, slide = identity_in(h5, path)
        if slide_id == result.slide_id and scores == set(result.scores):
            return ResultFile(path, stamp, slide)
    return None


def _stamp_of(path: Path) -> _Stamp | None:
    """Give a file's inode, size and time of writing, or None if it cannot be reached."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Saving puts a new file in place, which the inode shows even where times are coarse.
    return status.st_ino, status.st_size, status.st_mtime_ns
