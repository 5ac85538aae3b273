"""Test-Time Instance Selection (TTIS) for whole-slide images.

The names below are the whole public interface. They load on first use, so importing the
package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_ttis.api.cohorts import tissue_types as tissue_types
    from napari_ttis.api.commands import embed as embed
    from napari_ttis.api.commands import evaluate as evaluate
    from napari_ttis.api.commands import train as train
    from napari_ttis.api.drawing import figure as figure
    from napari_ttis.api.running import deletion_curve as deletion_curve
    from napari_ttis.api.running import run as run
    from napari_ttis.api.running import run_patient as run_patient
    from napari_ttis.api.running import what_if as what_if
    from napari_ttis.api.saving import save_model as save_model
    from napari_ttis.api.saving import save_result as save_result
    from napari_ttis.api.viewing import current_result as current_result
    from napari_ttis.api.viewing import layers as layers
    from napari_ttis.api.viewing import picked as picked
    from napari_ttis.api.viewing import view as view
    from napari_ttis.case.placement import read_bag as read_bag
    from napari_ttis.core.errors import InputError as InputError
    from napari_ttis.core.records.bag import Bag as Bag
    from napari_ttis.core.records.result import Result as Result
    from napari_ttis.core.records.settings import Settings as Settings
    from napari_ttis.io.checkpoints import load_model as load_model
    from napari_ttis.io.class_vectors import load_class_vectors as load_class_vectors
    from napari_ttis.io.own_weights import load_weights as load_weights
    from napari_ttis.io.results import load_result as load_result
    from napari_ttis.io.slides import open_slide as open_slide

__version__ = "0.1.0"

_HOMES = {
    "Bag": "core.records.bag",
    "InputError": "core.errors",
    "Result": "core.records.result",
    "Settings": "core.records.settings",
    "current_result": "api.viewing",
    "deletion_curve": "api.running",
    "embed": "api.commands",
    "evaluate": "api.commands",
    "figure": "api.drawing",
    "layers": "api.viewing",
    "load_class_vectors": "io.class_vectors",
    "load_model": "io.checkpoints",
    "load_result": "io.results",
    "load_weights": "io.own_weights",
    "open_slide": "io.slides",
    "picked": "api.viewing",
    "read_bag": "case.placement",
    "run": "api.running",
    "run_patient": "api.running",
    "save_model": "api.saving",
    "save_result": "api.saving",
    "tissue_types": "api.cohorts",
    "train": "api.commands",
    "view": "api.viewing",
    "what_if": "api.running",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
