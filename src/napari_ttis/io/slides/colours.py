"""Stored samples of any depth, as 8-bit RGB."""

import math

import numpy as np

from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.io.slides.base import GLASS


def white_point(samples: Array) -> float:
    """The value that stands for white. Cameras store 10, 12 or 14 bits in 16, and rarely say so."""
    brightest = float(np.max(samples, initial=0, where=np.isfinite(samples)))
    if samples.dtype.kind == "b" or (samples.dtype.kind == "f" and brightest < 2):
        return 1
    return 2 ** max(8, math.ceil(math.log2(brightest + 1))) - 1


def as_rgb(samples: Array, white: float = 255) -> Pixels:
    """From (rows, columns, grey or RGB, then perhaps alpha). What is transparent shows glass."""
    if samples.dtype != np.uint8:
        scaled = np.nan_to_num(samples.astype(np.float32) * (255 / white))
        samples = scaled.clip(0, 255).round().astype(np.uint8)
    if samples.shape[2] in (2, 4):
        samples, alpha = samples[..., :-1], samples[..., -1:]
        if alpha.min() < 255:
            ink = (GLASS - samples).astype(np.uint16) * alpha
            samples = (GLASS - (ink + 127) // 255).astype(np.uint8)
    return np.broadcast_to(samples, (*samples.shape[:2], 3))
