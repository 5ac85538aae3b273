"""Scanner vendors' formats, through OpenSlide."""

import math
import re
from pathlib import Path

import numpy as np
import openslide
import tifffile

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.colours import as_rgb
from napari_ttis.io.slides.levels import levels_of
from napari_ttis.io.slides.scale import microns, stated_mpp


def needs_openslide(path: Path) -> bool:
    """Plain tiled TIFFs decode faster directly. Other vendors' tiles overlap, or are padded."""
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor == "aperio":
        # Only OpenSlide converts the colours of Aperio's YCbCr flavour of JPEG 2000.
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.compression == tifffile.COMPRESSION.APERIO_JP2000_YCBC
    if vendor == "leica":
        with tifffile.TiffFile(path) as tiff:
            if not re.search(r"<objective>[^<]", tiff.pages.first.description):
                raise ValueError("it names no objective")  # on which OpenSlide 4.0 crashes
    if vendor is None and path.suffix.lower() == ".mrxs":
        raise InputError(
            f"{path} is only the cover of a MIRAX slide, whose pixels are in a folder beside it. "
            f"Copy the folder {path.stem}, with its Slidedat.ini, to the same place."
        )
    if vendor is None and path.suffix.lower() == ".dcm":
        raise ValueError("it is not a DICOM whole-slide image")
    return vendor not in (None, "generic-tiff")


def read_dicom_folder(folder: Path) -> Slide:
    first = series = None
    for file in sorted(filter(Path.is_file, folder.iterdir())):
        if _is_dicom(file) and openslide.OpenSlide.detect_format(file) == "dicom":
            with openslide.OpenSlide(file) as opened:
                its_series = opened.properties.get("dicom.SeriesInstanceUID")
            if first is None:
                first, series = file, its_series
            elif its_series != series:
                raise InputError(
                    f"{folder} holds several DICOM slides, such as {first.name} and {file.name}. "
                    "Choose a file of the one that you want."
                )
    if first is None:
        raise InputError(
            f"{folder} is a folder that holds neither an OME-Zarr image nor a DICOM slide. "
            "Choose the slide's own file or folder."
        )
    return VendorSlide(folder, first)


def _is_dicom(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(132)[128:] == b"DICM"


class VendorSlide(Slide):
    def __init__(self, path: Path, file: Path | None = None) -> None:
        self._file = file or path
        self._slide = slide = openslide.OpenSlide(self._file)
        stated = slide.properties
        mpp = stated_mpp(*(microns(stated.get(f"openslide.mpp-{axis}")) for axis in "xy"))
        # OpenSlide's own downsamples are ratios of rounded sizes, and only address its levels.
        self._downsamples = slide.level_downsamples
        super().__init__(path, slide.dimensions, mpp, levels_of(list(slide.level_dimensions)))
        x, y = (int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin = (x, y)

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        downsample = self._downsamples[index]
        corner = math.ceil(left * downsample), math.ceil(top * downsample)
        size = out.shape[1], out.shape[0]
        try:
            region = self._slide.read_region(corner, index, size)
        except openslide.OpenSlideError:
            # One bad tile spoils a handle for good, and it may have been another read's.
            fresh = openslide.OpenSlide(self._file)
            region = fresh.read_region(corner, index, size)
            self._slide = fresh
        out[:] = as_rgb(np.asarray(region))
