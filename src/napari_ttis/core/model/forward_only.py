"""Reading a user's module by its `forward`: which output holds the answer, and in what form."""

import copy
import inspect
import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from napari_ttis.core.devices import is_interruption, is_out_of_memory
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.forward_outputs import (
    Output,
    are_close,
    follows_from,
    holds_survival_curve,
    survival_of,
    tensors_in,
)
from napari_ttis.core.model.number_heads import output_index
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.provenance import HAZARDS, HEAD, ModelInfo

_WRAP_IT = "Wrap it in a module whose forward takes (N, D) features and returns only the logits."
_STATE_HAZARDS = (
    f"give it the attribute options = {{'head': '{HAZARDS}'}}, or add --option head={HAZARDS}"
)
_SHAPES = {False: "(N, D)", True: "(1, N, D)"}
_POSITIONS = re.compile("coord|position|^(pos|xy|locs?|locations)$")
_GROWTH = 1000
_SHARES_GROWN = (0.5, 0.1, 0) * 8
"""Of the weights, in each trial of an output's range. A deep model overflows if many grow."""
_MOST_SHARES = 4
_SMALLEST_PROBE, _LARGEST_PROBE = 37, 1021
_ROUNDING = 0.02
"""How far a sum of probabilities in half precision may leave their range."""


class MissingHeadError(InputError):
    """The module is plainly no classifier, by whichever route it is run."""


class ForwardOnly(nn.Module):
    """Gives a module with only `forward` the methods of a model. Its logits are its embedding.

    Two bags tell which shape it takes, and which of its outputs does not grow with the bag.
    """

    def __init__(self, module: nn.Module, features: Tensor, info: ModelInfo) -> None:
        super().__init__()
        self.module, self._info, self.training = module, info, False
        # As large as a model that picks its top patches may need, but quick to try.
        size = min(max(len(features), _SMALLEST_PROBE), _LARGEST_PROBE)
        bags = [features[torch.arange(count) % len(features)] for count in (size, size + 6)]
        found: dict[bool, list[Output]] = {}
        faults = []
        for is_batched in _SHAPES:
            try:
                found[is_batched] = self._logits_among([self._outputs(b, is_batched) for b in bags])
            except InputError:
                raise
            except Exception as error:  # the user's code may raise anything for a wrong shape
                if is_out_of_memory(error):
                    raise
                if isinstance(error, ImportError):
                    raise InputError(
                        f"{info.name} fails to import {error.name} while it predicts. Import it at "
                        "the top of the model's file."
                    ) from error
                reason = str(error).partition("\n")[0]
                faults.append(f"With {_SHAPES[is_batched]}: {type(error).__name__}: {reason}.")
        if not found:
            _refuse_if_it_needs_positions(module, info)
            raise InputError(
                f"{info.name} gives no logits for {features.shape[1]} features per patch. "
                f"{' '.join(faults)} {_WRAP_IT}"
            )
        (self._is_batched, outputs), *others = found.items()
        if others and not are_close(outputs[0].values, others[0][1][0].values):
            raise InputError(
                f"{info.name} takes both (N, D) and (1, N, D) features, but gives different logits "
                f"for them, so it is not clear which it was trained on. {_WRAP_IT}"
            )
        self._place = outputs[0].place
        if info.has_hazards:
            self._as_logits, reading = self._reading_of_bins(outputs, bags[0])
        else:
            self._as_logits, reading = self._reading(outputs, bags[0])
        shape, place = _SHAPES[self._is_batched], f"output{self._place}"
        self.notes = [NoteKind.FORWARD_ONLY(shape=shape, output=place, reading=reading)]
        again = self._outputs(bags[0], self._is_batched, seed=1)[self._place]
        if not torch.allclose(again.values, outputs[0].values, atol=1e-6):
            kind = NoteKind.RANDOM_MODEL if info.task.has_classes else NoteKind.RANDOM_NUMBER_MODEL
            self.notes.append(kind())

    def pool(self, features: Tensor) -> Tensor:
        try:
            return self._as_logits(self._output_of(self.module, features))
        except RuntimeError as error:
            if is_interruption(error) or torch.is_grad_enabled():
                raise
            raise InputError(
                f"{self._info.name} fails on {len(features):,} patches: {error}. TTIS gives it "
                "bags of any size, down to one patch."
            ) from error

    def classify(self, embedding: Tensor) -> Tensor:
        return embedding

    def _output_of(self, module: nn.Module, features: Tensor) -> Tensor:
        with _seeded(0, features.device):
            output = module(features[None] if self._is_batched else features)
        return dict(tensors_in(output))[self._place].flatten()

    def _outputs(self, bag: Tensor, is_batched: bool, seed: int = 0) -> dict[str, Output]:
        with _seeded(seed, bag.device):
            output = self.module(bag[None].clone() if is_batched else bag.clone())
        return {
            place: Output(place, tensor.flatten())
            for place, tensor in tensors_in(output)
            if tensor.is_floating_point() and 0 < tensor.numel() == max(tensor.shape, default=1)
        }

    def _logits_among(self, by_bag: list[dict[str, Output]]) -> list[Output]:
        """Give the one output that holds the logits, for each of the bags."""
        first, second = by_bag
        steady = [
            o for p, o in first.items() if p in second and o.values.shape == second[p].values.shape
        ]
        if self._info.task.has_classes and holds_survival_curve(steady):
            raise MissingHeadError(
                f"{self._info.name} returns hazards with their survival curve, which are no "
                f"classes. To explain its risk, {_STATE_HAZARDS}."
            )
        candidates = [
            one
            for one in steady
            if not any(follows_from(one, other, self._info) for other in steady)
        ]
        if not candidates:
            wanted = "for each class" if self._info.task.has_classes else "or more for the slide"
            raise ValueError(f"it returned no vector with one value {wanted}")
        signs = [
            *self._signs_of_logits(candidates),
            # Such as a loss that is left at zero.
            lambda one: not torch.equal(one.values, second[one.place].values),
        ]
        for sign in signs:
            candidates = list(filter(sign, candidates)) or candidates
        if len(candidates) > 1:
            places = " and ".join(f"output{one.place}" for one in candidates)
            raise InputError(f"In {self._info.name}, {places} could each be the logits. {_WRAP_IT}")
        return [candidates[0], second[candidates[0].place]]

    def _signs_of_logits(self, candidates: list[Output]) -> list[Callable[[Output], bool]]:
        """List the tests that tell the logits from the other outputs, the surest first."""
        linears = [layer for layer in self.module.modules() if isinstance(layer, nn.Linear)]
        shortest = min(len(one.values) for one in candidates)
        embedding_widths = {layer.in_features for layer in linears} - {shortest}

        def named(word: str) -> Callable[[Output], bool]:
            return lambda one: one.place.lower().rstrip("']s").endswith(f"['{word}")

        def is_no_embedding(one: Output) -> bool:
            return len(one.values) not in embedding_widths

        def fits_a_layer(one: Output) -> bool:
            return len(one.values) in {layer.out_features for layer in linears}

        def fits_the_classes(one: Output) -> bool:
            return max(2, len(one.values)) == len(self._info.class_names or ())

        if self._info.task.has_classes:
            return [named("logit"), fits_the_classes, is_no_embedding, fits_a_layer]
        if self._info.has_hazards:
            return [named("logit"), is_no_embedding, lambda one: len(one.values) > 1, fits_a_layer]
        # A risk or a value may be worked out from the logits, so it need not be a layer's output.
        return [named(self._info.task.score_name), is_no_embedding]

    def _reading_of_bins(
        self, outputs: list[Output], bag: Tensor
    ) -> tuple[Callable[[Tensor], Tensor], str]:
        """Give what turns the output into the logits of hazards, and say what the output is."""
        values, name = torch.stack([one.values for one in outputs]), self._info.name
        if values.shape[1] == 1:
            raise InputError(
                f"{name} gives one number, where the head {HAZARDS} needs one for each time bin. "
                "If that number is the risk, give the head cox:0."
            )
        survival = survival_of(outputs[0].values)
        beside = self._outputs(bag, self._is_batched).values()
        if any(are_close(one.values, survival) for one in beside):
            return _logit_of, "the hazards of the time bins"
        if self._is_confined(values, bag, 0, 1):
            sums = values.sum(dim=1)
            if (values.diff(dim=1) <= 0).all() or are_close(sums, torch.ones_like(sums)):
                raise InputError(
                    f"{name} gives numbers between 0 and 1 that may be a survival curve or a "
                    f"softmax, and need not be hazards. {_WRAP_IT}"
                )
            return _logit_of, "the hazards of the time bins"
        if self._is_confined(values, bag, -torch.inf, 0):
            raise InputError(f"{name} seems to give logarithms of hazards or survival. {_WRAP_IT}")
        return lambda z: z, "the logits of the time bins' hazards"

    def _reading(
        self, outputs: list[Output], bag: Tensor
    ) -> tuple[Callable[[Tensor], Tensor], str]:
        """Give what turns the output into logits, and say what the output is."""
        values = torch.stack([one.values for one in outputs])
        count, sums = values.shape[1], values.sum(dim=1)
        if not self._info.task.has_classes:  # a number may well lie between 0 and 1
            index = output_index(str(self._info.options[HEAD]))
            where = f", at position {index}" if count > 1 else ""
            return lambda z: z, f"the {self._info.task.score_name}{where}"
        if count > 1 and values.min() >= 0 and are_close(sums, torch.ones_like(sums)):
            return lambda p: p.float().clamp(min=1e-30).log(), "probabilities"
        if self._is_confined(values, bag, 0, 1):
            if count > 1:
                raise InputError(
                    f"{self._info.name} gives {count} probabilities that do not add up to 1, as "
                    f"with a sigmoid for each of {count} labels. Wrap it in a module that returns "
                    f"the logit of the one label to explain. If they are hazards, {_STATE_HAZARDS}."
                )
            return _logit_of, "the probability of the second class"
        if values.max() > 1 and self._is_confined(values, bag, 0, 100):
            raise InputError(f"{self._info.name} seems to give percentages. {_WRAP_IT}")
        if count > 1:
            return lambda z: z, "logits"
        if self._is_confined(values, bag, -torch.inf, 0):
            return lambda z: _logit_of(z.exp()), "the log-probability of the second class"
        return lambda z: z, "the logit of the second class"

    def _is_confined(self, values: Tensor, bag: Tensor, low: float, high: float) -> bool:
        """Tell whether the output stays within these bounds whatever the weights and features.

        One probability looks just like one logit, and there are many ways to compute it. But a
        logit leaves any bounds when the weights grow and change their signs.
        """

        def is_outside(output: Tensor) -> bool:
            return bool(((output < low - _ROUNDING) | (output > high + _ROUNDING)).any())

        if is_outside(values):
            return False
        trial, draws, has_moved = _copy_of(self.module), random.Random(0), False

        def factor(share_grown: float) -> int:
            return draws.choice((-1, 1)) * (_GROWTH if draws.random() < share_grown else 1)

        for share in _SHARES_GROWN:
            pairs = zip(trial.named_parameters(), self.module.parameters(), strict=True)
            for (name, weight), own in pairs:
                # A few loose numbers may be the shares in a mix of probabilities.
                if weight.numel() > _MOST_SHARES or name.endswith((".weight", "bias")):
                    weight.copy_(own * factor(share))
            output = self._output_of(trial, bag * factor(share))
            if is_outside(output):
                return False
            has_moved |= bool(((output - values[0]).abs() > 0).any())  # NaN is no movement
        # An output that nothing moves tells nothing, unless it is a saturated probability.
        return has_moved or bool((values == 1).all())


def _refuse_if_it_needs_positions(module: nn.Module, info: ModelInfo) -> None:
    """Say so, since the usual advice to wrap a model would invite made-up positions."""
    forward = module.forward
    parameters = inspect.signature(forward).parameters if inspect.ismethod(forward) else {}
    for name, parameter in list(parameters.items())[1:]:
        if _POSITIONS.search(name.lower()) and parameter.default is parameter.empty:
            raise InputError(
                f"{info.name} needs the patches' positions ({name}), but a model of your own gets "
                "only their features. If it makes no use of them, wrap it in a module whose "
                "forward takes only (N, D) features. Otherwise it cannot be explained: made-up "
                "positions would change its prediction."
            )


def _copy_of(module: nn.Module) -> nn.Module:
    """Copy the layers and weights, but share whatever else they hold, such as an open file."""
    shared = {
        id(value): value
        for layer in module.modules()
        for value in vars(layer).values()
        if not (callable(value) or isinstance(value, dict | list | tuple | set))
        and not type(value).__module__.startswith("torch")
    }
    return copy.deepcopy(module, shared)


def _logit_of(probability: Tensor) -> Tensor:
    """Give a finite logit. It stays in float32, since Apple's GPUs have no float64."""
    return probability.float().clamp(1e-30, 1 - 2**-24).logit()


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
