"""Turning a value for each patch into colours, with their legend. `maps` gives it its title."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_ttis import palettes
from napari_ttis.analysis.evidence import scale_end, stands_out
from napari_ttis.core.arrays import Array, Floats, Ints, Pixels
from napari_ttis.core.records.attention import percentiles
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.overlay.legends import Legend, Ramp, Swatch
from napari_ttis.palettes import Colour, as_colours

_MOST_SWATCHES = 16
_HEAT = as_colours(palettes.heat(np.linspace(0, 1, 64)))
_FAINTEST = 0.1
"""Nothing is drawn below this share of a signed scale."""
_MOST_COVER = 0.3
"""The greatest mean opacity of a signed map."""


@dataclass(frozen=True, eq=False)
class PatchMap:
    """A map's colours, ready to paint."""

    rows: Ints
    """In drawing order: where patches overlap, the last one shows."""
    colours: Pixels
    legend: Legend
    has_borders: bool = False
    """Whether the spatial clusters' borders are drawn on top."""
    strengths: Floats | None = None
    """Each colour's opacity, for a map that fades to nothing."""
    fill: float = 1.0
    """Thins all its fills, where together they would hide the tissue."""
    regions: Ints | None = None
    """Which of `contours` goes around each patch and its like, counted from 1; 0 for none."""
    contours: Pixels | None = None


def linear(
    result: Result, values: Floats, scale_of: Sequence[Floats], number_format: str = ".3g"
) -> PatchMap:
    """(N,) values on a heat scale that spans all of `scale_of`."""
    rows = _ascending(result, values)
    low, high = min(map(np.nanmin, scale_of)), max(map(np.nanmax, scale_of))
    ramp = Ramp(format(low, number_format), _HEAT, format(high, number_format))
    colours = palettes.heat((values[rows] - low) / ((high - low) or 1))
    return PatchMap(rows, colours, Legend("", ramp=ramp))


def signed(
    result: Result,
    values: Floats,
    scale_of: Sequence[Floats],
    sides: tuple[Swatch, Swatch],
) -> PatchMap:
    """Colour (N,) values by their sign, fading to nothing at 0, on a scale for all `scale_of`.

    `sides` gives the name and the colour of the values above 0, and of those below.
    """
    limit = max(map(scale_end, scale_of))
    rows = _ascending(result, np.where(abs(values) >= _FAINTEST * limit, abs(values), np.nan))
    side = (values[rows] < 0).astype(int)
    palette = np.array([each.colour for each in sides], np.uint8)
    covers = [float(np.nanmean(_opacities(each / limit))) for each in scale_of]
    steps = np.linspace(-1, 1, 64)
    shades = palettes.on_white(palette[(steps < 0).astype(int)], _opacities(steps))
    end = np.format_float_positional(limit, 2, fractional=False, trim="-")
    ramp = Ramp(f"{sides[1].label} −{end}", as_colours(shades), f"+{end} {sides[0].label}")
    return PatchMap(
        rows,
        palette[side],
        Legend("", ramp=ramp),
        strengths=_opacities(values[rows] / limit),
        fill=_MOST_COVER / max(_MOST_COVER, *covers),
        regions=stands_out(values, limit)[rows] * (side + 1),
        contours=palette // 2,
    )


def _opacities(shares: Floats) -> Floats:
    """Give the opacity of each share of a signed scale."""
    sizes = abs(shares).clip(max=1)
    return np.where(sizes < _FAINTEST, 0, sizes)


def ranked_attention(result: Result) -> PatchMap:
    """Ranks, because a few patches often take nearly all the attention."""
    assert result.attention is not None
    rows = _ascending(result, result.attention)
    colours = palettes.heat(percentiles(result, rows) / 100)
    return PatchMap(rows, colours, Legend("", ramp=Ramp("0", _HEAT, "100")))


def clusters(result: Result) -> PatchMap:
    rows = np.flatnonzero(result.clusters >= 0)
    palette = palettes.distinct_colours(result.clustered.clusters.max() + 1)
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
        [Swatch("spatial cluster border", palettes.INK, "line")] if result.clusters.max() else [],
        Ramp(
            "", as_colours(palettes.appearance_ramp(result.appearance)), "like tissue, like colour"
        ),
    )
    return PatchMap(rows, palette[result.subclusters[rows]], legend, has_borders=True)


def agreement(result: Result) -> PatchMap:
    votes, palette = result.votes, [palettes.DROPPED, *palettes.AGREEMENT[-len(result.views) :]]
    rows = _ascending(result, votes)
    swatches = [
        Swatch(counted(views, "view") if views else "no view (dropped)", own)
        for views, own in enumerate(palette)
    ]
    return PatchMap(rows, np.array(palette, np.uint8)[votes[rows]], Legend("", swatches))


def categories(groups: dict[str, tuple[Colour, Ints]]) -> PatchMap:
    """Groups of rows by their label, each in a colour. The legend counts them."""
    shown = {label: group for label, group in groups.items() if len(group[1])}
    swatches = [Swatch(f"{label}: {len(rows):,}", own) for label, (own, rows) in shown.items()]
    colours, rows = zip(*groups.values(), strict=True)
    painted = np.array(colours, np.uint8).repeat(list(map(len, rows)), axis=0)
    return PatchMap(np.concatenate(rows), painted, Legend("", swatches))


def single_views(result: Result) -> PatchMap:
    """The patches that only one view kept, in its colour."""
    own = {name: v.indices[result.votes[v.indices] == 1] for name, v in result.views.items()}
    return categories({name: (palettes.VIEW_COLOURS[name], rows) for name, rows in own.items()})


def _ascending(result: Result, values: Array) -> Ints:
    """The rows that took part in the run and have a value, ordered by it."""
    rows = np.flatnonzero((result.clusters >= 0) & ~np.isnan(values))
    return rows[np.argsort(values[rows], kind="stable")]
