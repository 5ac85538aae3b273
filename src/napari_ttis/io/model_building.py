"""Build the model that a spec describes, with the user's options and a checkpoint's tensors."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.provenance import (
    HEAD,
    OptionValue,
)
from napari_ttis.core.words import first_few
from napari_ttis.io.layouts.spec import ADVICE, LayoutError, ModelSpec
from napari_ttis.io.training_tensors import is_for_training
from napari_ttis.models.base import MilModel, check_option, option_text


def build_model(
    spec: ModelSpec, tensors: dict[str, Tensor], options: Mapping[str, OptionValue]
) -> MilModel:
    """Build the model, and refuse options or tensors that do not fit it."""
    model = _without_weights(spec, convert_options(options, spec))
    model.load_state_dict(_matching_tensors(model, spec, tensors), assign=True)
    choices = model.info.option_choices
    model.info = replace(
        model.info,
        options={name: model.arguments[name] for name in spec.options},
        option_choices={name: choices[name] for name in spec.options if name in choices},
    )
    return model


def convert_options(stated: Mapping[str, OptionValue], spec: ModelSpec) -> dict[str, OptionValue]:
    """Check the options, and give each value its option's type."""
    default = _without_weights(spec, {})
    converted: dict[str, OptionValue] = {}
    for name, value in stated.items():
        text = option_text(value)
        if name in spec.options:
            if choices := default.info.option_choices.get(name, ()):
                converted[name] = {option_text(one): one for one in choices}.get(text, text)
            else:
                converted[name] = int(text) if text.isdecimal() else text
            check_option(name, converted[name], choices)
        elif name == HEAD:
            continue  # it may name a label, so it waits for the names
        # Repeating what the weights already show, such as WiKG's pool=attn, does no harm.
        elif name not in default.arguments or text != option_text(default.arguments[name]):
            valid = ", ".join(spec.options)
            advice = f"Its options are: {valid}." if valid else "It has no options of its own."
            raise InputError(
                f"This {default.architecture} does not take {name}={text}. {advice} "
                "Every model also takes head."
            )
    return converted


def _without_weights(spec: ModelSpec, options: Mapping[str, OptionValue]) -> MilModel:
    try:
        # The meta device allocates nothing, and draws no random numbers.
        with torch.device("meta"):
            return spec.model_class(**{**spec.arguments, **options})
    except InputError:
        raise
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"Its sizes describe no {spec.model_class.architecture} ({error}). {ADVICE}"
        ) from error


def _matching_tensors(
    model: MilModel, spec: ModelSpec, tensors: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Give the file's tensors under the model's keys. They must match one for one."""
    expected = model.state_dict()
    our_keys = {spec.key_in_file(key): key for key in expected}
    faults = []
    if missing := [key for key in our_keys if key not in tensors]:
        faults.append(f"lacks {first_few(missing)}")
    others = [key for key in tensors if key not in our_keys and not spec.ignores(key)]
    if surplus := [key for key in others if not is_for_training(key, tensors[key])]:
        faults.append(f"has tensors that this model does not: {first_few(surplus)}")
    if faults:
        raise LayoutError(
            f"It looks like {model.architecture}, but {', and '.join(faults)}. {ADVICE}"
        )
    if misshapen := [
        f"{key} has shape {tuple(tensors[key].shape)} in place of {tuple(expected[ours].shape)}"
        for key, ours in our_keys.items()
        if tensors[key].shape != expected[ours].shape
    ]:
        raise LayoutError(f"Its tensors do not fit together: {first_few(misshapen)}. {ADVICE}")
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
