"""Opening a slide with the reader that suits it."""

from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.files import PathLike, existing_file, existing_folder
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.flat import read_flat_image
from napari_ttis.io.slides.ome_zarr import is_ome_zarr as is_ome_zarr
from napari_ttis.io.slides.tiff import TiffSlide
from napari_ttis.io.slides.vendor import VendorSlide, needs_openslide
from napari_ttis.io.suffixes import FLAT_IMAGES, SLIDES, id_of


def open_slide(path: PathLike, *, mpp: float | None = None) -> Slide:
    """Open a slide lazily: pixels are decoded only when `read` asks for them.

    `mpp` gives the µm per level-0 pixel, in place of what the file states.
    """
    slide = _open(path)
    if mpp is not None:
        slide.mpp, slide.mpp_is_given = mpp, True
    return slide


def _open(path: PathLike) -> Slide:
    file = existing_file(path, "a slide")
    try:
        if file.suffix.lower() in FLAT_IMAGES:
            return read_flat_image(file)
        return VendorSlide(file) if needs_openslide(file) else TiffSlide(file)
    except InputError:
        raise
    except Exception as error:  # on damaged files, the decoders raise errors of every kind
        raise InputError(
            f"{file} cannot be read as a slide ({error}). It is damaged, or another kind of file. "
            f"Choose one of: {', '.join(SLIDES)}."
        ) from error


def find_slide(folder: Path, slide_id: str) -> Path | None:
    """The slide of this name in `folder`. Two candidates are an error, not a guess."""
    found = sorted(
        path
        for path in existing_folder(folder, "slides").iterdir()
        if path.suffix.lower() in SLIDES and id_of(path) == slide_id
    )
    if len(found) > 1:
        names = " and ".join(path.name for path in found)
        raise InputError(f"{folder} holds both {names}. Keep only the slide that was tiled there.")
    return found[0] if found else None
