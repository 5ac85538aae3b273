"""What each library's loader gives, and what the loaders share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.presets import Normalisation
from napari_ttis.io.weight_files import read_weights


@dataclass(kw_only=True, eq=False)
class Network:
    module: torch.nn.Module
    images: Callable[[Tensor], Tensor]
    """From normalised (B, 3, side, side) to (B, D)."""
    side: int | None
    """None if patches go in at their own size."""
    bicubic: bool
    normalisation: Normalisation
    texts: Callable[[Sequence[str], torch.device], Tensor] | None = None
    projection: Tensor | None = None
    """(D, text width), if `images` stops short of the text space."""


def check_length(text: str, tokens: int, limit: int) -> None:
    """Cutting a description short could drop just the words that tell the classes apart."""
    if tokens > limit:
        raise InputError(
            f"The description “{text[:40]}…” has {tokens} tokens, but this encoder takes "
            f"{limit}. Split it into shorter ones."
        )


def weights_in(path: Path) -> dict[str, Tensor]:
    """No code in the file runs."""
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
