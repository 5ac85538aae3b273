"""What can be asked of a figure, for the command and the dialog alike. Quick to import."""

import difflib
import math
import re
from dataclasses import dataclass
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.settings import VIEWS

FORMATS = {".png": "png", ".tif": "tiff", ".tiff": "tiff", ".pdf": "pdf", ".svg": "svg"}
WIDTHS = {"single": 85.0, "double": 180.0}
"""Journal columns, in mm."""
SHEETS = ("cluster", "view")
VIEW_PANELS = {f"{view}-view": view for view in VIEWS}
PATCHES, SAMPLING, COMPARED = "patches", "sampling", "compared-patches"
HOTSPOTS, DELETION = "hotspots", "deletion"
BARS = ("weights", "predictions")
CHARTS = (*BARS, DELETION)
BOUNDS = {"width": (60, 600), "max_height": (40, 2000), "dpi": (50, 2400)}
SMOOTHING_BOUNDS = (0.25, 10)
"""In patch widths. Less would not reach a patch's neighbours."""

Region = tuple[float, float, float, float]
"""Level-0 x, y, width and height."""


@dataclass(frozen=True, kw_only=True)
class FigureOptions:
    panels: tuple[str, ...] = ()
    """By default, the layout's own."""
    region: Region | None = None
    sheet: str | None = None
    width: float = WIDTHS["double"]
    max_height: float = 230.0
    dpi: int = 300
    full_resolution: bool = False
    """Whether to raise `dpi` until no pixel of the region is lost."""
    hide_names: bool = False
    smoothing: float = 0.0
    """The standard deviation of a Gaussian, in patch widths, for the maps of values."""
    colour_map: str | None = None
    """One of matplotlib's, for the maps of values. By default each has its own colours."""
    value_range: tuple[float, float] | None = None
    """The ends of the scale, for the first map of values and those in the same unit."""

    def __post_init__(self) -> None:
        for name, (low, high) in BOUNDS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(
                    f"The figure's {name.replace('_', ' ')} is {value:g}. It must be from {low} "
                    f"to {high}{'' if name == 'dpi' else ' mm'}."
                )
        if self.sheet not in (None, *SHEETS):
            raise InputError(f"There is no sheet by '{self.sheet}'. Choose cluster or view.")
        if self.sheet and self.region:
            raise InputError("A figure is either a patch sheet or a region. Ask for one of them.")
        if self.full_resolution and not self.region:
            raise InputError("Full resolution is for a region. Give one (--region).")
        if self.region and not (all(map(math.isfinite, self.region)) and min(self.region[2:]) >= 1):
            raise InputError(f"The region {self.region} needs a width and height of at least 1 px.")
        _check_smoothing(self.smoothing)
        if self.colour_map is not None:
            _check_colour_map(self.colour_map)
        if self.value_range is not None:
            _check_range(*self.value_range)

    @property
    def changes_shading(self) -> bool:
        return bool(self.smoothing or self.colour_map or self.value_range)

    @property
    def needs_slide(self) -> bool:
        return bool(self.sheet or not self.panels or set(self.panels) - set(CHARTS))

    @property
    def needs_annotations(self) -> bool:
        return any("annotations" in panel.lower() for panel in self.panels)

    def arguments(self) -> list[str]:
        """The flags of `napari-ttis figure` that differ from its defaults."""
        usual = FigureOptions()
        flags = [word for panel in self.panels for word in ("--panel", panel)]
        if self.region:
            flags += ["--region", ",".join(f"{number:.12g}" for number in self.region)]
        if self.sheet:
            flags += ["--sheet", self.sheet]
        for name in BOUNDS:
            if (value := getattr(self, name)) != getattr(usual, name):
                flags += [f"--{name.replace('_', '-')}", f"{value:g}"]
        if self.smoothing:
            flags += ["--smoothing", f"{self.smoothing:.12g}"]
        if self.colour_map:
            flags += ["--colour-map", self.colour_map]
        if self.value_range:
            flags += ["--range", ",".join(f"{end:.12g}" for end in self.value_range)]
        if self.full_resolution:
            flags.append("--full-resolution")
        if self.hide_names:
            flags.append("--hide-names")
        return flags


def _check_smoothing(smoothing: float) -> None:
    low, high = SMOOTHING_BOUNDS
    if smoothing and not low <= smoothing <= high:
        raise InputError(
            f"The smoothing is {smoothing:g}. Give 0 for none, or {low} to {high} patch widths."
        )


def _check_colour_map(name: str) -> None:
    from matplotlib import colormaps  # slow to import

    if name not in colormaps:
        alike = difflib.get_close_matches(name, list(colormaps), 1) or ["viridis", "coolwarm"]
        raise InputError(
            f"There is no colour map called '{name}'. Give one of matplotlib's, such as "
            f"{' or '.join(alike)}."
        )


def _check_range(low: float, high: float) -> None:
    if not (math.isfinite(high - low) and low < high):
        raise InputError(
            f"The range is {low:g} to {high:g}. Give two finite numbers, the lower one first."
        )


def layer_names() -> tuple[str, ...]:
    """The panels that show the slide, several of which can share a panel."""
    from napari_ttis.overlay.maps import MAP_KINDS  # late, since it loads NumPy

    return ("slide", *MAP_KINDS, *VIEW_PANELS, "views", "annotations")


def panel_help() -> str:
    """The help of `--panel`."""
    others = ", ".join((HOTSPOTS, PATCHES, SAMPLING, COMPARED, *CHARTS))
    return (
        f"A panel to show; repeat for more. {others}, or any of "
        f"these, alone or joined by '+': {', '.join(layer_names())}. A colon picks the "
        f"class, as in {HOTSPOTS}:CLASS or evidence:CLASS, and in {SAMPLING}:N the sub-cluster."
    )


def parse_panel(text: str) -> str:
    """A panel's name as typed, in lower case except for a class's name after its colon."""
    name, colon, rest = text.strip().partition(":")
    return name.lower() + colon + rest


def parse_width(text: str) -> float:
    typed = text.strip().lower()
    try:
        return WIDTHS.get(typed) or float(typed.removesuffix("mm").replace(",", "."))
    except ValueError:
        raise InputError(f"The width is '{text}'. Give single, double or a number of mm.") from None


def parse_region(text: str) -> Region:
    try:
        x, y, width, height = map(float, re.split(r"[\s,;]+", text.strip("()[] ")))
    except ValueError:
        raise InputError(
            f"The region is '{text}'. Give four numbers in level-0 pixels: X,Y,WIDTH,HEIGHT."
        ) from None
    return x, y, width, height


def parse_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, re.split(r"[\s,;]+", text.replace("−", "-").strip("()[] ")))
    except ValueError:
        raise InputError(f"The range is '{text}'. Give two numbers: LOW,HIGH.") from None
    return low, high


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path} names no figure format. End it in {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]
