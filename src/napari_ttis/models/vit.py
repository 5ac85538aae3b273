"""A plain transformer over the patches, with no positions: STAMP's default model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_ttis.core.model.protocol import Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.blocks import BLOCK_ROWS, Span
from napari_ttis.models.layers import Dense, check_heads, uniform_parameter


class ViT(MilModel):
    """Every patch attends to every other, in time that grows with the square of their number.

    A patch's score is the class token's attention to it in the last layer, averaged over the heads.
    """

    architecture = "ViT (STAMP)"

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        feed_forward_width: int = 512,
        layers: int = 2,
        n_heads: int = 8,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            locals(),
            options={"n_heads": ()},
            score_name="Class-token attention",
            score_kind="weight",
        )
        check_heads(n_heads, hidden_width, "The option n_heads")
        self.embed = Dense(input_width, hidden_width, "gelu", dropout)
        self.class_token = uniform_parameter(hidden_width)
        self.layers = nn.ModuleList(
            _Layer(hidden_width, feed_forward_width, n_heads) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(hidden_width)
        self.classifier = nn.Linear(hidden_width, n_classes)

    def pool(self, features: Tensor) -> Pooled:
        embedding_span, *layer_spans = Span().split(1, *[10] * len(self.layers))
        tokens = torch.cat([self.class_token[None], embedding_span.map_rows(self.embed, features)])
        for layer, span in zip(self.layers, layer_spans, strict=True):
            tokens, attention = layer(tokens, span)
        tokens = self.norm(tokens)
        return Pooled(tokens[0], attention[1:], self.classify(tokens[1:]))

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]


class _Layer(nn.Module):
    def __init__(self, width: int, feed_forward_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            Dense(width, feed_forward_width, "gelu"),
            nn.Linear(feed_forward_width, width),
        )

    def forward(self, tokens: Tensor, span: Span) -> tuple[Tensor, Tensor]:
        """Give the new (T, H) tokens, and the (T,) attention of the class token."""
        qkv = self.qkv(self.norm(tokens)).unflatten(1, (3, 1, self.heads, -1))
        queries, keys, values = qkv.permute(1, 2, 3, 0, 4)
        mixed = [
            functional.scaled_dot_product_attention(block, keys, values)
            for block in span.track(queries.split(BLOCK_ROWS, dim=2))
        ]
        tokens = tokens + self.out(torch.cat(mixed, dim=2)[0].transpose(0, 1).flatten(1))
        weights = (queries[:, :, :1] @ keys.mT * keys.shape[3] ** -0.5).softmax(dim=3)
        return tokens + self.feed_forward(tokens), weights.mean(dim=(0, 1, 2))
