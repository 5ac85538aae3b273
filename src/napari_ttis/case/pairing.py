"""Finding a slide's embeddings, and the slide of some embeddings.

Two paths pair up if they have the same id and the folders between them look like one project.
Cohorts reuse ids such as "1", so the search stops at the nearest folder that has an answer.
"""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from pathlib import Path

from napari_ttis.case.slide_index import BY_PRODUCTS
from napari_ttis.core import suffixes
from napari_ttis.io.embeddings.listing import (
    bags_in,
    may_be_a_bag,
    unnamed_bags,
    without_duplicates,
)
from napari_ttis.io.ids import folded, id_key, id_of
from napari_ttis.io.kinds import kind_of

_Route = tuple[str, ...]
"""The folders that lead from the folder which a pair shares down to one of the two."""

_SLIDE_DEPTH, _EMBEDDINGS_DEPTH = 3, 4
_MOST_FOLDERS = 3000
_MOST_SECONDS = 2.0


def _named(words: str, otherwise: str = "$^") -> re.Pattern[str]:
    """Matches a name that starts or ends with one of the words."""
    return re.compile(rf"^({words})([\W_\d]|$)|[\W_]({words})$|{otherwise}", re.IGNORECASE)


_SLIDE_FOLDER = _named("slides?|wsis?|svs|ndpi|mrxs|tiff?s?|dicom|images?|scans?|raw|data")
_EMBEDDINGS_FOLDER = _named(
    "features?|feats?|embeddings?|bags|h5|pt|outputs?|results?|processed|clam|trident|stamp|"
    "mussel|lazyslide|zarr|uni|conch|virchow|ctranspath|gigapath|musk|plip|phikon|h-?optimus|titan",
    otherwise=r"px_overlap$|-[0-9a-f]{8}$",  # TRIDENT's tiling; STAMP's extractor and hash
)
# These hold no bags either, though some have other files under the slides' own names.
_WITHOUT_BAGS = re.compile(
    rf"{BY_PRODUCTS.pattern}|^slide_features_|^for-prompts_|"
    r"^(patches|contours_geojson|node_modules|site-packages|__pycache__)$",
    re.IGNORECASE,
)


def embeddings_for(slide_path: Path) -> list[Path]:
    """Every bag nearby that has this slide's id. More than one is a question for the user."""
    slide = Path(os.path.abspath(slide_path))  # noqa: PTH100, since links must not be followed
    ids = {id_key(slide.name)}
    if slide.suffix.lower() == ".dcm":
        ids.add(id_key(slide.parent.name))
    search, found = _Search(ids), []
    for top, own in _folders_above(slide, _SLIDE_DEPTH):
        # TRIDENT's job folder has any name, so only what is inside it shows the layout.
        def enter(route: _Route, own: _Route = own) -> bool:
            return len(route) <= _EMBEDDINGS_DEPTH and (len(own) == 1 or _related(own, route))

        namesakes = search.below(top, own, enter, _EMBEDDINGS_FOLDER)
        others = [route for path, route in namesakes if path != slide and _is_pyramid(path)]
        found += [
            bag
            for path, route in namesakes
            if _related(own, route)
            # A bag that shares a branch with another slide of this name belongs to that slide.
            and not any(route and other[:1] == route[:1] for other in others)
            for bag in ([path] if may_be_a_bag(path) else unnamed_bags(path))
        ]
        # A store beside the slide must not hide the features beside the slides' folder.
        if found and own and not _SLIDE_FOLDER.search(top.name):
            break
    return [bag for path in without_duplicates(_distinct(found)) for bag in bags_in(path)]


def slides_for(embeddings_path: Path) -> list[Path]:
    """Every slide nearby that has these embeddings' id. Plain pictures count if no pyramid does."""
    bag = suffixes.store_of(Path(os.path.abspath(embeddings_path)))  # noqa: PTH100
    search, pictures = _Search({id_key(id_of(bag))}), list[Path]()
    for top, own in _folders_above(bag, _EMBEDDINGS_DEPTH):

        def enter(route: _Route, own: _Route = own) -> bool:
            return len(route) <= _SLIDE_DEPTH and _related(route, own)

        namesakes = search.below(top, own, enter, _SLIDE_FOLDER)
        slides = _distinct(path for path, route in namesakes if enter(route) and _is_slide(path))
        if pyramids := list(filter(_is_pyramid, slides)):
            return pyramids
        pictures = pictures or slides
    return pictures


def _distinct(paths: Iterable[Path]) -> list[Path]:
    """Links can lead to one file by several paths, of which the shortest is kept."""
    by_target: dict[str, Path] = {}
    for path in sorted(paths, key=lambda path: (len(path.parts), path)):
        by_target.setdefault(os.path.realpath(path), path)
    return sorted(by_target.values())


def _related(to_slide: _Route, to_bag: _Route) -> bool:
    if not to_slide or not to_bag:
        return True
    if _SLIDE_FOLDER.search(to_slide[0]) or _EMBEDDINGS_FOLDER.search(to_bag[0]):
        return True
    return len(to_slide) == 1 and any(map(_EMBEDDINGS_FOLDER.search, to_bag))


def _is_slide(path: Path) -> bool:
    return kind_of(path) == "slide"


def _is_pyramid(path: Path) -> bool:
    return path.suffix.lower() not in suffixes.FLAT_IMAGES and _is_slide(path)


def _folders_above(path: Path, depth: int) -> Iterator[tuple[Path, _Route]]:
    for top in path.parents[: depth + 1]:
        yield top, path.parent.relative_to(top).parts
        if top == Path.home():
            return


@dataclass
class _Search:
    """Looks for ids until its allowance is spent, so that a huge or slow disk cannot stall it."""

    ids: set[str]
    folders_listed: int = 0
    deadline: float = field(default_factory=lambda: time.monotonic() + _MOST_SECONDS)

    def below(
        self, top: Path, own: _Route, enter: Callable[[_Route], bool], likely: re.Pattern[str]
    ) -> list[tuple[Path, _Route]]:
        """The namesakes under `top`, outside the branch `own`, which was searched before."""
        found, starts = [], tuple(self.ids)
        # The rest of a home folder or a disk is none of our business.
        only_likely = top in (Path.home(), top.parent)
        queue: list[tuple[bool, int, _Route]] = [(False, 0, ())]
        while queue and self.folders_listed < _MOST_FOLDERS and time.monotonic() < self.deadline:
            *_, route = heappop(queue)
            for entry in self._list(top.joinpath(*route)):
                name, deeper = entry.name, (*route, entry.name)
                if folded(name).startswith(starts) and id_key(name) in self.ids:
                    found.append((Path(entry), route))
                if deeper == own[:1] or not _is_plain_folder(entry) or not enter(deeper):
                    continue
                is_likely = any(map(likely.search, deeper))
                if is_likely or not only_likely:
                    heappush(queue, (not is_likely, len(deeper), deeper))
        return found

    def _list(self, folder: Path) -> list[os.DirEntry[str]]:
        self.folders_listed += 1
        try:
            with os.scandir(folder) as entries:
                return list(entries)
        except OSError:
            return []


def _is_plain_folder(entry: os.DirEntry[str]) -> bool:
    try:
        is_folder = entry.is_dir()
    except OSError:  # such as a link to itself
        return False
    is_store = entry.name.endswith(suffixes.STORES)
    return is_folder and not is_store and not _WITHOUT_BAGS.search(entry.name)
