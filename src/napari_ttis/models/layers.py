"""Layers that several architectures use."""

import math
from collections.abc import Callable
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.protocol import Pooled

ACTIVATIONS: Final = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh}
EMBEDDING_ACTIVATIONS: Final = ("relu", "gelu")
_POOLING_BLOCK = 512


class Dense(nn.Linear):
    """A linear layer, its activation, and dropout while training."""

    def __init__(
        self, in_width: int, out_width: int, act: str, dropout: float = 0.0, *, bias: bool = True
    ) -> None:
        super().__init__(in_width, out_width, bias=bias)
        self.activation = ACTIVATIONS[act]()
        self.dropout = nn.Dropout(dropout)

    def forward(self, input: Tensor) -> Tensor:
        return self.dropout(self.activation(super().forward(input)))


class PatchAttention(nn.Module):
    """The attention logits of Ilse et al. (2018): (N, H) to (N, rows)."""

    def __init__(
        self,
        hidden_width: int,
        attention_width: int,
        *,
        rows: int = 1,
        gated: bool = False,
        act: str = "tanh",
        bias: bool = True,
        score_bias: bool = True,
    ) -> None:
        super().__init__()
        self.content = Dense(hidden_width, attention_width, act, bias=bias)
        self.gate = nn.Linear(hidden_width, attention_width, bias=bias) if gated else None
        self.score = nn.Linear(attention_width, rows, bias=score_bias)

    def forward(self, hidden: Tensor) -> Tensor:
        content = self.content(hidden)
        if self.gate is not None:
            content = content * self.gate(hidden).sigmoid()
        return self.score(content)


def uniform_parameter(*shape: int, bound: float = 1.0) -> nn.Parameter:
    # Loading builds models on the meta device, where normal draws import torch's whole compiler.
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def weighted_means(hidden: Tensor, attention: Tensor) -> Tensor:
    """Pool (N, H) vectors under each column of (N, rows) attention logits, giving (rows, H)."""
    weights = attention.T.softmax(dim=1)
    if torch.is_grad_enabled() or not hidden.is_cpu:
        return weights @ hidden
    # The CPU is bound by memory here, and this reads only the rows of a subset, in parallel blocks.
    means = []
    for own in weights:
        rows = own.nonzero()[:, 0]
        blocks = torch.arange(0, len(rows), _POOLING_BLOCK)
        sums = functional.embedding_bag(
            rows, hidden, blocks, mode="sum", per_sample_weights=own[rows]
        )
        means.append(sums.sum(dim=0))
    return torch.stack(means)


def attended(hidden: Tensor, attention: Tensor, classifier: Callable[[Tensor], Tensor]) -> Pooled:
    """Pool under (N, 1) attention logits. A linear classifier gives each patch an exact share."""
    logits = classifier(hidden)
    embedding = weighted_means(hidden, attention)[0]
    return Pooled(embedding, attention[:, 0], logits, attention.softmax(dim=0) * logits)


def square_side(count: int) -> int:
    """The side of the smallest square grid with `count` cells or more."""
    return math.isqrt(count - 1) + 1


def check_heads(heads: int, width: int, name: str) -> None:
    if width % heads:
        raise InputError(f"{name} is {heads}, but must divide the model's width, {width}.")


def depthwise_layer(channels: int, height: int, width: int, *, bias: bool = True) -> nn.Conv2d:
    """Make a layer that holds the weights for `convolve_grid` or `convolve_heads`."""
    if height % 2 == 0 or width % 2 == 0:
        raise ValueError(f"a {height} × {width} convolution has no centre")
    return nn.Conv2d(channels, channels, (height, width), groups=channels, bias=bias)


def convolve_grid(grid: Tensor, kernels: Tensor) -> Tensor:
    """Convolve each channel of a zero-padded (B, rows, columns, H) grid with its own kernel."""
    # cuDNN may round float32 to TF32's ten bits, and the switch for that is global.
    dtype = torch.float64 if grid.is_cuda else grid.dtype
    convolved = functional.conv2d(
        grid.permute(0, 3, 1, 2).to(dtype), kernels.to(dtype), padding="same", groups=len(kernels)
    )
    return convolved.permute(0, 2, 3, 1).to(grid.dtype)


def convolve_heads(tokens: Tensor, kernels: Tensor) -> Tensor:
    """Convolve (B, T, H) tokens along T. A head's channels share its (1, size, 1) kernel."""
    head_width = tokens.shape[2] // len(kernels)
    per_channel = kernels.repeat_interleave(head_width, dim=0)
    return convolve_grid(tokens.contiguous()[:, :, None], per_channel)[:, :, 0]
