"""A bag from named arrays, whether HDF5, zarr, NumPy or torch holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_ttis.core.arrays import Array, Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.notes import NoteKind, recognised
from napari_ttis.io.embeddings.arrays import (
    Stored,
    check_features,
    is_slide_level,
    read_coords,
    read_features,
    rows_of,
)
from napari_ttis.io.embeddings.positions import (
    Attributes,
    Positions,
    box_positions,
    positions_of,
    stamp_encoder,
    text,
)
from napari_ttis.io.kinds import COORDINATE_NAMES, FEATURE_NAMES
from napari_ttis.io.slides.base import Slide

Arrays = Mapping[str, Stored]


@dataclass(frozen=True)
class Contents:
    """What the reader of each format hands back."""

    features: Floats
    positions: Positions
    encoder: str | None = None
    notes: tuple[str, ...] = ()


def read_named(file: Path, arrays: Arrays, attrs: Attributes, slide: Slide | None) -> Contents:
    stored = features_among(file, arrays)
    coords = coords_among(arrays)
    count, _ = check_features(file, stored)
    level = text(attrs, "feat_type")
    has_boxes = coords is arrays.get("coordinates") and _shape(coords) == (count, 4)
    is_pooled = not has_boxes and is_slide_level(stored.shape, _shape(coords))
    if level in ("slide", "patient") or is_pooled:
        raise InputError(
            f"{file} holds a {'patient' if level == 'patient' else 'slide'}-level embedding. "
            "Choose the patch embeddings, with one row per patch, from which it was made."
        )
    if "offsets" in arrays:
        raise InputError(
            f"{file} has 'offsets', so it holds the patches of several slides. "
            "Split it into one file a slide."
        )
    positions = Positions()
    if coords is not None and has_boxes:
        positions = box_positions(file, coords)
    elif coords is not None:
        corners = read_coords(file, coords)
        is_stamp_1 = "augmented" in arrays and "feats" in arrays
        positions = positions_of(file, corners, attrs, slide, marks_augmented=is_stamp_1)
    encoder = text(attrs, "encoder") or stamp_encoder(attrs)
    contents = Contents(
        read_features(file, stored),
        positions,
        None if encoder == "None" else encoder or None,
        tuple(map(recognised, (text(attrs, "note") or "").splitlines())),
    )
    if _shape(arrays.get("augmented")) == (count,):
        return _without_augmented(contents, np.asarray(arrays["augmented"][...], bool))
    return contents


def features_among(file: Path, arrays: Arrays) -> Stored:
    if name := next((name for name in FEATURE_NAMES if name in arrays), None):
        return arrays[name]
    found = ", ".join(map(str, list(arrays)[:8])) or "nothing"
    if "attention_scores" in arrays:
        what = "It is a CLAM heatmap, not patch embeddings."
    elif (coords := coords_among(arrays)) is not None:
        count = rows_of(coords.shape)[0]
        what = f"It is a patch file, with only the positions of {count:,} patches."
    else:
        what = f"The patch embeddings must be named one of: {', '.join(FEATURE_NAMES)}."
    raise InputError(
        f"{file} has no 'features' dataset; it holds {found}. {what} "
        "Choose the file written by feature extraction."
    )


def coords_among(arrays: Arrays) -> Stored | None:
    return next((arrays[name] for name in COORDINATE_NAMES if name in arrays), None)


def _shape(stored: Stored | None) -> tuple[int, ...] | None:
    return None if stored is None else stored.shape


def _without_augmented(contents: Contents, augmented: Array) -> Contents:
    """Drop the rows that STAMP 1 appends for altered copies, which are not on the slide."""
    if not augmented.any():
        return contents
    positions = contents.positions
    if positions.coords is not None and len(positions.coords) == len(augmented):
        positions = replace(positions, coords=positions.coords[~augmented])
    note = NoteKind.AUGMENTED_ROWS(count=int(augmented.sum()))
    return Contents(
        contents.features[~augmented], positions, contents.encoder, (*contents.notes, note)
    )
