"""Finding many slides' embeddings. Each folder is listed once, however many slides there are."""

import os
from collections import Counter
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.encoder_names import are_different
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.suffixes import EMBEDDINGS
from napari_ttis.core.words import count_and_first
from napari_ttis.io.embeddings import embedding_files_in, read_embeddings
from napari_ttis.io.embeddings.listing import hdf5_twins, unread_folders_in
from napari_ttis.io.embeddings.neighbours import patch_folders
from napari_ttis.io.embeddings.sidecars import sidecars_of
from napari_ttis.io.ids import IdIndex, id_of
from napari_ttis.io.kinds import kind_of

_PATCH_FILES = (".h5", "_patches.h5", ".patch.h5")
_FOLDERS_COMPARED = 12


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
        _refuse_several_encoders(path, found)
        for file in found:
            other = files.setdefault(id_of(file), file)
            if other != file and other.resolve() != file.resolve():
                raise InputError(
                    f"{other} and {file} are both the slide {id_of(file)}. Keep one, or take them "
                    "in separate commands."
                )
    return files


def folders_passed_over(paths: list[Path]) -> list[str]:
    """Name the folders of embeddings that are not read, since the one above has its own."""
    folders = [path.expanduser().absolute() for path in paths]
    skipped = [
        inner
        for folder in folders
        if folder.is_dir() and kind_of(folder) != "embeddings"
        for inner in unread_folders_in(folder)
        if not any(given.is_relative_to(inner) for given in folders)
    ]
    if not skipped:
        return []
    names = count_and_first([folder.name for folder in skipped])
    return [f"Folders within a folder of embeddings are read only if you name them {names}."]


def _refuse_several_encoders(root: Path, files: list[Path]) -> None:
    """Compare one slide from each of a root's fullest folders."""
    folders = Counter(file.parent for file in files)
    if len(folders) < 2:
        return
    examples = {file.parent: file for file in reversed(files)}
    kinds: list[tuple[str | None, int, str]] = []
    for folder, _ in folders.most_common(_FOLDERS_COMPARED):
        with suppress(InputError):  # the slide then fails by name
            bag = read_embeddings(examples[folder])
            width = bag.features.shape[1]
            words = f"{folder} has {width:,} features from {bag.encoder or 'an unnamed encoder'}"
            kinds.append((bag.encoder, width, words))
    for (encoder, width, words), (other, other_width, other_words) in combinations(kinds, 2):
        if width != other_width or are_different(encoder, other):
            raise InputError(
                f"{root} holds embeddings of several encoders: {words}, but {other_words}. "
                "Name the folders that you mean."
            )


def first_bag(paths: list[Path]) -> Bag:
    """Read the first slide of these files or folders, as an example of them."""
    return read_embeddings(next(iter(embedding_files(paths).values())))


class AlignedFiles:
    """Second embeddings of the slides' patches, from the class vectors' own encoder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, embedding_files([folder])
        self._index = IdIndex(self._files)

    def of(self, slide_id: str) -> Path:
        if (found := self._index.find(slide_id)) is None:
            raise InputError(
                f"{self._folder} holds no aligned embeddings of {slide_id}. Make them with "
                "napari-ttis embed --patches-of."
            )
        return self._files[found]


class Neighbours:
    """The files from which an embedding file may take its positions or patch size."""

    def __init__(self) -> None:
        self._folders: dict[Path, list[Path]] = {}

    def of(self, file: Path) -> list[Path]:
        if file.parent not in self._folders:
            self._folders[file.parent] = sorted(filter(os.path.isdir, set(patch_folders(file))))
        name = id_of(file)
        candidates = [
            *hdf5_twins(file),
            *sidecars_of(file),
            *(top / (name + end) for top in self._folders[file.parent] for end in _PATCH_FILES),
        ]
        return [path for path in candidates if path != file and os.path.isfile(path)]  # noqa: PTH113
