"""What the report says of a result in words and numbers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.provenance import Source
from napari_ttis.core.result import Result
from napari_ttis.figures.names import Names
from napari_ttis.overlay import captions
from napari_ttis.overlay.palettes import EXCLUDED, PREDICTION_COLOURS, Colour

_MOST_CLASSES = 3


class Call(NamedTuple):
    class_name: str
    probability: float


@dataclass(frozen=True)
class SlideLine:
    """A slide's line in the list of slides: all that is kept of it while others are written."""

    number: int
    title: str
    model: str | None
    blend: Call | None
    baseline: Call | None
    disagrees: bool
    warnings: int
    excluded: int


class Predictor(NamedTuple):
    title: str
    colour: Colour
    probabilities: list[float]
    weight: float | None = None


class Verdict(NamedTuple):
    headline: str
    disagreement: str | None
    predictors: list[Predictor]


def entry(result: Result, number: int, title: str) -> SlideLine:
    def call(probabilities: Floats | None) -> Call | None:
        if probabilities is None:
            return None
        return Call(result.class_names[probabilities.argmax()], float(probabilities.max()))

    return SlideLine(
        number=number,
        title=title,
        model=result.model.name if result.model else None,
        blend=call(result.probabilities),
        baseline=call(result.baseline.probabilities if result.baseline else None),
        disagrees=captions.disagreement(result) is not None,
        warnings=len(result.warnings),
        excluded=len(result.excluded),
    )


def verdict(result: Result) -> Verdict:
    predictors = []
    if result.probabilities is not None and result.baseline is not None:
        rest = "All remaining patches" if len(result.excluded) else "All patches"
        predictors = [
            Predictor("TTIS", PREDICTION_COLOURS["blend"], result.probabilities.tolist()),
            Predictor(
                rest, PREDICTION_COLOURS["all patches"], result.baseline.probabilities.tolist()
            ),
        ]
    if result.original is not None:
        before = result.original.probabilities.tolist()
        predictors.append(Predictor("TTIS before excluding", EXCLUDED, before))
    for name, view in result.views.items():
        if view.probabilities is not None:
            title, colour = f"{name.capitalize()} view", PREDICTION_COLOURS[name]
            predictors.append(Predictor(title, colour, view.probabilities.tolist(), view.weight))
    return Verdict(captions.headline(result), captions.disagreement(result), predictors)


def leading_classes(result: Result) -> list[int]:
    """The classes whose evidence is shown: the likeliest few, and any that was predicted."""
    if result.probabilities is None:
        return []
    ranked = np.argsort(-result.probabilities, kind="stable").tolist()
    predicted = {np.argmax(each.probabilities) for each in verdict(result).predictors}
    return [
        index for rank, index in enumerate(ranked) if rank < _MOST_CLASSES or index in predicted
    ]


def percent(share: float) -> str:
    """Rounding never claims certainty."""
    number = f"{100 * share:.1f}"
    return {"100.0": ">99.9", "0.0": "<0.1"}.get(number, number) + "\xa0%"


def provenance(result: Result, names: Names) -> dict[str, list[str]]:
    """Files are named without their folders, which may tell of patients or of a server."""
    settings, slide, model = result.settings, result.slide, result.model
    facts = {}
    if slide is not None:
        scale = f"{slide.mpp:.4g} µm/px" if slide.mpp else "µm/px unknown"
        facts["Slide"] = [
            *_file(slide.source, names.are_hidden),
            f"{slide.size[0]:,} × {slide.size[1]:,} px",
            scale + ", given by the user" * slide.mpp_is_given,
        ]
    size = f" of {result.patch_size:g} {result.unit}" if result.patch_size else ""
    facts["Embeddings"] = [
        *_file(result.embeddings, names.are_hidden),
        f"{len(result.clusters):,} patches{size}",
        f"encoder {result.encoder or 'not stated'}",
    ]
    facts["Model"] = ["none"]
    if model is not None:
        facts["Model"] = [
            *map(names.masked, _file(model.source, False)),
            model.architecture,
            *(
                f"{name} = {value}{' (assumed)' * (name in model.assumed)}"
                for name, value in model.options.items()
            ),
        ]
        facts["Class order"] = [captions.class_order(result.class_names)]
    facts["Settings"] = [
        f"ratio {settings.ratio:g} ({result.budget:,} patches a view)",
        f"seed {settings.seed}",
        f"k-means starts {settings.n_init}",
        f"temperature {settings.temperature:g}",
    ]
    source = result.class_source and names.masked(result.class_source)
    method = captions.method_summary(replace(result, class_source=source))
    facts["Run"] = [f"{method} Made by napari-ttis {result.version}."]
    return facts


def _file(source: Source | None, hide_name: bool) -> list[str]:
    if source is None:
        return []
    return [*[source.path.name] * (not hide_name), f"fingerprint {source.fingerprint[:12]}"]
