"""The commands' own functions, with their arguments checked as the command line checks them."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from napari_ttis.api.arguments import is_path, refusal
from napari_ttis.cli.embed import embed as embed_command
from napari_ttis.cli.evaluate import evaluate as evaluate_command
from napari_ttis.cli.train import train as train_command
from napari_ttis.core.errors import InputError

_Outcome = TypeVar("_Outcome")
_KINDS: dict[type, tuple[Any, str]] = {
    str: (str, "text"),
    bool: (bool, "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
}


def _from_python(command: Callable[..., _Outcome]) -> Callable[..., _Outcome]:
    signature = inspect.signature(command)

    @wraps(command)
    def call(*positional: Any, **named: Any) -> _Outcome:
        given = signature.bind(*positional, **named).arguments.items()
        hints = {name: get_args(p.annotation) for name, p in signature.parameters.items()}
        return command(**{name: _converted(name, value, *hints[name]) for name, value in given})

    return call


def _converted(name: str, value: Any, kind: Any, option: Any) -> Any:
    """`kind` is the argument's type, and `option` its definition for typer."""
    if option.parser is not None:  # it has several forms, which the command itself checks
        return value
    if isinstance(kind, UnionType):
        if value is None:
            return None
        kind = next(each for each in get_args(kind) if each is not NoneType)
    if get_origin(kind) is list:
        if isinstance(value, Mapping):
            value = [f"{key}={setting}" for key, setting in value.items()]
        values = value if isinstance(value, list | tuple) else [value]
        return [_converted(name, each, get_args(kind)[0], option) for each in values]
    if kind is Path:
        value = getattr(value, "path", value) if not is_path(value) else value  # an open slide
        if not is_path(value):
            raise refusal(f"argument '{name}'", value, "a path")
        return Path(value)
    accepted, words = _KINDS[kind]
    if not isinstance(value, accepted):
        raise refusal(f"argument '{name}'", value, words)
    low, high = option.min, option.max
    if (low is not None and value < low) or (high is not None and value > high):
        limits = f"at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"The argument '{name}' is {value}. It must be {limits}.")
    return kind(value)


embed = _from_python(embed_command)
train = _from_python(train_command)
evaluate = _from_python(evaluate_command)
