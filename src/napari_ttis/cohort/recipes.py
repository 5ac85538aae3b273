"""How each architecture is trained. docs/training.md tells the published values from ours."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from napari_ttis.core.errors import InputError
from napari_ttis.io.tables import plain_heading

_WIDTH, _HEADS, _MAX_WIDTH = 512, 8, 4096


@dataclass(frozen=True, kw_only=True)
class TrainingRecipe:
    architecture: str
    learning_rate: float
    epochs: int
    weight_decay: float = 1e-5
    patience: int = 10
    """Training stops after this many epochs without a lower loss."""
    least_epochs: int = 0
    width: int = _WIDTH
    arguments: dict[str, Any] = field(default_factory=dict)
    rectified: bool = False
    """RAdam in place of Adam."""
    lookahead: bool = False
    cosine: bool = False
    slides_per_step: int = 1
    instance_weight: float = 0.0
    """The share of the loss that is CLAM's, on the most and least attended patches."""

    @property
    def model_arguments(self) -> dict[str, Any]:
        arguments = self.arguments | {"hidden_width": self.width}
        if "attention_width" in arguments:
            arguments["attention_width"] = arguments["attention_width"] * self.width // _WIDTH
        return arguments

    def describe(self, *, has_classes: bool = True) -> str:
        is_cut = self.instance_weight and not has_classes
        return (
            f"{self.architecture}: width {self.width}, learning rate {self.learning_rate:g}, "
            f"at most {self.epochs} epochs, patience {self.patience}"
        ) + (", without its loss on patches, which needs classes" if is_cut else "")


RECIPES = {
    "abmil": TrainingRecipe(
        architecture="ABMIL",
        learning_rate=5e-4,
        weight_decay=1e-4,
        epochs=20,
        arguments={"attention_width": 128},
    ),
    "clam-sb": TrainingRecipe(
        architecture="CLAM-SB",
        learning_rate=1e-4,
        epochs=200,
        patience=20,
        least_epochs=50,
        instance_weight=0.3,
        arguments={"attention_width": 256, "dropout": 0.25},
    ),
    "transmil": TrainingRecipe(
        architecture="TransMIL",
        learning_rate=2e-4,
        epochs=200,
        rectified=True,
        lookahead=True,
        slides_per_step=2,
    ),
    "wikg": TrainingRecipe(
        architecture="WiKG",
        learning_rate=1e-4,
        epochs=100,
        arguments={"pool": "mean", "dropout": 0.3},
    ),
    "s4mil": TrainingRecipe(architecture="S4MIL", learning_rate=2e-4, epochs=200, lookahead=True),
    "rrt-mil": TrainingRecipe(
        architecture="R²T-MIL",
        learning_rate=2e-4,
        epochs=200,
        cosine=True,
        arguments={"attention_width": 128, "da_act": "tanh", "dropout": 0.25},
    ),
}


def recipe_for(
    name: str,
    *,
    epochs: int | None = None,
    patience: int | None = None,
    learning_rate: float | None = None,
    width: int | None = None,
) -> TrainingRecipe:
    """The published recipe, with whatever the user has set."""
    known = {
        plain_heading(spelling): recipe
        for key, recipe in RECIPES.items()
        for spelling in (key, recipe.architecture)
    }
    if plain_heading(name) not in known:
        raise InputError(f"--arch {name} cannot be trained. Choose one of {', '.join(RECIPES)}.")
    if width is not None and (width % _HEADS or not 0 < width <= _MAX_WIDTH):
        raise InputError(f"--width is {width}. Give a multiple of {_HEADS}, up to {_MAX_WIDTH}.")
    if learning_rate is not None and not (math.isfinite(learning_rate) and 0 < learning_rate <= 1):
        raise InputError(f"--learning-rate is {learning_rate}. Give a number above 0, up to 1.")
    given: dict[str, Any] = {
        "epochs": epochs,
        "patience": patience,
        "least_epochs": None if patience is None else 0,
        "learning_rate": learning_rate,
        "width": width,
    }
    return replace(known[plain_heading(name)], **{k: v for k, v in given.items() if v is not None})
