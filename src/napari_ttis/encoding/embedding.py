"""Embedding a slide's patches into a file, with reading and inference side by side."""

import hashlib
import os
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis import __version__
from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.feature_files import recipe_in, unfinished_rows, write_trident
from napari_ttis.encoding.tiling import Patches
from napari_ttis.io.files import source_of
from napari_ttis.io.slides.base import Slide

if TYPE_CHECKING:
    from napari_ttis.encoding.encoder import Encoder

_BATCHES_AHEAD = 3
_MOST_READERS = 8


class ExistingFileError(InputError):
    pass


@dataclass(eq=False)
class Embedder:
    """Loads its encoder on first use, so it is cheap to make, and to send to a worker."""

    choice: Choice
    device: str = "auto"
    _encoder: "Encoder | None" = None
    _fault: str | None = None

    @property
    def has_failed(self) -> bool:
        return self._fault is not None

    def loaded(self, progress: Progress) -> "Encoder":
        if self._fault is not None:
            raise InputError(self._fault)
        if self._encoder is None:
            download = "; the first time, it is downloaded" * (self.choice.weights is None)
            progress(f"Loading {self.choice.title}{download}", 0)
            from napari_ttis.encoding.encoder import Encoder  # imports torch

            try:
                self._encoder = Encoder(self.choice, self.device)
            except InputError as error:
                self._fault = str(error)
                raise
        return self._encoder

    def embed(
        self,
        slide: Slide,
        patches: Patches,
        path: Path,
        progress: Progress = lambda *_: None,
        *,
        overwrite: bool = False,
    ) -> int:
        """Write `path`, going on from wherever an earlier call stopped. Gives the rows added."""
        recipe = self._recipe(slide, patches)
        if path.exists() and not overwrite:
            if recipe_in(path) == recipe:
                return 0
            raise ExistingFileError(
                f"{path} exists, and was made from another slide, tiling or encoder, or is "
                "damaged. Choose another folder, or replace it (--overwrite)."
            )
        encoder = self.loaded(progress)
        width = encoder.embed(np.stack([_patch(encoder, slide, patches, 0)])).shape[1]
        with unfinished_rows(path, _hashed(recipe, encoder.fingerprint), width) as rows:
            first = done = rows.intact()
            began, total = time.monotonic(), len(patches)
            progress(f"Embedding on {encoder.device_description}", done / total)
            with closing(_batches(encoder, slide, patches, first)) as batches:
                for batch in batches:
                    rows.write(done, encoder.embed(batch))
                    done += len(batch)
                    left = (time.monotonic() - began) / (done - first) * (total - done)
                    progress(f"{done:,} of {total:,} patches, {duration(left)} left", done / total)
            about = {
                "encoder": self.choice.model,
                "weights": self.choice.weights.name if self.choice.weights else self.choice.repo,
                "weights_fingerprint": encoder.fingerprint,
                "recipe": recipe,
                "software": f"napari-ttis {__version__}",
                "note": patches.warning,
            }
            write_trident(path, slide, patches, rows, about)
        return total - first

    def _recipe(self, slide: Slide, patches: Patches) -> str:
        geometry = (
            patches.footprint,
            patches.size,
            hashlib.sha256(patches.coords.tobytes()).digest(),
        )
        return _hashed(source_of(slide.path).fingerprint, self.choice.identity(), *geometry)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def _hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _patch(encoder: "Encoder", slide: Slide, patches: Patches, row: int) -> Pixels:
    (x, y), side = patches.coords[row].tolist(), patches.footprint
    return encoder.resized(slide.read(x, y, side, side, side / patches.size))


def _batches(encoder: "Encoder", slide: Slide, patches: Patches, first: int) -> Generator[Pixels]:
    """Only a few batches are ever held, however large the slide."""
    # On the CPU, one reader keeps up, and more would only disturb torch's threads.
    threads = 1 if encoder.device.type == "cpu" else min(_MOST_READERS, os.cpu_count() or 1)
    size, total = encoder.batch_size, len(patches)

    def read(start: int) -> Pixels:
        rows = range(start, min(start + size, total))
        return np.stack([_patch(encoder, slide, patches, row) for row in rows])

    pool = ThreadPoolExecutor(threads, "read-patches")
    submitted = (pool.submit(read, start) for start in range(first, total, size))
    try:
        ahead: deque[Future[Pixels]] = deque(islice(submitted, threads + _BATCHES_AHEAD))
        while ahead:
            ahead.extend(islice(submitted, 1))
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
