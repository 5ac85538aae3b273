"""The `head` option: how a model's outputs become probabilities, a risk or a value."""

from collections.abc import Sequence

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.number_heads import NUMBER_HEADS, number_head, number_heads
from napari_ttis.core.records.provenance import SIGMOID, SOFTMAX


def head_choices(outputs: int) -> tuple[str, ...]:
    """List a classifier's heads: the usual one, then one for each label of a multi-label model."""
    if outputs == 1:
        return (SIGMOID,)
    return (SOFTMAX, *(f"{SIGMOID}:{index}" for index in range(outputs)))


def chosen_head(typed: str, labels: Sequence[str], outputs: int) -> str:
    """Give the head that is meant, as it is stored. A label goes by its number or its name."""
    if (head := number_head(typed)) in number_heads(outputs):
        return head
    choices = head_choices(outputs)
    kind, colon, label = (part.strip() for part in typed.partition(":"))
    kind = kind.lower()
    head = kind + colon + label
    if head not in choices and label in labels:
        head = f"{kind}:{labels.index(label)}"
    if outputs == 1 and head in (SOFTMAX, f"{SIGMOID}:0"):
        return SIGMOID
    if head not in choices:
        raise InputError(
            f"The option head cannot be {typed!r}. Give one of "
            f"{', '.join(choices + number_heads(outputs))}. {SIGMOID}:N explains output N of a "
            f"multi-label model, {NUMBER_HEADS}."
        )
    return head


def label_classes(label: str) -> tuple[str, str]:
    """The two classes that one label's sigmoid tells apart."""
    return f"not {label}", label
