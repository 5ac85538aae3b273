"""R²T-MIL: the re-embedded regional transformer (Tang et al., CVPR 2024)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_ttis.core.model.protocol import Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.blocks import BLOCK_ROWS, Span
from napari_ttis.models.layers import (
    ACTIVATIONS,
    EMBEDDING_ACTIVATIONS,
    Dense,
    PatchAttention,
    attended,
    check_heads,
    convolve_heads,
    depthwise_layer,
    square_side,
    uniform_parameter,
)

_CROSS_REGIONS_A_SIDE = 8
"""In the authors' code `region_num` never reaches the cross-region layer."""
_RANGE_EPSILON = 1e-8


class RRTMIL(MilModel):
    """Self-attention within regions of a grid in file order, then across them, then ABMIL's pool.

    Parameters
    ----------
    epeg_k
        The size of the convolution that encodes position within a region.
    crmsa_k, crmsa_mlp, crmsa_heads
        Across regions: the summaries of each region, whether two layers pick them, and the heads.
    act, da_act
        The activations of the embedding and of the pooling attention.
    all_shortcut
        Whether the embedded patches are added to the transformer's output.
    region_num
        The regions along each side of the grid.
    """

    architecture = "R²T-MIL"

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        attention_width: int = 128,
        layers: int = 1,
        heads: int = 8,
        epeg_k: int = 15,
        crmsa_k: int = 3,
        crmsa_mlp: bool = False,
        act: str = "relu",
        da_act: str = "relu",
        all_shortcut: bool = False,
        crmsa_heads: int = 8,
        region_num: int = 8,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            locals(),
            options={
                "act": EMBEDDING_ACTIVATIONS,
                "da_act": tuple(ACTIVATIONS),
                "all_shortcut": (False, True),
                "crmsa_heads": (),
                "region_num": (),
            },
        )
        check_heads(heads, hidden_width, "The number of heads")
        check_heads(crmsa_heads, hidden_width, "The option crmsa_heads")
        self.all_shortcut = all_shortcut
        self.embed = Dense(input_width, hidden_width, act, dropout)
        self.layers = nn.ModuleList(
            _WithinRegions(hidden_width, heads, epeg_k, region_num) for _ in range(layers)
        )
        self.across = _AcrossRegions(hidden_width, crmsa_heads, crmsa_k, two_layers=crmsa_mlp)
        self.norm = nn.LayerNorm(hidden_width)
        self.attention = PatchAttention(
            hidden_width, attention_width, act=da_act, bias=False, score_bias=False
        )
        self.classifier = nn.Linear(hidden_width, n_classes)

    def pool(self, features: Tensor) -> Pooled:
        embedding_span, *layer_spans, pooling_span = Span().split(2, *[10] * len(self.layers), 1)
        embedded = tokens = embedding_span.map_rows(self.embed, features)
        for layer, span in zip(self.layers, layer_spans, strict=True):
            tokens = layer(tokens, span)
        tokens = self.across(tokens)
        tokens = self.norm(tokens + embedded if self.all_shortcut else tokens)
        attention = pooling_span.map_rows(self.attention, tokens)
        return attended(tokens, attention, self.classify)

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]


class _WithinRegions(nn.Module):
    def __init__(self, width: int, heads: int, position_kernel: int, regions_a_side: int) -> None:
        super().__init__()
        self.regions_a_side = regions_a_side
        self.norm = nn.LayerNorm(width)
        self.attention = _SelfAttention(width, heads, position_kernel)

    def forward(self, tokens: Tensor, span: Span) -> Tensor:
        # Once each region is one cell, further regions would hold nothing but padding.
        regions = _to_regions(self.norm(tokens), min(self.regions_a_side, square_side(len(tokens))))
        groups = regions.split(max(1, BLOCK_ROWS // regions.shape[1]))
        parts = zip(groups, span.split(*map(len, groups)), strict=True)
        mixed = torch.cat([self.attention(group, part) for group, part in parts])
        return tokens + _from_regions(mixed)[: len(tokens)]


class _AcrossRegions(nn.Module):
    """Sums each region up in a few slots, lets the regions' slots attend, and hands them back."""

    def __init__(self, width: int, heads: int, slots: int, *, two_layers: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.slots: nn.Sequential | nn.Parameter
        if two_layers:
            self.slots = nn.Sequential(
                Dense(width, width // 4, "tanh", bias=False),
                nn.Linear(width // 4, slots, bias=False),
            )
        else:
            self.slots = uniform_parameter(width, slots, bound=width**-0.5)
        self.attention = _SelfAttention(width, heads)

    def forward(self, tokens: Tensor) -> Tensor:
        regions = _to_regions(self.norm(tokens), _CROSS_REGIONS_A_SIDE)
        logits = regions @ self.slots if isinstance(self.slots, Tensor) else self.slots(regions)
        summaries = logits.softmax(dim=1).mT @ regions
        summaries = self.attention(summaries.transpose(0, 1)).transpose(0, 1)
        lowest, highest = logits.amin(dim=1, keepdim=True), logits.amax(dim=1, keepdim=True)
        shares = logits.softmax(dim=2) * (logits - lowest) / (highest - lowest + _RANGE_EPSILON)
        return tokens + _from_regions(shares @ summaries)[: len(tokens)]


class _SelfAttention(nn.Module):
    """Multi-head attention within each group of (groups, T, H) tokens."""

    def __init__(self, width: int, heads: int, position_kernel: int | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.position = depthwise_layer(heads, position_kernel, 1) if position_kernel else None
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Tensor, span: Span | None = None) -> Tensor:
        queries, keys, values = self.qkv(tokens).chunk(3, dim=2)
        if self.position is not None:
            # The authors convolve the T × T logits along the query axis. Convolving the queries is
            # the same without that matrix; the bias cancels in the softmax.
            queries = queries + convolve_heads(queries, self.position.weight)
        queries, keys, values = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in (queries, keys, values)
        )
        blocks = queries.split(BLOCK_ROWS, dim=2)
        mixed = [
            functional.scaled_dot_product_attention(block, keys, values)
            for block in (blocks if span is None else span.track(blocks))
        ]
        return self.out(torch.cat(mixed, dim=2).transpose(1, 2).flatten(2))


def _to_regions(tokens: Tensor, regions_a_side: int) -> Tensor:
    """Lay (N, H) tokens on a zero-filled grid, and cut it into (regions, cells, H) squares."""
    cells_a_side = math.ceil(square_side(len(tokens)) / regions_a_side)
    padding = (regions_a_side * cells_a_side) ** 2 - len(tokens)
    grid = functional.pad(tokens, (0, 0, 0, padding))
    grid = grid.unflatten(0, (regions_a_side, cells_a_side, regions_a_side, cells_a_side))
    return grid.transpose(1, 2).reshape(regions_a_side**2, cells_a_side**2, -1)


def _from_regions(regions: Tensor) -> Tensor:
    """Undo `_to_regions`, but for its padding."""
    regions_a_side, cells_a_side = map(math.isqrt, regions.shape[:2])
    grid = regions.reshape(regions_a_side, regions_a_side, cells_a_side, cells_a_side, -1)
    return grid.transpose(1, 2).flatten(0, 3)
