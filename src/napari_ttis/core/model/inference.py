"""A model applied to one bag and to subsets of it."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.devices import is_interruption, is_out_of_memory
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining.attribution import integrated_gradients
from napari_ttis.core.method.blending import view_weights
from napari_ttis.core.model.forward_only import ForwardOnly
from napari_ttis.core.model.own_model import describe, module_of
from napari_ttis.core.model.protocol import KnownModel, PatchwiseModel, Pooled
from napari_ttis.core.model.routes import checked_route
from napari_ttis.core.progress import report
from napari_ttis.core.records.prediction import Attribution
from napari_ttis.core.records.provenance import numbered_classes

ALL_ROWS = slice(None)
_WIDEST_ATTENTION = 600
"""Beyond this range of attention logits, the least weights would round to 0 in float64."""


class Reading(NamedTuple):
    """What one pass gives: the output, and the values of its patches."""

    output: Floats
    scores: Floats | None
    patch_logits: Floats | None
    logit_shares: Floats | None


class Blend(NamedTuple):
    """The output from several subsets together, with each one's own output and weight."""

    output: Floats
    each: list[Floats]
    weights: list[float]
    logit_shares: list[Floats | None]
    """Each subset's (rows, C) exact shares, if they were asked for and the model has such."""


class Inference:
    """One pass over the whole bag, kept for the subsets that follow."""

    def __init__(
        self, model: torch.nn.Module, features: Tensor, positions: Floats | None = None
    ) -> None:
        """`positions` are what `positions_for` gives for these rows."""
        self.info = describe(model)
        self._model = _on_device(module_of(model), features.device)
        self._features = features
        self._positions = None
        if positions is not None:
            self._positions = torch.tensor(positions, dtype=torch.float32, device=features.device)
        self._dtype = next((p.dtype for p in self._model.parameters()), features.dtype)
        self._encoded: tuple[Tensor, Tensor] | None = None
        with self._evaluating(), self._checking_width():
            self._model = checked_route(self._model, features.to(self._dtype), self.info)
            self.has_only_forward = isinstance(self._model, ForwardOnly)
            self.notes = tuple(self._model.notes) if self.has_only_forward else ()
            if isinstance(self._model, PatchwiseModel):
                self._encoded = self._model.encode_in_blocks(features.to(self._dtype))
                pooled = self._explain(None)
            else:
                pooled = self._pool(features.clone())  # a custom model may work in place
        self._patch_logits = pooled.patch_logits
        self._whole_embedding = pooled.embedding
        self._view_embeddings: dict[bytes, Tensor] = {}
        self.whole = self._reading(pooled, len(features))
        self.info = replace(self.info, class_names=self._class_names())

    def read(self, rows: Ints) -> Reading:
        """Make a pass over these rows alone. Here and below, rows ascend."""
        if len(rows) == len(self._features):
            return self.whole
        index = self._index(rows)
        with self._evaluating():
            if self._encoded is None:
                return self._reading(self._pool(self._features[index], index), len(rows))
            return self._reading(self._explain(index), len(rows))

    def predict(self, rows: Ints) -> Floats:
        """Give the output from these rows alone."""
        report(0.0)
        if len(rows) == len(self._features):
            return self.whole.output
        return self.classify(self._pool_rows(rows).embedding)

    def blend(
        self, subsets: Sequence[Ints], temperature: float, *, with_shares: bool = False
    ) -> Blend:
        """Classify the weighted mean of the subsets' slide embeddings."""
        # Views that keep every patch are the baseline itself, not a rounded copy of it.
        if all(len(rows) == len(self._features) for rows in subsets):
            each = [self.whole.output.copy() for _ in subsets]
            shares = [self.whole.logit_shares if with_shares else None for _ in subsets]
            return Blend(self.whole.output.copy(), each, self._weights(each, temperature), shares)
        pools = [self._pool_rows(rows, with_shares=with_shares) for rows in subsets]
        if with_shares:  # these are a result's views, of which a removal often leaves some whole
            pairs = zip(subsets, pools, strict=True)
            self._view_embeddings = {rows.tobytes(): pooled.embedding for rows, pooled in pairs}
        each = [self.classify(pooled.embedding) for pooled in pools]
        weights = self._weights(each, temperature)
        weighted = [w * pooled.embedding for w, pooled in zip(weights, pools, strict=True)]
        shares = [
            self._per_class(pooled.logit_shares, "logit shares", len(rows), len(each[0]))
            for pooled, rows in zip(pools, subsets, strict=True)
        ]
        return Blend(self.classify(torch.stack(weighted).sum(dim=0)), each, weights, shares)

    @cached_property
    def pooling_terms(self) -> Floats | None:
        """Give each patch's weight in each logit and then its weighted logits, as (N, 2 C).

        A subset's logits are the second half of its sum over the first. Only a patchwise model with
        exact shares has such terms.
        """
        logits = self.whole.patch_logits
        if self._encoded is None or logits is None or self.whole.logit_shares is None:
            return None
        attention = self._encoded[1].cpu().double().numpy()
        if np.ptp(attention) > _WIDEST_ATTENTION:
            return None
        weights = np.broadcast_to(np.exp(attention - attention.max()), logits.shape)
        return np.concatenate([weights, weights * logits], axis=1)

    def _weights(self, outputs: list[Floats], temperature: float) -> list[float]:
        return view_weights(list(map(self.info.task.uncertainty, outputs)), temperature).tolist()

    def attribution(self, rows: Ints) -> Attribution | None:
        """Attribute the pass over these rows, unless the model gives no gradients for its input."""

        def along_path(features: Tensor) -> Tensor:
            return self._logits(self._embed(features, index))

        own_embedding = self._pool_rows(rows).embedding
        steps = self._model.attribution_steps if isinstance(self._model, KnownModel) else None
        # The caller may be in inference mode, whose tensors cannot be differentiated.
        with torch.inference_mode(False), self._evaluating():
            index = self._index(rows)
            is_plain = len(rows) == len(self._features) and not self._inputs.is_inference()
            features = self._inputs if is_plain else self._inputs[index]
            try:
                logits = self._logits(own_embedding)
                found = integrated_gradients(along_path, features, logits, steps)
            except RuntimeError as error:
                if is_interruption(error):
                    raise
                return None
        return found if np.isfinite(found.shares).all() else None

    def classify(self, embedding: Tensor) -> Floats:
        """Give the output for a slide embedding."""
        with self._evaluating():
            logits = self._logits(embedding)
        return self.info.task.output_of(self._finite(logits, "logits"))

    def _logits(self, embedding: Tensor) -> Tensor:
        """Give two or more logits. A lone one gets a zero before it."""
        logits = self._model.classify(embedding.clone()).ravel()
        return logits if len(logits) > 1 else torch.cat([torch.zeros_like(logits), logits])

    def _explain(self, index: Tensor | None) -> Pooled:
        """Pool some or all of a patchwise model's encoded rows, and give those rows' values."""
        assert self._encoded is not None
        if index is None:
            return self._model.explain(*self._encoded)
        embedding, *per_patch = self._model.explain(*self._masked(index))
        return Pooled(embedding, *(None if own is None else own[index] for own in per_patch))

    def _shares_of(self, index: Tensor) -> Tensor | None:
        """Give a patchwise model's exact shares in the pass over these rows, if it has such."""
        assert self._encoded is not None
        if self.whole.logit_shares is None or self._patch_logits is None:
            return None
        return self._encoded[1][index].softmax(dim=0) * self._patch_logits[index]

    def _pool_rows(self, rows: Ints, *, with_shares: bool = False) -> Pooled:
        """Give a subset's slide embedding and, if wanted, its exact shares."""
        if not with_shares and (known := self._view_embeddings.get(rows.tobytes())) is not None:
            return Pooled(known)
        if not with_shares and len(rows) == len(self._features):
            return Pooled(self._whole_embedding)
        index = self._index(rows)
        with self._evaluating():
            if self._encoded is None:
                if not with_shares:
                    return Pooled(self._embed(self._inputs[index], index))
                pooled = self._pool(self._features[index], index)
                return Pooled(pooled.embedding, logit_shares=pooled.logit_shares)
            shares = self._shares_of(index) if with_shares else None
            return Pooled(self._model.aggregate(*self._masked(index)), logit_shares=shares)

    def _index(self, rows: Ints) -> Tensor:
        return torch.from_numpy(rows).to(self._features.device)

    def _masked(self, index: Tensor) -> tuple[Tensor, Tensor]:
        assert self._encoded is not None
        hidden, attention = self._encoded
        masked = torch.full_like(attention, -torch.inf)
        masked[index] = attention[index]
        return hidden, masked

    def _reading(self, pooled: Pooled, count: int) -> Reading:
        output = self.classify(pooled.embedding)
        scores = self._per_patch(pooled.scores, "scores", count, (1,))
        return Reading(
            output,
            None if scores is None else scores[:, 0],
            self._per_class(pooled.patch_logits, "per-patch logits", count, len(output)),
            self._per_class(pooled.logit_shares, "logit shares", count, len(output)),
        )

    def _per_class(
        self, values: Tensor | None, what: str, count: int, classes: int
    ) -> Floats | None:
        array = self._per_patch(values, what, count, (1, 2) if classes <= 2 else (classes,))
        return None if array is None else _at_least_two_classes(array)

    def _pool(self, features: Tensor, index: Tensor | slice = ALL_ROWS) -> Pooled:
        """Pool the features of the patches that `index` picks from the bag."""
        report(0.0)
        positions = () if self._positions is None else (self._positions[index],)
        output = self._model.pool(features.to(self._dtype), *positions)
        return Pooled(output) if isinstance(output, Tensor) else Pooled(*output)

    @cached_property
    def _inputs(self) -> Tensor:
        """Give the rows that `_embed` takes. A straight path of features is straight in them."""
        if not isinstance(self._model, KnownModel):
            return self._features
        return self._model.project(self._features.to(self._dtype))

    def _embed(self, inputs: Tensor, index: Tensor) -> Tensor:
        if not isinstance(self._model, KnownModel) or self._positions is not None:
            return self._pool(inputs, index).embedding
        report(0.0)
        return self._model.slide_embedding(inputs)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        training = [module for module in self._model.modules() if module.training]
        if training:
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
        count = len(self.whole.output)
        names = self.info.class_names or numbered_classes(count)
        if len(names) != count:
            raise InputError(
                f"{self.info.name} predicts {count} classes, but has {len(names)} class names. "
                "Give one name per class."
            )
        return names

    def _per_patch(
        self, values: Tensor | None, what: str, count: int, widths: tuple[int, ...]
    ) -> Floats | None:
        if values is None:
            return None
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


def _on_device(model: Any, device: torch.device) -> Any:
    """Give the model on `device`. The caller's own is never moved."""
    tensors = itertools.chain(model.parameters(), model.buffers())
    if all(tensor.device == device for tensor in tensors):
        return model
    return copy.deepcopy(model).to(device)


def _at_least_two_classes(logits: Floats) -> Floats:
    """Put a zero before a lone logit, since the softmax of (0, z) is (1 − σ(z), σ(z))."""
    if logits.shape[-1] > 1:
        return logits
    return np.concatenate([np.zeros_like(logits), logits], axis=-1)
