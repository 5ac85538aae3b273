"""A process that reads patches, and both ends of the pipes to it.

It is a plain subprocess, since multiprocessing would run a script again that has no `__main__`
guard, and neither it nor loky starts from a daemonic process such as a Dask worker. Each reader
has pipes of its own, so the death of either side is an end of file to the other.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache
from typing import IO

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.provenance import Source
from napari_ttis.encoding.patch_pixels import PatchRequest
from napari_ttis.io.files import source_of
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.base import Slide

_READY = b"napari-ttis reads patches\n"
_PIPE_BYTES = 2**20
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class ReaderProcess:
    """A process that answers one request at a time."""

    def __init__(self) -> None:
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            # Apart from the terminal, it leaves Ctrl+C to its parent.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert process.stdin is not None
        assert process.stdout is not None
        self._requests, self._answers = process.stdin, process.stdout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        # A site's start-up files may print lines of their own first.
        if not any(line.endswith(_READY) for line in self._answers):
            raise ChildProcessError(f"{sys.executable} ended with code {self._process.wait()}")

    def read(self, slide: Source, request: PatchRequest) -> Pixels:
        try:
            _send((slide, request), self._requests)
            answer = pickle.load(self._answers)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(
                f"A process that was reading {slide.path} died, from a lack of memory or on a "
                "damaged tile. Embed it again, to go on from where it stopped."
            ) from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        """End the process at once, which also frees a thread that waits for its answer."""
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._answers):
            with suppress(OSError):
                pipe.close()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


@lru_cache(1)
def _opened(slide: Source) -> Slide:
    opened = open_slide(slide.path)
    if source_of(slide.path).fingerprint != slide.fingerprint:
        raise InputError(f"{slide.path} changed while it was being embedded. Embed it again.")
    return opened


def _serve() -> None:
    """Answer requests until the parent closes its pipe, or dies."""
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a decoder prints must not get among the pixels
    if sys.platform == "linux":
        import fcntl

        # The parent takes the GIL once for each pipeful.
        with suppress(OSError):
            fcntl.fcntl(answers, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    answers.write(_READY)
    answers.flush()
    while requests.peek():
        slide, request = pickle.load(requests)
        try:
            answer = request.read_from(_opened(slide))
        except Exception as error:
            answer = error
        _send(answer, answers)


if __name__ == "__main__":
    _serve()
