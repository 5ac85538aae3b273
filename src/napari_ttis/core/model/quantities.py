"""Running a model whose answer is one number: a survival model's risk, or a regression's value."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.inference import ALL_ROWS, Inference
from napari_ttis.core.model.number_heads import output_index
from napari_ttis.core.model.own_model import describe
from napari_ttis.core.model.protocol import KnownModel, Pooled
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.provenance import HAZARDS, HEAD

MOST_IN_A_REFERENCE = 1000


def inference_for(model: torch.nn.Module, features: Tensor, positions: Floats | None) -> Inference:
    kind = Inference if describe(model).task.has_classes else QuantityInference
    return kind(model, features, positions)


def risk_of(logits: Tensor) -> Tensor:
    """Turn (..., K) logits of discrete hazards into minus the sum of the K survival chances."""
    return -(-logits).sigmoid().cumprod(dim=-1).sum(dim=-1)


def reference_of(numbers: Floats) -> list[float]:
    """Let evenly spaced quantiles stand for a large cohort, since every result carries them."""
    if len(numbers) > MOST_IN_A_REFERENCE:
        numbers = np.quantile(numbers, np.linspace(0, 1, MOST_IN_A_REFERENCE))
    return sorted(map(float, numbers))


class QuantityInference(Inference):
    """Reads the number as a lone logit, so that its evidence speaks for lower or for higher.

    A risk has no natural zero. Evidence therefore counts from the reference cohort's median, or
    without one, from the number for all of the bag's patches.
    """

    _known_origin: float | None = None

    def _logits(self, embedding: Tensor) -> Tensor:
        value = self._value_of(self._model.classify(embedding.clone()).ravel())
        return torch.stack([torch.zeros_like(value), value])

    def _value_of(self, outputs: Tensor) -> Tensor:
        """Apply the head to (..., outputs) values."""
        head = str(self.info.options[HEAD])
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        if head == HAZARDS:
            return risk_of(outputs)
        # A built-in model has been narrowed to that output already.
        index = 0 if isinstance(self._model, KnownModel) else output_index(head) or 0
        if index >= outputs.shape[-1]:
            raise InputError(
                f"The option head is {head}, but {self.info.name} has only {outputs.shape[-1]} "
                "outputs. They count from 0."
            )
        return outputs[..., index]

    def _pool(self, features: Tensor, index: Tensor | slice = ALL_ROWS) -> Pooled:
        # A share of one logit is no share of the number.
        return self._with_own_values(super()._pool(features, index)._replace(logit_shares=None))

    def _explain(self, index: Tensor | None) -> Pooled:
        pooled = self._with_own_values(super()._explain(index))
        return pooled._replace(logit_shares=self._shares_of(index))

    def _with_own_values(self, pooled: Pooled) -> Pooled:
        """Turn each patch's own logits into its own number, less the origin of the evidence."""
        origin = self._origin(pooled.embedding)
        if (logits := pooled.patch_logits) is None:
            return pooled
        values = self._value_of(logits.reshape(len(logits), -1))
        return pooled._replace(patch_logits=(values - origin)[:, None])

    def _shares_of(self, index: Tensor | None) -> Tensor:
        """Share out, among these rows, how far their number lies from the origin.

        A patch gets its attention's part of that distance, and the number's gradient for its
        attention logit. The gradients add up to 0. Under a linear head, the sum of the two is the
        patch's weight times its own distance from the origin.
        """
        assert self._encoded is not None
        hidden, attention = self._encoded if index is None else self._masked(index)
        # The caller may be in inference mode, whose tensors cannot be differentiated.
        with torch.inference_mode(False), torch.enable_grad():
            hidden = hidden.clone() if hidden.is_inference() else hidden
            attention = attention.clone().requires_grad_()
            embedding = self._model.aggregate(hidden, attention)
            value = self._logits(embedding)[1]
            (slopes,) = torch.autograd.grad(value, attention)
        weights = attention.detach().softmax(dim=0).mean(dim=1)
        distance = value.detach() - self._origin(embedding)
        shares = (slopes.sum(dim=1) + weights * distance)[:, None]
        return shares if index is None else shares[index]

    def _origin(self, embedding: Tensor) -> float:
        """Give the number from which evidence counts. The first embedding is the whole bag's."""
        if self._known_origin is None:
            task = self.info.task
            assert isinstance(task, Quantity)
            median = task.median
            self._known_origin = float(self.classify(embedding)[0]) if median is None else median
        return self._known_origin

    @cached_property
    def pooling_terms(self) -> None:
        """Give no terms, since the head need not be linear."""

    def _class_names(self) -> tuple[str, ...]:
        return self.info.task.class_names
