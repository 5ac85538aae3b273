"""What-ifs: the prediction without some patches, with the clusters and selections held."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Array, Floats
from napari_ttis.core.errors import InputError, NoViewLeftError
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.notes import NoteKind, without
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import HeldClusters, Result, View

if TYPE_CHECKING:  # they load torch, which a saved result does without
    from napari_ttis.core.engine import Engine
    from napari_ttis.core.model.inference import Inference


def what_if(
    engine: "Engine", result: Result, keep: Array, progress: Progress | None = None
) -> Result:
    """Give the result with only the rows of the mask `keep`. Earlier exclusions stay."""
    keep = keep & (result.clusters >= 0)
    if not keep.any():
        raise InputError("That would leave no patch. Keep at least one.")
    if not (views := views_within(result.views, keep)):
        raise NoViewLeftError(
            "No view kept any of the patches that would be left, so they have no blend. Keep "
            "more of them, or run TTIS afresh on them."
        )
    check_model(engine, result, progress)
    emptied = (NoteKind.VIEW_EMPTIED(view=name) for name in result.views if name not in views)
    after = replace(
        result,
        clusters=np.where(keep, result.clusters, -1),
        subclusters=np.where(keep, result.subclusters, -1),
        views=views,
        held=result.held or HeldClusters(clusters=result.clusters, subclusters=result.subclusters),
        notes=(*without(result.notes, NoteKind.NO_GRADIENTS), *emptied),
        decisive=None,
        hotspot_tests={},
        deletion=None,
        seeds=None,
        patient=None,
        other=None,  # a second model's result is of the patches as they were
    )
    if result.blend is None:
        return after
    if result.held is None:
        after = with_original(after, result)

    def predict(inference: "Inference") -> Result:
        blended, blend = engine.blend(inference, views, result.blending, after.rows)
        baseline, attention = engine.baseline(inference, after.rows)
        predicted = replace(
            after, views=blended, blend=blend, baseline=baseline, attention=attention
        )
        # The result may call the classes otherwise than the model does.
        return predicted.with_class_names(result.class_names)

    return engine.passes("Predicting without them", progress, predict)


def with_original(result: Result, whole: Result) -> Result:
    """Add what was predicted before any patch was excluded, without its evidence."""
    if whole.blend is None or whole.baseline is None:
        return result
    return replace(
        result,
        original=Prediction(whole.task, whole.blend.output),
        original_baseline=Prediction(whole.task, whole.baseline.output),
    )


def blend_within(
    engine: "Engine", rerun: Result, like: Result, progress: Progress | None = None
) -> Floats | None:
    """Give a run's blend without the patches that `like` took out, or None if no view is left."""
    if like.held is None:
        return None if rerun.blend is None else rerun.blend.output
    if not (views := views_within(rerun.views, like.clusters >= 0)):
        return None

    def blend(inference: "Inference") -> Floats:
        return engine.blend_output(inference, views, rerun.blending)

    return engine.passes("Blending", progress, blend)


def views_within(views: dict[str, View], keep: Array) -> dict[str, View]:
    """Take the rows outside a mask out of the views, and drop a view that this leaves empty."""
    return {
        name: replace(view, indices=indices)
        for name, view in views.items()
        if len(indices := view.indices[keep[view.indices]])
    }


def check_model(engine: "Engine", result: Result, progress: Progress | None) -> None:
    """Refuse another model. It is known by what it predicts, since it may have no file."""
    output = engine.whole_output(progress)
    known = result.original_baseline if result.held else result.baseline
    if output is None or known is None:
        is_same = output is None and known is None
    else:
        # Another device rounds differently.
        slack = 1e-30 if known.task.has_classes else 1e-4  # a value can lie at 0
        is_same = output.shape == known.output.shape and np.allclose(
            output, known.output, 0.01, slack
        )
    if not is_same:
        name = result.model.name if result.model else "no model"
        raise InputError(f"The result was run with {name}. Give the same model.")
