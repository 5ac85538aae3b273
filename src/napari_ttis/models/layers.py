"""Layers that several architectures use."""

from typing import Final

from torch import Tensor, nn

ACTIVATIONS: Final = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh}
EMBEDDING_ACTIVATIONS: Final = ("relu", "gelu")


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


def weighted_means(hidden: Tensor, attention: Tensor) -> Tensor:
    """Pool (N, H) vectors under each column of (N, rows) attention logits, giving (rows, H)."""
    return attention.T.softmax(dim=1) @ hidden
