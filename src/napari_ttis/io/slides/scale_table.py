"""Read a table of each slide's µm per pixel, such as TRIDENT's list of `wsi` and `mpp`."""

import re
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.gaps import is_gap_among_numbers
from napari_ttis.io.slides.scale import given_mpp
from napari_ttis.io.tables import Table, plain_heading

_COLUMNS = {
    "slide": (
        *("wsi", "slide_id", "filename", "slide", "slide name", "slides", "wsi path", "slide path"),
        *("file", "file path", "path", "image", "image_id", "image name", "name", "id"),
    ),
    "mpp": (
        *("mpp", "slide_mpp", "level0_mpp", "mpp_x", "openslide.mpp-x", "mpp (µm)", "mpp (µm/px)"),
        *("µm/px", "um/px", "µm/pixel", "um/pixel", "µm per pixel", "um per pixel"),
        *("microns per pixel", "pixel size (µm)", "pixel size (um)", "pixel size", "spacing"),
    ),
}
# No scale reaches a thousand, so a comma can only mark decimals.
_SCALE = re.compile(
    r"(?P<number>[-+]?\d*[.,]?\d+(e[-+]?\d+)?) \s* ([µμu]m (\s*/\s*(px|pixel))?)?",
    re.IGNORECASE | re.VERBOSE,
)


def parse_mpp(text: str) -> float | None:
    """Read a scale as people write it, such as "0,25" or "0.25 µm/px", or else give None."""
    found = _SCALE.fullmatch(text.strip())
    return float(found["number"].replace(",", ".")) if found else None


def read_scale_table(path: Path) -> list[tuple[str, float | None]]:
    """Give each row's slide, as the table spells it, and its µm/px, which is None if blank."""
    table = Table(path, _COLUMNS)
    if set(table.headings).isdisjoint(map(plain_heading, _COLUMNS["mpp"])):
        raise InputError(
            f"{table.path} has no column headed mpp. Put that heading above each slide's µm/px."
        )
    scales: list[tuple[str, float | None]] = []
    for row in table.rows(_COLUMNS):
        slide, cell = row.cells["slide"], row.cells["mpp"]
        where = f"line {row.line} of {table.path}"
        if is_gap_among_numbers(cell):
            scales.append((slide, None))
        elif not slide:
            raise InputError(f"The scale in {where} has no slide. Name it, or remove the row.")
        else:
            number = parse_mpp(cell)
            scales.append((slide, given_mpp(cell if number is None else number, f"in {where}")))
    return scales
