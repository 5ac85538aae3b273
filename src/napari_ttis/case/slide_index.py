"""Looking for a slide by its name."""

import os
import re
from collections import defaultdict
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.core.suffixes import STORES
from napari_ttis.io.files import existing_folder
from napari_ttis.io.ids import IdIndex, id_key, id_of
from napari_ttis.io.kinds import kind_of

_DEPTH = 3
# Tilers fill these with small pictures under the slides' own names.
BY_PRODUCTS = re.compile(
    r"^\.|(^|[\W_])(masks?|thumbnails?|previews?|heatmaps?|stitches|contours|visualization)$",
    re.IGNORECASE,
)


class SlideIndex:
    """One walk over a folder, which then answers for any number of slides."""

    def __init__(self, folder: Path) -> None:
        self._folder = existing_folder(folder.expanduser().absolute(), "slides")
        self._named: dict[str, list[Path]] = defaultdict(list)
        self._add(self._folder, _DEPTH)

    def find(self, slide_id: str) -> Path | None:
        """The slide of this name. Two candidates are an error, not a guess."""
        named = [path for path in self._named.get(id_key(slide_id), []) if kind_of(path) == "slide"]
        closest = IdIndex(map(id_of, named)).matches(slide_id)
        slides = [path for path in named if path.name == slide_id] or [
            path for path in named if id_of(path) in closest
        ]
        found: dict[Path, Path] = {}
        for path in slides:
            if not set(slides) & set(path.parents):  # a file of a DICOM folder is no rival to it
                found.setdefault(path.resolve(), path)  # links to one slide are one candidate
        if len(found) > 1:
            names = sorted(str(path.relative_to(self._folder)) for path in found.values())
            raise InputError(
                f"{self._folder} holds {'both ' * (len(found) == 2)}{' and '.join(names)}. Keep "
                "only the slide that was tiled there, or choose a folder that holds no other."
            )
        return next(iter(found.values()), None)

    def _add(self, folder: Path, depth: int) -> None:
        try:
            with os.scandir(folder) as listing:
                entries = sorted((e.name, e.is_dir()) for e in listing if not _is_dead_link(e))
        except OSError:  # such as lost+found, which only its owner may list
            return
        for name, is_folder in entries:
            self._named[id_key(name)].append(folder / name)
            if is_folder and depth and not name.endswith(STORES) and not BY_PRODUCTS.search(name):
                self._add(folder / name, depth - 1)


def _is_dead_link(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and not Path(entry).exists()
