"""ABMIL: attention-based deep multiple instance learning (Ilse et al., ICML 2018)."""

from itertools import pairwise

from torch import Tensor, nn

from napari_ttis.core.model.protocol import PatchwiseModel, Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.layers import (
    ACTIVATIONS,
    EMBEDDING_ACTIVATIONS,
    Dense,
    PatchAttention,
    attended,
    weighted_means,
)


class ABMIL(PatchwiseModel, MilModel):
    """Embed each patch, average the patches under learnt attention, and classify the average.

    Parameters
    ----------
    input_width, n_classes
        The number of features of a patch, and of logits.
    embedding_layers
        Layers of `hidden_width` before the attention. With none, the features are pooled.
    act, att_act
        The activations of the embedding layers and of the attention's content branch.
    bias, attention_bias, score_bias
        Which layers have biases: the embedding layers and classifier, the attention's content
        and gate branches, and the attention's last layer.
    classifier_bias
        Whether the classifier has one even without `bias`.
    """

    architecture = "ABMIL"

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        attention_width: int = 128,
        gated: bool = True,
        embedding_layers: int = 1,
        act: str = "relu",
        att_act: str = "tanh",
        bias: bool = True,
        attention_bias: bool = True,
        score_bias: bool = True,
        classifier_bias: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            locals(), options={"act": EMBEDDING_ACTIVATIONS, "att_act": tuple(ACTIVATIONS)}
        )
        widths = [input_width] + [hidden_width] * embedding_layers
        self.embed = nn.Sequential(
            *(Dense(before, after, act, dropout, bias=bias) for before, after in pairwise(widths))
        )
        self.attention = PatchAttention(
            widths[-1],
            attention_width,
            gated=gated,
            act=att_act,
            bias=attention_bias,
            score_bias=score_bias,
        )
        self.classifier = nn.Linear(widths[-1], n_classes, bias=bias or classifier_bias)

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.embed(features)
        return hidden, self.attention(hidden)

    def aggregate(self, hidden: Tensor, attention: Tensor) -> Tensor:
        return weighted_means(hidden, attention)[0]

    def explain(self, hidden: Tensor, attention: Tensor) -> Pooled:
        return attended(hidden, attention, self.classify)

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]
