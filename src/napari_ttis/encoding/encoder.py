"""A loaded encoder, whichever library it came from."""

import hashlib
import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from importlib import import_module

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.arrays import Floats, Pixels
from napari_ttis.core.devices import choose_device, is_out_of_memory
from napari_ttis.core.errors import InputError
from napari_ttis.encoding.choice import Choice, no_text_side
from napari_ttis.encoding.network import Network
from napari_ttis.encoding.presets import MISSING_EXTRA, has_extra

_FINGERPRINTED_VALUES = 256
_MOST_ERROR = 0.01
"""How far a patch's features may lie from those in float32, as a share of their length."""


class Precision(StrEnum):
    HALF = "float16"
    """The weights and all activations are float16."""
    MIXED = "mixed precision"
    """Under autocast, the weights, norms and sums stay float32."""
    FULL = "float32"


@dataclass(frozen=True, eq=False)
class _Queued:
    """A batch on which the device may still be working."""

    batch: Pixels
    precision: Precision
    on_host: Tensor
    copied: torch.cuda.Event | None

    def features(self) -> Floats:
        if self.copied is not None:
            self.copied.synchronize()
        return self.on_host.numpy()


class Encoder:
    """An encoder on a device. It works in float32 until `choose_precision` finds a faster way."""

    def __init__(self, choice: Choice, device: str = "auto") -> None:
        if not has_extra():
            raise InputError(MISSING_EXTRA)
        self.choice = choice
        self.device, self.device_description = choose_device(device)
        self.network = _load(choice)
        self.fingerprint = _fingerprint(self.network)
        self._move_to_device()
        self.precision = Precision.FULL
        is_cuda = self.device.type == "cuda"
        self.untried = faster_precisions(choice) if is_cuda else []
        self.batch_size = 128 if is_cuda else 8
        self.batches_queued = 1 if is_cuda else 0
        """How many batches the device is given beyond the one that is waited for."""

    def normalised(self, batch: Pixels) -> Tensor:
        return self.network.preprocessing.normalise(batch, self.device)

    def forward(self, images: Tensor) -> Tensor:
        """Give float32 features on the device, without waiting for it."""
        if self.precision is Precision.HALF:
            images = images.half()
        mixed: AbstractContextManager[object] = nullcontext()
        if self.precision is Precision.MIXED:
            mixed = torch.autocast(self.device.type, torch.float16)
        with torch.inference_mode(), mixed:
            # A class token is a view, which would keep all the other tokens in memory.
            return self.network.images(images).to(torch.float32, copy=True)

    def embed(self, batch: Pixels) -> Floats:
        """Give the (B, D) features of resized patches, (B, height, width, 3)."""
        return self._checked(self._queue(batch))

    def embed_each(self, batches: Iterable[Pixels]) -> Iterator[Floats]:
        """Yield each batch's features in turn, while a GPU already works on the next."""
        queued: deque[_Queued] = deque()
        for batch in batches:
            queued.append(self._queue(batch))
            if len(queued) > self.batches_queued:
                yield self._checked(queued.popleft())
        yield from map(self._checked, queued)

    def width_for(self, batch: Pixels) -> int:
        """Return the length of the features. This tries the model before long work."""
        try:
            return self.embed(batch).shape[1]
        except InputError:
            raise
        except Exception as error:  # each library has errors of its own
            raise InputError(
                f"{self.choice.title} cannot encode these patches ({error}). Choose another "
                "size, or another encoder."
            ) from error

    def choose_precision(self, sample: Pixels) -> None:
        """Take the first untried precision that gives these patches their float32 features.

        Being finite is not enough: a division by a value that overflowed gives zero.
        """
        self._set_precision(Precision.FULL)
        exact = self.embed(sample)
        faithful = (each for each in self.untried if self._reproduces(each, sample, exact))
        self._set_precision(next(faithful, Precision.FULL))
        self.untried = []

    def _reproduces(self, precision: Precision, sample: Pixels, exact: Floats) -> bool:
        self._set_precision(precision)
        try:
            features = self._queue(sample).features()
        except RuntimeError:  # a layer may lack a kernel for float16
            return False
        errors = np.linalg.norm(features - exact, axis=1)
        return bool((errors <= _MOST_ERROR * np.linalg.norm(exact, axis=1)).all())

    def _queue(self, batch: Pixels) -> _Queued:
        features = self._forward_in_parts(batch)
        if self.device.type != "cuda":
            return _Queued(batch, self.precision, features.cpu(), None)
        # A blocking copy, made later, would wait for the next batch too.
        on_host = features.to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream(self.device).record_event()
        return _Queued(batch, self.precision, on_host, copied)

    def _forward_in_parts(self, batch: Pixels) -> Tensor:
        while True:
            size = min(self.batch_size, len(batch))
            parts = np.split(batch, range(size, len(batch), size))
            try:
                return torch.cat([self.forward(self.normalised(part)) for part in parts])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise self._too_large() from None
                self.batch_size = size // 2

    def _checked(self, queued: _Queued) -> Floats:
        """Wait for a batch's features, and compute them more precisely if they overflowed."""
        features = queued.features()
        if np.isfinite(features).all():
            return features
        if queued.precision is Precision.FULL:
            raise InputError(f"{self.choice.title} gives non-finite features. Check its weights.")
        if queued.precision is self.precision:  # or else the batch before has changed it
            self.untried = [Precision.MIXED] if self.precision is Precision.HALF else []
            self.choose_precision(queued.batch)
        return self.embed(queued.batch)

    def _set_precision(self, precision: Precision) -> None:
        if precision is Precision.HALF:
            self.network.module.half()
        elif self.precision is Precision.HALF:
            # Rounded weights cannot be widened again, and a spare copy would take gigabytes.
            network = _load(self.choice)
            if _fingerprint(network) != self.fingerprint:
                raise InputError(f"The weights of {self.choice.title} have changed. Start again.")
            self.network = network
            self._move_to_device()
        self.precision = precision

    def _move_to_device(self) -> None:
        try:
            self.network.module.to(self.device, torch.float32).eval().requires_grad_(False)
        except RuntimeError as error:
            raise self._too_large() if is_out_of_memory(error) else error from None

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        if self.network.texts is None:
            raise no_text_side(self.choice)
        with torch.inference_mode():
            return self.network.texts(texts, self.device).float().cpu().numpy()

    def _too_large(self) -> InputError:
        return InputError(
            f"{self.choice.title} does not fit in the memory of {self.device_description}. "
            "Choose another device, or a smaller encoder."
        )


def faster_precisions(choice: Choice) -> list[Precision]:
    """List what a GPU may try in place of float32, the fastest first.

    Half weights are only for the presets' ViTs and ResNet, whose layers carry an overflow through
    to the features. Unknown code may hide one, and a text side must stay in float32.
    """
    if choice.preset and not choice.preset.has_text:
        return [Precision.HALF, Precision.MIXED]
    return [Precision.MIXED]


def _load(choice: Choice) -> Network:
    """Load the network, importing only its own library, since each takes seconds."""
    with choice.explaining_faults():
        library = choice.preset.library if choice.preset else _library_of(choice)
        return import_module(f"{__package__}.load_{library}").load(choice)


def _fingerprint(network: Network) -> str:
    digest = hashlib.sha256()
    for name, parameter in network.module.named_parameters():
        if name not in network.unused:
            values = parameter.detach().flatten()[:_FINGERPRINTED_VALUES]
            digest.update(values.float().numpy().data)
    return digest.hexdigest()[:32]


def _library_of(choice: Choice) -> str:
    if choice.weights.is_file() if choice.weights else "/" not in choice.model:
        return "timm"
    config = json.loads(choice.file("config.json").read_bytes())
    return "timm" if "architecture" in config else "transformers"
