"""Store a drawn section as a scanner would: a pyramid of JPEG tiles."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile

from napari_ttis.core.progress import report
from napari_ttis.demo.geometry import Array

_PIXELS_PER_CM = 10_000


def write_pyramid(pixels: Array, target: Path | BinaryIO, *, levels: int) -> None:
    """Write RGB pixels of 1 µm, and each further level at half the size of the last."""
    with tifffile.TiffWriter(target) as tiff:
        for level in range(levels):
            report(level / levels)
            if level:
                rows = np.add(pixels[::2], pixels[1::2], dtype=np.uint16)
                pixels = ((rows[:, ::2] + rows[:, 1::2] + 2) // 4).astype(np.uint8)
            tiff.write(
                pixels,
                photometric="rgb",
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 90},
                subfiletype=int(level > 0),
                resolution=(_PIXELS_PER_CM / 2**level,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
