"""MUSK and CONCH, against small stand-ins for their packages' documented calls."""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

import napari_ttis as ttis
from napari_ttis.encoding.prompts import text_vectors
from napari_ttis.encoding.tiling import Tiling, find_tissue, patches_on
from napari_ttis.io.class_vectors import save_class_vectors
from tests.encoding.encoders import embedder, loaded, needs_extra, word_tokenizer

pytestmark = needs_extra


def pooled(images, side):
    assert images.shape[1:] == (3, side, side)
    return functional.adaptive_avg_pool2d(images, (2, 1)).flatten(1)


class Musk(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding(64, 6)
        self.vision_head, self.language_head = (torch.nn.Linear(6, 6, bias=False) for _ in "ab")

    def forward(self, image=None, text_description=None, padding_mask=None, **flags):
        if image is None:
            assert text_description.shape[1] == 100
            vector = (self.words(text_description) * (1 - padding_mask)[..., None]).sum(1)
        else:
            vector = pooled(image, 384)
        if flags.get("with_head", True):
            vector = (self.language_head if image is None else self.vision_head)(vector)
        vector = functional.normalize(vector) if flags.get("out_norm", True) else vector
        return (None, vector) if image is None else (vector, None)


class Conch(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.visual = torch.nn.ParameterDict({"proj_contrast": torch.randn(6, 6)})
        self.text = torch.nn.ParameterDict({"text_projection": torch.randn(9, 6)})
        self.text_decoder = torch.nn.Linear(6, 6)

    def encode_image(self, images, proj_contrast=True, normalize=True):
        vector = pooled(images, 448) @ (
            self.visual.proj_contrast if proj_contrast else torch.eye(6)
        )
        return functional.normalize(vector) if normalize else vector

    def encode_text(self, ids):
        assert ids.shape[1] == 128
        assert not ids[:, -1].any()
        return functional.normalize((self.text.text_projection[ids] * (ids > 3)[..., None]).sum(1))


def install_musk(folder, monkeypatch):
    import sentencepiece

    def load(path, model, *_):
        model.load_state_dict(load_file(path), strict=False)

    model, vocabulary = Musk(), io.BytesIO()
    save_file(model.state_dict(), folder / "model.safetensors")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["pink tissue", "blue cells"]),
        model_writer=vocabulary,
        model_type="char",
        minloglevel=2,
    )
    (folder / "tokenizer.spm").write_bytes(vocabulary.getvalue())
    monkeypatch.setitem(sys.modules, "musk.modeling", SimpleNamespace())
    monkeypatch.setitem(
        sys.modules, "musk.utils", SimpleNamespace(load_model_and_may_interpolate=load)
    )
    monkeypatch.setattr("timm.create_model", lambda name: {"musk_large_patch16_384": Musk}[name]())
    return lambda images: model(image=images)[0]


def install_conch(folder, monkeypatch):
    def create(name, path):
        fresh = {"conch_ViT-B-16": Conch}[name]()
        fresh.load_state_dict(torch.load(path), strict=False)
        return fresh, None

    model = Conch()
    del model.text_decoder  # as in the published weights
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    package = SimpleNamespace(create_model_from_pretrained=create, get_tokenizer=word_tokenizer)
    monkeypatch.setitem(sys.modules, "conch.open_clip_custom", package)
    return model.encode_image


@pytest.mark.parametrize(("name", "install"), [("musk", install_musk), ("conch", install_conch)])
def test_stored_features_match_text_as_the_model_itself_does(
    tmp_path, slide, tiny, monkeypatch, name, install
):
    torch.manual_seed(0)
    in_text_space = install(tmp_path, monkeypatch)
    opened, ours = ttis.open_slide(slide), embedder(name, tmp_path)
    patches = patches_on(opened, find_tissue(opened), Tiling(size=64))
    ours.embed(opened, patches, tmp_path / "a.h5")
    vectors = text_vectors({"A": ["pink tissue"], "B": ["blue cells"]}, ours)
    save_class_vectors(vectors, tmp_path / "a.vectors")
    guidance = ttis.load_class_vectors(tmp_path / "a.vectors")
    result = ttis.run(ttis.read_bag(tmp_path / "a.h5"), guidance=guidance)

    encoder = loaded(name, tmp_path)
    assert encoder.fingerprint == ours.loaded(None).fingerprint
    batch = np.stack(
        [encoder.network.preprocessing.resize(opened.read(x, y, 64, 64)) for x, y in patches.coords]
    )
    expected = in_text_space(encoder.normalised(batch)).detach().numpy() @ vectors.vectors.T
    np.testing.assert_allclose(result.class_similarity, expected, atol=2e-3)
    assert abs(vectors.vectors[0] @ vectors.vectors[1]) < 0.99
    with pytest.raises(ttis.InputError, match="not those of"):
        loaded(name, tiny / "model.safetensors")
