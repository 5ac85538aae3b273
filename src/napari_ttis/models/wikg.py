"""WiKG: a slide as a knowledge graph of its patches (Li et al., CVPR 2024)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from napari_ttis.core.model.protocol import Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.blocks import Span
from napari_ttis.models.layers import weighted_means

_BLOCK_ROWS, _TILE_TAILS, _RUN = 1024, 4096, 32
"""Similarities are formed in tiles that stay in the cache, and searched by runs of tails."""
_BLOCK_NUMBERS = 2**24
"""The most numbers of neighbours' vectors that are held at once."""
_SCORE_NAMES = {
    "attn": "Attention",
    "mean": "Contribution to the predicted class",
    "max": "Evidence for the predicted class",
}


class WiKG(MilModel):
    """Each patch takes a message from its nearest patches, and a read-out pools the results.

    The search for neighbours takes time quadratic in the number of patches, but linear memory.

    Parameters
    ----------
    topk
        The neighbours of a patch. In a smaller bag, all patches are.
    agg_type
        How a patch joins its message: "bi-interaction", "gcn" or "sage".
    pool
        The read-out: "attn", "mean" or "max". With "mean", a patch's score is its exact share of
        the predicted class's logit; with "max", its own logit for that class.
    """

    architecture = "WiKG"

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        topk: int = 6,
        agg_type: str = "bi-interaction",
        pool: str = "attn",
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            locals(),
            # An attention read-out shows in the weights, so it is no option.
            options={"topk": ()} if pool == "attn" else {"topk": (), "pool": ("mean", "max")},
            score_name=_SCORE_NAMES.get(pool, ""),
            score_kind="logit" if pool == "attn" else "other",
        )
        self.topk, self.agg_type, self.readout = topk, agg_type, pool
        self.embed = nn.Linear(input_width, hidden_width)
        self.head = nn.Linear(hidden_width, hidden_width)
        self.tail = nn.Linear(hidden_width, hidden_width)
        joined_vectors = {"bi-interaction": 1, "gcn": 1, "sage": 2}[agg_type]
        self.join = nn.Linear(joined_vectors * hidden_width, hidden_width)
        if agg_type == "bi-interaction":
            self.join_product = nn.Linear(hidden_width, hidden_width)
        self.dropout = nn.Dropout(dropout)
        if pool == "attn":
            self.attention = nn.Sequential(
                nn.Linear(hidden_width, hidden_width // 2),
                nn.LeakyReLU(),
                nn.Linear(hidden_width // 2, 1),
            )
        self.norm = nn.LayerNorm(hidden_width)
        self.classifier = nn.Linear(hidden_width, n_classes)

    def pool(self, features: Tensor) -> Pooled:
        nodes = self.dropout(self._nodes(features))
        patch_logits = self.classify(self.norm(nodes))
        if self.readout == "attn":
            attention = self.attention(nodes)
            mean = weighted_means(nodes, attention)[0]
            shares = attention.softmax(dim=0) * (self._varying_logits(nodes, mean) + self._bias())
            return Pooled(self.norm(mean), attention[:, 0], patch_logits, shares)
        if self.readout == "mean":
            embedding = self.norm(mean := nodes.mean(dim=0))
            varying = self._varying_logits(nodes, mean) / len(nodes)
            scores = self.answer_column(varying, self.classify(embedding))
            return Pooled(embedding, scores, patch_logits, varying + self._bias() / len(nodes))
        embedding = self.norm(nodes.amax(dim=0))
        scores = self.answer_column(patch_logits, self.classify(embedding))
        return Pooled(embedding, scores, patch_logits)

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]

    def _nodes(self, features: Tensor) -> Tensor:
        count, width = len(features), self.embed.out_features
        embedding_span, tail_span, graph_span = Span().split(2, 1, 4 + count / width)
        hidden = leaky_relu(embedding_span.map_rows(self.embed, features))
        hidden = (hidden + hidden.mean(dim=0)) / 2
        tails = tail_span.map_rows(self.tail, hidden)
        block_rows = min(_BLOCK_ROWS, max(1, _BLOCK_NUMBERS // (self.topk * width)))
        return graph_span.map_rows(
            lambda block: self._updated(self.head(block), tails), hidden, block_rows
        )

    def _updated(self, heads: Tensor, tails: Tensor) -> Tensor:
        messages = self._messages(heads, tails)
        if self.agg_type == "sage":
            return leaky_relu(self.join(torch.cat([heads, messages], dim=1)))
        nodes = leaky_relu(self.join(heads + messages))
        if self.agg_type == "gcn":
            return nodes
        return nodes + leaky_relu(self.join_product(heads * messages))

    def _messages(self, heads: Tensor, tails: Tensor) -> Tensor:
        neighbours, own = tails[_nearest(heads, tails, min(self.topk, len(tails)))], heads[:, None]
        similarity = torch.linalg.vecdot(own * heads.shape[1] ** -0.5, neighbours)
        relations = torch.lerp(own, neighbours, similarity.softmax(dim=1)[:, :, None])
        # A product of two sums, where a dot product might be expected: checkpoints learn with it.
        affinity = neighbours.sum(dim=2) * (own + relations).tanh().sum(dim=2)
        return (affinity.softmax(dim=1)[:, None] @ neighbours)[:, 0]

    def _varying_logits(self, nodes: Tensor, mean: Tensor) -> Tensor:
        """(N, C) values that average, as the nodes do to `mean`, to the logits less `_bias`."""
        spread = (mean.var(correction=0) + self.norm.eps).sqrt()
        weight = self.classifier.weight[self.outputs] * self.norm.weight / spread
        return (nodes - nodes.mean(dim=1, keepdim=True)) @ weight.T

    def _bias(self) -> Tensor:
        return self.classify(self.norm.bias)


@torch.no_grad()
def _nearest(heads: Tensor, tails: Tensor, k: int) -> Tensor:
    """The (heads, k) tails of highest dot product.

    They lie in the k runs of highest maximum, and a maximum costs far less than a search.
    """
    values, indices = [], []
    for start in range(0, len(tails), _TILE_TAILS):
        similarity = heads @ tails[start : start + _TILE_TAILS].T
        columns = torch.arange(similarity.shape[1], device=heads.device).expand_as(similarity)
        if similarity.shape[1] == _TILE_TAILS > k * _RUN:
            runs = similarity.unflatten(1, (_RUN, -1)).amax(dim=1).topk(k, sorted=False).indices
            columns = (runs[:, None] + columns[:1, :: _TILE_TAILS // _RUN, None]).flatten(1)
            similarity = similarity.gather(1, columns)
        best = similarity.topk(min(k, similarity.shape[1]), sorted=False)
        values.append(best.values)
        indices.append(start + columns.gather(1, best.indices))
    return torch.cat(indices, dim=1).gather(1, torch.cat(values, dim=1).topk(k).indices)
