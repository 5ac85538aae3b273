"""Turning a value for each patch into colours, with their legend. `maps` gives it its title."""

from dataclasses import dataclass

import numpy as np

from napari_ttis.analysis.evidence import attention_weights, percentiles
from napari_ttis.core.arrays import Array, Floats, Ints, Pixels
from napari_ttis.core.result import Result
from napari_ttis.overlay import palettes
from napari_ttis.overlay.captions import counted
from napari_ttis.overlay.legends import Legend, Ramp, Swatch
from napari_ttis.overlay.palettes import as_colours

_MOST_SWATCHES = 16
_HEAT = as_colours(palettes.heat(np.linspace(0, 1, 64)))
_SIGNED = as_colours(palettes.signed(np.linspace(-1, 1, 64)))


@dataclass(frozen=True, eq=False)
class PatchMap:
    """A map's colours, ready to paint."""

    rows: Ints
    """In drawing order: where patches overlap, the last one shows."""
    colours: Pixels
    legend: Legend
    has_borders: bool = False
    """Whether the spatial clusters' borders are drawn on top."""


def linear(
    result: Result, values: Floats, *, low: float | None = None, number_format: str = ".3g"
) -> PatchMap:
    """(N,) values on a heat scale from `low`, by default the least of them, to the greatest."""
    rows = _ascending(result, values)
    low, high = float(values[rows[0]]) if low is None else low, float(values[rows[-1]])
    ramp = Ramp(format(low, number_format), _HEAT, format(high, number_format))
    colours = palettes.heat((values[rows] - low) / ((high - low) or 1))
    return PatchMap(rows, colours, Legend("", ramp=ramp))


def signed(result: Result, values: Floats) -> PatchMap:
    """(N,) values for and against, on a scale that is centred on 0."""
    rows = _ascending(result, np.abs(values))
    # Not the very largest, or one patch would leave all others blank; nor so far below it that
    # faint patches would look as strong.
    strengths = np.abs(values[rows])
    limit = float(max(np.quantile(strengths, 0.99), strengths[-1] / 10)) or 1
    ramp = Ramp(f"against ≤ −{limit:.2g}", _SIGNED, f"≥ {limit:.2g} for")
    return PatchMap(rows, palettes.signed(values[rows] / limit), Legend("", ramp=ramp))


def ranked_attention(result: Result) -> PatchMap:
    """Ranks, because a few patches often take nearly all the attention."""
    assert result.attention is not None
    rows = _ascending(result, result.attention)
    colours = palettes.heat(percentiles(result, rows) / 100)
    return PatchMap(rows, colours, Legend("", ramp=Ramp("0", _HEAT, "100")))


def raw_attention(result: Result) -> PatchMap:
    """The weights themselves, or the scores of a model without attention."""
    assert result.attention is not None
    weights = attention_weights(result)
    return linear(result, result.attention) if weights is None else linear(result, weights, low=0)


def clusters(result: Result) -> PatchMap:
    rows = np.flatnonzero(result.clusters >= 0)
    palette = palettes.distinct_colours(result.clusters.max() + 1)
    if len(palette) <= _MOST_SWATCHES:
        legend = Legend("", [Swatch(str(i), own) for i, own in enumerate(as_colours(palette))])
    else:
        legend = Legend("", ramp=Ramp("0", as_colours(palette), str(len(palette) - 1)))
    return PatchMap(rows, palette[result.clusters[rows]], legend, has_borders=True)


def subclusters(result: Result) -> PatchMap:
    rows = np.flatnonzero(result.clusters >= 0)
    palette = palettes.appearance_colours(result.appearance)
    legend = Legend(
        "",
        [Swatch("spatial cluster border", palettes.INK, "line")],
        Ramp(
            "", as_colours(palettes.appearance_ramp(result.appearance)), "like tissue, like colour"
        ),
    )
    return PatchMap(rows, palette[result.subclusters[rows]], legend, has_borders=True)


def agreement(result: Result) -> PatchMap:
    votes, palette = result.votes, palettes.AGREEMENT[: len(result.views)]
    rows = _ascending(result, votes)
    rows = rows[votes[rows] > 0]
    swatches = [Swatch(counted(views, "view"), own) for views, own in enumerate(palette, 1)]
    return PatchMap(rows, np.array(palette, np.uint8)[votes[rows] - 1], Legend("", swatches))


def _ascending(result: Result, values: Array) -> Ints:
    """The rows that took part in the run, ordered by their values."""
    rows = np.flatnonzero(result.clusters >= 0)
    return rows[np.argsort(values[rows], kind="stable")]
