"""Saving results and models."""

from typing import Any

from napari_ttis.api.arguments import as_model, as_result
from napari_ttis.core.records.result import Result
from napari_ttis.io import results
from napari_ttis.io.files import PathLike, as_path
from napari_ttis.io.overwriting import replacing


def save_result(result: Result | PathLike, path: PathLike, *, overwrite: bool = False) -> None:
    """Save a result as a .ttis file, which replaces an earlier one only once it is whole.

    Parameters
    ----------
    result : Result or path
    path : str or Path
    overwrite : bool
        Also replace a file that may hold somebody's work, as docs/results.md describes.

    Raises
    ------
    InputError
        If the file cannot be written, may not be replaced, or is one of the result's inputs.

    Examples
    --------
    >>> ttis.save_result(ttis.run(ttis.read_bag("a.h5")), "a.ttis")
    """
    result = as_result(result)
    if not overwrite:
        results.check_replaceable(as_path(path), result)
    with replacing(as_path(path), by=results.SAVE_RESULT, overwrite=True):
        results.save_result(result, path)


def save_model(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Save a built-in model as one safetensors file, with its class names and options.

    Parameters
    ----------
    model : torch module or path
        From `load_model` or `train`. A checkpoint's path converts it.
    path : str or Path
    overwrite : bool
        Also replace a file that this function did not write. The model's own is never replaced.

    Raises
    ------
    InputError
        If it is a model of your own, or the file cannot be written or may not be replaced.

    Examples
    --------
    >>> model = ttis.load_model("model.safetensors", class_names=["A", "B", "C"])
    >>> ttis.save_model(model, "named.safetensors")
    >>> ttis.load_model("named.safetensors").class_names
    ('A', 'B', 'C')
    """
    from napari_ttis.io import checkpoints  # loads torch

    model = as_model(model)
    source = getattr(getattr(model, "info", None), "source", None)
    inputs = [source.path] if source else []
    with replacing(as_path(path), by="save_model", inputs=inputs, overwrite=overwrite):
        checkpoints.save_model(model, path)
