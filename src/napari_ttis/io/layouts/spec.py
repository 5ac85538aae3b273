"""How a checkpoint's tensors map onto one of our models."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.provenance import OptionValue
from napari_ttis.models.base import MilModel

ADVICE = 'This layout is not supported: see "What loads" in docs/models.md.'


class LayoutError(InputError):
    """The weights are readable, but of a model that only the user's own code can build."""


class Recipe(NamedTuple):
    """One of several published ways to train a model, which its weights do not tell apart."""

    origin: str
    options: dict[str, OptionValue]


@dataclass(frozen=True)
class ModelSpec:
    """The model to build, and where its tensors are."""

    model_class: type[MilModel]
    arguments: dict[str, Any]
    options: tuple[str, ...] = ()
    """The arguments that the layout leaves open."""
    names: dict[str, str] = field(default_factory=dict)
    """The file's name for each of our layers or tensors, where it differs."""
    unused: tuple[str, ...] = ()
    """Layers or tensors of the file that play no part in a prediction."""
    prefix: str = ""
    """What wrappers, such as Lightning's or DataParallel, put before the file's names."""
    expects_one_logit: bool = False
    """Whether the code base trains classifiers with a single output. Most need one a class."""
    is_multi_label: bool = False
    """Whether the code base gives each of several outputs a sigmoid of its own."""
    recipes: tuple[Recipe, ...] = ()
    """What the user chooses from. An option that none of them names has upstream's one value."""
    doubt_about_head: str | None = None
    """Why the layout does not tell a classifier from a survival or regression model."""
    survival_head: str | None = None
    """How the code base makes a risk of the outputs, if it trains survival models."""
    likely_head: str | None = None
    """The answer to offer first, if it is no classifier's."""
    is_for_survival: bool = False
    """Whether the code base trains nothing else with this layout."""
    joins_slides: bool = False
    """Whether the code base makes one bag of a patient's slides for its survival models."""

    def key_in_file(self, our_key: str) -> str:
        layer, dot, tensor = our_key.rpartition(".")
        return self.prefix + self.names.get(our_key, self.names.get(layer, layer) + dot + tensor)

    def ignores(self, key: str) -> bool:
        return f"{key}.".startswith(tuple(f"{self.prefix}{layer}." for layer in self.unused))


class WeightKeys:
    """The names and shapes of a state dict, as seen from below a prefix."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.prefix = ""
        self._tensors = tensors
        self.paths = {
            key.rsplit(".", cut)[0] for key in tensors for cut in range(key.count(".") + 1)
        }

    def __contains__(self, name: str) -> bool:
        """Whether there is a tensor or layer of this name."""
        return self.prefix + name in self.paths

    def first(self, *names: str) -> str:
        """The first name that is present, or else the first, to be reported as missing."""
        return next((name for name in names if name in self), names[0])

    def count(self, pattern: str, step: int = 1) -> int:
        """How many layers in a row exist, with 0, `step`, … in the pattern's braces."""
        return next(index for index in count() if pattern.format(index * step) not in self)

    def shape(self, name: str, dimensions: int) -> tuple[int, ...]:
        key = self.prefix + name
        if key not in self._tensors:
            raise LayoutError(f"It lacks the tensor {key}. {ADVICE}")
        shape = tuple(self._tensors[key].shape)
        if len(shape) != dimensions or 0 in shape:
            raise LayoutError(
                f"The tensor {key} has shape {shape}, where {dimensions} non-empty axes were "
                f"expected. {ADVICE}"
            )
        return shape

    def outputs(self, linear_layer: str) -> int:
        return self.shape(f"{linear_layer}.weight", 2)[0]

    def inputs(self, linear_layer: str) -> int:
        return self.shape(f"{linear_layer}.weight", 2)[1]


Layouts = dict[tuple[str, ...], Callable[[WeightKeys], ModelSpec]]
"""The reader of each layout, by the layers that identify it. The first match counts."""
