"""Make sure that a cohort's evidence is one model's, or that of the folds of one training."""

from dataclasses import dataclass, field
from itertools import combinations

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.measure import Measure, measure_of
from napari_ttis.core.records.provenance import ModelInfo, options_text
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted


@dataclass
class _UsedModel:
    """Hold a model, and the results that it made."""

    info: ModelInfo
    class_names: tuple[str, ...]
    measure: Measure | None
    slide_ids: list[str] = field(default_factory=list)
    folds: set[int] = field(default_factory=set)

    def has_made(self, result: Result) -> bool:
        return (
            self.class_names == result.class_names
            and self.measure == measure_of(result.blend)
            and self.info.is_same_model(result.model)
        )

    def __str__(self) -> str:
        info, (first, *others) = self.info, self.slide_ids
        # The whole path, since two trainings call their checkpoints alike.
        name = str(info.source.path) if info.source else f"an unsaved {info.architecture} model"
        options = f" ({options_text(info.options)})" if info.options else ""
        slides = f"{first} and {counted(len(others), 'other slide')}" if others else first
        return f"{slides}: {name}{options}"


class CohortModels:
    """Gather the models of a cohort's results."""

    def __init__(self) -> None:
        self._models: list[_UsedModel] = []

    def add(self, slide_id: str, result: Result) -> None:
        assert result.model is not None
        model = next((each for each in self._models if each.has_made(result)), None)
        if model is None:
            model = _UsedModel(result.model, result.class_names, measure_of(result.blend))
            self._models.append(model)
        model.slide_ids.append(slide_id)
        if result.split_status and result.split_status.fold is not None:
            model.folds.add(result.split_status.fold)

    def refuse_unrelated(self) -> None:
        """Call this once all are added, since any one result may tell a model's fold."""
        for one, other in combinations(self._models, 2):
            if difference := _why_unrelated(one, other):
                raise InputError(
                    f"These results are of two models that {difference}.\n  {one}\n  {other}\n"
                    "Types explain one model, or the folds of one training. Move each model's "
                    "results into a folder of its own, or run all slides with one model. For "
                    "folds, run them together, with --splits."
                )


def _answer(measure: Measure | None) -> str:
    return "a class" if measure is None else measure.target or f"a {measure.noun}"


def _why_unrelated(one: _UsedModel, other: _UsedModel) -> str | None:
    """End a sentence on why two models are not folds of one training, unless they may be."""
    first, second = _answer(one.measure), _answer(other.measure)
    if first != second:
        return f"predict different things ({first}; {second})"
    if one.class_names != other.class_names:
        first, second = (", ".join(each.class_names) for each in (one, other))
        return f"have different classes ({first}; {second})"
    if one.info.architecture != other.info.architecture:
        return f"have different architectures ({one.info.architecture}; {other.info.architecture})"
    if one.measure and other.measure and one.measure.origin != other.measure.origin:
        origins = f"{one.measure.origin}; {other.measure.origin}"
        return f"count their evidence from different origins ({origins})"
    if not (one.folds and other.folds):
        return "are not known to be folds of one training"
    if shared := one.folds & other.folds:
        return f"are both fold {min(shared)}"
    return None
