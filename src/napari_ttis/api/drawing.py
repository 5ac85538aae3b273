"""Figures, as matplotlib objects."""

from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from napari_ttis.api.arguments import as_result, is_path, refusal, slide_or_path
from napari_ttis.core.errors import InputError
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions, parse_panel, parse_width
from napari_ttis.figures.subjects import subjects_for
from napari_ttis.figures.type_figure import type_figure
from napari_ttis.io.files import existing_folder
from napari_ttis.review.tissue_types import TissueTypes

_ONLY_A_SIZE = (
    "The figure of tissue types has no panels or maps. Give only the slides' folder, width, "
    "max_height and dpi."
)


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
    result : Result or path, or a list of them, or TissueTypes
        Several become rows. Two of one slide, by different models, are compared. A cohort's
        tissue types have a figure of their own, which takes `width`, `max_height` and `dpi`.
    slide : Slide or path, or a list with one for each result, optional
        By default, the slide that the result was run with. For tissue types, the slides' folder.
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
    if isinstance(result, TissueTypes):
        if scores is not None or annotations is not None:
            raise InputError(_ONLY_A_SIZE)
        return _figure_of_types(result, slide, options)
    given = result if isinstance(result, list | tuple) else [result]
    results = [as_result(each) for each in given]
    slides = slide if isinstance(slide, list | tuple) else [slide] * len(results)
    if not results or len(slides) != len(results):
        raise refusal("slide", slide, "one slide, or one for each of at least one result")
    subjects = subjects_for(
        results,
        options,
        slides=[None if own is None else slide_or_path(own) for own in slides],
        annotations=None if annotations is None else [Path(annotations)] * len(results),
        scores=[] if scores is None else [scores],
    )
    return lay_out(subjects, options).as_matplotlib()


def _figure_of_types(types: TissueTypes, slides: Any, options: FigureOptions) -> Figure:
    if options.panels or options.region or options.sheet or options.changes_shading:
        raise InputError(_ONLY_A_SIZE)
    if not (slides is None or is_path(slides)):
        raise refusal("slide", slides, "the folder of the cohort's slides")
    folder = None if slides is None else existing_folder(Path(slides).expanduser(), "slides")
    return type_figure(types, options, folder).as_matplotlib()


def _as_range(given: Any) -> tuple[float, float]:
    ends = list(given) if isinstance(given, Iterable) else []
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends):
        raise refusal("value range", given, "two numbers: low and high")
    return float(ends[0]), float(ends[1])
