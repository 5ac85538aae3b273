"""python -m benchmarks.attribution STUDY: compare ways to attribute a prediction to patches.

STUDY is the folder `lung-others` of `benchmarks.cohorts`. Its first fold's test slides are used.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

import napari_ttis as ttis
from benchmarks.measuring import markdown
from napari_ttis.cohort.evaluation.faithfulness import LEAST_PATCHES
from napari_ttis.core.engine import Engine
from napari_ttis.core.explaining.removal import deletion_curve
from napari_ttis.core.records.deletion import SCORED_FRACTIONS
from napari_ttis.io.splits import read_split

SLIDES, STEPS = 100, 16
Margin = Callable[[Tensor], Tensor]


class HeldAttention(TorchFunctionMode):
    """With attention and norms held, gradient × input follows LRP's AH and LN rules."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.layer_norm:
            centred = args[0] - args[0].mean(-1, keepdim=True)
            spread = (centred.square().mean(-1, keepdim=True) + kwargs["eps"]).sqrt().detach()
            return centred / spread * kwargs["weight"] + kwargs["bias"]
        outcome = func(*args, **kwargs or {})
        return outcome.detach() if func is Tensor.softmax else outcome


def gradient_by_input(margin: Margin, features: Tensor, place: float = 1.0) -> Tensor:
    scaled = (place * features).requires_grad_()
    return (torch.autograd.grad(margin(scaled), scaled)[0] * features).sum(dim=1)


def candidates(margin: Margin, features: Tensor) -> dict[str, Tensor]:
    with HeldAttention():
        held = gradient_by_input(margin, features)
    rows, places = torch.arange(len(features)), (np.arange(STEPS) + 0.5) / STEPS
    with torch.no_grad():
        without = torch.stack([margin(features[rows != row]) for row in rows])
    return {
        "Gradient × input": gradient_by_input(margin, features),
        "The same, with attention and norms held": held,
        "Integrated gradients from zero": sum(
            gradient_by_input(margin, features, place) for place in places
        ),
        "Leave one out": -without,
    }


def falls(bag: ttis.Bag, model: Any) -> dict[str, float]:
    result, engine = ttis.run(bag, model), Engine(bag, model)
    own = int(result.baseline.probabilities.argmax())
    found = candidates(lambda x: model(x).diff()[0] * (2 * own - 1), torch.tensor(bag.features))
    maps = {
        "Each patch's own logit": result.patch_logits[:, own] - result.patch_logits[:, 1 - own],
        **{name: values.numpy() for name, values in found.items()},
        "Ours": result.baseline.evidence(own),
    }
    curves = {n: deletion_curve(engine, v, fractions=SCORED_FRACTIONS) for n, v in maps.items()}
    return {name: curve.fall["scores"] for name, curve in curves.items()}


if __name__ == "__main__":
    study = Path(sys.argv[1])
    names = sorted(read_split(study / "splits" / "splits_0.csv").test)
    files = {file.stem.lower(): file for file in study.parent.glob("data/lung/embeddings/*.h5")}
    bags = [ttis.read_bag(files[name.lower()]) for name in names]
    bags = [bag for bag in bags if len(bag) >= LEAST_PATCHES][:SLIDES]
    table: dict[str, dict[str, str]] = {}
    for architecture in ("transmil", "s4mil"):
        model = ttis.load_model(study / "models" / architecture / "s_0_checkpoint.safetensors")
        model.attribution_steps = None  # the methods are compared, and not their short cuts
        rows = [falls(bag, model) for bag in bags]
        for name in rows[0]:
            mean = f"{np.mean([row[name] for row in rows]):.2f}"
            table.setdefault(name, {"Order of removal": name})[model.architecture] = mean
    print(markdown(list(table.values())))
