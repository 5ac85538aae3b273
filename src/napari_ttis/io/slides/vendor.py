"""Scanner vendors' formats, through OpenSlide."""

import math
from pathlib import Path

import openslide
import tifffile

from napari_ttis.core.arrays import Pixels
from napari_ttis.io.slides.base import Level, Slide
from napari_ttis.io.slides.flat import over_white


def needs_openslide(path: Path) -> bool:
    """Plain tiled TIFFs decode faster directly. Other vendors' tiles overlap, or are padded."""
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor == "aperio":
        # Only OpenSlide converts the colours of Aperio's YCbCr flavour of JPEG 2000.
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.compression == tifffile.COMPRESSION.APERIO_JP2000_YCBC
    return vendor not in (None, "generic-tiff")


class VendorSlide(Slide):
    def __init__(self, path: Path) -> None:
        self._slide = slide = openslide.OpenSlide(path)
        mpp = slide.properties.get(openslide.PROPERTY_NAME_MPP_X)
        levels = [
            Level(*size, downsample, downsample)
            for size, downsample in zip(
                slide.level_dimensions, slide.level_downsamples, strict=True
            )
        ]
        super().__init__(path, slide.dimensions, float(mpp) if mpp else None, levels)

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        downsample = self.levels[index].downsample_x
        corner = math.ceil(left * downsample), math.ceil(top * downsample)
        out[:] = over_white(self._slide.read_region(corner, index, (out.shape[1], out.shape[0])))
