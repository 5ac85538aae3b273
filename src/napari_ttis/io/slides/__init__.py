"""Opening a slide with the reader that suits it."""

from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.files import PathLike, existing_path
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.finding import find_slide
from napari_ttis.io.slides.flat import PictureSlide
from napari_ttis.io.slides.ome_zarr import is_ome_zarr, read_ome_zarr
from napari_ttis.io.slides.scale import given_mpp
from napari_ttis.io.slides.tiff import read_tiff
from napari_ttis.io.slides.vendor import VendorSlide, needs_openslide, read_dicom_folder
from napari_ttis.io.suffixes import FLAT_IMAGES, SLIDES

__all__ = ["find_slide", "is_ome_zarr", "open_slide"]


def open_slide(path: PathLike, *, mpp: float | None = None) -> Slide:
    """Open a slide lazily: pixels are decoded only when `read` asks for them.

    `mpp` gives the µm per level-0 pixel, in place of what the file states.
    """
    found = existing_path(path, "a slide")
    try:
        slide = _open(found)
    except InputError:
        raise
    except Exception as error:  # on damaged files, the decoders raise errors of every kind
        raise InputError(
            f"{found} cannot be read as a slide ({error}). It is damaged, or another kind of file. "
            f"Choose one of: {', '.join(SLIDES)}."
        ) from error
    if mpp is not None:
        slide.mpp, slide.mpp_is_given = given_mpp(mpp, found), True
    return slide


def _open(path: Path) -> Slide:
    if path.is_dir():
        return read_ome_zarr(path) if is_ome_zarr(path) else read_dicom_folder(path)
    if path.suffix.lower() in FLAT_IMAGES:
        return PictureSlide(path)
    return VendorSlide(path) if needs_openslide(path) else read_tiff(path)
