"""Shading a map of values as a figure's options ask: smoothing, a colour map and a range."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps

from napari_ttis.core.arrays import Floats, Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.smoothing import smoothed, smoothed_samples
from napari_ttis.overlay import colourings
from napari_ttis.overlay.colourings import PatchMap, Scale, ValueMap
from napari_ttis.overlay.legends import Legend, Ramp
from napari_ttis.overlay.maps import Map
from napari_ttis.overlay.raster import Window, packed
from napari_ttis.palettes import as_colours, on_white

_STEPS = 256


@dataclass(frozen=True, eq=False)
class ShadedMap:
    """A map as a figure paints it."""

    patches: PatchMap
    """What the painter draws. Of a smoothed map, this holds the legend and no patch."""
    words: str = ""
    """What the caption says of its shading."""
    smooth: ValueMap | None = None
    sigma: float = 0.0

    def smooth_pixels(self, opacity: float, window: Window) -> Pixels:
        """Paint the smoothed map, as RGBA."""
        assert self.smooth is not None
        result, scale = self.smooth.result, self.smooth.scale
        assert result.coords is not None
        assert result.patch_size is not None
        field = smoothed(
            result.coords, result.patch_size, _taking_part(self.smooth), self.sigma, window
        )
        canvas, is_shown = np.zeros(field.shape, np.uint32), ~np.isnan(field)
        values = field[is_shown]
        alpha = opacity * self.patches.fill * scale.opacities(values)
        canvas[is_shown] = packed(scale.colours(values), alpha)
        return canvas.view(np.uint8).reshape(*field.shape, 4)


class Shader:
    """Shades all the maps of one figure."""

    def __init__(self, options: FigureOptions, maps: list[Map]) -> None:
        """`maps` are the figure's in order. The first map of values sets the range's unit."""
        self._options, self._unit_of_range = options, ""
        if not options.changes_shading:
            return
        first = next((shown for shown in maps if shown.value_map()), None)
        if first is None:
            raise InputError(
                "Smoothing, a colour map and a range are for maps of values, and this figure has "
                "none. Add a panel such as hotspots, evidence or attention, or do without them."
            )
        self._unit_of_range = _unit(first)

    def shaded(self, shown: Map) -> ShadedMap:
        options = self._options
        if (values := shown.value_map()) is None:
            return ShadedMap(shown.coloured())
        words, sigma = [], options.smoothing
        if sigma:
            values = _fitted_to_smoothing(shown, values, sigma)
            widths = "patch width" if sigma == 1 else "patch widths"
            words.append(
                f"smoothed within the tiled tissue by a Gaussian of σ = {sigma:g} {widths}"
            )
        # A lopsided range or a colour map changes quickly, so the legend needs more steps.
        scale = values.scale._replace(ramp_steps=_STEPS)
        if options.colour_map:
            colours = colormaps[options.colour_map](np.linspace(0, 1, _STEPS), bytes=True)[:, :3]
            scale = scale._replace(colour_map=colours)
            centred = ", with 0 at its middle" if scale.sides else ""
            words.append(f"in the colour map {options.colour_map}{centred}")
        elif scale.fades:
            outlined = "" if sigma else " and outlined where it stands out"
            words.append(f"clear where there is little{outlined}")
        if options.value_range and _unit(shown) == self._unit_of_range:
            scale = _with_range(scale, *options.value_range)
            low, high = map(_number, options.value_range)
            words.append(f"on a scale clipped to the range {low} to {high}")
        values = values._replace(scale=scale)
        if not sigma:
            return ShadedMap(values.coloured(), ", ".join(words))
        legend = Legend("", ramp=scale.ramp())
        nothing = PatchMap(np.zeros(0, int), np.zeros((0, 3), np.uint8), legend, fill=values.fill)
        return ShadedMap(nothing, ", ".join(words), values, sigma)


def paled(ramp: Ramp, opacity: float) -> Ramp:
    """Give a ramp as fills of this opacity look on glass."""
    colours = on_white(np.array(ramp.colours), np.full(len(ramp.colours), opacity))
    return ramp._replace(colours=as_colours(colours))


def _unit(shown: Map) -> str:
    """Name what a map measures. Each of the user's scores has a unit of its own."""
    if shown.whose is not None:
        return "evidence"
    return shown.name if shown.kind.name == "score" else shown.kind.name


def _taking_part(values: ValueMap) -> Floats:
    return np.where(values.result.clusters >= 0, values.values, np.nan)


def _fitted_to_smoothing(shown: Map, values: ValueMap, sigma: float) -> ValueMap:
    """Fit a signed scale to the smoothed values. On the old one, a lone patch would fade away."""
    if values.scale.sides is None:
        return values
    samples = []
    for each in filter(None, [values, *(other.value_map() for other in shown.beside)]):
        coords, size = each.result.coords, each.result.patch_size
        if coords is not None and size is not None:
            samples.append(smoothed_samples(coords, size, _taking_part(each), sigma))
    return colourings.signed(values.result, values.values, samples, values.scale.sides)


def _with_range(scale: Scale, low: float, high: float) -> Scale:
    if scale.sides and not low <= 0 <= high:
        raise InputError(
            f"The range is {low:g} to {high:g}, but one for evidence must include 0, where it "
            "changes sides. Give one such as -0.1,0.1 or 0,0.1."
        )
    return scale._replace(low=low, high=high, ends=(f"≤{_number(low)}", f"≥{_number(high)}"))


def _number(value: float) -> str:
    return f"{value:g}".replace("-", "−")
