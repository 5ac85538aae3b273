"""Put a checkpoint's weights into a module of the user's own."""

from typing import TypeVar

from torch import Tensor, nn

from napari_ttis.core.errors import InputError
from napari_ttis.core.words import first_few
from napari_ttis.io.files import PathLike, existing_file
from napari_ttis.io.training_tensors import is_for_training
from napari_ttis.io.weight_files import read_weights

_Module = TypeVar("_Module", bound=nn.Module)


def load_weights(model: _Module, path: PathLike) -> _Module:
    """Load a checkpoint into your own module. No code in the file runs.

    Parameters
    ----------
    model : torch.nn.Module
        The network, or the Lightning module around it.
    path : str or Path
        A torch or safetensors file. The prefixes of wrappers, and the tensors of losses and
        metrics, need not match the module's.

    Returns
    -------
    torch.nn.Module
        `model`, in eval mode.

    Raises
    ------
    InputError
        If the file lacks a tensor of the module, or has another that could change a prediction.

    Examples
    --------
    >>> import torch
    >>> torch.save({"state_dict": {"net.weight": torch.ones(2, 8)}}, "linear.ckpt")
    >>> ttis.load_weights(torch.nn.Linear(8, 2, bias=False), "linear.ckpt").weight.sum().item()
    16.0
    """
    file = existing_file(path, "a trained model")
    try:
        weights = _under_own_keys(read_weights(file)[0], model.state_dict())
        model.load_state_dict(weights, strict=False)
    except (InputError, RuntimeError) as error:  # torch names the tensors of another shape
        raise InputError(f"Cannot load {file} into {type(model).__name__}. {error}") from error
    return model.eval()


def _under_own_keys(stored: dict[str, Tensor], own: dict[str, object]) -> dict[str, Tensor]:
    # torch.compile can wrap any part of a model.
    stored = {key.replace("_orig_mod.", ""): tensor for key, tensor in stored.items()}
    keys = {key: key.replace("_orig_mod.", "") for key in own}
    prefixes = {key[: at + 1] for key in stored for at, letter in enumerate(key) if letter == "."}
    prefix = max(
        ["", *sorted(prefixes, key=lambda each: (len(each), each))],
        key=lambda each: sum(each + key in stored for key in keys.values()),
    )
    found = {
        key: stored.pop(prefix + bare) for key, bare in keys.items() if prefix + bare in stored
    }
    faults = []
    if missing := [key for key in own if key not in found and _is_needed(key, own[key])]:
        faults.append(f"lacks {first_few(missing)}")
    if surplus := [key for key, tensor in stored.items() if not is_for_training(key, tensor)]:
        faults.append(f"has tensors that this module does not: {first_few(surplus)}")
    if faults:
        raise InputError(f"It {', and '.join(faults)}. Build the module that was saved.")
    return found


def _is_needed(key: str, state: object) -> bool:
    if isinstance(state, Tensor):
        return not is_for_training(key, state)
    return not isinstance(state, list)  # in which a metric collects its predictions
