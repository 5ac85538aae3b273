"""CLAM (Lu et al., Nature Biomedical Engineering 2021), with one attention branch or one a class.

The instance classifiers serve only an auxiliary training loss, and are left out.
"""

from typing import Any

import torch
from torch import Tensor, nn

from napari_ttis.core.model.protocol import PatchwiseModel, Pooled
from napari_ttis.models.abmil import ABMIL
from napari_ttis.models.base import MilModel
from napari_ttis.models.layers import EMBEDDING_ACTIVATIONS, Dense, PatchAttention, weighted_means


class SingleBranchCLAM(ABMIL):
    """CLAM-SB predicts by ABMIL's formula, and takes its arguments."""

    architecture = "CLAM-SB"
    fixed_upstream = ("act",)

    def __init__(
        self, input_width: int, n_classes: int, *, attention_width: int = 256, **others: Any
    ) -> None:
        super().__init__(input_width, n_classes, attention_width=attention_width, **others)


class MultiBranchCLAM(PatchwiseModel, MilModel):
    """CLAM-MB pools once for each class, so its slide embedding is (C, H)."""

    architecture = "CLAM-MB"
    fixed_upstream = ("act",)

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        attention_width: int = 256,
        gated: bool = True,
        act: str = "relu",
        dropout: float = 0.0,
    ) -> None:
        super().__init__(locals(), options={"act": EMBEDDING_ACTIVATIONS})
        self.embed = nn.Sequential(Dense(input_width, hidden_width, act, dropout))
        self.attention = PatchAttention(hidden_width, attention_width, rows=n_classes, gated=gated)
        self.classifiers = nn.ModuleList(nn.Linear(hidden_width, 1) for _ in range(n_classes))

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.embed(features)
        return hidden, self.attention(hidden)[:, self.outputs]

    def aggregate(self, hidden: Tensor, attention: Tensor) -> Tensor:
        return weighted_means(hidden, attention)

    def explain(self, hidden: Tensor, attention: Tensor) -> Pooled:
        embedding = self.aggregate(hidden, attention)
        logits = torch.cat([classifier(hidden) for classifier in self._explained()], dim=1)
        scores = self.answer_branch(attention, self.classify(embedding))
        return Pooled(embedding, scores, logits, attention.softmax(dim=0) * logits)

    def classify(self, embedding: Tensor) -> Tensor:
        pairs = zip(self._explained(), embedding, strict=True)
        return torch.cat([classifier(branch) for classifier, branch in pairs])

    def _explained(self) -> list[nn.Module]:
        return list(self.classifiers)[self.outputs]
