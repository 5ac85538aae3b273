"""Aperio, OME and generic TIFF: which of a file's images make up the scan."""

import math
import re
import threading
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_ttis.core.errors import InputError
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.slides.base import Slide, is_label_name
from napari_ttis.io.slides.levels import Size, is_reduction, levels_of
from napari_ttis.io.slides.scale import microns, mpp_of_resolution, stated_mpp
from napari_ttis.io.slides.tiff_level import TiffLevel
from napari_ttis.io.slides.tiled import TiledSlide, chosen_planes

OWN_DESCRIPTION = "napari-ttis slide"
"""Marks the TIFFs of a blinded pack, whose descriptions state their origin and scale."""

_OWN_ORIGIN = re.compile(rf"{OWN_DESCRIPTION}\|Origin = (-?\d+),(-?\d+)")
_APERIO_LABEL = re.compile(r"Aperio[^|]*\n(label|macro)\b", re.IGNORECASE)
_NOT_THE_SCAN = tifffile.FILETYPE.MASK | tifffile.FILETYPE.MACRO


def open_tiff(path: Path) -> tifffile.TiffFile:
    tiff = tifffile.TiffFile(path)
    if tiff.pages:  # tifffile tells the format from the first description
        tiff.pages.first.description = _description(tiff.pages.first)
    return tiff


def not_accepted(path: Path, reason: str) -> InputError:
    what = Format.CZI if format_of(path) is Format.CZI else "in a scanner's own format"
    return InputError(
        f"{path} is {what}, but OpenSlide does not accept it ({reason}). "
        "If the copy is whole, export it as an RGB pyramidal TIFF."
    )


def read_tiff(path: Path) -> Slide:
    with ExitStack() as on_failure:
        tiff = on_failure.enter_context(open_tiff(path))
        # Their first images are of the label, and their tiles may overlap.
        if tiff.is_scn or tiff.is_bif or tiff.is_ndpi or tiff.is_philips:
            raise not_accepted(path, "its version or description is not one that it knows")
        images, lock = _pyramid(path, tiff), threading.Lock()
        stored = [TiffLevel(path, _planes(path, tiff, image), lock) for image in images]
        spacings = [(_resolution_mpp(tiff, image.keyframe) or math.nan,) * 2 for image in images]
        levels = levels_of([level.size for level in stored], spacings, stored[0].segment)
        slide = TiledSlide(path, _mpp(tiff, images[0].keyframe), stored, levels)
        if origin := _OWN_ORIGIN.match(images[0].keyframe.description):
            slide.origin = int(origin[1]), int(origin[2])
        weakref.finalize(slide, on_failure.pop_all().close)
    return slide


def _pyramid(path: Path, tiff: tifffile.TiffFile) -> list[Any]:
    """The largest image and its reductions, but no label or macro, which can name a patient."""
    if tiff.is_svs:
        # tifffile names Aperio's pages by their position, which anonymisers change.
        series = [tifffile.TiffPageSeries([page]) for page in tiff.pages]
    else:
        series = [each for each in tiff.series if not is_label_name(each.name)]
    if series and series[0].kind == "ome":
        series = [max(series, key=_area)]  # the others are images of something else
    images = [level for each in series for level in each.levels if not _is_label(level.keyframe)]
    if not images:
        raise InputError(
            f"{path} holds no scan: it is truncated, or has only label and macro images. "
            "Copy or export it again."
        )
    images.sort(key=_area, reverse=True)
    pyramid, scan = images[:1], images[0].keyframe
    for image in images[1:]:
        page = image.keyframe
        if not (page.is_tiled or page.is_subifd or (page.is_reduced and not scan.is_tiled)):
            continue
        size, finer = _size(image), _size(pyramid[-1])
        may_be_padded = page.is_reduced and size != finer and _is_in_whole_tiles(page)
        if page.dtype == scan.dtype and (is_reduction(size, finer) or may_be_padded):
            pyramid.append(image)
        elif page.is_reduced and size != finer:
            break  # skipping a level would renumber the ones that follow
    return pyramid


def _size(image: Any) -> Size:
    return image.keyframe.imagewidth, image.keyframe.imagelength


def _area(image: Any) -> int:
    return math.prod(_size(image))


def _is_in_whole_tiles(page: Any) -> bool:
    return (
        page.is_tiled
        and page.imagewidth % page.tilewidth == page.imagelength % page.tilelength == 0
    )


def _description(page: Any) -> str:
    """A page's description, even one in a local code page, which tifffile drops."""
    text = page.tags.valueof("ImageDescription")
    return text.decode(errors="replace") if isinstance(text, bytes) else page.description


def _is_label(page: Any) -> bool:
    return bool(
        page.subfiletype & _NOT_THE_SCAN
        or _APERIO_LABEL.match(_description(page))
        or is_label_name(page.description)
        or is_label_name(page.tags.valueof("PageName"))
    )


def _planes(path: Path, tiff: tifffile.TiffFile, image: Any) -> list[Any]:
    pages = list(image.pages)
    if len(pages) > 1:
        lengths = {a: n for a, n in zip(image.axes, image.shape, strict=True) if a not in "YXS"}
        chosen = tuple(chosen_planes(path, lengths).values())
        indices = np.arange(len(pages)).reshape(*lengths.values())[chosen]
        pages = [pages[index] for index in np.ravel(indices)]
    if any(page is None or page.parent is not tiff for page in pages):
        raise InputError(
            f"{path} lacks some of its planes: it is truncated, or one of several files. "
            "Export the slide as one OME-TIFF."
        )
    return pages


def _mpp(tiff: tifffile.TiffFile, page: Any) -> float | None:
    is_described = tiff.is_svs or page.description.startswith(OWN_DESCRIPTION)
    if is_described and (stated := re.search(r"\|\s*MPP\s*=([^|]*)", _description(page))):
        return stated_mpp(microns(stated[1]))
    if tiff.ome_metadata:
        for pixels in ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels"):
            size = pixels.get("SizeX"), pixels.get("SizeY")
            if size == (str(page.imagewidth), str(page.imagelength)):
                if "PhysicalSizeX" not in pixels.attrib:
                    break
                keys = ("PhysicalSizeX", "PhysicalSizeY")
                return stated_mpp(
                    *(microns(pixels.get(k), pixels.get(f"{k}Unit", "µm")) for k in keys)
                )
    return _resolution_mpp(tiff, page)


def _resolution_mpp(tiff: tifffile.TiffFile, page: Any) -> float | None:
    unit = (tiff.imagej_metadata or {}).get("unit") or getattr(page.resolutionunit, "name", None)
    return mpp_of_resolution(page.resolution, unit) if "XResolution" in page.tags else None
