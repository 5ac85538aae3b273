"""The summary of a result's prediction, from which every sentence, bar and table is made."""

from typing import Any, NamedTuple

from napari_ttis.core.arrays import Floats
from napari_ttis.core.removal import main_rows
from napari_ttis.core.result import Result
from napari_ttis.overlay.palettes import EXCLUDED, PREDICTION_COLOURS, Colour


class Predictor(NamedTuple):
    """What the blend, all patches or one view predicted."""

    label: str
    """Beside a bar."""
    title: str
    """Above a table's column."""
    colour: Colour
    probabilities: Floats
    class_index: int
    class_name: str
    """Of the predicted class."""
    weight: float | None = None
    """A view's share of the blend."""

    @property
    def probability(self) -> float:
        """Of `class_name`."""
        return float(self.probabilities[self.class_index])


class PredictionSummary(NamedTuple):
    blend: Predictor
    all_patches: Predictor
    before_excluding: Predictor | None
    views: dict[str, Predictor]

    @property
    def overall(self) -> list[Predictor]:
        """All but the single views."""
        return list(filter(None, [self.blend, self.all_patches, self.before_excluding]))


def summarise(result: Result) -> PredictionSummary | None:
    """None for a result that was run without a model."""
    if result.probabilities is None or result.baseline is None:
        return None

    def predictor(
        label: str, title: str, colour: Colour, probabilities: Floats, weight: float | None = None
    ) -> Predictor:
        index = int(result.predicted(probabilities))
        name = result.class_names[index]
        return Predictor(label, title, colour, probabilities, index, name, weight)

    colours, before, views = PREDICTION_COLOURS, None, {}
    label, title = "All patches", "All patches"
    if len(result.excluded):
        label, title = "All remaining", "All remaining patches"
    all_patches = predictor(label, title, colours["all patches"], result.baseline.probabilities)
    if (original := result.original) is not None:
        before = predictor(
            "Before excluding", "TTIS before excluding", EXCLUDED, original.probabilities
        )
    for name, view in result.views.items():
        if view.probabilities is not None:
            label = name.capitalize()
            views[name] = predictor(
                label, f"{label} view", colours[name], view.probabilities, view.weight
            )
    blend = predictor("Blend", "TTIS", colours["blend"], result.probabilities)
    return PredictionSummary(blend, all_patches, before, views)


def prediction_row(result: Result) -> dict[str, Any]:
    """A result's row in a batch's table of predictions."""
    row: dict[str, Any] = {"slide_id": result.slide_id}
    if summary := summarise(result):
        for suffix, predictor in (("", summary.blend), ("_all_patches", summary.all_patches)):
            row[f"prediction{suffix}"] = predictor.class_name
            for name, probability in zip(result.class_names, predictor.probabilities, strict=True):
                row[f"p{suffix}({name})"] = float(probability)
        row |= {f"weight_{name}": view.weight for name, view in summary.views.items()}
    row |= {
        "patches": result.patches,
        "kept_per_view": result.budget,
        "clusters": result.k,
        "model": result.model.name if result.model else "",
        "notes": " ".join(result.notes),
    }
    if result.decisive is not None:
        row["evidence_patches"] = len(main_rows(result))
        row["decisive_patches"] = len(result.decisive.rows) or "none"
    if result.seeds:
        own = [float(blend[result.class_index()]) for blend in result.seeds.values()]
        row |= {"p_lowest_seed": min(own), "p_highest_seed": max(own)}
    return row
