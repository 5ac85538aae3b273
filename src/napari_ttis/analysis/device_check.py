"""Does an accelerator give the CPU's answers? Each model is run on both, on a synthetic bag."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from napari_ttis.core.arrays import Floats
from napari_ttis.core.engine import Engine
from napari_ttis.core.explaining.completion import ONLY_EVIDENCE, complete
from napari_ttis.core.method.backend import Backend
from napari_ttis.core.method.batched.backend import BatchedBackend
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.result import ALL_PATCHES, BLEND, Result
from napari_ttis.core.records.settings import Settings
from napari_ttis.io.layouts import ARCHITECTURES

MODELS = ("ABMIL", "CLAM-SB", "TransMIL", "WiKG", "S4MIL", "R²T-MIL")
PATCHES, WIDTH = 3600, 128
LIMITS = {"probabilities": 1e-3, "scores": 1e-3, "evidence": 0.05, "patches": 0.01}
"""The differences that rounding explains. Integrated gradients may split their path elsewhere."""
_SWAPPED_SHARE = 0.005
"""Of WiKG's patches, which may take another neighbour where two are equally near."""
_SETTINGS = Settings(clusters=2)  # so that the spatial clusters are large enough to be sampled


class Comparison(NamedTuple):
    model: str
    seconds: tuple[float, float]
    """From the bag to the prediction: on the CPU, and on the device."""
    differences: dict[str, float]
    """By the names in `LIMITS`. All but the probabilities' are shares of the CPU's values."""
    fell_back: bool

    @property
    def faults(self) -> list[str]:
        # Written so that NaN fails.
        beyond = [name for name, value in self.differences.items() if not value <= LIMITS[name]]
        return ["out of memory"] if self.fell_back else beyond


class _Accelerated(Engine):
    """It takes the accelerator's code even on the CPU, where there is then still a comparison."""

    @staticmethod
    def backend_for(features: torch.Tensor) -> Backend:
        return BatchedBackend(features)


def compare_models(device: torch.device) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    features = random.normal(size=(2, WIDTH))[random.integers(2, size=PATCHES)]
    features += random.normal(size=features.shape)
    bag = Bag(features.astype(np.float32), random.uniform(0, (9000, 4000), (PATCHES, 2)), 64)
    for name in MODELS:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            model = ARCHITECTURES[name](WIDTH, 2, hidden_width=64)  # type: ignore[arg-type, call-arg]
        yield _compare(name, bag, model, device)


def _compare(name: str, bag: Bag, model: torch.nn.Module, device: torch.device) -> Comparison:
    def timed(kind: type[Engine], on: str) -> tuple[float, Engine, Result]:
        kind(bag, model, device=on).run(_SETTINGS)  # compiles and loads kernels
        start, engine = time.perf_counter(), kind(bag, model, device=on)
        result = engine.run(_SETTINGS)
        return time.perf_counter() - start, engine, result

    cpu_seconds, on_cpu, expected = timed(Engine, "cpu")
    seconds, on_device, found = timed(_Accelerated, str(device))
    expected = complete(on_cpu, expected, ONLY_EVIDENCE)
    found = complete(on_device, found, ONLY_EVIDENCE)

    def probabilities(of: Result) -> Floats:
        assert of.baseline is not None
        return np.array([of.probabilities, of.baseline.probabilities])

    def relative(ours: Floats | None, theirs: Floats | None) -> float:
        assert ours is not None
        assert theirs is not None
        spared = _SWAPPED_SHARE if name == "WiKG" else 0
        return float(np.quantile(np.abs(ours - theirs), 1 - spared) / np.abs(theirs).max())

    differences = {
        "probabilities": float(np.abs(probabilities(found) - probabilities(expected)).max()),
        "scores": relative(found.attention, expected.attention),
        "evidence": max(
            relative(found.predictions[whose].evidence(0), expected.predictions[whose].evidence(0))
            for whose in (BLEND, ALL_PATCHES)
        ),
        "patches": max(
            float(np.isin(view.indices, expected.views[key].indices, invert=True).mean())
            for key, view in found.views.items()
        ),
    }
    return Comparison(name, (cpu_seconds, seconds), differences, on_device.fell_back)
