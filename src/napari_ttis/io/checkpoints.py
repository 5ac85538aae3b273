"""Load a trained MIL model from the file that its training run wrote, and save one of ours."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.core.provenance import OptionValue
from napari_ttis.io.checkpoint_format import ARCHITECTURES, Description
from napari_ttis.io.files import PathLike, existing_file, source_of, written_atomically
from napari_ttis.io.layouts import recognise
from napari_ttis.io.layouts.blueprint import ADVICE, Blueprint, some_of
from napari_ttis.io.weight_files import read_weights
from napari_ttis.models.base import MilModel, check_option, option_text


def load_model(
    path: PathLike,
    *,
    class_names: Iterable[str] | None = None,
    options: Mapping[str, OptionValue] | None = None,
) -> MilModel:
    """Load a checkpoint. Its architecture and sizes come from the weights, and no code in it runs.

    Parameters
    ----------
    path
        A torch or safetensors file of ABMIL, CLAM, TransMIL, WiKG, S4MIL or R²T-MIL.
    class_names
        The classes in the order of the logits; two for a single logit, the positive one last.
        By default those in the file, or else "Class 0", "Class 1", …
    options
        Settings of the training run that the weights cannot reveal, such as
        ``{"da_act": "tanh"}``. Values may be text. See docs/models.md.

    Returns
    -------
    MilModel
        In eval mode, on the CPU, in float32. Its `info` tells which options were assumed.

    Raises
    ------
    InputError
        If the file is not wholly a supported model, or the names or options do not fit it.
    """
    file = existing_file(path, "a trained model")
    try:
        return _load(file, class_names, options or {})
    except InputError as error:
        raise InputError(f"Cannot load the model {file}. {error}") from error


def save_model(model: MilModel, path: PathLike) -> None:
    """Save a built-in model as one safetensors file, with the names and options in its `info`."""
    file = Path(path).expanduser()
    if type(model) not in ARCHITECTURES.values():
        raise InputError(
            f"Cannot write {file}: {type(model).__name__} is not a built-in architecture. "
            "Save a custom model with torch, and load it with its own code."
        )
    _checked_names(model.class_names, model)
    tensors = {key: tensor.cpu().contiguous() for key, tensor in model.state_dict().items()}
    with written_atomically(file) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, Description.of(model).to_metadata()))


def _load(
    file: Path, class_names: Iterable[str] | None, stated: Mapping[str, OptionValue]
) -> MilModel:
    tensors, metadata = read_weights(file)
    saved = Description.from_metadata(metadata)
    blueprint = recognise(tensors) if saved is None else saved.blueprint(tensors)
    chosen = _converted_options(stated, blueprint)
    model = _without_weights(blueprint, chosen)
    model.load_state_dict(_matching_tensors(model, blueprint, tensors), assign=True)

    if class_names is None:
        class_names = model.class_names if saved is None else saved.class_names
    in_use = {name: model.arguments[name] for name in blueprint.options}
    assumed = {
        name: value
        for name, value in in_use.items()
        if name not in chosen and (saved is None or name in saved.assumed)
    }
    choices = model.info.option_choices
    model.info = replace(
        model.info,
        class_names=_checked_names(class_names, model),
        options=in_use,
        option_choices={name: choices[name] for name in in_use if name in choices},
        assumed=tuple(assumed),
        encoder=None if saved is None else saved.encoder,
        notes=(_assumption_note(assumed),) if assumed else (),
        source=source_of(file),
    )
    return model.eval()


def _without_weights(blueprint: Blueprint, options: Mapping[str, OptionValue]) -> MilModel:
    try:
        # The meta device allocates nothing, and draws no random numbers.
        with torch.device("meta"):
            return blueprint.model_class(**{**blueprint.arguments, **options})
    except InputError:
        raise
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"Its sizes describe no {blueprint.model_class.architecture} ({error}). {ADVICE}"
        ) from error


def _converted_options(
    stated: Mapping[str, OptionValue], blueprint: Blueprint
) -> dict[str, OptionValue]:
    """Check the options, and give each value its option's type."""
    default = _without_weights(blueprint, {})
    converted: dict[str, OptionValue] = {}
    for name, value in stated.items():
        text = option_text(value)
        if name in blueprint.options:
            if choices := default.info.option_choices.get(name, ()):
                converted[name] = {option_text(one): one for one in choices}.get(text, text)
            else:
                converted[name] = int(text) if text.isdecimal() else text
            check_option(name, converted[name], choices)
        # Repeating what the weights already show, such as WiKG's pool=attn, does no harm.
        elif name not in default.arguments or text != option_text(default.arguments[name]):
            valid = ", ".join(blueprint.options)
            advice = f"Its options are: {valid}." if valid else "It has no options; give none."
            raise InputError(f"This {default.architecture} does not take {name}={text}. {advice}")
    return converted


def _matching_tensors(
    model: MilModel, blueprint: Blueprint, tensors: dict[str, Tensor]
) -> dict[str, Tensor]:
    """The file's tensors under the model's keys. They must match one for one."""
    expected = model.state_dict()
    our_keys = {blueprint.key_in_file(key): key for key in expected}
    faults = []
    if missing := [key for key in our_keys if key not in tensors]:
        faults.append(f"lacks {some_of(missing)}")
    if surplus := [key for key in tensors if key not in our_keys and not blueprint.ignores(key)]:
        faults.append(f"has tensors that this model does not: {some_of(surplus)}")
    if faults:
        raise InputError(
            f"It looks like {model.architecture}, but {', and '.join(faults)}. {ADVICE}"
        )
    if misshapen := [
        f"{key} has shape {tuple(tensors[key].shape)} in place of {tuple(expected[ours].shape)}"
        for key, ours in our_keys.items()
        if tensors[key].shape != expected[ours].shape
    ]:
        raise InputError(f"Its tensors do not fit together: {some_of(misshapen)}. {ADVICE}")
    return {ours: _as_weight(key, tensors[key]) for key, ours in our_keys.items()}


def _as_weight(key: str, tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point():
        raise InputError(
            f"The tensor {key} holds {tensor.dtype}, where real numbers were expected. "
            "Choose a checkpoint that is not quantised."
        )
    # A copy, since safetensors maps the file, which may be replaced while the model is in use.
    weight = tensor.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    if not weight.isfinite().all():
        raise InputError(
            f"The tensor {key} holds NaN or infinite values, as when training diverges. "
            "Choose an earlier checkpoint."
        )
    return weight


def _checked_names(class_names: Iterable[str], model: MilModel) -> tuple[str, ...]:
    given = [class_names] if isinstance(class_names, str) else class_names
    names = tuple(str(name).strip() for name in given)
    count = max(2, model.arguments["n_classes"])
    if len(names) != count or len(set(names)) != count or not all(names):
        raise InputError(
            f"The model has {count} classes, but the class names are {list(names)}. "
            f"Give {count} different names, none blank, in the order of the training labels."
        )
    return names


def _assumption_note(assumed: dict[str, OptionValue]) -> str:
    if assumed == {"act": "relu"}:
        return "ReLU activation assumed."
    listed = ", ".join(f"{name}={option_text(value)}" for name, value in assumed.items())
    return f"Model options assumed: {listed}."
