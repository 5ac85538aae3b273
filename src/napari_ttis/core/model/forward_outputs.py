"""The vectors that a user's `forward` returns, and how one may follow from another."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from napari_ttis.core.model.tasks import Regression
from napari_ttis.core.records.provenance import ModelInfo

_SATURATED = 0.002
"""A probability this near to 0 or 1 tells too little of how it was computed."""


class Output(NamedTuple):
    """A vector among what `forward` returns."""

    place: str
    values: Tensor


def tensors_in(output: Any, place: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield the tensors in an output, each with its place as one would index it."""
    if isinstance(output, Tensor):
        yield place, output
    elif isinstance(output, Mapping | tuple | list):
        for key, item in output.items() if isinstance(output, Mapping) else enumerate(output):
            yield from tensors_in(item, f"{place}[{key!r}]")


def follows_from(one: Output, other: Output, info: ModelInfo) -> bool:
    """Tell whether an output only repeats another, as its copy or as its probabilities."""
    if one is other or one.values.shape != other.values.shape:
        return False
    if are_close(one.values, other.values):
        return one.place > other.place
    logits = other.values
    derived = [logits.softmax(dim=0), logits.log_softmax(dim=0)]
    # A regression's value may well be the sigmoid, as for a share of tumour cells.
    if not isinstance(info.task, Regression):
        derived.append(logits.sigmoid())
    if info.has_hazards:
        derived += [survival_of(other.values), survival_of(logits.sigmoid())]
    return any(are_close(one.values, values) for values in derived)


def holds_survival_curve(outputs: list[Output]) -> bool:
    """Tell whether one output is the survival curve that another's hazards or logits give."""
    # A curve of zeros and ones may be a classifier's saturated probabilities.
    curves = [
        one.values
        for one in outputs
        if len(one.values) > 1 and _SATURATED < one.values[0] < 1 - _SATURATED
    ]
    hazards = [values for one in outputs for values in (one.values, one.values.sigmoid())]
    return any(are_close(curve, survival_of(each)) for curve in curves for each in hazards)


def survival_of(hazards: Tensor) -> Tensor:
    return (1 - hazards).cumprod(dim=0)


def are_close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.allclose(
        one.float(), other.float(), 1e-3, 1e-4, equal_nan=True
    )
