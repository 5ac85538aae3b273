"""Embed a slide's patches into a file, with reading and inference side by side."""

import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from napari_ttis import __version__
from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.feature_files import recipe_in, unfinished_rows, write_trident
from napari_ttis.encoding.patch_pixels import PatchRequest
from napari_ttis.encoding.readers import Readers
from napari_ttis.encoding.tiling import Patches
from napari_ttis.io.files import source_of
from napari_ttis.io.slides.base import Slide

if TYPE_CHECKING:
    from napari_ttis.encoding.encoder import Encoder

_SAMPLED_PATCHES = 16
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
    workers: int = 1
    """How many embedders share this machine's cores."""
    keeps_readers: bool = False
    """Whether the readers' processes wait for the next slide, until `close`."""
    readers: Readers | None = None
    """By default, they are chosen for the device."""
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
                    f"{path} exists, and was made from another slide, tiling or encoder, or in "
                    "other regions, or by an earlier version, or is damaged. Choose another "
                    "folder, or replace it (--overwrite)."
                )
            return 0
        encoder = self.loaded(progress)
        resize = encoder.network.preprocessing.resize
        wanted = PatchRequest(patches.coords, patches.footprint, patches.size, resize)
        width = encoder.width_for(replace(wanted, coords=patches.coords[:1]).read_from(slide))
        size = min(encoder.batch_size, _MOST_BATCH_PIXELS // patches.size**2)
        if encoder.untried:
            spread = patches.coords[:: math.ceil(len(patches) / min(size, _SAMPLED_PATCHES))]
            encoder.choose_precision(replace(wanted, coords=spread).read_from(slide))
        key = _hashed(recipe, encoder.fingerprint)
        with unfinished_rows(path, key, len(patches), width) as rows:
            first = done = rows.intact()
            began, total = time.monotonic(), len(patches)
            stage = f"Embedding in {encoder.precision} on {encoder.device_description}"
            progress(stage, done / total)
            unread = replace(wanted, coords=patches.coords[first:])
            with self._batches(encoder, slide, unread, size) as batches:
                for features in encoder.embed_each(batches):
                    rows.write(done, features)
                    done += len(features)
                    left = (time.monotonic() - began) / (done - first) * (total - done)
                    progress(f"{done:,} of {total:,} patches, {duration(left)} left", done / total)
            about = {
                "encoder": self.choice.model,
                "weights": self.choice.weights.name if self.choice.weights else self.choice.repo,
                "weights_fingerprint": encoder.fingerprint,
                "recipe": recipe,
                "software": f"napari-ttis {__version__}",
                "note": "\n".join(patches.notes) or None,
            }
            write_trident(path, slide, patches, rows, about)
        return total - first

    def close(self) -> None:
        """End the readers' processes."""
        if self.readers is not None:
            self.readers.close()

    @contextmanager
    def _batches(
        self, encoder: "Encoder", slide: Slide, wanted: PatchRequest, size: int
    ) -> Iterator[Iterator[Pixels]]:
        if self.readers is None:
            from joblib import cpu_count  # it knows the limits of a container or a cluster's job

            cores = max(1, cpu_count() // self.workers)
            self.readers = Readers.for_device(encoder.device.type, cores)
        try:
            with closing(self.readers.batches(slide, wanted, size)) as batches:
                yield batches
        finally:
            if not self.keeps_readers:
                self.close()

    def _recipe(self, slide: Slide, patches: Patches) -> str:
        geometry = [
            patches.footprint,
            patches.size,
            hashlib.sha256(patches.coords.tobytes()).digest(),
        ]
        if patches.area is not None:
            geometry.append(patches.area.labels)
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
