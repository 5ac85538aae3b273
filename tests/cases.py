"""Small synthetic bags and models that many tests use."""

from dataclasses import replace

import numpy as np
import torch

import napari_ttis as ttis
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.models.abmil import ABMIL


def make_bag(count=400, width=16, seed=0, patch_size=64, **kwargs):
    """Overlapping tissue types on a ragged grid, in shuffled row order."""
    random = np.random.default_rng(seed)
    side = int(np.sqrt(count * 1.5)) + 1
    cells = random.permutation(side * side)[:count]
    types = random.normal(size=(5, width))
    features = types[random.integers(5, size=count)] + random.normal(size=(count, width))
    coords = np.stack([cells % side, cells // side], axis=1) * patch_size
    return ttis.Bag(features.astype(np.float32), coords, patch_size, **kwargs)


def seeded(build, seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = build()
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=0.3)
    return model.eval()


def make_model(width=16, classes=3, seed=0):
    return seeded(lambda: ABMIL(width, classes, hidden_width=12, attention_width=8), seed)


class OrderedModel(torch.nn.Module):
    """A custom model that depends on patch order, with a two-dimensional embedding."""

    def __init__(self, width=16, classes=3, outputs=3):
        super().__init__()
        self.project = torch.nn.Linear(width, 6)
        self.dropout = torch.nn.Dropout(0.5)
        self.head = torch.nn.Linear(6, classes)
        self.outputs = outputs

    def pool(self, features):
        hidden = self.dropout(self.project(features).tanh())
        weights = torch.linspace(0, 3, len(hidden), device=hidden.device).softmax(0)
        pooled = (weights @ hidden).view(2, 3), hidden[:, 0], self.head(hidden)
        return pooled[0] if self.outputs == 1 else pooled[: self.outputs]

    def classify(self, embedding):
        return self.head(embedding.flatten())


class Planted(torch.nn.Module):
    """A custom model that says Tumour if any patch's first feature is large."""

    class_names = ("Normal", "Tumour")

    def pool(self, features):
        scores = 2 * features[:, 0]
        return (scores.softmax(0) @ features[:, :1]), scores

    def classify(self, embedding):
        return 2 * embedding - 5


def planted(result, probabilities=None, **evidence):
    """Give the result with another blend, or with other evidence for it."""
    output = result.probabilities if probabilities is None else probabilities
    return replace(result, blend=replace(result.blend, output=output, **evidence))


def as_before_blend_evidence(result):
    """Give the result as version 3 held it, with evidence only from all patches."""

    def bare(prediction):
        return Prediction(prediction.task, prediction.output)

    views = {n: replace(v, prediction=bare(v.prediction)) for n, v in result.views.items()}
    return replace(result, views=views, blend=bare(result.blend), hotspot_tests={})


def planted_bag(rows, **kwargs):
    bag = make_bag(300, **kwargs)
    features = bag.features / 10
    features[rows, 0] = 6
    features[rows, 1:] *= 30  # unlike each other, so that every view keeps them
    return ttis.Bag(features, bag.coords, bag.patch_size)


def make_quantity_model(head="hazards", reference=(), width=16, seed=0):
    """An ABMIL that gives a risk or a value: from four hazards, or else from its one output."""
    model = make_model(width, 4 if head == "hazards" else 1, seed)
    info = replace(model.info, options=model.info.options | {"head": head}, reference=reference)
    model.info = replace(info, class_names=info.task.class_names)
    return model
