"""Pictures as text for a page, and their scale bars."""

import base64
import io
import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from napari_ttis.core.arrays import Pixels
from napari_ttis.overlay.palettes import Colour
from napari_ttis.overlay.raster import packed

_LONGEST_BAR = 0.3


class PageScaleBar(NamedTuple):
    share: float
    """Of the picture's width."""
    label: str


def data_uri(pixels: Pixels) -> str:
    """Tissue as JPEG. An overlay, which has transparency, keeps its exact colours as PNG."""
    file, kind = io.BytesIO(), "png" if pixels.shape[2] == 4 else "jpeg"
    Image.fromarray(pixels).save(file, kind, **({"quality": 82} if kind == "jpeg" else {}))
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def strip_uri(colours: list[Colour]) -> str:
    """A legend's ramp. PDF viewers draw a CSS gradient in washed-out colours."""
    return data_uri(packed(np.array(colours)).view(np.uint8).reshape(1, -1, 4).repeat(8, axis=1))


def scale_bar(width: float, mpp: float | None) -> PageScaleBar | None:
    """A round length for a picture of this many level-0 pixels; none if their size is unknown."""
    if mpp is None:
        return None
    longest = _LONGEST_BAR * width * mpp
    decade = 10.0 ** math.floor(math.log10(longest))
    microns = decade * max((step for step in (2, 5) if step * decade <= longest), default=1)
    label = f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
    return PageScaleBar(microns / (width * mpp), label)
