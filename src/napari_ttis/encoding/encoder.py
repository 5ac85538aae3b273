"""A loaded encoder, whichever library it came from."""

import hashlib
import json
from collections.abc import Sequence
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


class Encoder:
    def __init__(self, choice: Choice, device: str = "auto") -> None:
        if not has_extra():
            raise InputError(MISSING_EXTRA)
        self.choice = choice
        self.device, self.device_description = choose_device(device)
        with choice.explaining_faults():
            self.network = network = _load(choice)
        digest = hashlib.sha256()
        for name, parameter in network.module.named_parameters():
            if name not in network.unused:
                values = parameter.detach().flatten()[:_FINGERPRINTED_VALUES]
                digest.update(values.float().numpy().data)
        self.fingerprint = digest.hexdigest()[:32]
        try:
            network.module.to(self.device, torch.float32).eval().requires_grad_(False)
        except RuntimeError as error:
            raise self._too_large() if is_out_of_memory(error) else error from None
        self._is_mixed = self.device.type == "cuda"
        self.batch_size = 64 if self._is_mixed else 8

    def resized(self, pixels: Pixels) -> Pixels:
        return self.network.preprocessing.resize(pixels)

    def normalised(self, batch: Pixels) -> Tensor:
        return self.network.preprocessing.normalise(batch, self.device)

    def forward(self, images: Tensor) -> Floats:
        mixed = torch.autocast("cuda", torch.float16, enabled=self._is_mixed)
        with torch.inference_mode(), mixed:
            return self.network.images(images).float().cpu().numpy()

    def embed(self, batch: Pixels) -> Floats:
        """Give the (B, D) features of resized patches, (B, height, width, 3)."""
        if len(batch) > self.batch_size:
            parts = np.split(batch, range(self.batch_size, len(batch), self.batch_size))
            return np.concatenate([self.embed(part) for part in parts])
        try:
            features = self.forward(self.normalised(batch))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise self._too_large() from None
            self.batch_size = len(batch) // 2
        else:
            if np.isfinite(features).all():
                return features
            if not self._is_mixed:
                raise InputError(
                    f"{self.choice.title} gives non-finite features. Check its weights."
                )
            self._is_mixed = False  # float16 overflowed
        # Outside the handler, so that the traceback no longer holds the device's tensors.
        return self.embed(batch)

    def width_for(self, patch: Pixels) -> int:
        """The length of a resized patch's features. It tries the model before long work."""
        try:
            return self.embed(np.stack([patch])).shape[1]
        except InputError:
            raise
        except Exception as error:  # each library has errors of its own
            raise InputError(
                f"{self.choice.title} cannot encode these patches ({error}). Choose another "
                "size, or another encoder."
            ) from error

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


def _load(choice: Choice) -> Network:
    """Load the network, importing only its own library, since each takes seconds."""
    library = choice.preset.library if choice.preset else _library_of(choice)
    return import_module(f"{__package__}.load_{library}").load(choice)


def _library_of(choice: Choice) -> str:
    if choice.weights.is_file() if choice.weights else "/" not in choice.model:
        return "timm"
    config = json.loads(choice.file("config.json").read_bytes())
    return "timm" if "architecture" in config else "transformers"
