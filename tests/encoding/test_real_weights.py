"""Open models with their real weights. Each test skips if its model cannot be downloaded."""

import numpy as np
import pytest
import torch
from PIL import Image

import napari_ttis as ttis
from napari_ttis.encoding.prompts import text_vectors
from napari_ttis.encoding.tiling import patches_of
from tests.encoding.encoders import (
    SIGLIP,
    embedder,
    from_the_hub,
    loaded,
    needs_extra,
    tissue,
    unit,
)

pytestmark = needs_extra
RESNET = "timm/resnet50.a1_in1k"


def test_resnet50_reproduces_published_features(real_data, tmp_path):
    slide = ttis.open_slide(real_data / "slides/pancreas.tiff")
    known = ttis.read_bag(real_data / "embeddings/pancreas.h5")
    rows = slice(None, None, 550)
    sample = ttis.Bag(known.features[rows], known.coords[rows], 128)
    embedder(from_the_hub(RESNET)).embed(slide, patches_of(sample, slide), tmp_path / "a.h5")
    ours = ttis.read_bag(tmp_path / "a.h5")
    cosines = unit(ours.features) @ unit(sample.features).T
    assert cosines.diagonal().min() >= 0.999
    assert cosines.argmax(axis=1).tolist() == list(range(24))


def test_resnet50_is_the_mean_of_its_third_stage_on_the_patch_as_it_is():
    import timm

    model = timm.create_model(f"hf-hub:{from_the_hub(RESNET)}", True, features_only=True).eval()
    patch, encoder = tissue(2, 2, side=32), loaded(RESNET)
    scaled = (patch / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    expected = model(torch.tensor(scaled).float().permute(2, 0, 1)[None])[3].mean((2, 3))
    found = encoder.embed(np.stack([encoder.network.preprocessing.resize(patch)]))
    np.testing.assert_allclose(found, expected.detach(), atol=1e-3)


def test_dinov2_agrees_with_its_own_processor():
    import transformers

    repo, patch = from_the_hub("facebook/dinov2-small"), tissue(2, 2)
    processor = transformers.AutoImageProcessor.from_pretrained(repo)
    model = transformers.AutoModel.from_pretrained(repo).requires_grad_(False)
    expected = model(**processor(Image.fromarray(patch), return_tensors="pt")).pooler_output
    encoder = loaded(repo)
    np.testing.assert_allclose(
        encoder.embed(np.stack([encoder.network.preprocessing.resize(patch)])), expected, atol=1e-4
    )


def test_siglip_matches_colours_with_their_descriptions():
    siglip = embedder(from_the_hub(SIGLIP))
    prompts = {"red": ["A plain RED image"], "blue": ["a plain blue image", "the colour blue"]}
    vectors, encoder = text_vectors(prompts, siglip), siglip.loaded(lambda *_: None)
    colours = np.array([(220, 20, 20), (20, 20, 220)], np.uint8)
    features = encoder.embed(np.tile(colours[:, None, None], (1, 224, 224, 1)))
    cosines = unit(features) @ vectors.vectors.T
    assert cosines.diagonal().min() > np.fliplr(cosines).diagonal().max() + 0.02


def test_musks_token_ids_are_numbered_as_xlm_r_does():
    import tokenizers
    from huggingface_hub import hf_hub_download

    from napari_ttis.encoding.load_musk import token_ids

    try:
        names = "sentencepiece.bpe.model", "tokenizer.json"
        pieces, whole = (hf_hub_download("FacebookAI/xlm-roberta-base", name) for name in names)
    except OSError as error:
        pytest.skip(f"XLM-R's vocabulary cannot be downloaded: {type(error).__name__}")
    text = "An H&E image of 𒀱 keratinising carcinoma."
    expected = tokenizers.Tokenizer.from_file(whole).encode(text).ids
    assert 3 in expected
    assert token_ids(pieces, [text])[0].tolist() == expected + [1] * (100 - len(expected))
