"""Choosing a torch device, and telling the user which it is."""

import warnings
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import is_cancellation

CPU = torch.device("cpu")
_PINNED_BYTES = 1 << 26
ACTIVATION_BYTES = 100_000
"""What a backward pass may need for each patch. TransMIL at its published width needs 70 kB."""


def choose_device(name: str | torch.device) -> tuple[torch.device, str]:
    """The device, and a description that gives the reason if it is not a GPU."""
    wanted = str(name).strip().lower()
    if is_auto := wanted == "auto":
        if not torch.cuda.is_available():
            return CPU, f"CPU ({_why_no_cuda()})"
        wanted = "cuda"
    try:
        probe = torch.zeros(1, device=wanted)
        # Memory can be had even on a GPU for which this torch has no kernels.
        (probe + 1).item()
    except (RuntimeError, AssertionError, ImportError, torch.cuda.DeferredCudaCallError) as error:
        if wanted.startswith("cuda") and is_out_of_memory(error):
            return CPU, "CPU (the GPU has no free memory)"
        no_cuda = wanted.startswith("cuda") and not torch.cuda.is_available()
        reason = _why_no_cuda() if no_cuda else str(error).partition("\n")[0][:120]
        if is_auto:
            return CPU, f"CPU (torch {torch.__version__} cannot use the GPU: {reason})"
        raise InputError(
            f"The device '{name}' cannot be used: {reason}. Choose 'auto' or 'cpu'."
        ) from error
    device = probe.device
    if device.type == "cuda":
        return device, f"{torch.cuda.get_device_name(device)} ({device})"
    return device, "CPU (as chosen)" if device == CPU else str(device)


def is_out_of_memory(error: BaseException) -> bool:
    # cuBLAS, the CUDA driver and MPS raise plain RuntimeErrors.
    text = str(error).lower()
    return isinstance(error, torch.OutOfMemoryError) or any(
        sign in text for sign in ("out of memory", "alloc_failed")
    )


def is_interruption(error: BaseException) -> bool:
    """Tell a cancellation or a lack of memory, neither of which is a fault of the model."""
    return is_cancellation(error) or is_out_of_memory(error)


def on_device(array: Array, device: torch.device) -> Tensor:
    """On the CPU the tensor shares the array's memory, and must not be written to."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        host = torch.from_numpy(array)
    if device.type != "cuda":
        return host.to(device)
    # Staging in pinned memory uses all cores, where the driver's own staging uses one.
    tensor = torch.empty_like(host, device=device)
    rows = max(1, _PINNED_BYTES // array[0].nbytes)
    for source, target in zip(host.split(rows), tensor.split(rows), strict=True):
        target.copy_(source.pin_memory())
    return tensor


def activations_within_memory(features: Tensor) -> AbstractContextManager[object]:
    """Around a forward pass: if a GPU lacks room, the activations wait on the host."""
    if features.is_cuda:
        free, _ = torch.cuda.mem_get_info(features.device)
        if ACTIVATION_BYTES * len(features) > free:
            return torch.autograd.graph.save_on_cpu()
    return nullcontext()


def _why_no_cuda() -> str:
    if torch.backends.cuda.is_built():
        return "no CUDA GPU was found"
    return "this build of torch has no CUDA support"
