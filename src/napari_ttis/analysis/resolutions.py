"""Which resolution patches may count in, if their file does not say, as TIAToolbox's do not."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_ttis.analysis.alignment import fit_of
from napari_ttis.core.arrays import Array
from napari_ttis.core.records.geometry import off_slide
from napari_ttis.core.records.provenance import SlideInfo

_USUAL_MPPS = (0.25, 0.5, 1, 2)
_USUAL_FACTORS = (2, 4, 8, 16, 32)
_NEGLIGIBLE_SHIFT = 0.05
"""As a share of a patch's side."""


class Resolution(NamedTuple):
    words: str
    scale: float
    """Level-0 pixels for each of its own."""
    typed: str
    """The correction that states it."""


def possible_resolutions(coords: Array, size: float, slide: SlideInfo) -> list[Resolution]:
    """List the usual resolutions that the slide's tissue does not rule out."""
    fits = {}
    for resolution in _distinct(coords, size, slide):
        moved, side = coords * resolution.scale, size * resolution.scale
        if not off_slide(moved, side, slide.size).any():
            fits[resolution] = fit_of(moved, side, slide)
    most = max((fit.covered for fit in fits.values()), default=0)
    if most < 0.8:  # only a part was tiled, so what is covered tells nothing
        return [resolution for resolution, fit in fits.items() if fit.on_tissue >= 0.5]
    covering = {resolution: fit for resolution, fit in fits.items() if fit.covered >= 0.9 * most}
    # Patches may rightly lie on glass, if no mask was used, but not more of them than need to.
    best = max(fit.on_tissue for fit in covering.values())
    return [resolution for resolution, fit in covering.items() if fit.on_tissue >= 0.8 * best]


def has_better_neighbour(coords: Array, size: float, slide: SlideInfo) -> bool:
    """Tell whether a slightly other scale fits better, as it would after an unusual resolution."""
    now = fit_of(coords, size, slide)
    fits = (fit_of(coords * scale, size * scale, slide) for scale in np.geomspace(0.8, 1.25, 14))
    return any(
        fit.covered + fit.on_tissue > now.covered + now.on_tissue + 0.05 and fit.covered > 0.9
        for fit in fits
    )


def _distinct(coords: Array, size: float, slide: SlideInfo) -> list[Resolution]:
    """Leave out each resolution that places the patches as an earlier one does."""
    tolerance = _NEGLIGIBLE_SHIFT * size / (np.abs(coords).max() + size)
    distinct: list[Resolution] = []
    for one in _usual(slide):
        if all(abs(one.scale / other.scale - 1) > tolerance for other in distinct):
            distinct.append(one)
    return distinct


def _usual(slide: SlideInfo) -> Iterator[Resolution]:
    yield Resolution("Level 0", 1, "scale=1")
    for factor in _USUAL_FACTORS:
        yield Resolution(f"1/{factor} of level 0", factor, f"scale={factor}")
    for mpp in _USUAL_MPPS:
        if slide.mpp:
            yield Resolution(f"{mpp:g} µm/px", mpp / slide.mpp, f"mpp={mpp:g}")
