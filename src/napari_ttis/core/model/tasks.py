"""What a model's outputs mean. Nothing else turns logits into an answer, or compares answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.words import decimal, percent, with_share

LOWER, HIGHER = 0, 1
"""The two sides for which the evidence for a number speaks. They stand where classes do."""


class Task(ABC):
    """A kind of question that a model answers. An output is a vector, and may have leading axes."""

    has_classes: ClassVar[bool]

    @property
    @abstractmethod
    def class_names(self) -> tuple[str, ...]:
        """Name what evidence can speak for: the classes, or a lower and a higher number."""

    @property
    @abstractmethod
    def score_name(self) -> str:
        """Name what `score` gives."""

    @abstractmethod
    def number(self, outputs: Floats, index: int) -> Any:
        """Give the number that is shown of each output: a class's probability, or the value."""

    @abstractmethod
    def number_name(self, index: int) -> str:
        """Name that number, as above a column or on an axis."""

    @abstractmethod
    def number_in_words(self, number: float) -> str:
        """Write that number, with its per cent sign if it has one."""

    @abstractmethod
    def in_words(self, index: int, written: str) -> str:
        """Put a name before a written number, or before a range of them."""

    @abstractmethod
    def score(self, outputs: Floats, index: int) -> Floats:
        """Give what rises with the evidence for a class, and is lowered in a deletion test."""

    def verdict(self, output: Floats, index: int | None = None) -> str:
        """Word an output, by default for the class that it predicts."""
        index = int(self.winner(output)) if index is None else index
        return self.in_words(index, self.number_in_words(self.number(output, index)))

    def default_index(self, output: Floats) -> int:
        """Give the class that the public calls explain, unless they are given another."""
        return int(self.winner(output))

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

    def margins(self, per_logit: Floats, index: int) -> Floats:
        """Turn (N, C) parts of the logits into one class's column less the mean of the others."""
        others = np.delete(per_logit, index, axis=1)
        return per_logit[:, index] - others.mean(axis=1, dtype=np.float64)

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

    names: tuple[str, ...] = ()
    threshold: float | None = None
    """The probability from which the second of two classes wins, if not one half."""

    has_classes = True

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.names

    @property
    def score_name(self) -> str:
        return "log-odds"

    def number(self, outputs: Floats, index: int) -> Any:
        return outputs[..., index]

    def number_name(self, index: int) -> str:
        return f"p({self.names[index]})"

    def number_in_words(self, number: float) -> str:
        return percent(number)

    def in_words(self, index: int, written: str) -> str:
        return with_share(self.names[index], written)

    def score(self, outputs: Floats, index: int) -> Floats:
        """Give a class's log-odds from the others' sum, since 1 − p is lost to rounding near 1."""
        floored = outputs.clip(np.finfo(float).tiny)
        others = np.delete(floored, index, axis=-1).sum(axis=-1)
        return np.log(floored[..., index]) - np.log(others)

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

    def decision_scores(self, outputs: Floats) -> Floats:
        """Shift probabilities so that the winner's is the highest. Each class keeps its ranking."""
        if self.threshold is None:
            return outputs
        return outputs - np.array([1 - self.threshold, self.threshold])


@dataclass(frozen=True)
class Quantity(Task):
    """One number, which is its (1,) output. Its logits are a zero and that number."""

    reference: tuple[float, ...] = ()
    """The training patients' numbers, ascending. A lone one is their median."""
    target: str | None = None
    """What the training's table called the number."""

    has_classes = False
    noun: ClassVar[str]
    kind: ClassVar[str]
    """What such a model is called, before the word "model"."""

    @property
    def class_names(self) -> tuple[str, ...]:
        return f"lower {self.noun}", f"higher {self.noun}"

    @property
    def score_name(self) -> str:
        return self.noun

    @property
    def median(self) -> float | None:
        return float(np.median(self.reference)) if self.reference else None

    def share_below(self, value: float) -> float | None:
        """Give the share of the training patients with a lower number, where a tie is half."""
        if len(self.reference) < 2:
            return None
        places = (np.searchsorted(self.reference, value, side) for side in ("left", "right"))
        return float(sum(places) / (2 * len(self.reference)))

    def standing(self, value: float) -> str | None:
        """Place a number among the training patients', if anything is known of theirs."""
        if (share := self.share_below(value)) is not None:
            if share in (0, 1):
                return f"{'higher' if share else 'lower'} than all of the training patients"
            return f"higher than {percent(share)} of the training patients"
        if self.median is None:
            return None
        side = "above" if value > self.median else "at or below"
        return f"{side} the training patients' median of {decimal(self.median)}"

    def number(self, outputs: Floats, index: int) -> Any:
        return outputs[..., 0]

    def number_name(self, index: int = HIGHER) -> str:
        return self.target or self.noun

    @property
    def title(self) -> str:
        """Name the number at the start of a line. The user's own spelling stays."""
        return self.target or self.noun.capitalize()

    def number_in_words(self, number: float) -> str:
        return decimal(number)

    def in_words(self, index: int, written: str) -> str:
        return with_share(self.number_name(), written)

    def score(self, outputs: Floats, index: int) -> Floats:
        return outputs[..., 0] if index == HIGHER else -outputs[..., 0]

    def default_index(self, output: Floats) -> int:
        """Let positive evidence always mean higher, whichever side a picture leads with."""
        return HIGHER

    def output_of(self, logits: Floats) -> Floats:
        return logits[1:].astype(np.float64)

    def shortfall(self, logits: Floats, output: Floats) -> Floats:
        """Add nothing: the shares count from an origin, and no calibration shifts a number."""
        return np.zeros(len(logits))

    def uncertainty(self, output: Floats) -> float:
        """Give every number the same, so that the views count equally."""
        return 0.0

    def winner(self, outputs: Floats) -> Any:
        """Give the side of the training patients' median, or without one, the higher."""
        median = -np.inf if self.median is None else self.median
        return np.where(outputs[..., 0] > median, HIGHER, LOWER)

    def runner_up(self, output: Floats) -> int:
        return 1 - int(self.winner(output))

    def differ(self, one: Floats, other: Floats) -> Any:
        """Find no difference, since there is no class to change."""
        return np.zeros(np.broadcast_shapes(one.shape, other.shape)[:-1], bool)

    def index_of(self, name: str | int) -> int:
        return super().index_of(f"{name} {self.noun}" if name in ("lower", "higher") else name)


class Survival(Quantity):
    """A risk, of which a higher one means a shorter life. Only differences between risks count."""

    noun, kind = "risk", "survival"


class Regression(Quantity):
    """A value in the unit of the training's labels."""

    noun, kind = "value", "regression"


SIDE_NAMES = (Survival().class_names, Regression().class_names)


def check_has_classes(task: Task, what: str) -> None:
    """Refuse, by its name, what only makes sense for a classifier."""
    if isinstance(task, Quantity):
        raise InputError(
            f"{what} needs classes, but this is a {task.kind} model, which gives a {task.noun}."
        )


def softmax(logits: Floats) -> Floats:
    exponentials = np.exp(logits.astype(np.float64) - logits.max())
    return exponentials / exponentials.sum()


def entropy(probabilities: Floats) -> float:
    """Give the entropy in nats, with 0 · log 0 = 0."""
    positive = probabilities[probabilities > 0]
    return abs(float(positive @ np.log(positive)))
