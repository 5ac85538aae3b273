"""Figures, as matplotlib objects."""

from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from napari_ttis.api.arguments import as_result, is_path, refusal, slide_or_path
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions, parse_panel, parse_width
from napari_ttis.figures.subjects import subjects_for


def figure(
    result: Any,
    slide: Any = None,
    panels: str | Sequence[str] | None = None,
    scores: Any = None,
    *,
    annotations: Any = None,
    region: Sequence[float] | None = None,
    sheet: str | None = None,
    width: float | str = FigureOptions.width,
    max_height: float = FigureOptions.max_height,
    dpi: int = FigureOptions.dpi,
    hide_names: bool = False,
    smoothing: float = FigureOptions.smoothing,
    colour_map: str | None = None,
    value_range: Sequence[float] | None = None,
) -> Figure:
    """Draw the figure that `napari-ttis figure` does. It needs no display.

    Parameters
    ----------
    result : Result or path, or a list of them
        Several become rows. Two of one slide, by different models, are compared.
    slide : Slide or path, or a list with one for each result, optional
        By default, the slide that the result was run with.
    panels : list of str, optional
        Their names, as docs/figures.md lists them, such as "hotspots" or "score:Ki-67".
    scores : dict of (N,) arrays by name, or the path of a table, optional
        Your own values for the patches. By default each gets a panel.
    annotations, region, sheet, width, max_height, dpi, hide_names
        As the command's options. `region` is a level-0 x, y, width and height.
    smoothing : float, default 0
        Smooths the maps of values with a Gaussian, whose σ is this many patch widths.
    colour_map : str, optional
        The name of one of matplotlib's, for the maps of values.
    value_range : (low, high), optional
        The ends of the scale, for the first map of values and those in the same unit.

    Returns
    -------
    matplotlib.figure.Figure
        Its `caption` is a suggested one, with the result's warnings.

    Examples
    --------
    >>> result = ttis.run("a.h5", "model.safetensors")
    >>> drawn = ttis.figure(result, "a.tiff", ["hotspots", "views"])
    >>> drawn.savefig("a.pdf")
    """
    given = result if isinstance(result, list | tuple) else [result]
    results = [as_result(each) for each in given]
    slides = slide if isinstance(slide, list | tuple) else [slide] * len(results)
    if not results or len(slides) != len(results):
        raise refusal("slide", slide, "one slide, or one for each of at least one result")
    if not (annotations is None or is_path(annotations)):
        raise refusal("argument 'annotations'", annotations, "the path of a GeoJSON or XML file")
    x_y_width_height: Any = None if region is None else tuple(map(float, region))
    if region is not None and len(region) != 4:
        raise refusal("region", region, "four numbers: x, y, width and height")
    if not isinstance(smoothing, Real):
        raise refusal("smoothing", smoothing, "a number of patch widths")
    if not isinstance(colour_map, str | None):
        raise refusal("colour map", colour_map, "the name of one of matplotlib's")
    if isinstance(panels, str):
        panels = [panels]
    options = FigureOptions(
        panels=tuple(parse_panel(str(name)) for name in panels or ()),
        region=x_y_width_height,
        sheet=sheet,
        width=parse_width(str(width)),
        max_height=max_height,
        dpi=dpi,
        hide_names=hide_names,
        smoothing=float(smoothing),
        colour_map=colour_map,
        value_range=None if value_range is None else _as_range(value_range),
    )
    subjects = subjects_for(
        results,
        options,
        slides=[None if own is None else slide_or_path(own) for own in slides],
        annotations=None if annotations is None else [Path(annotations)] * len(results),
        scores=[] if scores is None else [scores],
    )
    return lay_out(subjects, options).as_matplotlib()


def _as_range(given: Any) -> tuple[float, float]:
    ends = list(given) if isinstance(given, Iterable) else []
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends):
        raise refusal("value range", given, "two numbers: low and high")
    return float(ends[0]), float(ends[1])
