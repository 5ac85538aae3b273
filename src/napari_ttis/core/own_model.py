"""A user's own torch module as a model: what is known of it, and how its `forward` is called."""

import hashlib
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from napari_ttis.core.devices import is_out_of_memory
from napari_ttis.core.errors import InputError
from napari_ttis.core.notes import NoteKind
from napari_ttis.core.provenance import ModelInfo, Source

_WRAP_IT = "Wrap it in a module whose forward takes (N, D) features and returns only the logits."
_SHAPES = {False: "(N, D)", True: "(1, N, D)"}
_SIGMOIDS = (torch.sigmoid, Tensor.sigmoid, nn.functional.sigmoid)


def describe(model: Any) -> ModelInfo:
    """The model's own `info`, or what can be told of any module."""
    if not isinstance(model, nn.Module):
        raise InputError(
            f"The model is a {type(model).__name__}, but a torch module is expected: one from "
            "load_model, or your own, whose forward gives logits."
        )
    if not isinstance(info := getattr(model, "info", None), ModelInfo):
        names = getattr(model, "class_names", None)
        info = ModelInfo(
            architecture=type(model).__name__,
            class_names=None if names is None else tuple(map(str, names)),
            score_name="Model score",
        )
    if info.source or info.weights_digest:
        return info
    return replace(info, weights_digest=weights_digest(model))


def weights_digest(model: nn.Module, *more: bytes) -> str:
    digest = hashlib.sha256(b"".join([type(model).__name__.encode(), *more]))
    for tensor in model.state_dict().values():
        if isinstance(tensor, Tensor) and not nn.parameter.is_lazy(tensor):
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]


class OwnModel(nn.Module):
    """Holds a module with names for its classes and its origin, and leaves the module as it is."""

    def __init__(
        self, model: Any, class_names: Sequence[str] | None = None, source: Source | None = None
    ) -> None:
        super().__init__()
        info, names = describe(model), tuple(name.strip() for name in class_names or ())
        if len(set(names)) < len(names) or not all(names):
            raise InputError(
                f"The class names are {list(names)}. Give different names, none blank."
            )
        self.module: nn.Module = model.module if isinstance(model, OwnModel) else model
        self.info = replace(
            info, class_names=names or info.class_names, source=source or info.source
        )
        self.class_names = self.output_names = self.info.class_names or ()


class _Output(NamedTuple):
    """A vector among what `forward` returns."""

    place: str
    values: Tensor
    is_from_sigmoid: bool


class _SigmoidWatch(TorchFunctionMode):
    """Keeps the outputs of sigmoids, since one probability looks just like one logit."""

    def __init__(self) -> None:
        super().__init__()
        self.outputs: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outcome = func(*args, **kwargs or {})
        if func in _SIGMOIDS:
            self.outputs.append(outcome.flatten())
        return outcome


class ForwardOnly(nn.Module):
    """Gives a module with only `forward` the methods of a model. Its logits are its embedding.

    Two small bags tell which shape it takes, and which of its outputs does not grow with the bag.
    """

    def __init__(self, module: nn.Module, features: Tensor, info: ModelInfo) -> None:
        super().__init__()
        self.module, self._info, self.training = module, info, False
        # Of sizes that no axis of the features or of the classes is likely to have.
        bags = [features[torch.arange(size) % len(features)] for size in (37, 43)]
        found, faults = dict[bool, list[_Output]](), []
        for is_batched in _SHAPES:
            try:
                found[is_batched] = self._logits_among([self._outputs(b, is_batched) for b in bags])
            except InputError:
                raise
            except Exception as error:  # the user's code may raise anything for a wrong shape
                if is_out_of_memory(error):
                    raise
                reason = str(error).partition("\n")[0]
                faults.append(f"With {_SHAPES[is_batched]}: {type(error).__name__}: {reason}.")
        if not found:
            raise InputError(
                f"{info.name} gives no logits for {features.shape[1]} features per patch. "
                f"{' '.join(faults)} {_WRAP_IT}"
            )
        (self._is_batched, outputs), *others = found.items()
        if others and not _are_close(outputs[0].values, others[0][1][0].values):
            raise InputError(
                f"{info.name} takes both (N, D) and (1, N, D) features, but gives different logits "
                f"for them, so it is not clear which it was trained on. {_WRAP_IT}"
            )
        self._place, (self._as_logits, reading) = outputs[0].place, self._reading(outputs)
        shape, place = _SHAPES[self._is_batched], f"output{self._place}"
        self.notes = [NoteKind.FORWARD_ONLY(shape=shape, output=place, reading=reading)]
        again = self._outputs(bags[0], self._is_batched, seed=1)[self._place]
        if not torch.allclose(again.values, outputs[0].values, atol=1e-6):
            self.notes.append(NoteKind.RANDOM_MODEL())

    def pool(self, features: Tensor) -> Tensor:
        with _seeded(0, features.device):
            output = self.module(features[None] if self._is_batched else features)
        return self._as_logits(dict(_tensors_in(output))[self._place].flatten())

    def classify(self, embedding: Tensor) -> Tensor:
        return embedding

    def _outputs(self, bag: Tensor, is_batched: bool, seed: int = 0) -> dict[str, _Output]:
        with _seeded(seed, bag.device), _SigmoidWatch() as watch:
            output = self.module(bag[None].clone() if is_batched else bag.clone())
        vectors = {
            place: tensor.flatten()
            for place, tensor in _tensors_in(output)
            if tensor.is_floating_point() and 0 < tensor.numel() == max(tensor.shape, default=1)
        }
        return {
            place: _Output(place, values, any(torch.equal(values, s) for s in watch.outputs))
            for place, values in vectors.items()
        }

    def _logits_among(self, by_bag: list[dict[str, _Output]]) -> list[_Output]:
        """The one output that holds the logits, for each of the bags."""
        first, second = by_bag
        steady = [
            o for p, o in first.items() if p in second and o.values.shape == second[p].values.shape
        ]
        candidates = [one for one in steady if not any(_follows(one, other) for other in steady)]
        if not candidates:
            raise ValueError("it returned no vector with one value for each class")
        linears = [layer for layer in self.module.modules() if isinstance(layer, nn.Linear)]
        classes = len(self._info.class_names or ())
        signs: list[Callable[[_Output], bool]] = [
            lambda one: one.place.lower().rstrip("']s").endswith("['logit"),
            lambda one: max(2, len(one.values)) == classes,
            lambda one: bool(linears) and len(one.values) == linears[-1].out_features,
        ]
        for sign in signs:
            candidates = list(filter(sign, candidates)) or candidates
        if len(candidates) > 1:
            places = " and ".join(f"output{one.place}" for one in candidates)
            raise InputError(f"In {self._info.name}, {places} could each be the logits. {_WRAP_IT}")
        return [candidates[0], second[candidates[0].place]]

    def _reading(self, outputs: list[_Output]) -> tuple[Callable[[Tensor], Tensor], str]:
        """What turns the output into logits, and what the output is."""
        values, tiny = torch.stack([one.values for one in outputs]), 1e-30
        if outputs[0].is_from_sigmoid and values.shape[1] > 1:
            raise InputError(
                f"{self._info.name} has a sigmoid for each of {values.shape[1]} labels. Wrap it in "
                "a module that returns the logit of the one label to explain."
            )
        if outputs[0].is_from_sigmoid:
            return lambda p: p.double().logit(1e-7), "the probability of the second class"
        sums = values.sum(dim=1)
        if values.shape[1] > 1 and values.min() >= 0 and _are_close(sums, torch.ones_like(sums)):
            return lambda p: p.clamp(min=tiny).log(), "probabilities"
        return lambda z: z, "logits" if values.shape[1] > 1 else "the logit of the second class"


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Some models draw random numbers even when they predict, as DTFD does for its pseudo-bags."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


def _tensors_in(output: Any, place: str = "") -> Iterator[tuple[str, Tensor]]:
    """Each with its place, as one would index it."""
    if isinstance(output, Tensor):
        yield place, output
    elif isinstance(output, Mapping | tuple | list):
        for key, item in output.items() if isinstance(output, Mapping) else enumerate(output):
            yield from _tensors_in(item, f"{place}[{key!r}]")


def _follows(one: _Output, other: _Output) -> bool:
    """Whether it only says again what another output does: as its copy, or as probabilities."""
    if one is other or one.values.shape != other.values.shape:
        return False
    if _are_close(one.values, other.values):
        return one.place > other.place
    logits = other.values
    derived = (logits.softmax(dim=0), logits.log_softmax(dim=0), logits.sigmoid())
    return any(_are_close(one.values, values) for values in derived)


def _are_close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.allclose(one.float(), other.float(), 1e-3, 1e-4)
