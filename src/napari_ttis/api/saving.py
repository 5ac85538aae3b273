"""Saving results and models."""

from typing import Any

from napari_ttis.api.arguments import as_model, as_result
from napari_ttis.core.result import Result
from napari_ttis.io import results
from napari_ttis.io.files import PathLike


def save_result(result: Result | PathLike, path: PathLike) -> None:
    """Save a result as a .ttis file, which replaces an earlier one only once it is whole.

    Parameters
    ----------
    result : Result or path
    path : str or Path

    Raises
    ------
    InputError
        If the file cannot be written, or is one of the result's inputs.

    Examples
    --------
    >>> ttis.save_result(ttis.run(ttis.read_bag("a.h5")), "a.ttis")
    """
    results.save_result(as_result(result), path)


def save_model(model: Any, path: PathLike) -> None:
    """Save a built-in model as one safetensors file, with its class names and options.

    Parameters
    ----------
    model : torch module or path
        From `load_model` or `train`. A checkpoint's path converts it.
    path : str or Path

    Raises
    ------
    InputError
        If it is a model of your own, or the file cannot be written.

    Examples
    --------
    >>> model = ttis.load_model("model.safetensors", class_names=["A", "B", "C"])
    >>> ttis.save_model(model, "named.safetensors")
    >>> ttis.load_model("named.safetensors").class_names
    ('A', 'B', 'C')
    """
    from napari_ttis.io import checkpoints  # loads torch

    checkpoints.save_model(as_model(model), path)
