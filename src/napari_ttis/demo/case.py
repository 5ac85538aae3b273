"""The demo case, built on first use and then kept in the user's cache."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.io.files import check_writable, source_of, written_atomically
from napari_ttis.io.overwriting import replacing

# Raise this whenever the drawing, the features or the training change.
_VERSION = 2
_NAMES = ("synthetic-demo.tiff", "synthetic-demo.h5", "synthetic-abmil.safetensors")


@dataclass(frozen=True)
class DemoCase:
    """The demo's files, and where its tumour lies."""

    slide: Path
    embeddings: Path
    model: Path
    tumour_focus: tuple[int, int, int]
    """The level-0 centre x, y and the radius of a circle around the tumour."""

    def copied_to(self, folder: Path, *, overwrite: bool = False) -> list[Path]:
        files = {folder / file.name: file for file in (self.slide, self.embeddings, self.model)}
        with replacing(*files, by="demo", inputs=files.values(), overwrite=overwrite):
            check_writable(folder)
            for copy, file in files.items():
                with written_atomically(copy) as scratch:
                    shutil.copyfile(file, scratch)
        return list(files)


def demo_case(
    progress: Progress | None = None, *, folder: Path | None = None, with_model: bool = True
) -> DemoCase:
    """Give the synthetic case, building it first unless the cache holds all of it, intact.

    Parameters
    ----------
    progress
        Hears of each stage of a build, and cancels it by raising.
    folder
        The cache, in which the case gets a sub-folder. By default, the user's.
    with_model
        False leaves the model for a later call, so that the tissue can be shown sooner.
    """
    cache = platformdirs.user_cache_path("napari-ttis") if folder is None else folder
    home = cache.absolute() / f"demo-v{_VERSION}"
    slide, embeddings, model = files = [home / name for name in _NAMES]
    manifest = home / "manifest.json"

    def record(built: list[Path]) -> None:
        with written_atomically(manifest) as scratch:
            scratch.write_text(json.dumps({"focus": focus, "fingerprints": _fingerprints(built)}))

    if (focus := _cached_focus(manifest, files[:2])) is None:
        # Slow to import, and a cache hit needs none of it.
        from napari_ttis.demo.build import write_section

        try:
            home.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create {home} for the demo: {error.strerror}. Make that place writable."
            ) from error
        focus = write_section(slide, embeddings, progress)
        record(files[:2])
    if with_model and _cached_focus(manifest, files) is None:
        from napari_ttis.demo.build import write_model

        write_model(model, progress)
        record(files)
    return DemoCase(slide, embeddings, model, focus)


def _cached_focus(manifest: Path, files: list[Path]) -> tuple[int, int, int] | None:
    """The focus that a finished build recorded, provided its files are as it left them."""
    try:
        recorded = json.loads(manifest.read_text())
        x, y, radius = recorded["focus"]
        is_intact = recorded["fingerprints"][: len(files)] == _fingerprints(files)
        return (x, y, radius) if is_intact else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _fingerprints(files: list[Path]) -> list[str]:
    return [source_of(file).fingerprint for file in files]
