"""Finding a batch's files. Each folder is listed once, however many slides there are."""

import os
from collections import defaultdict
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.embeddings import embedding_files_in
from napari_ttis.io.embeddings.listing import hdf5_twins
from napari_ttis.io.embeddings.neighbours import _patch_folders
from napari_ttis.io.files import existing_folder
from napari_ttis.io.kinds import kind_of
from napari_ttis.io.slides.finding import _BY_PRODUCTS, _DEPTH, _is_dead_link
from napari_ttis.io.suffixes import EMBEDDINGS, STORES, id_of, pairing_id

_PATCH_FILES = (".h5", "_patches.h5", ".patch.h5")
_COORDINATE_FILES = ("_coords.npy", ".coords.npy")


def embedding_files(paths: list[Path]) -> dict[str, Path]:
    """The files named, and those in the folders named, by slide id."""
    files: dict[str, Path] = {}
    for path in (path.expanduser().absolute() for path in paths):
        is_folder = path.is_dir() and kind_of(path) != "embeddings"
        found = embedding_files_in(path) if is_folder else [path]
        if not found:
            raise InputError(
                f"{path} holds no embeddings ({', '.join(EMBEDDINGS)}). Name the folder that does."
            )
        for file in found:
            other = files.setdefault(id_of(file), file)
            if other != file and other.resolve() != file.resolve():
                raise InputError(
                    f"{other} and {file} would both be saved as {id_of(file)}.ttis. "
                    "Run them into different folders."
                )
    return files


class Neighbours:
    """The files from which an embedding file may take its positions or patch size."""

    def __init__(self) -> None:
        self._folders: dict[Path, list[Path]] = {}

    def of(self, file: Path) -> list[Path]:
        if file.parent not in self._folders:
            self._folders[file.parent] = sorted(filter(os.path.isdir, set(_patch_folders(file))))
        name = id_of(file)
        candidates = [
            *hdf5_twins(file),
            *(file.with_name(name + end) for end in _COORDINATE_FILES),
            *(top / (name + end) for top in self._folders[file.parent] for end in _PATCH_FILES),
        ]
        return [path for path in candidates if path != file and os.path.isfile(path)]  # noqa: PTH113


class SlideIndex:
    """Answers as `find_slide` does, from one walk over the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = existing_folder(folder.expanduser().absolute(), "slides")
        self._named: dict[str, list[Path]] = defaultdict(list)
        self._add(self._folder, _DEPTH)

    def find(self, slide_id: str) -> Path | None:
        named = self._named.get(slide_id.removesuffix(".ome"), [])
        slides = [path for path in named if kind_of(path) == "slide"]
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
            self._named[pairing_id(Path(name))].append(folder / name)
            if is_folder and depth and not name.endswith(STORES) and not _BY_PRODUCTS.search(name):
                self._add(folder / name, depth - 1)
