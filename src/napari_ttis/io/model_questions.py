"""What must be asked about a checkpoint, since neither its weights nor its files tell it."""

from collections.abc import Mapping
from pathlib import Path

from napari_ttis.core.errors import Answer, QuestionError
from napari_ttis.core.records.provenance import HEAD, SIGMOID, SOFTMAX, OptionValue
from napari_ttis.io.layouts.spec import ModelSpec
from napari_ttis.io.training_settings import Task


class RecipeQuestionError(QuestionError):
    """Each answer gives a model, whose prediction the user can match with their own."""


def options_in_doubt(spec: ModelSpec, task: Task | None) -> set[str]:
    """Name the options that need an answer, from the files or from the user."""
    names = {name for recipe in spec.recipes for name in recipe.options}
    if task is None and _doubt_about_head(spec):
        names.add(HEAD)
    return names


def ask_about(file: Path, spec: ModelSpec, unanswered: set[str]) -> None:
    """Raise the question that settles some of these options. The head comes first."""
    if HEAD in unanswered:
        heads = {
            SOFTMAX: "A classifier, with an output for each class",
            f"{SIGMOID}:0": "A classifier of several labels: explain the first",
        }
        if spec.arguments["n_classes"] == 1:
            heads = {SIGMOID: "A classifier, whose output is the second class's logit"}
        raise QuestionError(
            f"Is {file.name} a classifier? {_doubt_about_head(spec)} A survival or regression "
            "model has no probabilities, and cannot be explained.",
            [Answer(words, {"options": {HEAD: head}}) for head, words in heads.items()],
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


def _doubt_about_head(spec: ModelSpec) -> str | None:
    if spec.arguments["n_classes"] == 1 and not spec.expects_one_logit:
        return "It has one output, where its code base gives a classifier one for each class."
    return spec.doubt_about_head


def _only(options: Mapping[str, OptionValue], names: set[str]) -> dict[str, OptionValue]:
    return {name: value for name, value in options.items() if name in names}
