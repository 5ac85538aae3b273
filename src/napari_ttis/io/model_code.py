"""A model that the user's own code builds: FILE.py:FUNCTION.

Only `named_model` makes a `ModelCode`, and only from what the user has just typed. A path from a
result, a worklist, a drop or a remembered choice stays a path, which `load_model` never runs.
"""

import importlib
import inspect
import pkgutil
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_ttis.core.errors import Answer, InputError, QuestionError
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.provenance import HEAD, Source, is_installed
from napari_ttis.io.files import PathLike, existing_file

if TYPE_CHECKING:
    from napari_ttis.core.model.own_model import OwnModel
    from napari_ttis.models.base import MilModel

Example = Callable[[], Bag]
"""Reads a slide, if a question comes up for which its predictions help."""

_CLASSES_SHOWN = 4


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


def open_model(
    given: Any, *, example: Example | None = None, remembers: bool = True, **choices: Any
) -> "MilModel | OwnModel":
    """Open a checkpoint's path, code, or a module. `choices` are those of `load_model`.

    A question about the checkpoint's training shows the `example` slide's prediction under each
    answer.
    """
    # Late, since they load torch.
    from napari_ttis.core.model.own_model import OwnModel, code_digest, weights_digest
    from napari_ttis.io.checkpoints import read_model
    from napari_ttis.io.model_questions import RecipeQuestionError
    from napari_ttis.models.base import MilModel

    if not choices.get("class_names"):  # as when a survival or regression model is opened again
        choices.pop("class_names", None)
    if isinstance(given, Path):
        try:
            return read_model(given, remembers=remembers, **choices)
        except RecipeQuestionError as question:
            raise _with_predictions(question, given, choices, example) from None
    if isinstance(given, MilModel) and given.info.source and not choices:
        return given
    names, options = choices.get("class_names"), choices.get("options") or {}
    if options.keys() - {HEAD}:
        raise InputError("Model options describe a checkpoint. Set your own model's in its code.")
    if not isinstance(given, ModelCode):
        return OwnModel(given, names, options.get(HEAD))
    # The code may change the working folder, from which the user's other paths count.
    with chdir(Path.cwd()), _own_imports(given.file.parent) as imported:
        module = OwnModel(_built(given)).module
    # Of the weights too, which the code may read from any file. So no file has this fingerprint.
    fingerprint = weights_digest(module, given.file.read_bytes(), given.function.encode())
    return OwnModel(
        module,
        names,
        options.get(HEAD),
        source=Source(given.file, fingerprint),
        code_digest=code_digest(module, *(file.read_bytes() for file in imported)),
    )


def _with_predictions(
    question: QuestionError, checkpoint: Path, choices: dict[str, Any], example: Example | None
) -> QuestionError:
    """Add what all patches give under each answer, which users can match with their own output."""
    from napari_ttis.core.devices import choose_device, on_device
    from napari_ttis.core.model.quantities import inference_for

    if example is None:
        return question
    try:
        bag, answers = example(), []
        features = on_device(bag.features, choose_device("auto")[0])
        for words, keywords in question.answers:
            options = choices.get("options", {}) | keywords["options"]
            model = open_model(checkpoint, remembers=False, **choices | {"options": options})
            model.info.check_width(features.shape[1], bag.name)
            task, output = model.info.task, inference_for(model, features, None).whole.output
            shown = [
                f"{task.number_name(index)} = {task.number(output, index):.4f}"
                for index in range(len(output))
            ]
            answers.append(Answer(f"{words}\n{', '.join(shown[:_CLASSES_SHOWN])}", keywords))
    except (InputError, RuntimeError):  # the question stands without them
        return question
    what = "probabilities" if task.has_classes else "numbers"
    hint = f"The {what} are from all patches of {bag.slide_id}: compare them with your own."
    return QuestionError(f"{question.question} {hint}", answers)


@contextmanager
def _own_imports(folder: Path) -> Iterator[list[Path]]:
    """Let code import the modules beside it, and forget them afterwards. Yields their files.

    Python keeps one module for each name, so the next model's `net.py` would be this one's.
    """
    beside = {module.name for module in pkgutil.iter_modules([str(folder)])}
    beside |= {path.name for path in folder.iterdir() if path.is_dir()}
    namesakes = {
        name: sys.modules.pop(name)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in beside and _place_of(module) is not None
    }
    known, path, skips_bytecode = set(sys.modules), list(sys.path), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    # Bytecode would hide an edit that is made within a second and keeps the file's length.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    files: list[Path] = []
    try:
        yield files
    finally:
        # The code may have added folders of its own.
        added = [Path(entry).resolve() for entry in sys.path if entry not in path]
        for name in sorted(sys.modules.keys() - known):
            place = _place_of(sys.modules[name])
            if place and any(map(place.is_relative_to, [folder.resolve(), *added])):
                del sys.modules[name]
                files += [place] if place.is_file() else []
        sys.modules.update(namesakes)
        sys.path[:], sys.dont_write_bytecode = path, skips_bytecode


def _place_of(module: Any) -> Path | None:
    """Give a module's Python file or folder, unless it is part of Python, a library, or us."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if spec is None or spec.name.partition(".")[0] in (*sys.stdlib_module_names, "napari_ttis"):
        return None
    if spec.has_location and not spec.origin.endswith(".py"):
        return None
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return next((Path(place).resolve() for place in places if not is_installed(place)), None)


def _built(code: ModelCode) -> Any:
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
