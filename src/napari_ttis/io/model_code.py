"""A model that the user's own code builds: FILE.py:FUNCTION.

Only `named_model` makes a `ModelCode`, and only from what the user has just typed. A path from a
result, a worklist, a drop or a remembered choice stays a path, which `load_model` never runs.
"""

import inspect
import re
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_ttis.core.errors import InputError
from napari_ttis.core.provenance import Source
from napari_ttis.io.files import PathLike, existing_file

if TYPE_CHECKING:
    from napari_ttis.core.own_model import OwnModel
    from napari_ttis.models.base import MilModel


@dataclass(frozen=True)
class ModelCode:
    file: Path
    function: str
    fold: int | None = None
    """What the function is called with, if there is a model for each fold."""

    @property
    def name(self) -> str:
        return f"{self.file.name}:{self.function}"


def named_model(typed: PathLike) -> Path | ModelCode:
    """What the user means by this text: a checkpoint, or code. Nothing runs yet."""
    if found := re.fullmatch(r"(.+\.py):(\w+)", str(typed), re.IGNORECASE):
        return ModelCode(existing_file(found[1], "the code of a model").absolute(), found[2])
    return Path(typed)


def open_model(given: Any, **choices: Any) -> "MilModel | OwnModel":
    """From a checkpoint's path, code, or a module. `choices` are those of `load_model`."""
    # Late, since they load torch.
    from napari_ttis.core.own_model import OwnModel, weights_digest
    from napari_ttis.io.checkpoints import load_model
    from napari_ttis.models.base import MilModel

    if isinstance(given, Path):
        return load_model(given, **choices)
    if isinstance(given, MilModel) and given.info.source and not choices:
        return given
    if choices.get("options"):
        raise InputError("Model options describe a checkpoint. Set your own model's in its code.")
    if not isinstance(given, ModelCode):
        return OwnModel(given, choices.get("class_names"))
    module = OwnModel(_built(given)).module
    # Of the weights too, which the code may read from any file. So no file has this fingerprint.
    fingerprint = weights_digest(module, given.file.read_bytes(), given.function.encode())
    return OwnModel(module, choices.get("class_names"), Source(given.file, fingerprint))


def _built(code: ModelCode) -> Any:
    sys.path.insert(0, folder := str(code.file.parent))  # for the modules beside it
    try:
        function = runpy.run_path(str(code.file)).get(code.function)
        if not callable(function):
            raise InputError(
                f"{code.file} has no function {code.function}. Name one that returns the model."
            )
        if code.fold is not None and not inspect.signature(function).parameters:
            raise InputError(
                f"There are several folds, but {code.name} takes no argument. Let it take the "
                "fold's number, or give the one split file that its model was trained on."
            )
        return function() if code.fold is None else function(code.fold)
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        raise InputError(f"{code.name} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
