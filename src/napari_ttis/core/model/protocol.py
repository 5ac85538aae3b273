"""What TTIS asks of a model.

It is a torch module whose `pool` takes (N, D) features in file order and gives a `Pooled`, and
whose `classify` gives (C,) logits, or one for two classes. `ForwardOnly` makes any other so.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from napari_ttis.core.progress import report

_ENCODE_ROWS = 16_384


class Pooled(NamedTuple):
    """A bag after pooling. A plain tuple in this order, or the embedding alone, does as well."""

    embedding: Tensor
    """The classifier's input, of any shape."""
    scores: Tensor | None = None
    """(N,) importance of each patch, such as attention before its softmax."""
    patch_logits: Tensor | None = None
    """(N, C) logits of each patch on its own."""
    logit_shares: Tensor | None = None
    """(N, C) terms that add up to the bag's logits."""


class KnownModel(torch.nn.Module, ABC):
    """A built-in model, whose short cuts can be trusted. In another, these names mean nothing."""

    attribution_steps: ClassVar[int | None] = None
    """How many steps of integrated gradients are known to be enough. By default they adapt."""
    needs_positions = False
    """Whether `pool` also takes the patches' (N, 2) corners in µm, as `positions`."""

    @abstractmethod
    def pool(self, features: Tensor) -> Pooled:
        """Pool (N, D) features, given in file order."""

    def project(self, features: Tensor) -> Tensor:
        """Apply a first affine map to each patch, which all passes over a bag can then share."""
        return features

    def slide_embedding(self, projected: Tensor) -> Tensor:
        """Give the embedding of `pool` alone from `project`'s rows, which may be quicker."""
        return self.pool(projected).embedding


class PatchwiseModel(torch.nn.Module, ABC):
    """A model in which no patch affects another before the softmax over attention.

    A subset then needs no new pass: masking the cached attention is enough, which is what
    keeps the ratio slider live. If it has exact shares, they are each patch's own logits times
    its softmax weight.
    """

    @abstractmethod
    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Give (N, H) hidden vectors and (N, rows) attention logits."""

    @abstractmethod
    def aggregate(self, hidden: Tensor, attention: Tensor) -> Tensor:
        """Give the slide embedding. A patch whose attention is -inf is left out."""

    @abstractmethod
    def explain(self, hidden: Tensor, attention: Tensor) -> Pooled:
        """Give the slide embedding with each patch's score and logits."""

    @abstractmethod
    def classify(self, embedding: Tensor) -> Tensor:
        """Give (C,) logits."""

    def encode_in_blocks(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """`encode`, with small intermediates and a chance to cancel after each block."""
        count = len(features)
        hidden, attention = (
            part.new_empty(count, part.shape[1]) for part in self.encode(features[:0])
        )
        for start in range(0, count, _ENCODE_ROWS):
            report(start / count)
            rows = slice(start, start + _ENCODE_ROWS)
            hidden[rows], attention[rows] = self.encode(features[rows])
        return hidden, attention

    def pool(self, features: Tensor) -> Pooled:
        return self.explain(*self.encode_in_blocks(features))
