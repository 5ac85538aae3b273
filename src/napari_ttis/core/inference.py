"""A model applied to one bag and to subsets of it."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.blending import softmax
from napari_ttis.core.devices import is_out_of_memory
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.protocol import Model, PatchwiseModel, Pooled
from napari_ttis.core.provenance import ModelInfo


def describe(model: Model) -> ModelInfo:
    """The model's own `info`, or what can be told of a custom module."""
    if isinstance(info := getattr(model, "info", None), ModelInfo):
        return info
    if not (
        isinstance(model, torch.nn.Module) and hasattr(model, "pool") and hasattr(model, "classify")
    ):
        raise InputError(
            f"The model is a {type(model).__name__}, but a torch module with pool(features) and "
            "classify(embedding) is expected. Open a checkpoint with load_model."
        )
    names = getattr(model, "class_names", None)
    return ModelInfo(
        architecture=type(model).__name__,
        class_names=None if names is None else tuple(map(str, names)),
        score_name="Model score",
    )


class Inference:
    """One pass over the whole bag, kept for the subsets that follow."""

    def __init__(self, model: Model, features: Tensor) -> None:
        self.info = describe(model)
        self._model = _placed(model, features.device)
        self._features = features
        self._dtype = next((p.dtype for p in self._model.parameters()), features.dtype)
        self._encoded: tuple[Tensor, Tensor] | None = None
        with self._evaluating(), self._checking_width():
            if isinstance(self._model, PatchwiseModel):
                self._encoded = self._model.encode_in_blocks(features.to(self._dtype))
                pooled = self._model.explain(*self._encoded)
            else:
                pooled = self._pool(features.clone())  # a custom model may work in place
        self.baseline = self.classify(pooled.embedding)
        self.info = replace(self.info, class_names=self._class_names())
        self.scores = self._per_patch(pooled.scores, "scores", (1,))
        if self.scores is not None:
            self.scores = self.scores[:, 0]
        self.patch_logits = self._per_class(pooled.patch_logits, "per-patch logits")
        self.logit_shares = self._per_class(pooled.logit_shares, "logit shares")

    def embed(self, subsets: Ints) -> Tensor:
        """The slide embeddings of (subsets, rows), stacked. Rows ascend within a subset."""
        index = torch.from_numpy(subsets).to(self._features.device)
        with self._evaluating():
            if self._encoded is None:
                return torch.stack([self._pool(self._features[rows]).embedding for rows in index])
            hidden, attention = self._encoded
            kept = index.new_zeros(len(index), len(attention), dtype=torch.bool)
            masked = torch.where(kept.scatter_(1, index, True)[..., None], attention, -torch.inf)
            return torch.stack([self._model.aggregate(hidden, one) for one in masked])

    def classify(self, embedding: Tensor) -> Floats:
        """Class probabilities."""
        with self._evaluating():
            logits = self._model.classify(embedding.clone())
        return softmax(_at_least_two_classes(self._finite(logits, "logits").ravel()))

    def _pool(self, features: Tensor) -> Pooled:
        report(0.0)
        output = self._model.pool(features.to(self._dtype))
        return Pooled(output) if isinstance(output, Tensor) else Pooled(*output)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        training = [module for module in self._model.modules() if module.training]
        self._model.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True

    @contextmanager
    def _checking_width(self) -> Iterator[None]:
        """A custom model states no width, but a failure is explained if no layer has this one."""
        try:
            yield
        except RuntimeError as error:
            width = self._features.shape[1]
            layers = [
                layer for layer in self._model.modules() if isinstance(layer, torch.nn.Linear)
            ]
            taken = {weight.shape[1] for weight in self._model.parameters() if weight.ndim > 1}
            if is_out_of_memory(error) or not layers or width in taken:
                raise
            raise InputError(
                f"{self.info.name} cannot take {width} features per patch: its first linear layer "
                f"takes {layers[0].in_features}, and it failed with: {error}. Use embeddings from "
                "the encoder that the model was trained on."
            ) from error

    def _class_names(self) -> tuple[str, ...]:
        count = len(self.baseline)
        names = self.info.class_names or tuple(f"Class {index}" for index in range(count))
        if len(names) != count:
            raise InputError(
                f"{self.info.name} predicts {count} classes, but has {len(names)} class names. "
                "Give one name per class."
            )
        return names

    def _per_class(self, values: Tensor | None, what: str) -> Floats | None:
        classes = len(self.baseline)
        array = self._per_patch(values, what, (1, 2) if classes == 2 else (classes,))
        return None if array is None else _at_least_two_classes(array)

    def _per_patch(
        self, values: Tensor | None, what: str, widths: tuple[int, ...]
    ) -> Floats | None:
        if values is None:
            return None
        count = len(self._features)
        if values.shape[:1] != (count,) or values.numel() // count not in widths:
            raise InputError(
                f"{self.info.name} gave {what} of shape {tuple(values.shape)} for {count} patches. "
                "pool must give scores of shape (N,) and per-patch logits of shape (N, C)."
            )
        return self._finite(values, what).reshape(count, -1)

    def _finite(self, values: Tensor, what: str) -> Floats:
        array = values.cpu().to(torch.promote_types(values.dtype, torch.float32)).numpy().copy()
        if not np.isfinite(array).all():
            raise InputError(
                f"{self.info.name} gave non-finite {what} in {self._dtype}, on embeddings that "
                f"reach ±{self._features.abs().max():.3g}. Check its weights, and that it was "
                "trained on such embeddings."
            )
        return array


def _placed(model: Any, device: torch.device) -> Any:
    """The model on `device`. The caller's own is never moved."""
    tensors = itertools.chain(model.parameters(), model.buffers())
    if all(tensor.device == device for tensor in tensors):
        return model
    return copy.deepcopy(model).to(device)


def _at_least_two_classes(logits: Floats) -> Floats:
    """The softmax of (0, z) is (1 − σ(z), σ(z))."""
    if logits.shape[-1] > 1:
        return logits
    return np.concatenate([np.zeros_like(logits), logits], axis=-1)
