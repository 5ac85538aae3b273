"""ABMIL with several attention heads, as TRIDENT and Patho-Bench arrange it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_ttis.core.model.protocol import PatchwiseModel, Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.layers import Dense, PatchAttention, weighted_means


class MultiHeadABMIL(PatchwiseModel, MilModel):
    """Every head pools the whole patch vector, and a linear layer condenses the heads' means.

    A `classifier_width` of 0 makes the classifier linear.
    """

    architecture = "ABMIL (TRIDENT)"

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        heads: int = 1,
        attention_width: int = 512,
        classifier_width: int = 256,
        gated: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(locals())
        self.embed = Dense(input_width, input_width, "gelu", dropout)
        self.heads = nn.ModuleList(
            PatchAttention(input_width, attention_width, gated=gated) for _ in range(heads)
        )
        self.condense = nn.Linear(heads * input_width, input_width) if heads > 1 else None
        self.refine = Dense(input_width, input_width, "gelu", dropout)
        self.classifier = nn.Sequential(
            Dense(input_width, classifier_width, "relu") if classifier_width else nn.Identity(),
            nn.Linear(classifier_width or input_width, n_classes),
        )

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.embed(features)
        return hidden, torch.cat([head(hidden) for head in self.heads], dim=1)

    def aggregate(self, hidden: Tensor, attention: Tensor) -> Tensor:
        joined = weighted_means(hidden, attention).flatten()
        return self.refine(joined if self.condense is None else self.condense(joined))

    def explain(self, hidden: Tensor, attention: Tensor) -> Pooled:
        log_mean_weight = attention.log_softmax(dim=0).logsumexp(dim=1) - math.log(len(self.heads))
        return Pooled(
            self.aggregate(hidden, attention),
            attention[:, 0] if self.condense is None else log_mean_weight,
            self._logits_alone(hidden),
        )

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]

    def _logits_alone(self, hidden: Tensor) -> Tensor:
        if self.condense is not None:
            # Every head pools a lone patch to the same vector, so the heads' weights add up.
            weight = self.condense.weight.unflatten(1, (len(self.heads), -1)).sum(dim=1)
            hidden = functional.linear(hidden, weight, self.condense.bias)
        return self.classify(self.refine(hidden))
