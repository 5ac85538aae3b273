"""Checkpoints of survival and regression models, against slow references."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.io.training_slides import HashedSlides
from napari_ttis.models.abmil import ABMIL
from tests.models import reference
from tests.models.layouts import LAYOUTS, WIDTH, features

BAG = ttis.Bag(features(60).numpy(), slide_id="a")
ARCHITECTURES = ["mhim_gated", "clam_sb", "clam_mb", "patho_bench", "transmil"]
ARCHITECTURES += ["wikg", "wikg_mean", "s4mil", "rrtmil"]


def slow_risk(logits):
    alive, risk = 1.0, 0.0
    for logit in logits:
        alive *= 1 - reference.sigmoid(logit)
        risk -= alive
    return risk


def weights_of(layout):
    return {key: tensor.double().numpy() for key, tensor in layout.state_dict().items()}


def whole_value(model, bag=BAG):
    return ttis.run(bag, model, evidence=False).baseline.value


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_architecture_gives_a_risk_or_a_value(name, tmp_path):
    layout = LAYOUTS[name]
    logits = layout.reference(weights_of(layout), BAG.features.astype(float))[0]
    expected = {"hazards": slow_risk(logits), "Cox": logits[0], "regression: 1": logits[1]}
    for head, value in expected.items():
        result = ttis.run(BAG, layout.load(tmp_path, head=head))
        assert result.baseline.value == pytest.approx(value, abs=1e-4)
        assert result.probabilities is None
        assert result.model.options["head"] in ("hazards", "cox:0", "regression:1")
        assert "class" not in result.model.score_name


@torch.inference_mode()
def test_a_patchs_score_speaks_for_higher_whatever_the_sign_of_the_bags_number(tmp_path):
    model, bag = LAYOUTS["s4mil"].load(tmp_path, head="cox:1"), features(40)
    for shift in (-100, 200):
        model.classifier.bias += shift
        pooled = model.pool(bag)
        torch.testing.assert_close(pooled.scores, pooled.patch_logits[:, 0])


def test_a_patchs_score_weighs_the_time_bins_as_the_risk_does(tmp_path):
    model, bag = LAYOUTS["s4mil"].load(tmp_path, head="hazards"), features(40)
    with torch.no_grad():
        pooled, logits = model.pool(bag), model(bag).double().numpy()
    slopes = [(slow_risk(logits + step) - slow_risk(logits)) / 1e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(pooled.scores, pooled.patch_logits.numpy() @ slopes, atol=1e-4)


@torch.inference_mode()
def test_the_attention_of_a_risk_is_the_mean_of_its_branches(tmp_path):
    model, bag = LAYOUTS["clam_mb"].load(tmp_path, head="hazards"), features(40)
    weights = model.encode(bag)[1].softmax(dim=0).mean(dim=1)
    torch.testing.assert_close(model.pool(bag).scores.softmax(dim=0), weights)


def test_class_names_are_refused_but_for_those_that_a_result_hands_back(tmp_path):
    path, options = LAYOUTS["clam_sb"].save(tmp_path), {"head": "hazards"}
    with pytest.raises(ttis.InputError, match="class names needs classes, but this is a survival"):
        ttis.load_model(path, class_names=list("abc"), options=options)
    model = ttis.load_model(path, options=options)
    ttis.save_result(ttis.run(BAG, model), tmp_path / "a.ttis")
    result = ttis.load_result(tmp_path / "a.ttis")
    again = ttis.load_model(
        path, class_names=result.class_names, options=result.model.stated_options
    )
    assert again.info == model.info


@pytest.mark.parametrize("head", ["hazards", "cox:2", "regression:0"])
def test_our_file_keeps_the_head_with_its_reference(head, tmp_path):
    model, path = ABMIL(WIDTH, 4, hidden_width=8).eval(), tmp_path / "a.safetensors"
    model.explain_number(head, reference=np.float32([2, -1, 0.5]), target="Ki-67 é")
    ttis.save_model(model, path)
    again = ttis.load_model(path)
    assert replace(again.info, source=None) == model.info
    assert again.info.reference == (-1, 0.5, 2)
    assert whole_value(again) == whole_value(model)
    assert ttis.load_model(path, options={"act": "gelu"}).info.reference == ()
    for other in ("softmax", "cox:1"):
        with pytest.raises(ttis.InputError, match=f"it was trained with {head}"):
            ttis.load_model(path, options={"head": other})


def test_a_classifier_that_we_trained_takes_no_survival_head(tmp_path):
    model, path = ABMIL(WIDTH, 4, hidden_width=8), tmp_path / "a.safetensors"
    model.training_slides = HashedSlides.of_patients(["a"])
    ttis.save_model(model, path)
    with pytest.raises(ttis.InputError, match="it is a classification model"):
        ttis.load_model(path, options={"head": "hazards"})


def test_one_output_is_no_row_of_hazards():
    with pytest.raises(ttis.InputError, match="Give one of cox:0, regression:0"):
        ABMIL(WIDTH, 1).explain_number("hazards")
