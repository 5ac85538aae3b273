"""What must be asked about a checkpoint, since neither its weights nor its files tell it."""

from collections.abc import Mapping
from pathlib import Path

from napari_ttis.core.errors import Answer, QuestionError
from napari_ttis.core.records.provenance import (
    COX,
    HAZARDS,
    HEAD,
    REGRESSION,
    SIGMOID,
    SOFTMAX,
    OptionValue,
)
from napari_ttis.io.layouts.attention_pooling import CHIEF_HEAD
from napari_ttis.io.layouts.spec import ModelSpec
from napari_ttis.io.training_settings import SURVIVAL, TrainedTask


class RecipeQuestionError(QuestionError):
    """Each answer gives a model, whose prediction the user can match with their own."""


def options_in_doubt(spec: ModelSpec, task: TrainedTask | None) -> set[str]:
    """Name the options that need an answer, from the files or from the user."""
    names = {name for recipe in spec.recipes for name in recipe.options}
    if _doubt_about_head(spec, task):
        names.add(HEAD)
    return names


def ask_about(file: Path, spec: ModelSpec, task: TrainedTask | None, unanswered: set[str]) -> None:
    """Raise the question that settles some of these options. The head comes first."""
    if HEAD in unanswered:
        doubt = _doubt_about_head(spec, task) or "Survival models differ in their heads."
        raise QuestionError(
            f"What does {file.name} predict? {doubt}",
            [Answer(words, {"options": {HEAD: head}}) for head, words in _heads_for(spec, task)],
        )
    answers: list[Answer] = []
    for origin, options in spec.recipes if unanswered else ():
        keywords = {"options": _only(options, unanswered)}
        if all(keywords != answer.keywords for answer in answers):
            answers.append(Answer(origin, keywords))
    if answers:
        raise RecipeQuestionError(
            f"How was {file.name} trained? Its weights do not show "
            f"{', '.join(answers[0].keywords['options'])}, in which the published recipes for "
            f"{spec.model_class.architecture} differ.",
            answers,
        )


def _heads_for(spec: ModelSpec, task: TrainedTask | None) -> list[tuple[str, str]]:
    """Give the heads to offer with their words, the likeliest first."""
    outputs = spec.arguments["n_classes"]
    if outputs == 1:
        classes = {SIGMOID: "A class: its output is the second class's logit"}
        risks = {f"{COX}:0": "Survival: its output is a Cox risk, and higher is worse"}
        values = {f"{REGRESSION}:0": "A value: its output is a regression's"}
    else:
        classes = {
            SOFTMAX: "A class: it has an output for each",
            f"{SIGMOID}:0": "Several labels: explain the first",
        }
        risks = {HAZARDS: f"Survival: it gives the hazards of {outputs} time bins"}
        if outputs == 2:
            risks = {CHIEF_HEAD: "Survival: output 1 is a Cox risk, as in CHIEF"} | risks
        values = {f"{REGRESSION}:0": "Several values: explain the first"}

    kind = task.kind if task else None
    if kind == SURVIVAL or (kind is None and spec.likely_head in risks):
        groups = [risks, classes, values]
    elif kind == REGRESSION:
        groups = [values, classes, risks]
    else:
        groups = [classes, risks, values]
    if task and task.is_certain:
        groups = groups[:1]
    return [pair for group in groups for pair in group.items()]


def _doubt_about_head(spec: ModelSpec, task: TrainedTask | None) -> str | None:
    if task is not None:
        if task.kind not in (SURVIVAL, REGRESSION):
            return None
        return f"Its files point to {task.kind} ({task.evidence}), but do not settle its head."
    if spec.arguments["n_classes"] == 1 and not spec.expects_one_logit:
        return "It has one output, where its code base gives a classifier one for each class."
    return spec.doubt_about_head


def _only(options: Mapping[str, OptionValue], names: set[str]) -> dict[str, OptionValue]:
    return {name: value for name, value in options.items() if name in names}
