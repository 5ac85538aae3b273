"""A user's own torch module as a model: its names, and what identifies it."""

import dis
import hashlib
import inspect
import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.number_heads import NUMBER_HEADS, check_no_class_names, number_head
from napari_ttis.core.model.protocol import KnownModel
from napari_ttis.core.records.provenance import HEAD, SOFTMAX, ModelInfo, is_installed

_LIBRARIES = ("torch", "numpy", "napari_ttis", "builtins", "abc")
_MEANT_FOR_A_NUMBER = re.compile("surv|hazard|cox|risk|regress", re.IGNORECASE)
_OF_EVERY_MODULE = set(vars(nn.Module()))


def describe(model: Any) -> ModelInfo:
    """The model's own `info`, or what can be told of any module."""
    if not isinstance(model, nn.Module):
        raise InputError(
            f"The model is a {type(model).__name__}, but a torch module is expected: one from "
            "load_model, or your own, whose forward gives logits."
        )
    if not isinstance(info := getattr(model, "info", None), ModelInfo):
        names = getattr(model, "class_names", None)
        info = ModelInfo(
            architecture=type(model).__name__,
            class_names=None if names is None else tuple(map(str, names)),
            score_name="Model score",
        )
        if (head := _head_attribute(model)) is not None:
            info = _with_head(info, head)
    if info.source or info.weights_digest:
        return info
    return replace(info, weights_digest=weights_digest(model), code_digest=code_digest(model))


def _head_attribute(model: nn.Module) -> object:
    """Give the head in a module's `options`. Its author may use both names for other things."""
    options = getattr(model, "options", None)
    head = options.get(HEAD) if isinstance(options, Mapping) else None
    return head if isinstance(head, str) and _MEANT_FOR_A_NUMBER.search(head) else None


def _with_head(info: ModelInfo, typed: object) -> ModelInfo:
    if (head := number_head(typed)) is None:
        raise InputError(
            f"The option head cannot be {typed!r} for a model of your own. A classifier needs "
            f"none. Otherwise, {NUMBER_HEADS}."
        )
    info = replace(info, options=info.options | {HEAD: head})
    check_no_class_names(info.task, info.class_names or ())
    return replace(info, class_names=info.task.class_names)


def weights_digest(model: nn.Module, *more: bytes) -> str:
    digest = hashlib.sha256(b"".join([type(model).__name__.encode(), *more]))
    for tensor in model.state_dict().values():
        if isinstance(tensor, Tensor) and not nn.parameter.is_lazy(tensor):
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]


def code_digest(model: nn.Module, *files: bytes) -> str:
    """Identify what a module does with its weights: its layers, their settings and their code."""
    digest, seen = hashlib.sha256(b"\0".join(files)), set[object]()
    for name, layer in model.named_modules():
        # The attributes of torch's own layers change from one release to the next.
        about: Any = layer.extra_repr()
        if not _is_of_library(type(layer)):
            about = [_settings_of(layer), type(layer)]
        for text in _texts_of([name, type(layer).__name__, about], seen):
            digest.update(text.encode(errors="replace") + b"\0")
    return digest.hexdigest()[:32]


def _settings_of(layer: nn.Module) -> list[Any]:
    """List a layer's attributes, less those in which its forward may keep what it has seen."""
    code = getattr(type(layer).forward, "__code__", None)
    steps = list(dis.get_instructions(code)) if code else []
    skipped = {step.argval for step in steps if step.opname == "STORE_ATTR"} | _OF_EVERY_MODULE
    settings = [value for name, value in vars(layer).items() if name not in skipped]
    if any(step.opname == "STORE_SUBSCR" or step.argrepr.endswith("append") for step in steps):
        return [value for value in settings if not isinstance(value, list | dict)]
    return settings


def _texts_of(value: Any, seen: set[object]) -> Iterator[str]:
    """Yield the plain values and the source code that can be reached from a value."""
    if isinstance(value, str | int | float):
        yield repr(value)
    elif isinstance(value, Tensor | np.ndarray):
        yield repr(value.tolist())
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts_of(item, seen)
    elif isinstance(value, Mapping | Namespace | SimpleNamespace) or _is_record(value):
        if id(value) not in seen:  # a configuration can refer to itself
            seen.add(id(value))
            named = value if isinstance(value, Mapping) else vars(value)
            yield from _texts_of(list(named.items()), seen)
    elif inspect.isroutine(value) or inspect.isclass(value):
        yield getattr(value, "__name__", "")
        if not _is_of_library(value) and value not in seen:
            seen.add(value)
            yield from _texts_of(_parts_of(value), seen)


def _is_record(value: Any) -> bool:
    return is_dataclass(value) and not inspect.isclass(value) and hasattr(value, "__dict__")


def _is_of_library(code: Any) -> bool:
    return (getattr(code, "__module__", None) or "builtins").partition(".")[0] in _LIBRARIES


def _parts_of(code: Any) -> list[Any]:
    """List a class's members, or a function's source with the values that it names."""
    if inspect.isclass(code):
        members = [v for k, v in vars(code).items() if inspect.isroutine(v) or k[:2] != "__"]
        return [members, code.__bases__]
    function = getattr(code, "__func__", code)
    if not inspect.isfunction(function):
        return []
    try:
        source = inspect.getsource(function)
    except OSError:  # it was typed at a prompt
        source = f"{function.__code__.co_code.hex()} {function.__code__.co_names}"
    if is_installed(function.__code__.co_filename):
        return [source]
    try:
        named = inspect.getclosurevars(function)
    except ValueError:  # it names a variable that is not set
        return [source]
    # A list or dict that it names may be one that it fills.
    values = [*named.nonlocals.values(), *(v for _, v in sorted(named.globals.items()))]
    return [source, [value for value in values if not isinstance(value, list | dict)]]


class OwnModel(nn.Module):
    """Holds a module with its class names or head and its origin, and leaves it as it is."""

    def __init__(
        self,
        model: Any,
        class_names: Sequence[str] | None = None,
        head: object = None,
        **origin: Any,
    ) -> None:
        """`origin` holds the fields of `ModelInfo` that tell where it came from."""
        super().__init__()
        info, names = describe(model), tuple(name.strip() for name in class_names or ())
        if len(set(names)) < len(names) or not all(names):
            raise InputError(
                f"The class names are {list(names)}. Give different names, none blank."
            )
        self.module: nn.Module = module_of(model)
        if head is not None and str(head) != info.options.get(HEAD):
            self._check_head(number_head(head) or str(head))
            info = _with_head(info, head)
        if not info.task.has_classes:
            check_no_class_names(info.task, names)
            names = info.task.class_names
        self.info = replace(info, class_names=names or info.class_names, **origin)
        self.class_names = self.info.class_names or ()
        self.output_names = self.class_names if info.task.has_classes else ()

    def _check_head(self, head: str) -> None:
        """Refuse a head other than the one that the model's code gives it."""
        own = number_head(_head_attribute(self.module))
        if isinstance(self.module, KnownModel):  # loading has already chosen its outputs
            own = str(describe(self.module).options.get(HEAD, SOFTMAX))
        if own not in (None, head):
            raise InputError(
                f"The option head is {head}, but the model's code gives it the head {own}. Leave "
                "the option out, or change the code."
            )


def module_of(model: Any) -> Any:
    """Give the module that an `OwnModel` holds, or else the model itself."""
    return model.module if isinstance(model, OwnModel) else model
