"""Choosing how a module is run: by its `pool` and `classify`, or by its `forward` alone."""

from typing import Any

import torch
from torch import Tensor, nn

from napari_ttis.core.devices import is_interruption
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.forward_only import ForwardOnly, MissingHeadError
from napari_ttis.core.model.forward_outputs import are_close
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.provenance import ModelInfo

_LEAST_LOG = -7
"""Lower log-probabilities are not compared, since a forward may have rounded them away."""


def checked_route(module: Any, features: Tensor, info: ModelInfo) -> Any:
    """Give the module if its `pool` and `classify` predict as its `forward` does, or else wrap it.

    Layers can have these names by chance, and a `forward` can add steps of its own.
    """
    if not (hasattr(module, "pool") and hasattr(module, "classify")):
        return ForwardOnly(module, features, info)
    # Our forward is made of the two methods, and torch's stands for none.
    origin = getattr(module.forward, "__module__", "")
    if origin in ("napari_ttis.models.base", nn.Module.__module__):
        return module
    try:
        by_forward = ForwardOnly(module, features, info)
    except InputError as error:
        if isinstance(module.pool, nn.Module) or isinstance(error, MissingHeadError):
            raise
        return module  # the methods are meant for a forward that needs more, such as a mask
    expected = _comparable_output(by_forward, features, info)
    try:
        if are_close(_comparable_output(module, features, info), expected):
            return module
    except Exception as error:  # layers that were not meant for this may raise anything
        if is_interruption(error):
            raise
    by_forward.notes.append(NoteKind.POOL_NOT_USED())
    return by_forward


def _comparable_output(model: Any, features: Tensor, info: ModelInfo) -> Tensor:
    """Give a classifier's log-probabilities, or else hazards, or else the outputs as they are."""
    pooled = model.pool(features.clone())  # a custom model may work in place
    logits = model.classify(pooled if isinstance(pooled, Tensor) else pooled[0]).ravel()
    if not info.task.has_classes:
        return logits.float().sigmoid() if info.has_hazards else logits
    if len(logits) == 1:
        logits = torch.cat([torch.zeros_like(logits), logits])
    return logits.float().log_softmax(dim=0).clamp(min=_LEAST_LOG)
