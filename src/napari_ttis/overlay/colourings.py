"""Turning a value for each patch into colours, with their legend. `maps` gives it its title."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
_FAINTEST = 0.1
"""Nothing is drawn below this share of a signed scale."""
_FADE = 0.7
"""Opacity rises with this power of a value, so that weak evidence shows on a strong stain."""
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


class Scale(NamedTuple):
    """Turns values into colours. Those beyond its ends take the ends' colours."""

    low: float
    high: float
    ends: tuple[str, str]
    """`low` and `high`, as the legend writes them."""
    sides: tuple[Swatch, Swatch] | None = None
    """For a signed scale, the name and the colour of the values above 0, and of those below."""
    colour_map: Pixels | None = None
    """Colours from low to high, in place of its own. A signed scale has 0 at their middle."""
    ramp_steps: int = 64

    @property
    def fades(self) -> bool:
        """Tell whether it shows a value's size by its opacity."""
        return self.sides is not None and self.colour_map is None

    def colours(self, values: Floats) -> Pixels:
        if self.colour_map is not None:
            count = len(self.colour_map)
            return self.colour_map[(self._shares(values) * count).astype(int).clip(max=count - 1)]
        if self.sides is None:
            return palettes.heat(self._shares(values))
        return np.array([side.colour for side in self.sides], np.uint8)[(values < 0).astype(int)]

    def opacities(self, values: Floats) -> Floats:
        if not self.fades:
            return np.ones(len(values))
        sizes = abs(self._signed_shares(values))
        return np.where(sizes < _FAINTEST, 0, sizes**_FADE)

    def ramp(self) -> Ramp:
        steps = np.linspace(self.low, self.high, self.ramp_steps)
        shades = as_colours(palettes.on_white(self.colours(steps), self.opacities(steps)))
        low, high = self.ends
        if self.sides is not None:
            low = f"{self.sides[1].label} {low}" if self.low else low
            high = f"{high} {self.sides[0].label}" if self.high else high
        return Ramp(low, shades, high)

    def _shares(self, values: Floats) -> Floats:
        if self.sides is not None:
            return (self._signed_shares(values) + 1) / 2
        return ((values - self.low) / ((self.high - self.low) or 1)).clip(0, 1)

    def _signed_shares(self, values: Floats) -> Floats:
        reach = np.where(values < 0, -self.low or 1, self.high or 1)
        return values.clip(self.low, self.high) / reach


class ValueMap(NamedTuple):
    """A value for each patch with its scale, which a figure may change before it is coloured."""

    result: Result
    values: Floats
    scale: Scale
    scale_of: Sequence[Floats] = ()
    """All the values that share a signed scale."""

    @property
    def fill(self) -> float:
        """Give the factor that thins all its fills, where together they would hide the tissue."""
        if not self.scale.fades:
            return 1.0
        covers = [float(np.nanmean(self.scale.opacities(each))) for each in self.scale_of]
        return _MOST_COVER / max(_MOST_COVER, *covers)

    def coloured(self) -> PatchMap:
        result, values, scale, scale_of = self
        legend = Legend("", ramp=scale.ramp())
        if not scale.fades:
            rows = _ascending(result, values)
            return PatchMap(rows, scale.colours(values[rows]), legend)
        opacities = scale.opacities(values)
        rows = _ascending(result, np.where(opacities > 0, abs(values), np.nan))
        is_outlined = stands_out(values, max(map(scale_end, scale_of)))
        return PatchMap(
            rows,
            scale.colours(values[rows]),
            legend,
            strengths=opacities[rows],
            fill=self.fill,
            regions=is_outlined[rows] * np.where(values[rows] < 0, 2, 1),
            contours=scale.colours(np.array([1, -1])) // 2,
        )


def linear(
    result: Result, values: Floats, scale_of: Sequence[Floats], number_format: str = ".3g"
) -> ValueMap:
    """Put (N,) values on a heat scale that spans all of `scale_of`."""
    low, high = float(min(map(np.nanmin, scale_of))), float(max(map(np.nanmax, scale_of)))
    ends = format(low, number_format), format(high, number_format)
    return ValueMap(result, values, Scale(low, high, ends))


def signed(
    result: Result,
    values: Floats,
    scale_of: Sequence[Floats],
    sides: tuple[Swatch, Swatch],
) -> ValueMap:
    """Put (N,) values on a scale for all `scale_of`, which colours by sign and fades out at 0."""
    limit = max(map(scale_end, scale_of))
    end = np.format_float_positional(limit, 2, fractional=False, trim="-")
    return ValueMap(result, values, Scale(-limit, limit, (f"−{end}", f"+{end}"), sides), scale_of)


def ranked_attention(result: Result) -> ValueMap:
    """Give ranks, because a few patches often take nearly all the attention."""
    assert result.attention is not None
    ranks = percentiles(result, np.arange(len(result.attention)))
    ranks[np.isnan(result.attention)] = np.nan
    return ValueMap(result, ranks, Scale(0, 100, ("0", "100")))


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


def tissue_types(result: Result) -> PatchMap:
    """Give each type its colour. The legend names those on the slide, the largest if many."""
    assert result.tissue_types is not None
    rows, names = result.rows, result.tissue_types.names
    numbers, palette = result.tissue_types.numbers[rows], palettes.type_colours(len(names.given))
    present, sizes = np.unique(numbers, return_counts=True)
    largest = np.sort(present[np.argsort(-sizes, kind="stable")[:_MOST_SWATCHES]]).tolist()
    swatches = [Swatch(names.title(number), palette[number]) for number in largest]
    if more := len(present) - len(largest):
        swatches.append(Swatch(f"and {more} more"))
    colours = np.array([palettes.WHITE, *palette.values()], np.uint8)
    return PatchMap(rows, colours[numbers], Legend("", swatches))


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
