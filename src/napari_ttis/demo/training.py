"""Train the demo's ABMIL from bag labels alone."""

import dataclasses

import numpy as np
import torch
from numpy.random import Generator

from napari_ttis.core.progress import report
from napari_ttis.demo.embeddings import ENCODER
from napari_ttis.demo.geometry import Array
from napari_ttis.models.abmil import ABMIL

_STEPS, _BAGS, _BAG_SIZE = 400, 8, 384


def train(normal: Array, tumour: Array, seed: int) -> ABMIL:
    """Fit a model to bags of `normal` patches, half of which hide a few from `tumour`."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = ABMIL(normal.shape[1], 2, hidden_width=32, attention_width=16, gated=True)
    model.info = dataclasses.replace(model.info, class_names=("Normal", "Tumour"), encoder=ENCODER)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Tensors this small only make threads wait for each other.
    try:
        with torch.enable_grad():
            _fit(model, np.random.default_rng(seed), normal, tumour)
    finally:
        torch.set_num_threads(threads)
    return model.eval()


def _fit(model: ABMIL, rng: Generator, normal: Array, tumour: Array) -> None:
    labels = torch.arange(_BAGS) % 2
    jitter = 0.5 * normal.std(axis=0)
    weights = list(model.parameters())
    # Adam is spelt out because the first use of torch.optim spends seconds on imports.
    moments = [(torch.zeros_like(weight), torch.zeros_like(weight)) for weight in weights]
    for step in range(1, _STEPS + 1):
        report(step / _STEPS)
        bags = normal[rng.integers(len(normal), size=(_BAGS, _BAG_SIZE))]
        for bag in bags[1::2]:
            count = rng.integers(2, 8)
            bag[:count] = rng.choice(tumour, count)
        # Without this noise, one odd normal patch in an unseen section can sway the verdict.
        bags += jitter * rng.standard_normal(bags.shape, np.float32)
        hidden, attention = model.encode(torch.from_numpy(bags).flatten(0, 1))
        shares = attention.view(_BAGS, 1, _BAG_SIZE).softmax(-1)
        logits = model.classify((shares @ hidden.view(_BAGS, _BAG_SIZE, -1))[:, 0])
        # Smoothed labels keep the model from a certainty that so little data cannot support.
        loss = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1)
        gradients = torch.autograd.grad(loss, weights)
        rate = 0.01 * (1 - step / _STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        with torch.no_grad():
            for weight, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
                mean.lerp_(gradient, 0.1)
                square.lerp_(gradient**2, 0.01)
                weight.addcdiv_(mean, square.sqrt() + 1e-8, value=-rate)
