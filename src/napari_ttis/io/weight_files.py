"""Find the named tensors in a checkpoint file, whatever wraps them."""

import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.torch_files import BFLOAT16, StandIn, StoredTensor, open_torch_file

_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net", "module")
_AVERAGED = re.compile("(?<![a-z])(ema|swa)(?![a-z])", re.IGNORECASE)
_DEPTH = 3
_NEAR_MISSES = {
    Format.EMPTY: "empty",
    Format.GZIP: "a gzip archive, which has to be unpacked first",
    Format.PICKLE: "a pickle that torch.save did not write",
}
_NEITHER = "neither a torch nor a safetensors file"
_EXPECTED = "Choose the checkpoint that training saved (.pt, .pth, .ckpt or .safetensors)."


def read_weights(path: Path) -> tuple[dict[str, Tensor], dict[Any, Any]]:
    """Give a file's state dict, and what is stored beside it. Content decides, not suffix."""
    try:
        found = format_of(path)
        if found in (Format.ZIP, Format.LEGACY_TORCH):
            with open_torch_file(path) as saved:
                state = _state_dict(saved.content)
                assert isinstance(saved.content, dict)
                weights = {key: _tensor(saved.read(stored)) for key, stored in state.items()}
                return weights, saved.content
        if found is Format.SAFETENSORS:
            with safe_open(path, framework="pt") as tensors:
                keys, texts = tensors.keys(), tensors.metadata() or {}
                metadata = {key: _decoded(text) for key, text in texts.items()}
                return {key: tensors.get_tensor(key) for key in keys}, metadata
    except InputError:
        raise
    except PermissionError as error:
        raise InputError("Permission to read it was denied. Ask its owner for access.") from error
    except Exception as error:  # Unpickling damaged bytes can raise anything.
        if _is_intact_archive(path):
            raise InputError(f"It is whole, but not supported: {error}. {_EXPECTED}") from error
        raise InputError(
            f"It could not be read ({error}). If it was cut short, copy or download it again."
        ) from error
    what = _NEITHER if found is None else _NEAR_MISSES.get(found, f"{found}, and so {_NEITHER}")
    raise InputError(f"It is {what}. {_EXPECTED}")


def _tensor(numbers: Array) -> Tensor:
    if numbers.dtype == BFLOAT16:
        return torch.from_numpy(numbers.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(numbers)


def _decoded(text: str) -> object:
    """Decode a value of safetensors' metadata, where writers put anything but text as JSON."""
    with suppress(ValueError):
        return json.loads(text)
    return text


def _is_intact_archive(path: Path) -> bool:
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
    return False


def _state_dict(content: object) -> dict[str, StoredTensor]:
    if isinstance(content, StoredTensor):
        raise InputError(
            f"It holds one tensor of shape {content.shape}, such as patch embeddings, "
            f"and no named weights. {_EXPECTED}"
        )
    candidates = _tensor_dicts(content, _DEPTH)
    if len(candidates) == 1:
        (state,) = candidates.values()
        if unreadable := [
            key for key, value in state.items() if not isinstance(value, StoredTensor)
        ]:
            raise InputError(
                f"The tensor {unreadable[0]} is quantised, sparse or of a rare type, which is not "
                "supported. Save the weights as dense tensors of 16, 32 or 64 bits."
            )
        return state
    if candidates:
        found = f"several sets of weights ({', '.join(map('.'.join, candidates))})"
    elif isinstance(content, StandIn):
        found = f"a whole {type(content).__name__} object, which only its own code could load"
    else:
        found = "no state dict"
    raise InputError(
        f"It holds {found}. Save the model's weights with torch.save(model.state_dict(), path)."
    )


def _is_tensor(key: str, value: object) -> bool:
    """Whether this is a layer's tensor. Unreadable kinds count, lest they pass for missing."""
    is_rare = type(value).__name__.startswith("_rebuild_") or key.endswith("._packed_params")
    return isinstance(value, StoredTensor) or (is_rare and "." in key)


def _tensor_dicts(content: Any, depth: int) -> dict[tuple[str, ...], dict[str, Any]]:
    """The dicts that could be the model's state, by the keys that lead to each."""
    if not isinstance(content, dict) or depth == 0:
        return {}
    # `dict.items`, since a pickle can shadow the methods of an instance.
    items = {key: value for key, value in dict.items(content) if isinstance(key, str)}
    nested = {key: _tensor_dicts(value, depth - 1) for key, value in items.items()}
    usual = [key for key in _WRAPPER_KEYS if nested.get(key)]
    tensors = {key: value for key, value in items.items() if _is_tensor(key, value)}
    # The run may have predicted with its averaged weights, so they are a candidate too.
    chosen = [*usual[:1], *filter(_AVERAGED.search, nested)] if usual else nested
    found = {(key, *rest): state for key in chosen for rest, state in nested[key].items()}
    # Layers have dots in their names, which a metric or random state beside them has not.
    if tensors and (not found or (not usual and any("." in key for key in tensors))):
        return {(): tensors}
    return found
