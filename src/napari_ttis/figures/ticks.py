"""Round numbers for an axis."""

import math

from matplotlib.ticker import MaxNLocator

from napari_ttis.core.words import fixed


def round_ticks(low: float, high: float) -> dict[float, str]:
    """Give a few round numbers within these ends, each with the digits that tell them apart."""
    ticks = list(map(float, MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)))
    # A step of 0.1 may come out a hair smaller, and must not get a further digit for that.
    decimals = max(0, -math.floor(math.log10(1.01 * (ticks[1] - ticks[0]))))
    return {tick: _written(tick, decimals) for tick in ticks if low <= tick <= high}


def _written(tick: float, decimals: int) -> str:
    text = fixed(tick, decimals)
    return text.rstrip("0").rstrip(".") if decimals else text
