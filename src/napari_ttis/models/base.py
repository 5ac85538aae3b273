"""What the built-in models share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.domain import Domain
from napari_ttis.core.model.protocol import KnownModel
from napari_ttis.core.records.provenance import ModelInfo, OptionValue, numbered_classes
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
        """The outputs that are explained: all, or one label's."""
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
        """What `load_model` takes as class names: the classes, or a multi-label model's labels."""
        return self._labels or self.class_names

    def explain_label(self, labels: tuple[str, ...], index: int) -> None:
        """Become a classifier with a single logit, that of one of the labels."""
        self.outputs, self._labels = slice(index, index + 1), labels
        self.info = replace(self.info, class_names=label_classes(labels[index]))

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
