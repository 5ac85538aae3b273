"""Integrated gradients (Sundararajan et al., ICML 2017) from a bag's mean embedding.

For TransMIL and S4MIL, this start did at least as well in the deletion test as a start from zero,
gradient × input, leaving one patch out, or each patch's own logit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.arrays import Floats
from napari_ttis.core.devices import activations_within_memory
from napari_ttis.core.progress import part
from napari_ttis.core.records.prediction import Attribution

_FIRST_STEPS, _MOST_PASSES, _TOLERANCE = 8, 16, 0.02


class _PathStep(NamedTuple):
    """A stretch of the path from the mean embedding, at 0, to the bag, at 1."""

    start: float
    end: float
    shares: Floats
    """(N, C) by the gradient at its middle."""


def integrated_gradients(
    logits_of: Callable[[Tensor], Tensor], features: Tensor, logits: Tensor, fixed_steps: int | None
) -> Attribution:
    """Share out, among the patches, how the logits change from a bag of mean embeddings.

    `logits` are those of the bag itself.

    Attention can switch within a short stretch of the path, which even steps would miss. So the
    step whose shares are furthest from its true change is halved, until all are close. A model
    whose logits change smoothly needs only a few `fixed_steps`.
    """
    mean = features.mean(dim=0)
    margins: dict[float, Floats] = {}
    passes, most_passes = 0, fixed_steps or _MOST_PASSES

    def note(place: float, own: Tensor) -> Tensor:
        """Only differences between classes count, which saves one backward pass."""
        differences = own - own[0]
        margins[place] = differences.detach().cpu().double().numpy()
        return differences

    def step(start: float, end: float) -> _PathStep:
        nonlocal passes
        with part(passes / most_passes, (passes + 1) / most_passes), torch.enable_grad():
            # A share is the gradient for how far one patch has come along its own path.
            places = features.new_full((len(features), 1), (start + end) / 2, requires_grad=True)
            with activations_within_memory(features):
                outputs = note((start + end) / 2, logits_of(torch.lerp(mean, features, places)))
            slopes = [torch.zeros_like(places)]
            for index, output in enumerate(outputs[1:], start=2):
                slopes += torch.autograd.grad(output, places, retain_graph=index < len(outputs))
        passes += 1
        return _PathStep(
            start, end, torch.cat(slopes, dim=1).cpu().double().numpy() * (end - start)
        )

    def change(of: _PathStep) -> Floats:
        return margins[of.end] - margins[of.start]

    def remainder(of: _PathStep) -> Floats:
        return change(of) - of.shares.sum(axis=0)

    # Shorter at first, where the patches draw apart and the gradients change fastest.
    edges = (np.linspace(0, 1, (fixed_steps or _FIRST_STEPS) + 1) ** 1.5).tolist()
    note(1.0, logits)
    for edge in edges[:1] if fixed_steps else edges[:-1]:
        with part(0, 0):
            note(edge, logits_of(torch.lerp(mean, features, edge)))
    steps = list(map(step, edges[:-1], edges[1:]))
    while passes < most_passes:
        errors = [np.abs(remainder(each)).sum() for each in steps]
        if sum(errors) <= _TOLERANCE * sum(np.abs(change(each)).sum() for each in steps):
            break
        start, end, _ = steps.pop(int(np.argmax(errors)))
        steps += [step(start, (start + end) / 2), step((start + end) / 2, end)]

    # What the steps still miss goes to the patches in proportion to their shares' sizes.
    shares = sum(each.shares for each in steps)
    sizes = sum(np.abs(each.shares) for each in steps) + np.finfo(float).tiny
    shares += (margins[1.0] - margins[0.0] - np.sum(shares, axis=0)) * (
        sizes / np.sum(sizes, axis=0)
    )
    return Attribution(shares=np.asarray(shares, np.float32), start=margins[0.0])
