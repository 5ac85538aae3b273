"""AMIL: the attention baseline of Patch-GCN (Chen et al., MICCAI 2021), MCAT and SurvPath."""

from torch import Tensor, nn

from napari_ttis.core.model.protocol import PatchwiseModel, Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.layers import Dense, PatchAttention, weighted_means


class AMIL(PatchwiseModel, MilModel):
    """ABMIL with a further layer after the pooling, which its authors call rho.

    That layer is not linear, so no patch has an exact share of the logits.
    """

    architecture = "AMIL"

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        attention_width: int = 256,
        refined_width: int = 256,
        gated: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(locals())
        self.embed = Dense(input_width, hidden_width, "relu", dropout)
        self.attention = PatchAttention(hidden_width, attention_width, gated=gated)
        self.refine = Dense(hidden_width, refined_width, "relu", dropout)
        self.classifier = nn.Linear(refined_width, n_classes)

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.embed(features)
        return hidden, self.attention(hidden)

    def aggregate(self, hidden: Tensor, attention: Tensor) -> Tensor:
        return self.refine(weighted_means(hidden, attention)[0])

    def explain(self, hidden: Tensor, attention: Tensor) -> Pooled:
        logits_alone = self.classify(self.refine(hidden))
        return Pooled(self.aggregate(hidden, attention), attention[:, 0], logits_alone)

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]
