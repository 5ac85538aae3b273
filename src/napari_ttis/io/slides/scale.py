"""µm per pixel, as files state it and as users give it."""

import math
from numbers import Real
from typing import Any

from napari_ttis.core.errors import InputError

_FINEST, _COARSEST_GIVEN = 0.01, 100
# Image editors write 72 to 1200 dpi by default, which is 21 µm/px or more and no measurement.
_COARSEST_STATED = 20
_SQUARE_ENOUGH = 0.02
_MICRONS = {
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("µm", "μm", "\\u00b5m", "um", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("in", "inch"), 25_400.0),
    **dict.fromkeys(("m", "meter"), 1e6),
}


def microns(length: Any, unit: Any = "µm") -> float:
    """A length in µm. NaN if it is absent or no number, or if the unit is unknown."""
    try:
        return float(str(length).replace(",", ".")) * _MICRONS[str(unit).lower()]
    except (ValueError, KeyError):
        return math.nan


def stated_mpp(across: float, down: float = math.nan) -> float | None:
    """A pixel's width, unless it is a default, or its height shows that no one number will do."""
    is_oblong = abs(across - down) > _SQUARE_ENOUGH * across
    return across if _FINEST <= across < _COARSEST_STATED and not is_oblong else None


def mpp_of_resolution(pixels_per_unit: tuple[float, float], unit: Any) -> float | None:
    return stated_mpp(*(microns(1 / count if count else None, unit) for count in pixels_per_unit))


def given_mpp(mpp: Any, where: str) -> float:
    """Check a scale from the user. `where` says which it is, as in "for a.svs"."""
    if isinstance(mpp, Real) and mpp is not True and _FINEST <= float(mpp) <= _COARSEST_GIVEN:
        return float(mpp)
    raise InputError(
        f"The scale given {where} is {mpp!r}, but {_FINEST} to {_COARSEST_GIVEN} µm/px "
        "is expected. A 20× scan has about 0.5, and a 40× scan about 0.25."
    )
