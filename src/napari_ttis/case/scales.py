"""Decide which of a command's slides take a µm per pixel from the user, and which keep theirs."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.words import count_and_first
from napari_ttis.io.ids import IdIndex
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.scale import given_mpp
from napari_ttis.io.slides.scale_table import parse_mpp, read_scale_table

SlidePaths = Mapping[str, Path | None]
"""Each slide's image by its id, or None if it is not at hand."""

_ROUNDING = 0.02
# Embeddings state a nominal magnification, and a scan of "20×" may have 0.4 to 0.6 µm/px.
_NOMINAL = 0.25
_GIVE_A_TABLE = "give --mpp a table with the columns slide and mpp"


@dataclass(frozen=True)
class Scales:
    """Hold the µm/px that the user gave, by slide id. Any other slide keeps its own."""

    by_slide: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    is_one_for_many: bool = False

    def of(self, slide_id: str) -> float | None:
        return self.by_slide.get(slide_id)

    def check(self, slide_id: str, bag: Bag) -> None:
        """Refuse a number that was given for many slides, if this one's embeddings deny it."""
        mpp = self.of(slide_id)
        if not (self.is_one_for_many and mpp and bag.stated_microns and bag.patch_size):
            return
        stated = bag.stated_microns / bag.patch_size
        if bag.unit == "px" and not math.isclose(stated, mpp, rel_tol=_NOMINAL):
            raise InputError(
                f"The embeddings of {slide_id} were made at about {stated:.2g} µm/px, but --mpp is "
                f"{mpp:g}. For slides of several scales, {_GIVE_A_TABLE}."
            )


def scales_for(given: Any, slides: SlidePaths) -> Scales:
    """Apply `--mpp`, which is a number, the path of a table, or a dict by slide.

    A table replaces the scale of each slide that it names, and so does a number that of a lone
    slide. Among several slides, a number serves only those that state none.
    """
    if given is None:
        return Scales()
    if isinstance(given, Mapping):
        rows = [(str(name), given_mpp(mpp, f"for {name}")) for name, mpp in given.items()]
        return _from_rows(rows, slides, "The argument 'mpp'")
    if isinstance(given, str) and (number := parse_mpp(given)) is not None:
        given = number
    if isinstance(given, str | os.PathLike):
        return _from_rows(read_scale_table(Path(given)), slides, str(given))
    return _from_number(given_mpp(given, "with --mpp"), slides)


def _from_number(mpp: float, slides: SlidePaths) -> Scales:
    stated: dict[str, float | None] = {}
    for slide_id, path in slides.items():
        with suppress(InputError):  # the slide then fails by name
            stated[slide_id] = open_slide(path).mpp if path else None
    lacking = [slide_id for slide_id, own in stated.items() if own is None]
    differing = [
        f"{slide_id} ({own:.4g} µm/px)"
        for slide_id, own in stated.items()
        if own is not None and not math.isclose(own, mpp, rel_tol=_ROUNDING)
    ]
    if len(slides) == 1:
        notes = [f"--mpp {mpp:g} replaces the stated scale of {slide}." for slide in differing]
        return Scales(dict.fromkeys(slides, mpp), tuple(notes))
    if differing and not lacking:
        raise InputError(
            f"--mpp {mpp:g} is for slides that state no scale, but all state one, and some another "
            f"{count_and_first(differing)}. Leave it out or, to correct them, {_GIVE_A_TABLE}."
        )
    notes = []
    if differing:
        notes = [
            f"--mpp {mpp:g} is used for the slides that state no scale {count_and_first(lacking)}.",
            f"Slides that state another keep it {count_and_first(differing)}. To correct those, "
            f"{_GIVE_A_TABLE}.",
        ]
    return Scales(dict.fromkeys(lacking, mpp), tuple(notes), is_one_for_many=True)


def _from_rows(rows: Sequence[tuple[str, float | None]], slides: SlidePaths, source: str) -> Scales:
    index = IdIndex(slides)
    rows_of = defaultdict(list)
    strays = []
    for name, mpp in rows:
        if slide_id := index.find(name):
            rows_of[slide_id].append((name, mpp))
        elif padded := index.with_zeros(name):
            raise InputError(
                f"{source} names the slide {name}, which may be {padded} without its zeros. Format "
                "the column as Text, and write the ids in full."
            )
        elif mpp is not None:
            strays.append(name)
    if not rows_of:
        raise InputError(
            f"{source} names none of the slides {count_and_first(list(slides))}. Give their "
            "ids or their files' names."
        )
    by_slide = {}
    for slide_id, own in rows_of.items():
        # TRIDENT lists paths, so slides of one name may lie in several folders.
        own = [row for row in own if _is_end_of(row[0], slides[slide_id])] or own
        values = sorted({mpp for _, mpp in own if mpp is not None})
        if len(values) > 1:
            raise InputError(
                f"{source} gives {slide_id} both {values[0]:g} and {values[1]:g} µm/px. Keep one."
            )
        if values:
            by_slide[slide_id] = values[0]
    notes = [f"Scales given for no slide here {count_and_first(strays)}."] if strays else []
    return Scales(by_slide, tuple(notes))


def _is_end_of(name: str, path: Path | None) -> bool:
    """Tell whether a name with folders, from any system, is how a slide's path ends."""
    parts = PureWindowsPath(name).parts
    if path is None or len(parts) < 2:
        return False
    return PureWindowsPath(path).parts[-len(parts) :] == parts
