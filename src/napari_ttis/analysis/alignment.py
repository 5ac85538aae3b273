"""Whether patches lie on a slide's tissue, and if not, which correction would put them there."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from napari_ttis.analysis.tissue import tissue_mask
from napari_ttis.core.arrays import Array, Floats
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.geometry import bounding_box, off_slide
from napari_ttis.core.records.provenance import SlideInfo

_LEAST_TISSUE_IN_A_PATCH = 0.05
_FACTORS = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Misfit:
    finding: str
    cause: str
    correction: Correction | None
    is_outside: bool
    """Whether some patches miss the slide altogether, so that they cannot be drawn on it."""


class Fit(NamedTuple):
    on_tissue: float
    """The share of the patches that hold tissue."""
    covered: float
    """The share of the tissue that lies under patches."""


def find_misfit(
    coords: Array,
    patch_size: float | None,
    slide: SlideInfo,
    tiled_size: tuple[int, int] | None = None,
    *,
    is_partial: bool = False,
) -> Misfit | None:
    """How the patches miss the slide's tissue, or None if they lie on it.

    `tiled_size` is the size of the slide that was tiled, if the embeddings state it. Patches
    that are known to be of a part of the slide (`is_partial`) need not cover its tissue.
    """
    size, count = patch_size or 1, len(coords)
    outside = int(off_slide(coords, size, slide.size).sum())
    now = fit_of(coords, size, slide)
    slide_size = f"{slide.size[0]:,} × {slide.size[1]:,} px"
    finding = None
    if outside:
        (left, top), (right, bottom) = bounding_box(coords, size)
        finding = (
            f"{outside:,} of {count:,} patches lie outside it. They span x {left:,.0f} to "
            f"{right:,.0f} and y {top:,.0f} to {bottom:,.0f}, but the slide is {slide_size}."
        )
    elif now.on_tissue < 0.5:
        finding = f"{100 * (1 - now.on_tissue):.0f} % of the patches lie on glass."
    elif tiled_size is not None and tuple(tiled_size) != slide.size:
        width, height = tiled_size
        finding = f"they were cut from {width:,} × {height:,} px, but the slide is {slide_size}."
    elif is_partial or (now.on_tissue > 0.95 and (now.covered > 0.5 or patch_size is None)):
        return None

    fits = {}
    for correction, cause in _candidates(slide, tiled_size):
        moved, side = correction.apply(coords), size * correction.scale
        if not off_slide(moved, side, slide.size).any():
            fit = fit_of(moved, side, slide)
            # Shrunk far enough, any bag would land on some tissue.
            if fit.on_tissue >= 0.9 and fit.covered >= (0.2 if correction.scale == 1 else 0.5):
                fits[correction, cause] = fit
    if not fits:
        if finding is None:
            return _sparse(now)
        return Misfit(finding, "they belong to another slide", None, outside > 0)

    (correction, cause), best = max(fits.items(), key=lambda item: _score(item[1]))
    if finding is None:
        # Tiling may rightly leave tissue out, so only a far better fit counts against this one.
        if best.covered < 0.7 or _score(best) < _score(now) + 0.2:
            return _sparse(now)
        finding = (
            f"{100 * (1 - now.on_tissue):.0f} % of the patches lie on glass, and they cover "
            f"{100 * now.covered:.0f} % of the tissue."
        )
    return Misfit(finding, cause, correction, outside > 0)


def _sparse(fit: Fit) -> Misfit | None:
    """A small specimen's patches can fall wholly on a large one's tissue."""
    if fit.covered >= 0.2:
        return None
    finding = f"they cover only {100 * fit.covered:.2g} % of its tissue."
    return Misfit(finding, "only a part was tiled, or they belong to another slide", None, False)


def _score(fit: Fit) -> float:
    return fit.on_tissue**2 * fit.covered


def _candidates(
    slide: SlideInfo, tiled_size: tuple[int, int] | None
) -> Iterator[tuple[Correction, str]]:
    """The frames that tools are known to mix up, simplest first."""
    smaller = "this image is a smaller copy, or a coarser level, of the slide that was tiled"
    larger = "they are in the pixels of a coarser pyramid level"
    scales = {1.0: ""} | {1 / f: smaller for f in _FACTORS} | dict.fromkeys(_FACTORS, larger)
    if tiled_size is not None:
        ratio = slide.size[0] / tiled_size[0]
        if all(abs(ratio / scale - 1) > 0.002 for scale in scales):
            scales[ratio] = smaller if ratio < 1 else larger
    if slide.mpp:
        scales.setdefault(1 / slide.mpp, "they are in µm")
    for swap, (scale, cause) in product((False, True), scales.items()):
        if causes := list(filter(None, ["x and y are swapped" if swap else "", cause])):
            yield Correction(swap=swap, scale=scale), ", and ".join(causes)
    if slide.origin != (0, 0):
        x, y = slide.origin
        yield Correction(dx=x, dy=y), "they count from the scanned bounds, as QuPath does"
        yield Correction(dx=-x, dy=-y), "the offset of the scanned bounds was added twice"


def fit_of(coords: Array, size: float, slide: SlideInfo) -> Fit:
    mask, sums = _tissue(slide)
    corners = np.ascontiguousarray(coords.T)  # NumPy is slow along an axis of two
    limits = np.array(mask.shape[::-1])[:, None]
    near = np.floor(corners / slide.thumbnail_downsample).astype(np.int64)
    far = np.ceil((corners + size) / slide.thumbnail_downsample).astype(np.int64)
    (left, top), (right, bottom) = near.clip(0, limits), far.clip(0, limits)
    row = sums.shape[1]
    rising = np.array([top * row + left, bottom * row + right])
    falling = np.array([top * row + right, bottom * row + left])
    tissue = (sums.take(rising) - sums.take(falling)).sum(axis=0)
    on_tissue = tissue >= _LEAST_TISSUE_IN_A_PATCH * (far - near).prod(axis=0)

    # Marks at the corners, once summed along both axes, count the patches over each pixel.
    up, down = (np.bincount(places.ravel(), minlength=sums.size) for places in (rising, falling))
    marks = (up - down).reshape(sums.shape)
    under = marks.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)[:-1, :-1] > 0
    return Fit(float(on_tissue.mean()), np.count_nonzero(under & mask) / max(1, int(sums[-1, -1])))


@lru_cache(1)
def _tissue(slide: SlideInfo) -> tuple[Array, Floats]:
    """The thumbnail's tissue, and its summed-area table."""
    mask = tissue_mask(slide.thumbnail)
    return mask, np.pad(mask.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
