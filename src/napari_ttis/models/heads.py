"""The `head` option: how a model's outputs become probabilities."""

from collections.abc import Sequence

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.provenance import SIGMOID, SOFTMAX

SURVIVAL, REGRESSION = "survival", "regression"
NO_CLASSIFIERS = {
    SURVIVAL: "a survival model, whose outputs are risks and not class probabilities",
    REGRESSION: "a regression model, whose output is a quantity and not a class probability",
}


def head_choices(outputs: int) -> tuple[str, ...]:
    """The usual head, then one for each label of a multi-label model."""
    if outputs == 1:
        return (SIGMOID,)
    return (SOFTMAX, *(f"{SIGMOID}:{index}" for index in range(outputs)))


def chosen_head(typed: str, labels: Sequence[str], outputs: int) -> str:
    """The one of `head_choices` that is meant. A label goes by its number, or else its name."""
    choices = head_choices(outputs)
    kind, colon, label = (part.strip() for part in typed.partition(":"))
    kind = kind.lower()
    if kind in NO_CLASSIFIERS:
        raise InputError(f"It is {NO_CLASSIFIERS[kind]}. TTIS explains classifiers only.")
    head = kind + colon + label
    if head not in choices and label in labels:
        head = f"{kind}:{labels.index(label)}"
    if outputs == 1 and head in (SOFTMAX, f"{SIGMOID}:0"):
        return SIGMOID
    if head not in choices:
        raise InputError(
            f"The option head cannot be {typed!r}. Give one of {', '.join(choices)}. "
            f"{SIGMOID}:N explains output N of a multi-label model."
        )
    return head


def label_of(head: str) -> int | None:
    """The one output of a multi-label model that a head explains."""
    number = head.partition(":")[2]
    return int(number) if number else None


def label_classes(label: str) -> tuple[str, str]:
    """The two classes that one label's sigmoid tells apart."""
    return f"not {label}", label
