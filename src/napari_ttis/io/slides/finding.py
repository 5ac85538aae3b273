"""Looking for a slide by its name."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.files import existing_folder
from napari_ttis.io.kinds import kind_of
from napari_ttis.io.suffixes import STORES, pairing_id

_DEPTH = 3
# Tilers fill these with small pictures under the slides' own names.
_BY_PRODUCTS = re.compile(
    r"^\.|(^|[\W_])(masks?|thumbnails?|previews?|heatmaps?|stitches|contours|visualization)$",
    re.IGNORECASE,
)


def find_slide(folder: Path, slide_id: str) -> Path | None:
    """The slide of this name in or below `folder`. Two candidates are an error, not a guess."""
    found: dict[Path, Path] = {}
    for path in _namesakes(
        existing_folder(folder, "slides"), slide_id.removesuffix(".ome"), _DEPTH
    ):
        found.setdefault(path.resolve(), path)  # links to one slide are one candidate
    if len(found) > 1:
        names = " and ".join(sorted(str(path.relative_to(folder)) for path in found.values()))
        raise InputError(
            f"{folder} holds {'both ' * (len(found) == 2)}{names}. Keep only the slide that was "
            "tiled there, or choose a folder that holds no other."
        )
    return next(iter(found.values()), None)


def _namesakes(folder: Path, slide_id: str, depth: int) -> Iterator[Path]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted((e.name, e.is_dir()) for e in listing if not _is_dead_link(e))
    except OSError:  # such as lost+found, which only its owner may list
        return
    for name, is_folder in entries:
        is_namesake = name.startswith(slide_id) and pairing_id(Path(name)) == slide_id
        if is_namesake and kind_of(folder / name) == "slide":
            yield folder / name
        elif is_folder and depth and not name.endswith(STORES) and not _BY_PRODUCTS.search(name):
            yield from _namesakes(folder / name, slide_id, depth - 1)


def _is_dead_link(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and not Path(entry).exists()
