"""The summary of a result's prediction, from which every sentence, bar and table is made."""

from typing import Any, NamedTuple

import numpy as np

from napari_ttis.core.explaining.removal import main_rows
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import ALL_PATCHES, BLEND, Result
from napari_ttis.core.words import decimal
from napari_ttis.palettes import EXCLUDED, PREDICTION_COLOURS, Colour


class Predictor(NamedTuple):
    """A prediction with the names and the colour under which it is shown."""

    label: str
    """Beside a bar."""
    title: str
    """Above a table's column."""
    colour: Colour
    prediction: Prediction
    weight: float | None = None
    """A view's share of the blend."""


class PredictionSummary(NamedTuple):
    blend: Predictor
    all_patches: Predictor
    before_excluding: Predictor | None
    views: dict[str, Predictor]

    @property
    def overall(self) -> list[Predictor]:
        """List all but the single views."""
        return list(filter(None, [self.blend, self.all_patches, self.before_excluding]))


def owner_in_words(whose: str) -> str:
    """Name a prediction as it stands in a sentence."""
    return {BLEND: "the blend", ALL_PATCHES: "all patches"}.get(whose, f"the {whose} view")


def in_full(prediction: Prediction, index: int) -> str:
    """Write a value, or a class's probability to three decimals, as beside a bar."""
    number = prediction.number(index)
    return f"{number:.3f}" if prediction.task.has_classes else decimal(number)


def summarise(result: Result) -> PredictionSummary | None:
    """Name and colour each of a result's predictions. Without a model there are none."""
    if result.blend is None or result.baseline is None:
        return None
    colours = PREDICTION_COLOURS
    label, title = "All patches", "All patches"
    if len(result.excluded):
        label, title = "All remaining", "All remaining patches"
    all_patches = Predictor(label, title, colours["all patches"], result.baseline)
    before = None
    if result.original is not None:
        before = Predictor("Before excluding", "TTIS before excluding", EXCLUDED, result.original)
    views = {}
    for name, view in result.views.items():
        if view.prediction is not None:
            label = name.capitalize()
            views[name] = Predictor(
                label, f"{label} view", colours[name], view.prediction, view.weight
            )
    blend = Predictor("Blend", "TTIS", colours["blend"], result.blend)
    return PredictionSummary(blend, all_patches, before, views)


def prediction_cells(blend: Prediction, all_patches: Prediction) -> dict[str, Any]:
    """Give the cells that hold both predictions, in any table of slides or patients."""
    cells: dict[str, Any] = {}
    for suffix, prediction in (("", blend), ("_all_patches", all_patches)):
        if isinstance(task := prediction.task, Quantity):
            cells[f"value{suffix}"] = prediction.value
            if (share := task.share_below(prediction.number())) is not None:
                cells[f"percentile{suffix}"] = 100 * share
            continue
        cells[f"prediction{suffix}"] = prediction.class_name
        for name, probability in zip(prediction.task.class_names, prediction.output, strict=True):
            cells[f"p{suffix}({name})"] = float(probability)
    return cells


def prediction_row(result: Result) -> dict[str, Any]:
    """Give a result's row in a batch's table of predictions."""
    row: dict[str, Any] = {"slide_id": result.slide_id}
    if summary := summarise(result):
        row |= prediction_cells(summary.blend.prediction, summary.all_patches.prediction)
        row |= {f"weight_{name}": view.weight for name, view in summary.views.items()}
    row |= {
        "patches": result.patches,
        "kept_per_view": result.budget,
        "clusters": result.k,
        "model": result.model.name if result.model else "",
        "notes": " ".join(result.notes),
    }
    if result.explained is not None and (result.decisive or not result.has_classes):
        row["evidence_patches"] = len(main_rows(result.explained))
    if result.explained is not None and result.decisive is not None:
        row["decisive_patches"] = len(result.decisive.rows) or "none"
    if result.seeds:
        own = result.task.number(np.array(list(result.seeds.values())), result.class_index())
        name = "p" if result.has_classes else "value"
        row |= {f"{name}_lowest_seed": float(own.min()), f"{name}_highest_seed": float(own.max())}
    return row
