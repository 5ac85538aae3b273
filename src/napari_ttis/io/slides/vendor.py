"""Scanner vendors' formats, through OpenSlide."""

import math
import re
from functools import cached_property
from pathlib import Path

import numpy as np
import openslide
from tifffile import COMPRESSION

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.colours import as_rgb
from napari_ttis.io.slides.compressed import CompressedTiles
from napari_ttis.io.slides.levels import levels_of
from napari_ttis.io.slides.scale import microns, stated_mpp
from napari_ttis.io.slides.tiff import not_accepted, open_tiff, read_tiff


def needs_openslide(path: Path) -> bool:
    """Whether to use OpenSlide: vendors' tiles overlap or are padded, and plain ones need none."""
    if path.suffix.lower() == ".mrxs" and path.with_suffix("").is_dir():
        for part in filter(Path.is_file, path.with_suffix("").iterdir()):
            part.open("rb").close()  # OpenSlide takes a forbidden part for a missing one
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor == "aperio":
        # Only OpenSlide converts the colours of Aperio's YCbCr flavour of JPEG 2000.
        with open_tiff(path) as tiff:
            return tiff.pages.first.compression == COMPRESSION.APERIO_JP2000_YCBC
    if vendor == "leica":
        with open_tiff(path) as tiff:
            if not re.search(r"<objective>[^<]", tiff.pages.first.description):
                raise not_accepted(path, "it names no objective")  # on which OpenSlide 4.0 crashes
    if vendor is None and path.suffix.lower() == ".mrxs":
        raise InputError(
            f"{path} is only the cover of a MIRAX slide, whose pixels are in a folder beside it. "
            f"Copy the folder {path.stem}, with its Slidedat.ini, to the same place."
        )
    return vendor not in (None, "generic-tiff")


class VendorSlide(Slide):
    suits_processes = True

    def __init__(self, path: Path) -> None:
        try:
            self._slide = slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise not_accepted(path, str(error)) from error
        stated = slide.properties
        mpp = stated_mpp(*(microns(stated.get(f"openslide.mpp-{axis}")) for axis in "xy"))
        # A whole downsample is one that the file states. The others are ratios of rounded sizes.
        self._downsamples = slide.level_downsamples
        spacings = [(d, d) if d.is_integer() else (math.nan, math.nan) for d in self._downsamples]
        super().__init__(path, slide.dimensions, mpp, levels_of(slide.level_dimensions, spacings))
        x, y = (int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin = (x, y)

    def colour_profile(self) -> bytes | None:
        if self._as_tiff is not None:
            return self._as_tiff.colour_profile()
        profile = self._slide.color_profile
        return None if profile is None else profile.tobytes()

    def compressed_tiles(self, index: int) -> CompressedTiles | None:
        if self._as_tiff is None or self._as_tiff.levels != self.levels:
            return None
        return self._as_tiff.compressed_tiles(index)

    @cached_property
    def _as_tiff(self) -> Slide | None:
        """Open an Aperio file as the plain TIFF that it is. Others' tiles may overlap."""
        is_aperio = self._slide.properties.get("openslide.vendor") == "aperio"
        return read_tiff(self.path) if is_aperio else None

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        downsample = self._downsamples[index]
        corner = math.ceil(left * downsample), math.ceil(top * downsample)
        size = out.shape[1], out.shape[0]
        try:
            region = self._slide.read_region(corner, index, size)
        except openslide.OpenSlideError:
            # One bad tile spoils a handle for good, and it may have been another read's.
            fresh = openslide.OpenSlide(self.path)
            region = fresh.read_region(corner, index, size)
            self._slide = fresh
        if region.getchannel("A").getextrema() == (255, 255):
            # Pillow drops the alpha several times faster than a strided copy does.
            out[:] = np.frombuffer(region.tobytes("raw", "RGB"), np.uint8).reshape(out.shape)
        else:
            out[:] = as_rgb(np.asarray(region))
