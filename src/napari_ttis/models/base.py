"""What the built-in models share."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.domain import Domain
from napari_ttis.core.model.number_heads import number_head, number_heads, output_index
from napari_ttis.core.model.protocol import KnownModel
from napari_ttis.core.records.provenance import HEAD, ModelInfo, OptionValue, numbered_classes
from napari_ttis.models.heads import label_classes

LARGEST_OPTION = 1024
"""No published setting comes near it, and far larger counts would exhaust memory."""

Choices = tuple[OptionValue, ...]
"""The values that an option allows. Empty for a whole number up to `LARGEST_OPTION`."""


class MilModel(KnownModel):
    """A model that knows how it was built, so that it can be saved and built again.

    Parameters
    ----------
    arguments
        The constructor's `locals()`, before it has variables of its own: its arguments by name,
        `input_width` and `n_classes` among them.
    options
        The choices of each argument that changes the output but leaves no trace in the weights.
    score_name, score_kind
        What the per-patch score is; see `ModelInfo`.
    """

    architecture: ClassVar[str]
    fixed_upstream: ClassVar[tuple[str, ...]] = ()
    """The options that only a fork changes, so that a stored guess of them needs no note."""

    def __init__(
        self,
        arguments: dict[str, Any],
        options: dict[str, Choices] | None = None,
        score_name: str = "Attention",
        score_kind: str = "logit",
    ) -> None:
        super().__init__()
        options = options or {}
        for name, choices in options.items():
            check_option(name, arguments[name], choices)
        self.arguments = {k: v for k, v in arguments.items() if k not in ("self", "__class__")}
        self.outputs = slice(None)
        """The outputs that are explained: all, or the one that the head names."""
        self.training_domain: Domain | None = None
        self.training_slides: Any = None
        """The `HashedSlides` that it was trained on, if its checkpoint records them."""
        self.thresholds: tuple[float, ...] = ()
        """For each output, the probability from which its label is predicted, if not one half."""
        self._labels: tuple[str, ...] = ()
        class_count = max(2, arguments["n_classes"])
        self._default_names = numbered_classes(class_count)
        self.info = ModelInfo(
            architecture=self.architecture,
            input_width=arguments["input_width"],
            class_names=self._default_names,
            score_name=score_name,
            score_kind=score_kind,
            options={name: arguments[name] for name in options},
            option_choices={name: choices for name, choices in options.items() if choices},
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes in the order of the logits. A single logit stands for two."""
        return self.info.class_names or self._default_names

    @property
    def output_names(self) -> tuple[str, ...]:
        """What `load_model` takes as class names: the classes, the labels, or for a number none."""
        if not self.info.task.has_classes:
            return ()
        return self._labels or self.class_names

    def explain_label(self, labels: tuple[str, ...], index: int) -> None:
        """Become a classifier with a single logit, that of one of the labels."""
        self.outputs, self._labels = slice(index, index + 1), labels
        self.info = replace(self.info, class_names=label_classes(labels[index]))

    def explain_number(
        self, head: str, *, reference: Iterable[float] = (), target: str | None = None
    ) -> None:
        """Become a survival or regression model. Its `forward` still gives raw outputs.

        Parameters
        ----------
        head
            "hazards", "cox:N" or "regression:N".
        reference
            The training patients' numbers from all patches, in any order, or their median alone.
        target
            What a regression predicts.
        """
        chosen, choices = number_head(head), number_heads(self.arguments["n_classes"])
        if chosen not in choices:
            raise InputError(f"The head cannot be {head!r}. Give one of {', '.join(choices)}.")
        index = output_index(chosen)
        self.outputs = slice(None) if index is None else slice(index, index + 1)
        info = replace(
            self.info,
            options=self.info.options | {HEAD: chosen},
            reference=tuple(sorted(map(float, reference))),
            target=target,
        )
        lower, higher = info.task.class_names
        score_name = info.score_name.replace("the predicted class", higher)
        self.info = replace(info, class_names=(lower, higher), score_name=score_name)

    def answer_column(self, per_output: Tensor, logits: Tensor) -> Tensor:
        """Turn (N, C) values into (N,) that speak for the predicted class, or a higher number."""
        if self.info.task.has_classes:
            if len(logits) == 1:  # it speaks for class 1, so its negative speaks for class 0
                return torch.where(logits > 0, per_output[:, 0], -per_output[:, 0])
            return per_output.index_select(1, logits.argmax()[None])[:, 0]
        if len(logits) == 1:
            return per_output[:, 0]
        # Each time bin counts by the slope of the bag's risk for that bin's logit.
        survival = (-logits).sigmoid().cumprod(dim=0)
        return per_output @ (logits.sigmoid() * survival.flip(0).cumsum(dim=0).flip(0))

    def answer_branch(self, attention: Tensor, logits: Tensor) -> Tensor:
        """Give the predicted class's column of (N, C) attention logits.

        All time bins count towards a risk, so there it is the logarithm of their mean weight.
        """
        if self.info.task.has_classes or len(logits) == 1:
            return attention.index_select(1, logits.argmax()[None])[:, 0]
        return attention.log_softmax(dim=0).logsumexp(dim=1) - math.log(len(logits))

    @abstractmethod
    def classify(self, embedding: Tensor) -> Tensor:
        """Give the (C,) logits of `outputs`."""

    def forward(self, features: Tensor) -> Tensor:
        """Give the (C,) logits of a bag of (N, D) features."""
        return self.classify(self.pool(features).embedding)


def option_text(value: object) -> str:
    """An option's value as one types it on the command line."""
    return str(value).strip().lower()


def check_option(name: str, value: OptionValue, choices: Choices) -> None:
    if choices:
        valid = value in choices
        expected = "one of " + ", ".join(map(option_text, choices))
    else:
        valid = type(value) is int and 1 <= value <= LARGEST_OPTION
        expected = f"a whole number from 1 to {LARGEST_OPTION}"
    if not valid:
        raise InputError(f"The option {name} cannot be {value!r}. Give {expected}.")
