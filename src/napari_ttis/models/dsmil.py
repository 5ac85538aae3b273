"""DSMIL: the dual-stream network (Li et al., CVPR 2021). Its bag stream gives the prediction."""

import torch
from torch import Tensor, nn

from napari_ttis.core.model.protocol import Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.blocks import Span
from napari_ttis.models.layers import Dense, weighted_means


class DSMIL(MilModel):
    """For each class, patches are weighed by their likeness to its highest-scoring patch.

    Parameters
    ----------
    deep_query
        Whether the query has two layers, or is linear.
    has_value, value_relu
        Whether a layer changes the features before they are pooled, and whether a ReLU follows it.
    """

    architecture = "DSMIL"

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 128,
        deep_query: bool = True,
        has_value: bool = False,
        value_relu: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(locals(), options={"value_relu": (False, True)} if has_value else {})
        self.instance = nn.Linear(input_width, n_classes)
        self.query = nn.Sequential(nn.Linear(input_width, hidden_width))
        if deep_query:
            self.query.extend([nn.ReLU(), Dense(hidden_width, hidden_width, "tanh")])
        self.value = nn.Sequential(nn.Dropout(dropout))
        if has_value:
            self.value.extend([nn.Linear(input_width, input_width), *[nn.ReLU()] * value_relu])
        self.classifier = nn.Conv1d(n_classes, n_classes, input_width)

    def pool(self, features: Tensor) -> Pooled:
        queries, values = Span().map_rows(self.query, features), self.value(features)
        critical = queries[self.instance(features).argmax(dim=0)]
        attention = queries @ critical.T * queries.shape[1] ** -0.5
        embedding = weighted_means(values, attention)
        weight, bias = self._explained()
        # (N, outputs, branches): what a patch would add to each logit through each class's mean.
        terms = torch.einsum("nd,obd->nob", values, weight)
        shares = torch.einsum("nob,nb->no", terms, attention.softmax(dim=0)) + bias / len(values)
        scores = self.answer_branch(attention[:, self.outputs], self.classify(embedding))
        return Pooled(embedding, scores, terms.sum(dim=2) + bias, shares)

    def classify(self, embedding: Tensor) -> Tensor:
        weight, bias = self._explained()
        return weight.flatten(1) @ embedding.flatten() + bias

    def _explained(self) -> tuple[Tensor, Tensor]:
        assert self.classifier.bias is not None
        return self.classifier.weight[self.outputs], self.classifier.bias[self.outputs]
