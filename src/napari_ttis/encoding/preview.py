"""A picture of a slide's tissue mask and patches."""

import numpy as np
import shapely
from PIL import Image, ImageDraw
from scipy import ndimage

from napari_ttis.core.arrays import Pixels
from napari_ttis.encoding.regions import Area
from napari_ttis.encoding.tiling import Patches, Tissue
from napari_ttis.palettes import ANNOTATION

MASK_EDGE = (0, 170, 90)
_LEAST_GRID_STEP = 12


def preview(tissue: Tissue, patches: Patches | None, side: int = 1200) -> Pixels:
    """The overview with the mask's edge in green, and all that no patch covers greyed out."""
    height, width = tissue.mask.shape
    scale = side / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    pixels = np.array(Image.fromarray(tissue.overview).resize(size, Image.Resampling.BILINEAR))
    covered, grid = np.zeros((2, *pixels.shape[:2]), bool)
    if patches is not None:
        step = patches.footprint * scale / tissue.downsample
        across, down = (((np.arange(count) + 0.5) / step).astype(int) for count in size)
        kept = np.zeros((down[-1] + 2, across[-1] + 2), bool)
        columns, rows = (patches.coords // patches.footprint).T
        kept[rows.clip(max=down[-1] + 1), columns.clip(max=across[-1] + 1)] = True
        covered = kept[np.ix_(down, across)]
        if step >= _LEAST_GRID_STEP:
            grid = ndimage.binary_dilation(covered) & (
                (np.diff(down, prepend=-1) > 0)[:, None] | (np.diff(across, prepend=-1) > 0)
            )
    pixels[~covered] = pixels[~covered] * 0.55 + 25
    pixels[grid] = pixels[grid] * 0.4
    mask = np.asarray(Image.fromarray(tissue.mask).resize(size, Image.Resampling.NEAREST))
    pixels[mask & ~ndimage.binary_erosion(mask, iterations=2, border_value=1)] = MASK_EDGE
    if patches is not None and patches.area is not None:
        return _outlined(pixels, patches.area, scale / tissue.downsample)
    return pixels


def _outlined(pixels: Pixels, area: Area, scale: float) -> Pixels:
    picture = Image.fromarray(pixels)
    pen = ImageDraw.Draw(picture)
    for ring in shapely.get_rings(shapely.get_parts(area.geometry)):
        pen.line((shapely.get_coordinates(ring) * scale).ravel().tolist(), ANNOTATION, width=2)
    return np.array(picture)
