"""What the report says of a result in words and numbers."""

from dataclasses import dataclass

import numpy as np

from napari_ttis.core.model.tasks import Quantity, Survival
from napari_ttis.core.records.provenance import Source
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.wording import captions
from napari_ttis.wording.names import Names
from napari_ttis.wording.predictions import PredictionSummary, Predictor, summarise

_MOST_CLASSES = 3


@dataclass(frozen=True)
class SlideLine:
    """A slide's line in the list of slides: all that is kept of it while others are written."""

    number: int
    title: str
    label: str | None
    model: str | None
    risk_model: str | None
    """The identity of a survival model, since two folds' files may have one name."""
    prediction: PredictionSummary | None
    disagreement: str | None
    warnings: int
    excluded: int

    @property
    def quantity(self) -> Quantity | None:
        """Give the task of a model that predicts a risk or a value."""
        task = self.prediction.blend.prediction.task if self.prediction else None
        return task if isinstance(task, Quantity) else None


def entry(result: Result, number: int, label: str | None, names: Names) -> SlideLine:
    shown, model = names.shown(result), result.model
    return SlideLine(
        number=number,
        title=names.title_of(result.slide_id),
        label=label and names.label(label),
        model=shown.model.name if shown.model else None,
        risk_model=model.identity if model and isinstance(model.task, Survival) else None,
        prediction=summarise(result),
        disagreement=captions.disagreement(result),
        warnings=len(result.warnings),
        excluded=len(result.excluded),
    )


def predictors(result: Result) -> list[Predictor]:
    """The columns of the table of predictions."""
    summary = summarise(result)
    return [*summary.overall, *summary.views.values()] if summary else []


def leading_classes(result: Result) -> list[int]:
    """List whose evidence is shown: the likeliest classes and any predicted, or both sides."""
    if result.blend is None:
        return []
    if result.probabilities is None:
        return [result.class_index(), result.task.runner_up(result.blend.output)]
    ranked = np.argsort(-result.probabilities, kind="stable").tolist()
    predicted = {each.prediction.class_index for each in predictors(result)}
    leading = [
        index for rank, index in enumerate(ranked) if rank < _MOST_CLASSES or index in predicted
    ]
    # With a threshold, the predicted class need not be the likeliest.
    return list(dict.fromkeys([result.class_index(), *leading]))


def provenance(result: Result, names: Names) -> dict[str, list[str]]:
    """List the inputs and settings of a result that has been through `names.shown`."""
    settings, slide, model = result.settings, result.slide, result.model
    facts = {}
    if slide is not None:
        scale = f"{slide.mpp:.4g} µm/px" if slide.mpp else "µm/px unknown"
        facts["Slide"] = [
            *_file(slide.source, names),
            f"{slide.size[0]:,} × {slide.size[1]:,} px",
            f"{scale}, given by the user" if slide.mpp_is_given else scale,
        ]
    size = f" of {result.patch_size:g} {result.unit}" if result.patch_size else ""
    facts["Embeddings"] = [
        *_file(result.embeddings, names),
        counted(len(result.clusters), "patch") + size,
        f"encoder {result.encoder or 'not stated'}",
    ]
    facts["Model"] = ["none"]
    if model is not None:
        facts["Model"] = [
            *([model.name, _fingerprint(model.source)] if model.source else []),
            model.architecture,
            *(
                f"{name} = {value}{' (assumed)' if name in model.assumed else ''}"
                for name, value in model.options.items()
            ),
        ]
    if result.has_classes:
        facts["Class order"] = [captions.class_order(result.class_names)]
    facts["Settings"] = [
        f"ratio {settings.ratio:g} ({counted(result.budget, 'patch')} a view)",
        f"seed {settings.seed}",
        f"k-means starts {settings.n_init}",
    ]
    if result.value is None:  # the temperature only weights the views
        facts["Settings"].append(f"temperature {settings.temperature:g}")
    method = captions.method_summary(result)
    facts["Run"] = [" ".join([*method.splitlines(), f"Made by napari-ttis {result.version}."])]
    return facts


def _file(source: Source | None, names: Names) -> list[str]:
    if source is None:
        return []
    return list(filter(None, [names.file(source.path), _fingerprint(source)]))


def _fingerprint(source: Source) -> str:
    return f"fingerprint {source.fingerprint[:12]}"
