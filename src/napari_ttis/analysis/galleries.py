"""Ordered lists of patches that are worth a look, and their pictures."""

from collections.abc import Callable
from functools import partial

import numpy as np

from napari_ttis.core.arrays import Floats, Ints, Pixels
from napari_ttis.core.explaining.removal import descending, strongest_rows
from napari_ttis.core.records.attention import score_word
from napari_ttis.core.records.result import Result
from napari_ttis.io.slides.base import Slide

HIGH_ATTENTION = 0.1
"""The top share of the patches whose attention counts as high."""


def galleries(result: Result) -> dict[str, Callable[[], Ints]]:
    """The galleries of this result by title. Each gives its rows when called."""
    found: dict[str, Callable[[], Ints]] = {}
    if result.attention is not None and result.model is not None:
        score = score_word(result)
        found[f"High {score} but dropped"] = partial(attended_but_dropped, result)
        found[f"Top {score}"] = partial(most_attended, result)
    if (explained := result.explained) is not None:
        for index, name in enumerate(result.class_names):
            found[f"Evidence for {name}"] = partial(strongest_rows, explained, index)
    for name, values in result.scores.items():
        found[f"Highest {name}"] = partial(highest, result, values)
    for name in result.views:
        found[f"Kept by the {name} view"] = partial(kept, result, name)
    for name in result.views:
        found[f"Starts of the {name} view"] = partial(starts, result, name)
    for name in result.views if len(result.views) > 1 else ():
        found[f"Kept by the {name} view only"] = partial(kept_by_one, result, name)
    return found


def highest(result: Result, values: Floats) -> Ints:
    rows = descending(values)
    return rows[(result.clusters[rows] >= 0) & ~np.isnan(values[rows])]


def kept(result: Result, view: str) -> Ints:
    """A view's rows in the order of choosing, so the first few span the largest sub-clusters."""
    own = result.views[view]
    order = own.order[np.isin(own.order, own.indices)]
    return np.concatenate([order, np.setdiff1d(own.indices, order, assume_unique=True)])


def starts(result: Result, view: str) -> Ints:
    rows = kept(result, view)
    return rows[np.isin(rows, result.views[view].starts)]


def kept_by_one(result: Result, view: str) -> Ints:
    rows = kept(result, view)
    return rows[result.votes[rows] == 1]


def most_attended(result: Result) -> Ints:
    assert result.attention is not None
    return descending(result.attention)[: int(np.ceil(HIGH_ATTENTION * result.patches))]


def attended_but_dropped(result: Result) -> Ints:
    """Patches that the model leans on, and no view kept: where TTIS can hurt."""
    rows = most_attended(result)
    return rows[result.votes[rows] == 0]


def members(result: Result, level: str, cluster: int) -> Ints:
    """A cluster's rows, the most often kept first. `level` is "clusters" or "subclusters"."""
    rows = np.flatnonzero(getattr(result, level) == cluster)
    return rows[np.argsort(-result.votes[rows], kind="stable")]


def patch_image(slide: Slide, result: Result, row: int, side: int, margin: float = 0) -> Pixels:
    """A patch, `side` pixels wide, with `margin` patches of its surroundings on every side."""
    assert result.coords is not None
    assert result.patch_size is not None
    x, y = result.coords[row] - margin * result.patch_size
    width = (1 + 2 * margin) * result.patch_size
    return slide.read_shown(x, y, width, width, width / side)
