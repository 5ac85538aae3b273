"""Encoders from transformers: image models, and CLIP- or SigLIP-style pairs of towers."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.network import (
    Network,
    Preprocessing,
    check_length,
    uploaded,
    wrong_weights,
)

_SETTINGS_FILES = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
)
_FILES_OF_PARTS = {
    "AutoModel": (
        "model.safetensors",
        "model.safetensors.index.json",
        "pytorch_model.bin",
        "pytorch_model.bin.index.json",
    ),
    "AutoImageProcessor": ("preprocessor_config.json", "processor_config.json"),
    "AutoTokenizer": ("tokenizer_config.json",),
}


def load(choice: Choice) -> Network:
    if choice.weights is not None and not choice.weights.is_dir():
        raise InputError(
            f"{choice.weights} is a file, but {choice.title} loads from a folder with its "
            "config.json. Give that folder."
        )
    choice.file("config.json")  # without it, the library's own message misleads
    transformers.logging.set_verbosity_error()  # what matters in its reports is checked here
    transformers.logging.disable_progress_bar()
    model, report = _fetch("AutoModel", choice, output_loading_info=True)
    has_text = hasattr(model, "get_text_features") and hasattr(model, "get_image_features")
    if not has_text and model.main_input_name != "pixel_values":
        raise InputError(f"{choice.title} does not encode images. Choose a vision model.")
    names = [name for name, _ in model.named_parameters()]
    has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)
    # The library fills what the file lacks with random numbers.
    optional = {"mask_token", "pooler"} if has_class_token and not has_text else {"mask_token"}
    unused = {key for key in report["missing_keys"] if any(part in key for part in optional)}
    if missing := set(report["missing_keys"]) - unused:
        raise wrong_weights(choice, missing)
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0  # a masked autoencoder would hide random parts of a patch

    if choice.preset:
        preprocessing = Preprocessing.of(choice.preset)
    else:
        processor = _fetch("AutoImageProcessor", choice)
        preprocessing = Preprocessing(normalise=partial(_processed, processor))
    readout = _projected if has_text else _class_token if has_class_token else _pooled
    return Network(
        module=model,
        images=partial(readout, model),
        preprocessing=preprocessing,
        texts=partial(_texts, model, choice) if has_text else None,
        unused=unused,
    )


def _processed(processor: Any, batch: Pixels, device: torch.device) -> Tensor:
    """Run the model's own processor whole, since processors differ in their steps."""
    images = [Image.fromarray(patch) for patch in batch]
    values = processor(images, return_tensors="pt").pixel_values
    return uploaded(values.float().numpy(), device)


def _fetch(kind: str, choice: Choice, **options: Any) -> Any:
    """Load one part of a model with the class of this name in transformers."""
    source, loader = str(choice.weights or choice.repo), getattr(transformers, kind)
    try:
        return loader.from_pretrained(source, trust_remote_code=choice.remote_code, **options)
    except ValueError as error:  # the library's refusal has no type of its own
        if not choice.remote_code and _has_own_code(kind, choice):
            raise InputError(
                f"{choice.title} comes with code of its own, which would run on this machine. "
                "If you trust its authors, allow that (--trust-remote-code, or the box in the "
                "window)."
            ) from error
        raise
    except OSError:
        if choice.weights is None:
            # The library calls a file absent whatever the hub answered, so ask for the cause.
            choice.file(*_FILES_OF_PARTS[kind])
        raise


def _has_own_code(kind: str, choice: Choice) -> bool:
    """Whether the model's settings point to code for this part, or for its configuration."""
    for name in _SETTINGS_FILES:
        with suppress(ValueError):  # absent, or no JSON
            settings = json.loads(choice.file(name).read_bytes())
            classes = settings.get("image_processor", settings).get("auto_map") or {}
            is_unknown = settings.get("model_type") not in transformers.CONFIG_MAPPING
            # Older files list a tokenizer's classes without naming the part.
            parts = ["AutoTokenizer"] if isinstance(classes, list) else classes
            if kind in parts or (is_unknown and "AutoConfig" in parts):
                return True
    return False


def _class_token(model: Any, images: Tensor) -> Tensor:
    return model(pixel_values=images).last_hidden_state[:, 0]


def _pooled(model: Any, images: Tensor) -> Tensor:
    output = model(pixel_values=images)
    if (pooled := getattr(output, "pooler_output", None)) is not None:
        return pooled.flatten(1)
    hidden = output.last_hidden_state
    return hidden.mean(dim=(2, 3) if hidden.ndim == 4 else 1)


def _projected(model: Any, images: Tensor) -> Tensor:
    return _vectors(model.get_image_features(pixel_values=images))


def _texts(model: Any, choice: Choice, texts: Sequence[str], device: torch.device) -> Tensor:
    with choice.explaining_faults():
        tokenizer = _fetch("AutoTokenizer", choice)
    if model.config.model_type.startswith("siglip"):
        texts = [text.lower() for text in texts]  # as in its training
    limit = min(tokenizer.model_max_length, model.config.text_config.max_position_embeddings)
    for text in texts:
        check_length(text, len(tokenizer(text).input_ids), limit)
    # SigLIP reads its last position, so the padding must reach it.
    tokens = tokenizer(list(texts), padding="max_length", max_length=limit, return_tensors="pt")
    tokens.pop("token_type_ids", None)  # which transformers 4 gives, and its CLIP does not take
    return _vectors(model.get_text_features(**tokens.to(device)))


def _vectors(output: Any) -> Tensor:
    return output if isinstance(output, Tensor) else output.pooler_output
