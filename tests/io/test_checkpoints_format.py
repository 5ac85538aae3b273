"""Our own checkpoint format."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import Regression
from napari_ttis.io.checkpoints import load_model, save_model
from napari_ttis.models.abmil import ABMIL
from tests.models.layouts import LAYOUTS, WIDTH, features

VERSION_1 = Path(__file__).parents[1] / "fixtures/checkpoint_v1.safetensors"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "病理 é.safetensors"


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_survives_saving(name, tmp_path, path):
    model = LAYOUTS[name].load(tmp_path)
    save_model(model, path)
    again = load_model(path)
    assert replace(again.info, source=None) == replace(model.info, source=None)
    torch.testing.assert_close(again.pool(features(70)), model.pool(features(70)), rtol=0, atol=0)


def test_a_new_model_keeps_its_names_options_and_encoder(path):
    model = ABMIL(WIDTH, np.int64(2), hidden_width=8, act="gelu", dropout=0.5).eval()
    model.info = replace(model.info, class_names=("Normal", "Tumeur é"), encoder="uni")
    save_model(model, path)
    again = load_model(path)
    assert replace(again.info, source=None) == model.info
    assert (again.info.options["act"], again.info.notes) == ("gelu", ())
    assert torch.equal(again(features(5)), model(features(5)))


def test_arguments_override_what_was_saved(tmp_path, path):
    save_model(load_model(LAYOUTS["wikg_mean"].save(tmp_path), options={"topk": 3}), path)
    assert load_model(path).info.options == {"topk": 3, "pool": "mean"}
    info = load_model(path, class_names=list("abc"), options={"pool": "max"}).info
    assert (info.class_names, info.assumed) == (("a", "b", "c"), ())
    assert info.options == {"topk": 3, "pool": "max"}


def test_saving_again_gives_the_same_bytes(path):
    model = ABMIL(WIDTH, 2, hidden_width=8)
    save_model(model, path)
    first = path.read_bytes()
    save_model(load_model(path), path)
    assert path.read_bytes() == first


def test_a_model_outlives_its_file(path):
    model = ABMIL(WIDTH, 2, hidden_width=8)
    save_model(model, path)
    loaded = load_model(path)
    path.write_bytes(bytes(path.stat().st_size))
    assert torch.equal(loaded(features(5)), model(features(5)))


def test_version_1_still_loads():
    model = load_model(VERSION_1)
    assert (model.class_names, model.info.encoder) == (("Normal", "Tumour"), "example")
    logits = model(torch.linspace(-1, 1, 12).reshape(3, 4))
    assert logits.tolist() == pytest.approx([-0.152032, 0.350678], abs=1e-5)


def test_version_3_loads():
    model = load_model(VERSION_1.with_name("checkpoint_v3.safetensors"))
    assert model.info.task == Regression((31.0, 48.5, 70.0), "age")
    assert model(torch.linspace(-1, 1, 12).reshape(3, 4)).tolist() == pytest.approx(
        [0.350678], abs=1e-5
    )


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"version": 4}, "format version 4.*Upgrade"),
        ({"version": "one"}, "damaged"),
        ({"architecture": "FutureMIL"}, "FutureMIL, is none of ABMIL"),
        ({"arguments": None}, "damaged"),
        ({"arguments": {"input_width": 4, "n_classes": 10**12}}, "damaged"),
        ({"arguments": {"input_width": 4, "n_classes": 2, "depth": 3}}, "depth"),
        ({"arguments": {"input_width": 4, "n_classes": 2}}, "do not fit together"),
        ({"options": {"act": "swish"}}, "one of relu, gelu"),
        ({"reference": [float("nan")]}, "damaged"),
        ({"class_names": ["Normal"]}, "has 2 classes"),
    ],
    ids=str,
)
def test_a_wrong_description(change, found, path):
    with safetensors.safe_open(VERSION_1, "pt") as file:
        description = json.loads(file.metadata()["napari-ttis"]) | change
    tensors = safetensors.torch.load_file(VERSION_1)
    safetensors.torch.save_file(tensors, path, {"napari-ttis": json.dumps(description)})
    with pytest.raises(InputError, match=found):
        load_model(path)


def test_what_could_not_be_loaded_again_is_not_saved(tmp_path, path):
    class Changed(ABMIL):
        pass

    with pytest.raises(InputError, match="Changed is not a built-in"):
        save_model(Changed(WIDTH, 2), path)
    model = ABMIL(WIDTH, 2)
    with pytest.raises(InputError, match="Cannot write"):
        save_model(model, tmp_path / "absent" / path.name)
    model.info = replace(model.info, class_names=("a", "b", "c"))
    with pytest.raises(InputError, match="has 2 classes"):
        save_model(model, path)
    assert not list(tmp_path.iterdir())
