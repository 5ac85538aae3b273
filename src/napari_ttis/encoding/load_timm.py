"""Encoders from timm: the presets' architectures, and any model by its name, hub id or folder."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torch import Tensor
from torch.overrides import TorchFunctionMode

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.encoding.choice import HOW_TO_NAME, Choice
from napari_ttis.encoding.network import (
    Network,
    Preprocessing,
    standardised,
    weights_in,
    wrong_weights,
)
from napari_ttis.encoding.presets import PRESETS, Preset

OPENS_FOLDERS = [int(n) for n in re.findall(r"\d+", timm.__version__)] >= [1, 0, 16]
_FILES = ("model.safetensors", "pytorch_model.bin")


def load(choice: Choice) -> Network:
    if (preset := choice.preset) is None:
        return _any_model(choice)
    file = choice.weights_file(*_FILES)
    with torch.device("meta"):  # drawing a billion random weights takes longer than reading them
        model = architecture_of(preset)
    _fill(model, file, choice)
    return Network(
        module=model,
        images=partial(_READOUTS[preset.readout], model),
        preprocessing=Preprocessing.of(preset),
    )


def architecture_of(preset: Preset) -> Any:
    arguments = dict(preset.arguments)
    if layer := arguments.get("mlp_layer"):
        arguments["mlp_layer"] = getattr(timm.layers, layer)
    with _RatesOnHost():
        return timm.create_model(preset.architecture, num_classes=0, **arguments)


class _RatesOnHost(TorchFunctionMode):
    """timm 0.9, which TRIDENT pins, reads its drop rates from a tensor, which must hold data."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        on_host = {"device": "cpu"} if function is torch.linspace else {}
        return function(*args, **(kwargs or {}) | on_host)


def _any_model(choice: Choice) -> Network:
    weights, name = choice.weights, choice.model
    if weights is not None and weights.is_dir():
        if not OPENS_FOLDERS:
            raise InputError(
                f"timm {timm.__version__} cannot open a model's folder. Give the architecture's "
                "name with its weights file (--weights), or upgrade timm."
            )
        model = timm.create_model(f"local-dir:{weights}", pretrained=True, num_classes=0)
    elif "/" not in name and not timm.is_model(name):
        raise InputError(f"There is no encoder called '{name}'. {HOW_TO_NAME}")
    else:
        source = f"hf-hub:{name}" if "/" in name else name
        model = timm.create_model(source, pretrained=weights is None, num_classes=0)
        if weights is not None:
            _fill(model, weights, choice)
    config = timm.data.resolve_model_data_config(model)
    normalise = partial(standardised, (config["mean"], config["std"]))
    if model.pretrained_cfg.get("architecture") != "resnet50":
        resize = partial(_transformed, timm.data.create_transform(**config, normalize=False))
        readout, preprocessing = _pooled, Preprocessing(resize=resize, normalise=normalise)
    elif model.pretrained_cfg.get("tag") == "tv_in1k":  # a copy of the preset's hub folder
        readout, preprocessing = _third_stage, Preprocessing.of(PRESETS["resnet50"])
    else:
        # What "ResNet50 features" has meant in pathology since CLAM, which did not resize.
        readout, preprocessing = _third_stage, Preprocessing(normalise=normalise)
    return Network(module=model, images=partial(readout, model), preprocessing=preprocessing)


def _transformed(transform: Any, pixels: Pixels) -> Pixels:
    return transform(Image.fromarray(pixels)).permute(1, 2, 0).numpy()


def _fill(model: Any, file: Path, choice: Choice) -> None:
    head = f"{model.pretrained_cfg.get('classifier')}."
    own = model.state_dict()
    found = {k: v for k, v in weights_in(file).items() if k in own or not k.startswith(head)}
    faulty = {key for key in own.keys() ^ found.keys() if not key.endswith("num_batches_tracked")}
    faulty |= {key for key in own.keys() & found.keys() if own[key].shape != found[key].shape}
    if faulty:
        raise wrong_weights(choice, faulty)
    model.load_state_dict(found, assign=True)


def _pooled(model: Any, images: Tensor) -> Tensor:
    output = model(images)
    return output[:, 0] if output.ndim == 3 else output


def _third_stage(model: Any, images: Tensor) -> Tensor:
    # By hand, since the timm that TRIDENT pins has no forward_intermediates.
    stem = model.maxpool(model.act1(model.bn1(model.conv1(images))))
    return model.layer3(model.layer2(model.layer1(stem))).float().mean(dim=(2, 3))


def _class_and_mean(model: Any, images: Tensor) -> Tensor:
    tokens = model(images)
    return torch.cat([tokens[:, 0], tokens[:, model.num_prefix_tokens :].mean(dim=1)], dim=1)


_READOUTS = {"pooled": _pooled, "third stage": _third_stage, "class and mean": _class_and_mean}
