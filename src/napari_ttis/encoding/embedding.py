"""Embed a slide's patches into a file, with reading and inference side by side."""

import hashlib
import os
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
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
from napari_ttis.io.slides.base import GLASS, Slide

if TYPE_CHECKING:
    from napari_ttis.encoding.encoder import Encoder

_BATCHES_AHEAD = 3
_MOST_READERS = 8
_MOST_BATCH_PIXELS = 64 * 512**2
# Raise it whenever the same slide, patches and encoder come to give other features.
_RECIPE_VERSION = "2:"


class ExistingFileError(InputError):
    pass


@dataclass(eq=False)
class Embedder:
    """Embed slides. It loads its encoder on first use, so it is cheap to send to a worker."""

    choice: Choice
    device: str = "auto"
    _encoder: "Encoder | None" = None
    _fault: str | None = None

    @property
    def has_failed(self) -> bool:
        return self._fault is not None

    @cached_property
    def identity(self) -> str:
        """Return the choice's identity, cached so that local weights are read only once."""
        return self.choice.identity()

    def loaded(self, progress: Progress) -> "Encoder":
        if self._fault is not None:
            raise InputError(self._fault)
        if self._encoder is None:
            download = "" if self.choice.weights else "; the first time, it is downloaded"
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
        """Write `path`, going on from where an earlier call stopped, and count the rows added."""
        recipe = self._recipe(slide, patches)
        if path.exists() and not overwrite:
            if recipe_in(path) != recipe:
                raise ExistingFileError(
                    f"{path} exists, and was made from another slide, tiling or encoder, or by an "
                    "earlier version, or is damaged. Choose another folder, or replace it "
                    "(--overwrite)."
                )
            return 0
        encoder = self.loaded(progress)
        width = encoder.width_for(_patch(encoder, slide, patches, 0))
        key = _hashed(recipe, encoder.fingerprint)
        with unfinished_rows(path, key, len(patches), width) as rows:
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
        slide_fingerprint = source_of(slide.path).fingerprint
        return _RECIPE_VERSION + _hashed(slide_fingerprint, self.identity, *geometry)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    if minutes < 90:
        return f"{minutes} min"
    return f"{minutes // 60} h {minutes % 60} min"


def _hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _patch(encoder: "Encoder", slide: Slide, patches: Patches, row: int) -> Pixels:
    (x, y), side = patches.coords[row].tolist(), patches.footprint
    step = side / patches.size
    pixels = slide.read(x, y, side, side, step)
    # Beyond the slide's edge, OpenSlide gives TRIDENT and CLAM black, where we show glass.
    across, down = (
        np.diff((start / step + np.arange(patches.size + 1)).clip(0, end / step))
        for start, end in zip((x, y), slide.size, strict=True)
    )
    if not np.allclose([across, down], 1):
        beyond = 1 - np.outer(down, across)[..., None]
        pixels = (pixels - GLASS * beyond).round().clip(0).astype(np.uint8)
    return encoder.resized(pixels)


def _batches(encoder: "Encoder", slide: Slide, patches: Patches, first: int) -> Generator[Pixels]:
    """Read batches of patches ahead in threads, holding only a few at a time."""
    # On the CPU, one reader keeps up, and more would only disturb torch's threads.
    threads = 1 if encoder.device.type == "cpu" else min(_MOST_READERS, os.cpu_count() or 1)
    size, total = min(encoder.batch_size, _MOST_BATCH_PIXELS // patches.size**2), len(patches)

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
