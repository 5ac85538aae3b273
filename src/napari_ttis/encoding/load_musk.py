"""MUSK, through its authors' package. Image features stop before the head, as TRIDENT's do."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import sentencepiece
import timm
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

_INSTALL = "einops fairscale git+https://github.com/lilab-stanford/MUSK"
_LENGTH = 100
_BEGIN, _PAD, _END, _UNKNOWN = range(4)


def load(choice: Choice) -> Network:
    preset = PRESETS["musk"]
    import_from_git("musk.modeling", preset.title, _INSTALL)  # which registers it with timm
    # Not by its own download, which trusts whatever lies at ~/.cache/model.safetensors.
    file = choice.weights_file("model.safetensors")
    model: Any = timm.create_model("musk_large_patch16_384")
    # Its loader only prints what is missing.
    if missing := dict(model.named_parameters()).keys() - weights_in(file).keys():
        raise wrong_weights(choice, missing)
    utilities = import_from_git("musk.utils", preset.title, _INSTALL)
    utilities.load_model_and_may_interpolate(str(file), model, "model|module", "")
    return Network(
        module=model,
        images=lambda images: model(image=images, with_head=False, out_norm=False, ms_aug=False)[0],
        preprocessing=Preprocessing.of(preset),
        texts=partial(_texts, model, choice),
        projection=model.vision_head.weight.detach().T,
    )


def token_ids(vocabulary: Path, texts: Sequence[str]) -> Tensor:
    """Tokenise as XLM-R does: four special ids first, and each piece's own id plus one."""
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(vocabulary))
    ids = torch.full((len(texts), _LENGTH), _PAD)
    for row, text in zip(ids, texts, strict=True):
        tokens = [
            _BEGIN,
            *(piece + 1 if piece else _UNKNOWN for piece in pieces.encode(text)),
            _END,
        ]
        check_length(text, len(tokens), _LENGTH)
        row[: len(tokens)] = torch.tensor(tokens)
    return ids


def _texts(model: Any, choice: Choice, texts: Sequence[str], device: torch.device) -> Tensor:
    ids = token_ids(choice.file("tokenizer.spm"), texts).to(device)
    padding = (ids == _PAD).long()
    return model(text_description=ids, padding_mask=padding, with_head=True, out_norm=True)[1]
