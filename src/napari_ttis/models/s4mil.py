"""S4MIL: a state-space model over the patches in file order (Fillioux et al., MICCAI 2023)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_ttis.core.model.protocol import Pooled
from napari_ttis.models.base import MilModel
from napari_ttis.models.blocks import Span
from napari_ttis.models.layers import Dense, square_side, uniform_parameter

_BLOCK_CHANNELS = 32
_INITIAL_STEPS = 1e-3, 1e-1


class S4MIL(MilModel):
    """A causal convolution along the bag, then each channel's maximum.

    There is no attention. A patch's score is its own logit for the predicted class.
    """

    architecture = "S4MIL"
    attribution_steps = 4

    def __init__(
        self,
        input_width: int,
        n_classes: int,
        *,
        hidden_width: int = 512,
        modes: int = 16,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            locals(),
            score_name="Evidence for the predicted class",
            score_kind="other",
        )
        self.embed = Dense(input_width, hidden_width, "relu", dropout)
        self.norm = nn.LayerNorm(hidden_width)
        self.state_space = _DiagonalStateSpace(hidden_width, modes)
        self.mix = nn.Conv1d(hidden_width, 2 * hidden_width, 1)
        self.classifier = nn.Linear(hidden_width, n_classes)

    def pool(self, features: Tensor) -> Pooled:
        embedding_span, state_span, mixing_span = Span().split(1, 1, 1)
        tokens = embedding_span.map_rows(lambda block: self.norm(self.embed(block)), features)
        tokens = mixing_span.map_rows(self._mixed, self.state_space(tokens, state_span))
        embedding, patch_logits = tokens.amax(dim=0), self.classify(tokens)
        scores = self.answer_column(patch_logits, self.classify(embedding))
        return Pooled(embedding, scores, patch_logits)

    def classify(self, embedding: Tensor) -> Tensor:
        return self.classifier(embedding)[..., self.outputs]

    def _mixed(self, tokens: Tensor) -> Tensor:
        # As a matrix product, since cuDNN would round the convolution to TF32.
        mixed = functional.linear(functional.gelu(tokens), self.mix.weight[:, :, 0], self.mix.bias)
        return functional.glu(mixed, dim=1)


class _DiagonalStateSpace(nn.Module):
    """S4D (Gu et al., NeurIPS 2022): each channel's kernel is a sum of damped oscillations."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.log_step = nn.Parameter(torch.empty(width).uniform_(*map(math.log, _INITIAL_STEPS)))
        self.log_damping = nn.Parameter(torch.full((width, modes), math.log(0.5)))
        self.frequency = nn.Parameter(torch.tensor([[math.pi * n for n in range(modes)]] * width))
        self.amplitude = uniform_parameter(width, modes, 2)
        self.skip = uniform_parameter(width)

    def forward(self, tokens: Tensor, span: Span) -> Tensor:
        count, width = tokens.shape
        # Long enough that the end does not wrap round, and of a length that transforms quickly.
        length = 1 << (2 * count - 1).bit_length()
        outputs = []
        for start in span.track(range(0, width, _BLOCK_CHANNELS)):
            channels = slice(start, start + _BLOCK_CHANNELS)
            spectrum = torch.fft.rfft(tokens[:, channels].T, length)
            spectrum = spectrum * torch.fft.rfft(self._kernels(channels, count), length)
            convolved = torch.fft.irfft(spectrum, length)[:, :count].T
            outputs.append(convolved + self.skip[channels] * tokens[:, channels])
        return torch.cat(outputs, dim=1)

    def _kernels(self, channels: slice, count: int) -> Tensor:
        """The (channels, count) response to an impulse."""
        poles = torch.complex(-self.log_damping[channels].exp(), self.frequency[channels])
        rates = poles * self.log_step[channels, None].exp()
        amplitudes = torch.view_as_complex(self.amplitude[channels]) * rates.expm1() / poles
        # With lag = side · row + column, the sum over modes is a product of two small matrices,
        # and no table of every mode at every lag is needed.
        side = square_side(count)
        exponents = rates[:, :, None] * torch.arange(side, device=rates.device)
        by_row = amplitudes[:, :, None] * (exponents * side).exp()
        return 2 * (by_row.mT @ exponents.exp()).real.flatten(1)[:, :count]
