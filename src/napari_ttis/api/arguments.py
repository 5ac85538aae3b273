"""What the public calls accept: an object, or its path. Readers load only for a path."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.settings import Settings

if TYPE_CHECKING:
    from napari_ttis.io.slides.base import Slide


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def refusal(what: str, given: Any, accepted: str) -> InputError:
    return InputError(f"The {what} is {_described(given)}. Give {accepted}.")


def bag_or_path(given: Any) -> Bag | Path:
    if not (is_path(given) or isinstance(given, Bag)):
        accepted = "the path of an embedding file, or a Bag: ttis.Bag(features, coords, patch_size)"
        raise refusal("bag", given, accepted)
    return given if isinstance(given, Bag) else Path(given).expanduser()


def as_bag(given: Any) -> Bag:
    bag = bag_or_path(given)
    if isinstance(bag, Bag):
        return bag
    from napari_ttis.case.placement import read_bag

    return read_bag(bag)


def as_bags(given: Any) -> list[Bag]:
    if is_path(given) or not isinstance(given, Iterable):
        raise refusal("argument 'bags'", given, "a list with a Bag or a path for each slide")
    return list(map(as_bag, given))


def as_model(given: Any, bag: Bag | None = None) -> Any:
    """A module is checked where it is run. A question about a checkpoint is shown on `bag`."""
    if not is_path(given):
        return given
    from napari_ttis.io.model_code import named_model, open_model

    return open_model(named_model(given), example=None if bag is None else lambda: bag)


def as_result(given: Any, what: str = "result") -> Result:
    if not (is_path(given) or isinstance(given, Result)):
        raise refusal(what, given, "what ttis.run returned, or the path of a .ttis file")
    if isinstance(given, Result):
        return given
    from napari_ttis.io.results import load_result

    return load_result(given)


def slide_or_path(given: Any) -> "Slide | Path":
    from napari_ttis.io.slides.base import Slide

    if not (is_path(given) or isinstance(given, Slide)):
        raise refusal("slide", given, "the path of a slide, or what ttis.open_slide returned")
    return given if isinstance(given, Slide) else Path(given).expanduser()


def as_settings(given: Any) -> Settings:
    if not isinstance(given, Settings | None):
        raise refusal("argument 'settings'", given, "a Settings, such as ttis.Settings(ratio=0.3)")
    return given or Settings()


def _described(given: Any) -> str:
    if given is None:
        return "None"
    shape = getattr(given, "shape", None)
    return f"of type {type(given).__name__}" + (f", of shape {tuple(shape)}" if shape else "")
