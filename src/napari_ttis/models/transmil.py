"""TransMIL (Shao et al., NeurIPS 2021), with Nyström attention (Xiong et al., AAAI 2021)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from napari_ttis.core.model.protocol import Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.blocks import Span
from napari_ttis.models.layers import (
    EMBEDDING_ACTIVATIONS,
    Dense,
    check_heads,
    convolve_grid,
    convolve_heads,
    depthwise_layer,
    square_side,
    uniform_parameter,
)

_MOST_KEPT_TOKENS = 16_384


class TransMIL(MilModel):
    """A transformer over the patches, laid on a square grid in file order, and a class token.

    A patch's score is the class token's attention to it in the last layer, averaged over the
    heads. It is a weight and no logit, since the Nyström approximation can make it negative.

    Parameters
    ----------
    crop
        Which rows the attention keeps after padding in front: "last" is right, and "first" is
        what nystrom-attention 0.0.9 did, which the authors' requirements pin.
    num_landmarks
        By default half of `hidden_width`.
    """

    architecture = "TransMIL"
    attribution_steps = 2

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        embedding_layers: int = 1,
        layers: int = 2,
        heads: int = 8,
        value_kernel: int = 33,
        grid_kernels: tuple[int, ...] = (7, 5, 3),
        act: str = "relu",
        crop: str = "last",
        num_landmarks: int | None = None,
        pinv_iterations: int = 6,
        dropout: float = 0.0,
    ) -> None:
        if num_landmarks is None:
            num_landmarks = hidden_width // 2
        super().__init__(
            locals(),
            options={
                "act": EMBEDDING_ACTIVATIONS,
                "crop": ("last", "first"),
                "num_landmarks": (),
                "pinv_iterations": (),
            },
            score_name="Class-token attention",
            score_kind="weight",
        )
        check_heads(heads, hidden_width, "The number of heads")
        self.embed = Dense(input_width, hidden_width, act, dropout)
        self.deeper = nn.Sequential(
            *(Dense(hidden_width, hidden_width, act, dropout) for _ in range(embedding_layers - 1))
        )
        self.class_token = uniform_parameter(1, 1, hidden_width)
        self.layers = nn.ModuleList(
            _NystromLayer(hidden_width, heads, value_kernel, num_landmarks, pinv_iterations, crop)
            for _ in range(layers)
        )
        self.position = _PositionEncoding(hidden_width, grid_kernels)
        self.norm = nn.LayerNorm(hidden_width)
        self.classifier = nn.Linear(hidden_width, n_classes)

    def pool(self, features: Tensor) -> Pooled:
        tokens, attention = self._transform(self.project(features), is_class_token_enough=False)
        patches = slice(1, len(features) + 1)
        return Pooled(
            self.norm(tokens[0]), attention[patches], self.classify(self.norm(tokens[patches]))
        )

    def project(self, features: Tensor) -> Tensor:
        linear = partial(functional.linear, weight=self.embed.weight, bias=self.embed.bias)
        return Span(0, 0).map_rows(linear, features)

    def slide_embedding(self, projected: Tensor) -> Tensor:
        return self.norm(self._transform(projected, is_class_token_enough=True)[0][0])

    def _transform(
        self, projected: Tensor, *, is_class_token_enough: bool
    ) -> tuple[Tensor, Tensor]:
        """Give the last layer's tokens, and the class token's attention in it."""
        count, layer_spans = len(projected), Span().split(*[1] * len(self.layers))
        tokens = self.deeper(self.embed.dropout(self.embed.activation(projected)))
        # Copies of the first patches fill the grid's last cells.
        tokens = torch.cat([self.class_token[0], tokens, tokens[: square_side(count) ** 2 - count]])
        for index, (layer, span) in enumerate(zip(self.layers, layer_spans, strict=True)):
            is_last = index > 0 and layer is self.layers[-1]
            wanted = 1 if is_last and is_class_token_enough else len(tokens)
            tokens, attention = layer(tokens, wanted, span)
            if index == 0:
                tokens = torch.cat([tokens[:1], self.position(tokens[1:])])
        return tokens, attention

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]


class _PositionEncoding(nn.Module):
    """Adds depth-wise convolutions of several sizes to the square grid of tokens."""

    def __init__(self, width: int, sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.scales = nn.ModuleList(depthwise_layer(width, size, size) for size in sizes)

    def forward(self, tokens: Tensor) -> Tensor:
        side = square_side(len(tokens))
        grid = tokens.reshape(1, side, side, -1)
        for scale in self.scales:
            weight, bias = scale.parameters()
            tokens = tokens + convolve_grid(grid, weight).flatten(0, 2) + bias
        return tokens


class _NystromLayer(nn.Module):
    """Residual self-attention through a few landmarks, which keeps it linear in the tokens."""

    def __init__(
        self, width: int, heads: int, value_kernel: int, landmarks: int, iterations: int, crop: str
    ) -> None:
        super().__init__()
        self.heads, self.landmarks, self.iterations, self.crop = heads, landmarks, iterations, crop
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.local = depthwise_layer(heads, value_kernel, 1, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Tensor, wanted: int, span: Span) -> tuple[Tensor, Tensor]:
        """Give the first `wanted` of the new (T, H) tokens, and the class token's attention."""
        projection_span, attention_span, output_span = span.split(3, 3, 1)
        padding = -len(tokens) % self.landmarks
        first_kept = padding if self.crop == "last" else 0
        normed = functional.pad(self.norm(tokens), (0, 0, padding, 0))
        rows = slice(first_kept, first_kept + wanted)
        # The class token alone needs values only as far as its convolution reaches.
        reach = rows.stop + self.local.weight.shape[2] if wanted == 1 else len(normed)
        sources = normed[rows], normed, normed[:reach]
        queries, keys, values = (
            part.map_rows(partial(functional.linear, weight=weight), source)
            for part, weight, source in zip(
                projection_span.split(1, 1, 1), self.qkv.weight.chunk(3), sources, strict=True
            )
        )
        mixed, attention = self._attend(normed, queries, keys, values, attention_span)
        mixed = mixed + convolve_heads(values[None], self.local.weight)[0, rows]
        return tokens[:wanted] + output_span.map_rows(self.out, mixed), attention[padding:]

    def _attend(
        self, normed: Tensor, queries: Tensor, keys: Tensor, values: Tensor, span: Span
    ) -> tuple[Tensor, Tensor]:
        """Mix the values for each query, of which the first stands for the class token."""
        query_weights, key_weights, value_weights = self.qkv.weight.unflatten(
            0, (3, self.heads, -1)
        )
        scale = query_weights.shape[1] ** -0.5
        marks = normed.unflatten(0, (self.landmarks, -1)).mean(dim=1)
        query_marks, key_marks = marks @ query_weights.mT * scale, marks @ key_weights.mT
        inverse = _iterated_inverse((query_marks @ key_marks.mT).softmax(dim=2), self.iterations)

        def attend(
            head: int, queries: Tensor, keys: Tensor, values: Tensor
        ) -> tuple[Tensor, Tensor]:
            to_marks = (queries @ (key_marks[head].T * scale)).softmax(dim=1)
            from_marks = (query_marks[head] @ keys.T).softmax(dim=1)
            class_row = to_marks[0] @ inverse[head] @ from_marks
            if len(queries) == 1:  # mixing the tokens first leaves only one to be projected
                return class_row[None] @ normed @ value_weights[head].T, class_row
            return to_marks @ (inverse[head] @ (from_marks @ values)), class_row

        # For a large bag's gradient, each head's weights are worked out again instead of kept.
        is_costly = normed.requires_grad and len(normed) > _MOST_KEPT_TOKENS
        call = partial(checkpoint, attend, use_reentrant=False) if is_costly else attend
        by_head = (each.chunk(self.heads, dim=1) for each in (queries, keys, values))
        heads = list(zip(range(self.heads), *by_head, strict=True))
        outputs, class_rows = zip(*(call(*head) for head in span.track(heads)), strict=True)
        return torch.cat(outputs, dim=1), torch.stack(class_rows).mean(dim=0)


def _iterated_inverse(matrices: Tensor, iterations: int) -> Tensor:
    """Approach the pseudo-inverse. Models learn with the iteration's error, so it has to stay."""
    identity = torch.eye(matrices.shape[1], device=matrices.device, dtype=matrices.dtype)
    # One scale serves all heads, as in training.
    inverse = matrices.mT / (matrices.sum(dim=2).max() * matrices.sum(dim=1).max())
    for _ in range(iterations):
        product = matrices @ inverse
        series = 7 * identity - product
        for constant in (15, 13):
            series = torch.baddbmm(identity, product, series, beta=constant, alpha=-1)
        inverse = inverse @ series / 4
    return inverse
