"""List the slides that `embed` is given, and whatever else their folders hold."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.words import count_and_first
from napari_ttis.io.files import existing_path
from napari_ttis.io.ids import id_of
from napari_ttis.io.kinds import kind_of
from napari_ttis.io.slides.companions import companions_of


class Listing(NamedTuple):
    slides: list[Path]
    skipped: list[Path]


def list_slides(paths: list[Path]) -> Listing:
    """List the slides to embed. A folder stands for the slides directly in it."""
    slides: dict[str, Path] = {}
    skipped: list[Path] = []
    given = [existing_path(path, "a slide") for path in paths]
    for path in given:
        found = Listing([path], [])
        if path.is_dir() and kind_of(path) != "slide":
            found = _in_folder(path)
        skipped += [other for other in found.skipped if other not in given]
        for slide in found.slides:
            # Some file systems do not tell letter cases apart.
            earlier = slides.setdefault(id_of(slide).casefold(), slide)
            if not earlier.samefile(slide):
                raise InputError(
                    f"{earlier} and {slide} would both be saved as {id_of(slide)}.h5. Rename one, "
                    "or embed them into different folders."
                )
    return Listing(list(slides.values()), skipped)


def skipped_in_words(skipped: list[Path]) -> list[str]:
    """Give a line for each suffix, so that many notes cannot hide one scan of an unknown format."""
    names = defaultdict(list)
    for path in skipped:
        if path.is_dir():
            kind = "sub-folders, which are not searched"
        elif path.suffix:
            kind = f"{path.suffix.lower()} files, which are not read as slides"
        else:
            kind = "files without a suffix"
        names[kind].append(path.name)
    return [f"Skipped {kind} {count_and_first(own)}." for kind, own in sorted(names.items())]


def _in_folder(folder: Path) -> Listing:
    visible = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    slides = {path for path in visible if kind_of(path) == "slide"}
    companions: set[Path] = set()
    for slide in slides:
        with suppress(OSError):  # the slide then fails by name
            companions.update(set(companions_of(slide)) - {slide})
    own = [path for path in visible if path not in companions]
    skipped = [path for path in own if path not in slides]
    if not slides:
        refusal = f"{folder} holds no slides. Choose slides, or their own folder."
        raise InputError("\n".join([refusal, *skipped_in_words(skipped)]))
    return Listing([path for path in own if path in slides], skipped)
