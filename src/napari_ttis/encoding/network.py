"""What each library's loader gives, and what the loaders share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.patch_pixels import Resize
from napari_ttis.encoding.presets import Normalisation, Preset
from napari_ttis.io.weight_files import read_weights


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    resize: Callable[[Pixels], Pixels] = np.asarray
    """Of one patch. A `Resize` may run in a reader's process, and anything else in its thread."""
    normalise: Callable[[Pixels, torch.device], Tensor]
    """From a batch of resized patches to the model's input, (B, 3, height, width)."""

    @classmethod
    def of(cls, preset: Preset) -> "Preprocessing":
        """A preset's resizing, cropping and normalisation."""
        how = Image.Resampling.BICUBIC if preset.bicubic else Image.Resampling.BILINEAR
        return cls(
            resize=Resize(preset.side, preset.margin, how),
            normalise=partial(standardised, preset.normalisation),
        )


@dataclass(kw_only=True, eq=False)
class Network:
    module: torch.nn.Module
    images: Callable[[Tensor], Tensor]
    """From the model's input to (B, D)."""
    preprocessing: Preprocessing
    texts: Callable[[Sequence[str], torch.device], Tensor] | None = None
    projection: Tensor | None = None
    """(D, text width), if `images` stops short of the text space."""
    unused: Collection[str] = ()
    """Parameters that its file lacks and no output depends on. They are random at each load."""


def standardised(normalisation: Normalisation, batch: Pixels, device: torch.device) -> Tensor:
    mean, deviation = 255 * uploaded(np.array(normalisation, np.float32), device)[..., None, None]
    return (uploaded(batch, device).permute(0, 3, 1, 2) - mean).div_(deviation)


def uploaded(array: Array, device: torch.device) -> Tensor:
    """Copy an array to a device, without waiting for the work that a GPU has queued."""
    host = torch.from_numpy(array)
    if device.type != "cuda":
        return host.to(device)
    pinned = torch.empty(host.shape, dtype=host.dtype, pin_memory=True)
    pinned.numpy()[...] = array  # torch would copy on all cores, which the readers are using
    return pinned.to(device, non_blocking=True)


def check_length(text: str, tokens: int, limit: int) -> None:
    """Refuse a long description, since cutting it could drop the words that matter."""
    if tokens > limit:
        raise InputError(
            f"The description “{text[:40]}…” has {tokens} tokens, but this encoder takes "
            f"{limit}. Split it into shorter ones."
        )


def weights_in(path: Path) -> dict[str, Tensor]:
    """Read an encoder's state dict. No code in the file runs."""
    try:
        return read_weights(path)[0]
    except InputError as error:
        raise InputError(f"{path} cannot be read as an encoder's weights. {error}") from error


def wrong_weights(choice: Choice, faulty: Iterable[str]) -> InputError:
    names = sorted(faulty)
    return InputError(
        f"The weights in {choice.weights or choice.repo} are not those of {choice.title}: "
        f"{len(names):,} tensors are missing, surplus or of another shape, such as {names[0]}."
    )


def import_from_git(module: str, title: str, install: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{title} needs its authors' package ({error}). It is not on PyPI under that name. "
            f"Install it with: pip install {install}"
        ) from error
