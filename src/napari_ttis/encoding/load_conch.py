"""CONCH, through its authors' package. Image features stop before the head, as TRIDENT's do."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.network import (
    Network,
    Preprocessing,
    check_length,
    import_from_git,
    weights_in,
    wrong_weights,
)
from napari_ttis.encoding.presets import PRESETS

_INSTALL = "git+https://github.com/mahmoodlab/CONCH"
_LENGTH = 128


def load(choice: Choice) -> Network:
    preset = PRESETS["conch_v1"]
    package = import_from_git("conch.open_clip_custom", preset.title, _INSTALL)
    file = choice.weights_file("pytorch_model.bin")
    # Its loader accepts any file, and leaves the rest of the model random.
    found = {key.removeprefix("module.") for key in weights_in(file)}
    if missing := {"visual.proj_contrast", "text.text_projection"} - found:
        raise wrong_weights(choice, missing)
    model, _ = package.create_model_from_pretrained("conch_ViT-B-16", str(file))
    # The published weights lack the caption decoder.
    unused = dict(model.named_parameters()).keys() - found
    if missing := {name for name in unused if name.startswith(("visual.", "text."))}:
        raise wrong_weights(choice, missing)
    return Network(
        module=model,
        images=partial(model.encode_image, proj_contrast=False, normalize=False),
        preprocessing=Preprocessing.of(preset),
        texts=partial(_texts, model, package),
        projection=model.visual.proj_contrast.detach(),
        unused=unused,
    )


def _texts(model: Any, package: Any, texts: Sequence[str], device: torch.device) -> Tensor:
    """Encode texts without CONCH's `tokenize`, which calls a method that transformers 5 lacks."""
    tokenizer = package.get_tokenizer()
    for text in texts:
        # The model puts its class token in the last place.
        check_length(text, len(tokenizer(text).input_ids), _LENGTH - 1)
    tokens = tokenizer(list(texts), padding="max_length", max_length=_LENGTH, return_tensors="pt")
    return model.encode_text(tokens.input_ids.to(device))
