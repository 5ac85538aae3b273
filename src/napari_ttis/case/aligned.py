"""Class scores from a second embedding file of the same patches, matched by position."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from napari_ttis.core.arrays import Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.class_scores import class_similarity, rows_id
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import Aligned, ClassVectors
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.io.ids import id_key

# As a share of a patch's side. Positions that went through µm are off by a pixel or two.
_TOLERANCE = 0.05
_REMEDY = "Embed the same patches again (napari-ttis embed --patches-of)."


def with_aligned(guidance: ClassVectors, bag: Bag, second: Bag) -> ClassVectors:
    """Class vectors for `bag` alone, whose patches are scored by their embeddings in `second`."""
    rows = _matching_rows(bag, second)
    similarity, notes = class_similarity(second, replace(guidance, aligned=None))
    if id_key(bag.slide_id) not in id_key(second.slide_id):
        notes += (NoteKind.ALIGNED_RENAMED(),)
    aligned = Aligned(similarity=similarity[rows], bag=rows_id(bag), notes=notes)
    return replace(guidance, aligned=aligned)


def _matching_rows(bag: Bag, second: Bag) -> Ints:
    first, other = bag.name, f"the aligned {second.name}"
    if bag.coords is None or second.coords is None:
        lacking = first if bag.coords is None else other
        raise InputError(f"The patches of {lacking} have no positions to be matched by.")
    if bag.unit != second.unit:
        raise InputError(
            f"The positions of {first} are in {bag.unit}, and those of {other} in {second.unit}. "
            "Give the slide, whose scale converts them."
        )
    if bag.tiled_size and second.tiled_size and bag.tiled_size != second.tiled_size:
        sizes = ["{:,} × {:,} px".format(*size) for size in (bag.tiled_size, second.tiled_size)]
        raise InputError(f"{first} is of a slide of {sizes[0]}, but {other} of {sizes[1]}.")
    reach = _TOLERANCE * (bag.patch_size or second.patch_size or 0)
    if bag.patch_size and second.patch_size and abs(bag.patch_size - second.patch_size) > reach:
        raise InputError(
            f"The patches of {first} are {bag.patch_size:g} {bag.unit} wide, but those of {other} "
            f"{second.patch_size:g}. {_REMEDY}"
        )
    distances, rows = KDTree(second.coords).query(bag.coords, p=np.inf)
    if missing := np.count_nonzero(distances > reach):
        raise InputError(
            f"{missing:,} of the {len(bag):,} patches of {first} are not in {other}. {_REMEDY}"
        )
    return rows
