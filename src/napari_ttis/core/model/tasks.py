"""What a model's outputs mean. Nothing else turns logits into an answer, or compares answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError


class Task(ABC):
    """A kind of question that a model answers. An output is a vector, and may have leading axes."""

    class_names: tuple[str, ...]

    @abstractmethod
    def output_of(self, logits: Floats) -> Floats:
        """Turn one prediction's logits into the numbers that the user is shown."""

    @abstractmethod
    def shortfall(self, logits: Floats, output: Floats) -> Floats:
        """Give what must be added to these logits for them to give this output."""

    @abstractmethod
    def uncertainty(self, output: Floats) -> float:
        """Say how unsure an output is, which lowers its view's weight in the blend."""

    @abstractmethod
    def winner(self, outputs: Floats) -> Any:
        """Give the number of the class that each output predicts."""

    @abstractmethod
    def runner_up(self, output: Floats) -> int:
        """Give the number of the class that comes closest to winning."""

    @abstractmethod
    def differ(self, one: Floats, other: Floats) -> Any:
        """Tell whether outputs give different answers, and not merely different numbers."""

    @abstractmethod
    def margins(self, per_logit: Floats, index: int) -> Floats:
        """Turn each patch's (N, C) part of the logits into (N,) evidence for one class."""

    def index_of(self, name: str | int) -> int:
        """Give the number of a class that the user names by its name or its number."""
        names = self.class_names
        if isinstance(name, str) and name in names:
            return names.index(name)
        if (
            isinstance(name, Integral)
            and not isinstance(name, bool)
            and 0 <= int(name) < len(names)
        ):
            return int(name)
        raise InputError(
            f"There is no class {name!r}. Give one of {', '.join(names)}, or a number from 0 to "
            f"{len(names) - 1}."
        )


@dataclass(frozen=True)
class Classification(Task):
    """Exclusive classes, whose output is their probabilities."""

    class_names: tuple[str, ...] = ()
    threshold: float | None = None
    """The probability from which the second of two classes wins, if not one half."""

    def output_of(self, logits: Floats) -> Floats:
        return softmax(logits)

    def shortfall(self, logits: Floats, output: Floats) -> Floats:
        if not output.all():  # a probability that has rounded to 0 no longer tells its logit
            return np.zeros(len(output))
        gaps = np.log(output) - logits
        return gaps - gaps.mean()

    def uncertainty(self, output: Floats) -> float:
        return entropy(output)

    def winner(self, outputs: Floats) -> Any:
        return self.decision_scores(outputs).argmax(axis=-1)

    def runner_up(self, output: Floats) -> int:
        return int(np.argsort(-self.decision_scores(output), kind="stable")[1])

    def differ(self, one: Floats, other: Floats) -> Any:
        return self.winner(one) != self.winner(other)

    def margins(self, per_logit: Floats, index: int) -> Floats:
        """Give one class's column less the mean of the others: with two classes, the log-odds."""
        others = np.delete(per_logit, index, axis=1)
        return per_logit[:, index] - others.mean(axis=1, dtype=np.float64)

    def decision_scores(self, outputs: Floats) -> Floats:
        """Shift probabilities so that the winner's is the highest. Each class keeps its ranking."""
        if self.threshold is None:
            return outputs
        return outputs - np.array([1 - self.threshold, self.threshold])


def softmax(logits: Floats) -> Floats:
    exponentials = np.exp(logits.astype(np.float64) - logits.max())
    return exponentials / exponentials.sum()


def entropy(probabilities: Floats) -> float:
    """Give the entropy in nats, with 0 · log 0 = 0."""
    positive = probabilities[probabilities > 0]
    return abs(float(positive @ np.log(positive)))
