"""Tiny encoders with random weights, real ones where the hub is reachable, and synthetic slides."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
import tifffile
import torch
from safetensors.torch import save_file

from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.embedding import Embedder
from napari_ttis.encoding.presets import has_extra

needs_extra = pytest.mark.skipif(not has_extra(), reason="the encoders extra is not installed")
WORDS = ["<pad>", "<unk>", "<s>", "</s>", "pink", "blue", "tissue", "cells", "pale"]
SIGLIP = "google/siglip-base-patch16-224"


def write_slide(path, pixels, mpp=0.5):
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} if mpp else {}
    tifffile.imwrite(path, pixels, tile=(256, 256), metadata=None, **scale)
    return path


def write_regions(path, **shapes):
    """Save a shape for each label, as QuPath does."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {"objectType": "annotation", "classification": {"name": label}},
        }
        for label, shape in shapes.items()
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def tissue(columns=6, rows=4, side=64, seed=0):
    """Squares of different stains, with one square of glass all round."""
    random = np.random.default_rng(seed)
    colours = np.full((rows + 2, columns + 2, 3), 244)
    colours[1:-1, 1:-1] = random.integers(40, 180, (rows, columns, 3))
    pixels = colours.repeat(side, 0).repeat(side, 1)
    return (pixels + random.integers(-2, 3, pixels.shape)).astype(np.uint8)


def word_tokenizer():
    import tokenizers
    import transformers

    vocabulary = {word: index for index, word in enumerate(WORDS)}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    inner.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 2), ("</s>", 3)]
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<pad>")


def write_clip(folder, side=32):
    import transformers

    tower = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    text = {
        "vocab_size": len(WORDS),
        "max_position_embeddings": 16,
        "bos_token_id": 2,
        "eos_token_id": 3,
    }
    config = transformers.CLIPConfig(
        text_config=tower | text,
        vision_config=tower | {"image_size": side, "patch_size": 16},
        projection_dim=12,
    )
    torch.manual_seed(0)
    transformers.CLIPModel(config).save_pretrained(folder)
    transformers.CLIPImageProcessor(size=side, crop_size=side).save_pretrained(folder)
    word_tokenizer().save_pretrained(folder)
    return folder


def need_timm_folders():
    pytest.importorskip("timm", minversion="1.0.16")


def write_timm(folder, seed=0, **changes):
    import timm

    need_timm_folders()
    arguments = {"img_size": 32, "depth": 1, "embed_dim": 24}
    torch.manual_seed(seed)
    model = timm.create_model("vit_tiny_patch16_224", num_classes=0, **arguments)
    folder.mkdir(exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    preparation = {"input_size": [3, 32, 32], "mean": [0.6] * 3, "std": [0.2] * 3} | changes
    config = {"architecture": "vit_tiny_patch16_224", "model_args": arguments, "num_classes": 0}
    (folder / "config.json").write_text(json.dumps(config | {"pretrained_cfg": preparation}))
    return folder


def write_vit(folder, processor):
    """Saved without the pooler, which the library then draws at random at each load."""
    import transformers

    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 8, "image_size": 32}
    torch.manual_seed(0)
    model = transformers.ViTModel(transformers.ViTConfig(**sizes), add_pooling_layer=False)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def embedder(name, weights=None, **options):
    return Embedder(Choice.of(str(name), weights, **options), "cpu")


def loaded(name, weights=None, **options):
    return embedder(name, weights, **options).loaded(lambda *_: None)


def from_the_hub(repo):
    """Skips if its weights cannot be had. Any fault after that is ours."""
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(repo, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{repo} cannot be downloaded: {type(error).__name__}")
    return repo


def keep_prompts_in(folder, monkeypatch):
    """Not by XDG_CACHE_HOME, which would move the downloaded models too."""
    folders = SimpleNamespace(user_cache_path=lambda _: folder)
    monkeypatch.setattr("napari_ttis.encoding.prompts.platformdirs", folders)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
