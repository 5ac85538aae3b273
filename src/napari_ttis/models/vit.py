"""A transformer over the patches: STAMP's default model, with or without its ALiBi."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.protocol import Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.blocks import BLOCK_ROWS, Span
from napari_ttis.models.layers import Dense, check_heads, uniform_parameter

_DISTANCE_ROWS = 256


class ViT(MilModel):
    """Every patch attends to every other, in time that grows with the square of their number.

    A patch's score is the class token's attention to it in the last layer, averaged over the heads.

    Parameters
    ----------
    alibi
        Whether the distances between the patches are taken from the attention's weights. STAMP
        does so after the softmax, and puts the class token at the slide's origin.
    masked
        Whether the class token is hidden from the patches, as up to STAMP 2.1. Not with `alibi`.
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
        alibi: bool = False,
        masked: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            locals(),
            options={"n_heads": ()},
            score_name="Class-token attention",
            score_kind="weight",
        )
        check_heads(n_heads, hidden_width, "The option n_heads")
        self.needs_positions = alibi
        self.embed = Dense(input_width, hidden_width, "gelu", dropout)
        self.class_token = uniform_parameter(hidden_width)
        sizes = hidden_width, feed_forward_width, n_heads
        self.layers = nn.ModuleList(
            _ALiBiLayer(*sizes) if alibi else _PlainLayer(*sizes, masked) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(hidden_width)
        self.classifier = nn.Linear(hidden_width, n_classes)

    def pool(self, features: Tensor, positions: Tensor | None = None) -> Pooled:
        if self.needs_positions and positions is None:
            raise InputError("A ViT with ALiBi needs the (N, 2) positions of the patches, in µm.")
        embedding_span, *layer_spans = Span().split(1, *[10] * len(self.layers))
        tokens = torch.cat([self.class_token[None], embedding_span.map_rows(self.embed, features)])
        for layer, span in zip(self.layers, layer_spans, strict=True):
            tokens, attention = layer(tokens, positions, span)
        tokens = self.norm(tokens)
        return Pooled(tokens[0], attention[1:], self.classify(tokens[1:]))

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]


class _Layer(nn.Module):
    """What both kinds of layer share. Queries, keys and values are (1, heads, T, H / heads)."""

    def __init__(self, width: int, feed_forward_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            Dense(width, feed_forward_width, "gelu"),
            nn.Linear(feed_forward_width, width),
        )

    def finish(
        self, tokens: Tensor, mixed: Tensor, queries: Tensor, keys: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Give the new (T, H) tokens, and the (T,) attention of the class token."""
        tokens = tokens + self.out(mixed[0].transpose(0, 1).flatten(1))
        weights = (queries[:, :, :1] @ keys.mT * keys.shape[3] ** -0.5).softmax(dim=3)
        return tokens + self.feed_forward(tokens), weights.mean(dim=(0, 1, 2))


class _PlainLayer(_Layer):
    def __init__(self, width: int, feed_forward_width: int, heads: int, is_masked: bool) -> None:
        super().__init__(width, feed_forward_width, heads)
        self.is_masked = is_masked
        self.qkv = nn.Linear(width, 3 * width)

    def forward(self, tokens: Tensor, _: Tensor | None, span: Span) -> tuple[Tensor, Tensor]:
        qkv = self.qkv(self.norm(tokens)).unflatten(1, (3, 1, self.heads, -1))
        queries, keys, values = qkv.permute(1, 2, 3, 0, 4)
        if self.is_masked:
            own = functional.scaled_dot_product_attention(queries[:, :, :1], keys, values)
            patches = _attend(queries[:, :, 1:], keys[:, :, 1:], values[:, :, 1:], span)
            mixed = torch.cat([own, patches], dim=2)
        else:
            mixed = _attend(queries, keys, values, span)
        return self.finish(tokens, mixed, queries, keys)


class _ALiBiHead(nn.Module):
    mean_distance: Tensor

    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, head_width) for _ in range(3))
        self.slope = uniform_parameter(1)
        self.register_buffer("mean_distance", torch.ones(1))


class _ALiBiLayer(_Layer):
    def __init__(self, width: int, feed_forward_width: int, heads: int) -> None:
        super().__init__(width, feed_forward_width, heads)
        self.each_head: Any = nn.ModuleList(_ALiBiHead(width, width // heads) for _ in range(heads))

    def forward(self, tokens: Tensor, positions: Tensor, span: Span) -> tuple[Tensor, Tensor]:
        normed = self.norm(tokens)
        queries = torch.stack([head.query(normed) for head in self.each_head])[None]
        keys = torch.stack([head.key(normed) for head in self.each_head])[None]
        values = torch.stack([head.value(normed) for head in self.each_head])[None]
        slopes = torch.stack([head.slope / head.mean_distance for head in self.each_head])
        # All heads share the distances, so their values go through one product.
        sloped = (values[0] * slopes[:, None]).transpose(0, 1).flatten(1)
        attention_span, distance_span = span.split(1, 1)
        mixed = _attend(queries, keys, values, attention_span)
        bias = _ByDistance.apply(sloped, functional.pad(positions, (0, 0, 1, 0)), distance_span)
        mixed = mixed - bias.unflatten(1, (self.heads, -1)).transpose(0, 1)
        return self.finish(tokens, mixed, queries, keys)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, span: Span) -> Tensor:
    blocks = span.track(queries.split(BLOCK_ROWS, dim=2))
    return torch.cat([functional.scaled_dot_product_attention(b, keys, values) for b in blocks], 2)


class _ByDistance(torch.autograd.Function):
    """Multiplies (T, H) values by the (T, T) distances, which autograd would keep whole."""

    @staticmethod
    def forward(context: Any, values: Tensor, positions: Tensor, span: Span) -> Tensor:
        context.save_for_backward(positions)
        x, y = positions.T.contiguous()

        def of_block(block: Tensor) -> Tensor:
            return torch.hypot(block[:, :1] - x, block[:, 1:] - y).to(values.dtype) @ values

        return span.map_rows(of_block, positions, _DISTANCE_ROWS)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        # The distances are symmetric.
        return _ByDistance.apply(*gradients, *context.saved_tensors, Span(1.0, 1.0)), None, None
