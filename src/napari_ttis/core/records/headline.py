"""A result in one sentence, as its repr, the docks and the captions give it."""

from typing import TYPE_CHECKING

from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.prediction import Prediction

if TYPE_CHECKING:
    from napari_ttis.core.records.result import Result

VIEW_COUNTS = {1: "one view", 2: "two views", 3: "three views"}


def headline(result: "Result") -> str:
    """Say what was predicted, and from which patches."""
    excluded = len(result.excluded)
    basis = f"{VIEW_COUNTS[len(result.views)]} of {100 * result.settings.ratio:.3g}\xa0%"
    basis += " of the patches"
    if excluded and result.held:
        basis += f", with {excluded:,} of the slide's excluded"
    elif excluded:
        basis += f" left after excluding {excluded:,}"
    if result.blend is None:
        return f"{basis.capitalize()}; no model, so no prediction"
    whole = "all remaining" if excluded else "all patches"
    sentence = f"{placed_verdict(result.blend)} from {basis}; {whole}: {verdict(result.baseline)}"
    if isinstance(task := result.task, Quantity):
        sentence = task.title + sentence.removeprefix(task.number_name())
    if result.original is not None:
        sentence += f"; before excluding: {verdict(result.original)}"
    return sentence


def verdict(prediction: Prediction | None) -> str:
    """Give the predicted class with its probability, or the risk or the value."""
    if prediction is None:
        return "no prediction"
    return prediction.task.verdict(prediction.output)


def placed_verdict(prediction: Prediction) -> str:
    """Give the verdict, and for a number, where it lies among the training patients'."""
    standing = prediction.standing
    return f"{verdict(prediction)} ({standing})" if standing else verdict(prediction)
