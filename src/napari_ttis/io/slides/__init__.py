"""Opening a slide with the reader that suits it."""

from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.core.suffixes import SLIDES
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.files import PathLike, existing_path
from napari_ttis.io.kinds import is_ome_zarr
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.flat import PictureSlide
from napari_ttis.io.slides.ome_zarr import read_ome_zarr
from napari_ttis.io.slides.scale import given_mpp
from napari_ttis.io.slides.tiff import read_tiff
from napari_ttis.io.slides.vendor import VendorSlide, needs_openslide

_FORMATS = (Format.TIFF, Format.DICOM, Format.PNG, Format.JPEG)
_ADVICE = f"Choose, or convert it to, one of: {', '.join(SLIDES)}."


def open_slide(path: PathLike, *, mpp: float | None = None) -> Slide:
    """Open a whole-slide image. Pixels are decoded only when `read` asks for them.

    Parameters
    ----------
    path : str or Path
        A slide's file, or the folder of a DICOM or OME-Zarr slide. See docs/inputs.md.
    mpp : float, optional
        The µm per level-0 pixel, in place of what the file states.

    Returns
    -------
    Slide
        With `size` (width, height) at level 0, `mpp` or None, and `read`.

    Raises
    ------
    InputError
        If the file is missing, damaged or in a format that is not supported.

    Examples
    --------
    >>> slide = ttis.open_slide("a.tiff")
    >>> overview = slide.read(0, 0, *slide.size, downsample=64)
    """
    found = existing_path(path, "a slide")
    with naming_faults(found, "a slide", _FORMATS, _ADVICE):
        slide = _open(found)
    if mpp is not None:
        slide.mpp, slide.mpp_is_given = given_mpp(mpp, f"for {found.name}"), True
    return slide


def _open(path: Path) -> Slide:
    if path.is_dir():
        return read_ome_zarr(path) if is_ome_zarr(path) else _read_dicom(path)
    found, suffix = format_of(path), path.suffix.lower()
    if found is Format.DICOM and suffix not in (".tif", ".tiff"):  # a file can be both
        return _read_dicom(path)
    if suffix == ".dcm":
        raise InputError(f"{path} is not a DICOM whole-slide image: it has no DICOM header.")
    if suffix == ".vsi":  # a TIFF, but of the overview and label alone
        raise InputError(f"{path} is an Olympus VSI slide, which is not supported. {_ADVICE}")
    if found in (Format.PNG, Format.JPEG) and suffix != ".mrxs":
        return PictureSlide(path)
    return VendorSlide(path) if needs_openslide(path) else read_tiff(path)


def _read_dicom(path: Path) -> Slide:
    from napari_ttis.io.slides.dicom import read_dicom  # pydicom is slow to import

    return read_dicom(path)
