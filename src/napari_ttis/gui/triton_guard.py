"""Keeping triton apart from the graphics driver.

CUDA builds of torch bring triton, which torchvision and torch's optimisers import. It carries its
own LLVM, and crashes the process if it binds to the one that Mesa has loaded for an OpenGL window.
"""

import ctypes
import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path


def bind_triton_to_itself() -> None:
    """Load triton's library with its own symbols first, so that a later import finds it so."""
    if hasattr(os, "RTLD_DEEPBIND") and (spec := find_spec("triton")) and spec.origin:
        with suppress(OSError):
            ctypes.CDLL(str(Path(spec.origin).parent / "_C" / "libtriton.so"), os.RTLD_DEEPBIND)
