"""Matching the user's own scores with a slide's patches."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import Bag, as_numbers
from napari_ttis.core.records.notes import Note, NoteKind
from napari_ttis.core.records.result import Result
from napari_ttis.io.ids import IdIndex
from napari_ttis.io.scores import ScoreFile, read_scores

MOST_SCORES = 64
_REACH = 1.0
"""How far a position may lie from a patch's corner or middle: enough for rounding."""
_NAME_IT = "If it is of this slide, say so in a column headed slide_id."
_MANY_LINES = 20
"""So many patches in a row from 0 are a whole bag's, and no choice among a larger one's."""


def with_scores(result: Result, given: Any) -> Result:
    """Later scores replace earlier ones of the same name."""
    if len(scores := result.scores | scores_for(result, given)) > MOST_SCORES:
        raise InputError(
            f"That makes {len(scores):,} scores, but the limit is {MOST_SCORES}. Give fewer."
        )
    return replace(result, scores=scores)


def scores_for(patches: Bag | Result, given: Any) -> dict[str, Floats]:
    """(N,) values by name, from a file, from arrays by name, or from one array."""
    count = len(patches) if isinstance(patches, Bag) else len(patches.clusters)
    if isinstance(given, str | os.PathLike):
        read = _own_lines(read_scores(given), patches, os.fspath(given))
        rows = _rows_of(read, patches, count, os.fspath(given))
        scores = {name: np.full(count, np.nan) for name in read.columns}
        for name, values in read.columns.items():
            scores[name][rows[rows >= 0]] = values[rows >= 0]
    else:
        named = (
            given if isinstance(given, Mapping) or hasattr(given, "columns") else {"Score": given}
        )
        scores = {str(name): _checked(name, named[name], count) for name in named}
    if not scores:
        raise InputError("The scores are empty. Give at least one, by its name.")
    for name, values in scores.items():
        if np.isinf(values).any() or np.isnan(values).all():
            raise InputError(f"The score {name} is infinite somewhere, or has no value at all.")
    return scores


def _checked(name: object, values: Any, count: int) -> Floats:
    array = as_numbers(values, f"values of the score {name}").astype(float)
    if array.shape not in ((count,), (count, 1)):
        raise InputError(
            f"The score {name} has shape {array.shape}, but there are {count:,} patches. Give one "
            "value for each, in the bag's order."
        )
    return array.ravel()


def _own_lines(read: ScoreFile, patches: Bag | Result, file: str) -> ScoreFile:
    """Keep this slide's lines. Its `slides` then stay set only if the file has named the slide."""
    embeddings = patches.source if isinstance(patches, Bag) else patches.embeddings
    names = [patches.slide_id] if embeddings or patches.slide_id != Bag.slide_id else []
    names += [patches.slide.source.path.name] if patches.slide else []
    listed = sorted(set(read.slides) - {""})
    if not (names and listed):  # a bag that was made in Python may have no name
        return read._replace(slides=())
    index = IdIndex(names)
    if not (own := [name for name in listed if index.matches(name)]):
        raise InputError(
            f"{file} holds the scores of {', '.join(listed[:3])}, and none of {patches.slide_id}. "
            "Choose this slide's."
        )
    is_own = np.isin(read.slides, own) | (len(listed) == 1)
    return ScoreFile(
        {name: values[is_own] for name, values in read.columns.items()},
        None if read.positions is None else read.positions[is_own],
        None if read.rows is None else read.rows[is_own],
        tuple(own),
    )


def _left_out(patches: Bag | Result, *kinds: NoteKind) -> int:
    """Count the file's rows that are no patches, for these reasons."""
    notes = (note for note in patches.notes if isinstance(note, Note) and note.kind in kinds)
    return sum(note.values["count"] for note in notes)


def _rows_of(read: ScoreFile, patches: Bag | Result, count: int, file: str) -> Ints:
    """Each line's patch, or -1 for a line that is of none."""
    if read.rows is not None:
        if _left_out(patches, NoteKind.ZERO_ROWS_LEFT_OUT):
            raise InputError(
                f"{patches.slide_id} has all-zero rows, which are left out, so it is not clear how "
                f"{file} numbers the patches. Give their x and y, or an array in the bag's order."
            )
        padded = count + _left_out(patches, NoteKind.PADDING_LEFT_OUT)
        if not np.isin(read.rows, np.arange(padded)).all():
            raise InputError(f"The patches in {file} must be numbered from 0 to {count - 1}.")
        rows: Ints = np.where(read.rows < count, read.rows, -1).astype(np.int64)
        if _MANY_LINES <= len(rows) == rows.max() + 1 < count and not read.slides:
            raise InputError(
                f"{file} lists the patches 0 to {rows.max()}, but {patches.slide_id} has "
                f"{count:,}. {_NAME_IT}"
            )
    elif patches.coords is None or read.positions is None:
        raise InputError(
            f"{file} goes by position, but the patches of {patches.slide_id} have none. Give a "
            "column headed patch in place of x and y."
        )
    else:
        rows = _rows_at(read.positions, patches, file, is_named=bool(read.slides))
    if len(np.unique(rows[rows >= 0])) < np.count_nonzero(rows >= 0):
        raise InputError(
            f"{file} has several lines for one patch. Keep one slide's, each patch once."
        )
    return rows


def _rows_at(positions: Floats, patches: Bag | Result, file: str, *, is_named: bool) -> Ints:
    from scipy.spatial import KDTree  # slow to import

    assert patches.coords is not None
    tree, half = KDTree(patches.coords), (patches.patch_size or 0) / 2
    # Corners or middles: whichever more of the positions are.
    found = [tree.query(positions - shift, p=np.inf) for shift in (0, half)]
    gaps, rows = max(found, key=lambda pair: np.count_nonzero(pair[0] <= _REACH))
    matched = np.count_nonzero(gaps <= _REACH)
    # Another slide that was tiled alike has many of the same positions, and a larger one has all.
    is_covered = matched >= len(patches.coords)
    expected = len(positions) - _left_out(
        patches, NoteKind.ZERO_ROWS_LEFT_OUT, NoteKind.PADDING_LEFT_OUT
    )
    if matched < 0.95 * (expected if is_covered else len(positions)) and not (
        is_covered and is_named
    ):
        remedy = f"Give level-0 positions in {patches.unit}, from the same slide and tiling."
        raise InputError(
            f"Only {matched:,} of the {len(positions):,} positions in {file} are corners or "
            f"middles of the patches of {patches.slide_id}. {_NAME_IT if is_covered else remedy}"
        )
    return np.where(gaps <= _REACH, rows, -1)
