"""What may be replaced: never an input, and unasked only what the same command wrote unchanged.

No marker inside a file can tell that somebody has since edited it. So each output's checksum is
kept in the user's own state folder, under the output's path.
"""

import errno
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from napari_ttis.core.errors import Answer, InputError, OutputError, QuestionError
from napari_ttis.io.files import as_path, check_writable, checksum_of, writing

_LOCK = ".napari-ttis-lock"


class OverwriteError(QuestionError):
    """The file holds work that may exist nowhere else."""

    def __init__(self, finding: str) -> None:
        answer = Answer("If it may be replaced", {"overwrite": True})
        super().__init__(finding, [answer])
        self.args = (finding,)


def refuse_input(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse to write over a file from which the output is made, under any of its names."""
    if not os.path.exists(path):  # noqa: PTH110, which never raises
        return
    for given in filter(None, inputs):
        with suppress(OSError):
            if path.samefile(given.expanduser()):
                raise InputError(
                    f"{path} is an input, so it is never replaced. Choose another name."
                )


@contextmanager
def replacing(
    *paths: Path, by: str, inputs: Iterable[Path | None] = (), overwrite: bool = False
) -> Iterator[None]:
    """Check that the command `by` may write all of these files, and record them once it has."""
    files, inputs = list(map(as_path, paths)), list(inputs)
    for file in files:
        refuse_input(file, inputs)
        _refuse_work(file, by, overwrite)
    yield
    for file in files:
        # Without a record, the next command merely has to ask.
        with suppress(OSError):
            _record_of(file).parent.mkdir(parents=True, exist_ok=True)
            _record_of(file).write_text(f"{by} {checksum_of(file)}")


def check_output(path: Path, *, by: str, overwrite: bool = False) -> None:
    """Refuse, ahead of long work, a file that `by` could not write. This changes nothing."""
    file = as_path(path)
    _refuse_work(file, by, overwrite)
    with writing(file):
        if file.is_dir():
            raise IsADirectoryError(errno.EISDIR, "")
        tempfile.TemporaryFile(dir=file.parent).close()


def _refuse_work(file: Path, by: str, overwrite: bool) -> None:
    if not overwrite and holds_work(file) and not is_as_written(file, by):
        raise OverwriteError(f"{file} exists, and is not as '{by}' left it.")


def holds_work(file: Path) -> bool:
    """Tell a file with content. Scripts often make an empty one to reserve its name."""
    return os.path.isfile(file) and file.stat().st_size > 0  # noqa: PTH113, which never raises


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other commands out of it. The lock ends with this process."""
    is_new = not os.path.exists(folder)  # noqa: PTH110
    lock = check_writable(folder) / _LOCK
    with ExitStack() as held:
        with writing(folder):
            try:
                held.enter_context(filelock.FileLock(lock, timeout=0))
            except filelock.Timeout:
                raise OutputError(
                    f"Another command is writing into {folder}. Wait for it, or choose another "
                    "--out. To share one run among processes, use --workers or --scheduler."
                ) from None
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()
                if is_new:
                    folder.rmdir()  # which succeeds only if nothing was written


def is_as_written(file: Path, by: str) -> bool:
    with suppress(OSError):
        return _record_of(file).read_text() == f"{by} {checksum_of(file)}"
    return False


def _record_of(file: Path) -> Path:
    name = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:32]
    return platformdirs.user_state_path("napari-ttis") / "written" / name
