"""The values of the `head` option that make a model give one number, in place of classes."""

import re
from collections.abc import Sequence

from napari_ttis.core.model.tasks import SIDE_NAMES, Task, check_has_classes
from napari_ttis.core.records.provenance import COX, HAZARDS, REGRESSION

NUMBER_HEADS = (
    f"{HAZARDS} reads a survival model's time bins, {COX}:N takes output N as a risk, and "
    f"{REGRESSION}:N takes it as a value"
)


def number_head(typed: object) -> str | None:
    """Give a typed head in the form that is stored. None unless it is one that gives a number."""
    text = re.sub(r"\s", "", str(typed)).lower()
    if found := re.fullmatch(f"({COX}|{REGRESSION})(?::([0-9]{{1,6}}))?", text):
        return f"{found[1]}:{int(found[2] or 0)}"
    return HAZARDS if text == HAZARDS else None


def number_heads(outputs: int) -> tuple[str, ...]:
    """List those that fit a model with so many outputs. Hazards need several time bins."""
    single = tuple(f"{kind}:{index}" for kind in (COX, REGRESSION) for index in range(outputs))
    return single if outputs == 1 else (HAZARDS, *single)


def output_index(head: str) -> int | None:
    """Give the number of the one output that a head explains, or None if it takes them all."""
    number = head.partition(":")[2]
    return int(number) if number else None


def check_no_class_names(task: Task, names: Sequence[str]) -> None:
    """Refuse class names for a number, but for the two sides that a saved result hands back."""
    if names and tuple(names) not in SIDE_NAMES:
        check_has_classes(task, "Giving class names")
