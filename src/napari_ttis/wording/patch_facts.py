"""One patch in words."""

from collections.abc import Sequence

import numpy as np

from napari_ttis.core.arrays import Ints
from napari_ttis.core.records.attention import attention_weights, percentiles
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import percent
from napari_ttis.wording.predictions import owner_in_words
from napari_ttis.wording.tissue_types import type_of

_MOST_SCORES = 4


def patch_at(result: Result, x: float, y: float) -> int | None:
    """The row of the patch over a level-0 point; of several, the one whose middle is nearest."""
    if result.coords is None or result.patch_size is None:
        return None
    dx, dy, size = x - result.coords[:, 0], y - result.coords[:, 1], result.patch_size
    rows = np.flatnonzero((dx >= 0) & (dx < size) & (dy >= 0) & (dy < size))
    if not len(rows):
        return None
    return int(rows[np.hypot(dx[rows] - size / 2, dy[rows] - size / 2).argmin()])


def patch_title(result: Result, row: int) -> str:
    return with_type(f"Patch {row}", result, [row])


def with_type(title: str, result: Result, rows: Ints | Sequence[int]) -> str:
    """Add the tissue type of some patches to their title, if the result has types."""
    made_of = type_of(result, rows)
    return f"{title} ({made_of})" if made_of else title


def patch_summary(result: Result, row: int) -> str:
    """A few short lines on a patch, for hovering."""
    if result.clusters[row] < 0:
        return f"{patch_title(result, row)}\nExcluded from the run"
    views = [
        f"{name} (start)" if row in result.views[name].starts else name
        for name in result.kept_by(row)
    ]
    return "\n".join(
        [
            patch_title(result, row),
            f"Spatial cluster {result.clusters[row]}, sub-cluster {result.subclusters[row]}",
            *_score(result, row),
            *_own_scores(result, row),
            f"Kept by {', '.join(views) or 'no view'}",
        ]
    )


def patch_details(result: Result, row: int, whose: str | None) -> str:
    """Give a patch's attention, its evidence in one prediction, and what each view did with it."""
    if result.clusters[row] < 0:
        return "Excluded from the run"
    lines = _score(result, row)
    if (weights := attention_weights(result)) is not None:
        lines.append(f"{percent(weights[row], 2)} of all attention")
    if whose is not None:
        prediction = result.predictions[whose]
        lines.append(f"Evidence in {owner_in_words(whose)}:")
        values = np.array([prediction.evidence(c)[row] for c in range(len(result.class_names))])
        # With two classes, the second figure is the first with its sign changed.
        for index in np.argsort(-values)[: 1 if len(values) == 2 else 3]:
            # A value's unit may be of any size.
            size = f"{values[index]:+.4f}" if result.has_classes else f"{values[index]:+.3g}"
            lines.append(f"  {size} for {result.class_names[index]}")
    lines += _own_scores(result, row)
    kept_by = result.kept_by(row)
    for name in result.views:
        step = step_of(result, name, row)
        status = "start (step 1)" if step == 1 else f"kept at step {step}" if step else "kept"
        lines.append(f"{name.capitalize()} view: {status if name in kept_by else 'dropped'}")
    return "\n".join(lines)


def step_of(result: Result, view: str, row: int) -> int | None:
    """Its place, from 1, in its sub-cluster's sampling, if that was worked out this far."""
    order = result.views[view].order
    places = np.flatnonzero(
        order[result.clustered.subclusters[order] == result.subclusters[row]] == row
    )
    return int(places[0]) + 1 if len(places) else None


def _score(result: Result, row: int) -> list[str]:
    if result.attention is None or result.model is None:
        return []
    rank = percentiles(result, np.array([row]))[0]
    return [f"{result.model.score_name} {result.attention[row]:.4g} (percentile {int(rank)})"]


def _own_scores(result: Result, row: int) -> list[str]:
    values = ((name, own[row]) for name, own in list(result.scores.items())[:_MOST_SCORES])
    return [f"{name}: {value:.4g}" for name, value in values if not np.isnan(value)]
