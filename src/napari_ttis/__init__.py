"""Test-Time Instance Selection (TTIS) for whole-slide images.

The names below are the whole public interface. They load on first use, so importing the
package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_ttis.case.placement import read_bag as read_bag
    from napari_ttis.core.bag import Bag as Bag
    from napari_ttis.core.calls import deletion_curve as deletion_curve
    from napari_ttis.core.calls import run as run
    from napari_ttis.core.calls import what_if as what_if
    from napari_ttis.core.errors import InputError as InputError
    from napari_ttis.core.result import Result as Result
    from napari_ttis.core.settings import Settings as Settings
    from napari_ttis.io.checkpoints import load_model as load_model
    from napari_ttis.io.class_vectors import load_class_vectors as load_class_vectors
    from napari_ttis.io.results import load_result as load_result
    from napari_ttis.io.results import save_result as save_result
    from napari_ttis.io.slides import open_slide as open_slide

__version__ = "0.1.0"

_HOMES = {
    "Bag": "core.bag",
    "InputError": "core.errors",
    "Result": "core.result",
    "Settings": "core.settings",
    "deletion_curve": "core.calls",
    "load_class_vectors": "io.class_vectors",
    "load_model": "io.checkpoints",
    "load_result": "io.results",
    "open_slide": "io.slides",
    "read_bag": "case.placement",
    "run": "core.calls",
    "save_result": "io.results",
    "what_if": "core.calls",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
