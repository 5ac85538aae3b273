"""Laying a bag or a result on its slide: units, the alignment check, and corrections."""

import re
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from napari_ttis.analysis.alignment import Misfit, find_misfit
from napari_ttis.analysis.resolutions import Resolution, has_better_neighbour, possible_resolutions
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.notes import NoteKind, has, without
from napari_ttis.core.records.provenance import SlideInfo
from napari_ttis.core.records.result import Result
from napari_ttis.io import embeddings
from napari_ttis.io.files import PathLike, is_fingerprinted_whole
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.base import Slide

AUTO = "auto"
_MPP = re.compile(r"mpp\s*=\s*(\d+\.?\d*|\.\d+)")

_Patches = TypeVar("_Patches", Bag, Result)


class MisfitError(InputError):
    """Patches lie outside the slide. `correction` would put them on its tissue, if any does."""

    def __init__(self, message: str, correction: Correction | None = None) -> None:
        super().__init__(message)
        self.correction = correction


class ResolutionError(MisfitError):
    """The coordinates count in pixels of a resolution that only the user knows."""

    def __init__(self, question: str, possible: list[Resolution]) -> None:
        lines = [f"  {each.words}: --fix-coords {each.typed}" for each in possible]
        other = "Give any other as mpp=MPP or scale=FACTOR; in Python, as correction."
        message = "\n".join([question, *lines, other])
        super().__init__(message, Correction(scale=possible[0].scale))
        self.question, self.possible = question, possible

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.question, self.possible)


def read_bag(
    path: PathLike,
    *,
    slide: Slide | PathLike | None = None,
    patch_size: float | None = None,
    correction: Correction | str | None = None,
) -> Bag:
    """Read a slide's patch embeddings, in file order.

    Parameters
    ----------
    path : str or Path
        An embedding file or store, in a format that docs/inputs.md lists.
    slide : Slide or path, optional
        Positions in µm are converted with its scale, and results keep its thumbnail. Patches
        outside it are an error; if they miss its tissue, the bag's notes say so.
    patch_size : number, optional
        The level-0 side of a patch. By default it is what the file states, or else it is inferred
        from the patches' spacing, and the bag's notes say so.
    correction : str, optional
        A repair of the coordinates, such as "swap,scale=0.25,dx=100,dy=200", or "auto" for the
        one that the alignment check offers, or "mpp=0.5" if they count in pixels of 0.5 µm.
        The bag's notes say what was done.

    Returns
    -------
    Bag

    Raises
    ------
    InputError
        If the file holds no patch embeddings, or its patches lie outside the slide.

    Examples
    --------
    >>> ttis.read_bag("a.h5", slide="a.tiff").patch_size
    64
    """
    if slide is not None and not isinstance(slide, Slide):
        slide = open_slide(slide)
    bag = embeddings.read_embeddings(path, slide=slide, patch_size=patch_size)
    if bag.source is not None and not is_fingerprinted_whole(bag.source.path):
        vars(bag)["source"] = replace(bag.source, checksum=bag.checksum())
    return placed(bag, slide.info if slide else None, correction, patch_size)


def placed(
    patches: _Patches,
    slide: SlideInfo | None,
    correction: Correction | str | None = None,
    patch_size: float | None = None,
) -> _Patches:
    """The bag or result in this slide's pixels, checked against it.

    `patch_size` is in those pixels already, so no conversion touches it.
    """
    given = {} if patch_size is None else {"patch_size": patch_size}
    correction = parse_correction(correction)
    if patch_size is not None and patches.unit == "µm" and slide is None:
        raise InputError(
            f"The positions of {patches.slide_id} are in µm. A patch size in px needs the slide."
        )
    if correction == AUTO and slide is None:
        raise InputError("An automatic correction needs the slide. Give it, or name the steps.")
    notes = without(patches.notes, NoteKind.MISPLACED)
    patches = replace(patches, slide=slide or patches.slide, notes=notes)
    if slide is not None and patches.unit == "µm":
        patches = _in_pixels(patches, slide, given)
    if isinstance(correction, str) and (stated := _MPP.fullmatch(correction)):
        if slide is None or slide.mpp is None:
            raise InputError(f"The correction {correction} needs the slide, with its µm/px.")
        correction = Correction(scale=float(stated[1]) / slide.mpp)
    if slide is not None and correction in (None, AUTO) and _lacks_resolution(patches):
        correction = _resolution_of(patches, slide, correction)
    if patches.coords is not None and correction == AUTO:
        misfit = misfit_of(patches)
        correction = misfit.correction if misfit else None
    if patches.coords is not None and isinstance(correction, Correction):
        patches = _corrected(patches, correction, given)
    if slide is None or (misfit := misfit_of(patches)) is None:
        return patches

    remedy = "Choose the slide that was tiled"
    if misfit.correction is not None:
        flag = f"--fix-coords {_after(patches, misfit.correction)}"
        remedy = f"To mend the coordinates, {misfit.correction.in_words()} ({flag})"
    file, cause = slide.source.path.name, f"{misfit.cause}. {remedy}."
    if misfit.is_outside:
        name = patches.name if isinstance(patches, Bag) else f"the result {patches.slide_id}"
        raise MisfitError(
            f"The coordinates in {name} do not fit {file}: {misfit.finding} Likely cause: {cause}",
            misfit.correction,
        )
    note = NoteKind.MISPLACED(slide=file, finding=misfit.finding, cause=cause)
    return replace(patches, notes=(note, *patches.notes))


def parse_correction(typed: Correction | str | None) -> Correction | str | None:
    """Parse a correction. AUTO and a resolution in µm/px stay text, since they need the slide."""
    if not isinstance(typed, str):
        return typed
    text = typed.strip().lower()
    return text if text == AUTO or _MPP.fullmatch(text) else Correction.parse(typed)


def misfit_of(patches: Bag | Result) -> Misfit | None:
    if patches.coords is None or patches.slide is None or patches.unit != "px":
        return None
    tiled_size = patches.tiled_size if isinstance(patches, Bag) else None
    is_partial = has(patches.notes, NoteKind.ONLY_REGIONS)
    return find_misfit(
        patches.coords, patches.patch_size, patches.slide, tiled_size, is_partial=is_partial
    )


def _lacks_resolution(patches: Bag | Result) -> bool:
    return patches.correction is None and has(patches.notes, NoteKind.LEVEL_0_ASSUMED)


def _resolution_of(
    patches: Bag | Result, slide: SlideInfo, correction: Correction | str | None
) -> Correction | str | None:
    """Ask for the resolution, unless the tissue allows only level 0, or only one under AUTO."""
    assert patches.coords is not None
    size = patches.patch_size or 1
    if not (possible := possible_resolutions(patches.coords, size, slide)):
        return correction  # the alignment check says how they miss the tissue
    scale = possible[0].scale
    if len(possible) == 1 and not has_better_neighbour(patches.coords * scale, size * scale, slide):
        if scale == 1:
            return None
        if correction == AUTO:
            return Correction(scale=scale)
    raise ResolutionError(
        f"At which resolution was {patches.slide_id} tiled? TIAToolbox's coordinates count in its "
        f"pixels, but it is not stored. These usual ones could fit {slide.source.path.name}:",
        possible,
    )


def _after(patches: Bag | Result, correction: Correction) -> Correction:
    """What the file's own coordinates need, given that these may be corrected already."""
    return patches.correction.then(correction) if patches.correction else correction


def _in_pixels(patches: _Patches, slide: SlideInfo, given: dict[str, Any]) -> _Patches:
    if slide.mpp is None:
        raise InputError(
            f"The positions of {patches.slide_id} are in µm, but {slide.source.path.name} does not "
            "state its µm/px. Give it (--mpp, or µm/px under “More settings”)."
        )
    notes = without(patches.notes, NoteKind.IN_MICRONS)
    return _moved(patches, Correction(scale=1 / slide.mpp), unit="px", notes=notes, **given)


def _corrected(patches: _Patches, correction: Correction, given: dict[str, Any]) -> _Patches:
    whole = _after(patches, correction)
    changes: dict[str, Any] = {"correction": whole, **given}
    # TIAToolbox's boxes give the size in the same pixels as the corners.
    if isinstance(patches, Bag) and not _lacks_resolution(patches):
        changes["tiled_size"] = None  # the user has said how the two frames relate
        size, stride = patches.patch_size, patches.stride
        # A file may state the level-0 size beside the coordinates of a coarser level.
        if size and stride and correction.scale > 1 and np.isclose(size, stride * correction.scale):
            changes["patch_size"] = size
    moved: _Patches = _moved(patches, correction, **changes)
    steps = f"{whole.in_words()}."
    if moved.patch_size != patches.patch_size:
        steps += f" That takes the patch size from {patches.patch_size:g} to {moved.patch_size:g}."
    others: tuple[str, ...] = without(patches.notes, NoteKind.CORRECTED)
    others = without(others, NoteKind.LEVEL_0_ASSUMED)
    return replace(moved, notes=(*others, NoteKind.CORRECTED(steps=steps)))


def _moved(patches: _Patches, correction: Correction, /, **changes: Any) -> _Patches:
    lengths = ["patch_size", "stride"] if isinstance(patches, Bag) else ["patch_size"]
    known = {name: length for name in lengths if (length := getattr(patches, name))}
    moved = {name: length * correction.scale for name, length in known.items()}
    coords = None if patches.coords is None else correction.apply(patches.coords)
    return replace(patches, **{**moved, "coords": coords, **changes})
