"""Measure what the model says without a tissue type, and without as many other patches."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.analysis.tissue_types import nearest_centres
from napari_ttis.cohort.tissue_types.reading import CohortReader, ReadSlide
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.engine import Engine
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining.trials import quickest_trials
from napari_ttis.core.explaining.what_if import check_model
from napari_ttis.core.progress import Progress, stage
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.tissue_types import Members, Removal, TypeCentres
from napari_ttis.review.worklist import Item

if TYPE_CHECKING:
    from napari_ttis.core.model.inference import Inference

# A pass of the model takes longer than reading the slide, so a cohort of large ones gives few.
_LEAST_SLIDES, _MOST_SLIDES, _ENOUGH_PATCHES = 20, 200, 400_000
_RANDOM_DRAWS = 3


def measure_removals(
    items: Sequence[Item],
    reader: CohortReader,
    centres: TypeCentres,
    wanted: Mapping[Members, int],
    device: str,
    progress: Progress | None,
) -> dict[Members, Removal]:
    """Test each type for the class that it is `wanted` with, on a random part of the slides."""
    effects: dict[Members, list[Floats]] = {members: [] for members in wanted}
    refusal: InputError | None = None
    with stage(progress, "Removing the leading types"):
        _, slides = reader.some(items, centres.seed, _LEAST_SLIDES, _MOST_SLIDES, _ENOUGH_PATCHES)
        for slide in slides:
            try:
                engine = _engine_for(slide, reader, device)
            except InputError as error:  # a model that is given may be one fold of several
                engine, refusal = None, error
            if engine is None:
                continue
            numbers = nearest_centres(slide.bag.features, centres.centres)[0] + 1
            for members, class_index in wanted.items():
                rows = np.flatnonzero(np.isin(numbers, members) & (slide.result.votes > 0))
                # A seed of its own, so that a type's test does not depend on the others.
                draws = np.random.default_rng([centres.seed, *members, len(effects[members])])
                test = partial(_effect, engine, slide.result, rows, class_index, draws)
                if np.isfinite(found := engine.passes("", None, test)).all():
                    effects[members].append(found)
    if refusal is not None and not any(effects.values()):
        raise refusal
    return {
        members: _summed_up(np.array(found), wanted[members])
        for members, found in effects.items()
        if found
    }


def _engine_for(slide: ReadSlide, reader: CohortReader, device: str) -> Engine | None:
    _, result, bag = slide
    if (model := reader.model_of(result)) is None:
        return None
    engine = Engine(
        bag,
        model,
        device=device,
        guidance=result.class_vectors,
        keep=result.sampled_from,
        allow_mismatch=True,  # the run has settled that
    )
    check_model(engine, result, None)
    return engine


def _effect(
    engine: Engine,
    result: Result,
    rows: Ints,
    class_index: int,
    random: np.random.Generator,
    inference: "Inference",
) -> Floats:
    """Give the change of the score and whether the class turns, for the rows and then by draw.

    They are NaN if the views kept nothing else.
    """
    assert result.blend is not None
    if not len(rows):
        return np.zeros((1 + _RANDOM_DRAWS, 2))
    trials, before = quickest_trials(engine, inference, result), result.blend.output
    kept = np.flatnonzero(result.votes)
    others = (random.choice(kept, len(rows), replace=False) for _ in range(_RANDOM_DRAWS))
    after = np.array([trials.without(each) for each in (rows, *others)])
    changes = result.task.score(after, class_index) - result.task.score(before, class_index)
    return np.column_stack([changes, result.task.differ(after, before)])


def _summed_up(effects: Floats, class_index: int) -> Removal:
    changes, turns = np.moveaxis(effects, 2, 0)
    return Removal(
        class_index=class_index,
        slides=len(effects),
        change=float(changes[:, 0].mean()),
        random_change=float(changes[:, 1:].mean()),
        turned=int(turns[:, 0].sum()),
        random_turned=float(turns[:, 1:].sum() / _RANDOM_DRAWS),
    )
