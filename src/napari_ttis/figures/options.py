"""What can be asked of a figure, for the command and the dialog alike. Quick to import."""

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
BARS = ("weights", "predictions")
BOUNDS = {"width": (60, 600), "max_height": (40, 2000), "dpi": (50, 2400)}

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

    @property
    def needs_slide(self) -> bool:
        return bool(self.sheet or not self.panels or set(self.panels) - set(BARS))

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
        if self.full_resolution:
            flags.append("--full-resolution")
        if self.hide_names:
            flags.append("--hide-names")
        return flags


def layer_names() -> tuple[str, ...]:
    """The panels that show the slide, several of which can share a panel."""
    from napari_ttis.overlay.maps import MAP_KINDS  # late, since it loads NumPy

    return ("slide", *MAP_KINDS, *VIEW_PANELS, "views", "annotations")


def panel_help() -> str:
    """The help of `--panel`."""
    from napari_ttis.overlay.maps import MAP_KINDS

    of_classes = " and ".join(f"{name}:CLASS" for name, kind in MAP_KINDS.items() if kind.classes)
    others = ", ".join((PATCHES, SAMPLING, COMPARED, *BARS))
    return (
        f"A panel to show; repeat for more. {others}, or any of "
        f"these, alone or joined by '+': {', '.join(layer_names())}. {of_classes} pick the "
        f"class, and {SAMPLING}:N the sub-cluster."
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


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path} names no figure format. End it in {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]
