"""A classifier of the mean of a bag's patches: STAMP's MLP and linear models."""

from itertools import pairwise

from torch import Tensor, nn

from napari_ttis.core.model.protocol import PatchwiseModel, Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.layers import Dense, weighted_means


class MeanPooling(PatchwiseModel, MilModel):
    """Average the patches with equal weights, and classify the average.

    There is no attention. A patch's score is its own logit for the predicted class. With no
    hidden layers the model is linear, and each patch has an exact share of the logits.
    """

    architecture = "Mean pooling (STAMP)"
    attribution_steps = 1  # the mean, and so the gradient, is the same all along the path

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        hidden_layers: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            locals(), score_name="Evidence for the predicted class", score_kind="other"
        )
        widths = [input_width] + [hidden_width] * hidden_layers
        self.hidden = nn.Sequential(
            *(Dense(before, after, "relu", dropout) for before, after in pairwise(widths))
        )
        self.classifier = nn.Linear(widths[-1], n_classes)

    def encode(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return features, features.new_zeros(len(features), 1)

    def aggregate(self, hidden: Tensor, attention: Tensor) -> Tensor:
        return weighted_means(hidden, attention)[0]

    def explain(self, hidden: Tensor, attention: Tensor) -> Pooled:
        embedding, patch_logits = self.aggregate(hidden, attention), self.classify(hidden)
        scores = self.answer_column(patch_logits, self.classify(embedding))
        shares = None if self.hidden else attention.softmax(dim=0) * patch_logits
        return Pooled(embedding, scores, patch_logits, shares)

    def slide_embedding(self, projected: Tensor) -> Tensor:
        return projected.mean(dim=0)

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(self.hidden(embedding))[..., self.outputs]
