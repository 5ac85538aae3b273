"""Checkpoints of survival and regression models, against slow references."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.core.errors import QuestionError
from napari_ttis.io.training_slides import HashedSlides
from napari_ttis.models.abmil import ABMIL
from tests.models import reference
from tests.models.layouts import HIDDEN, LAYOUTS, WIDTH, abmil, amil, features, gated, layer

BAG = ttis.Bag(features(60).numpy(), slide_id="a")
ARCHITECTURES = ["mhim_gated", "clam_sb", "clam_mb", "patho_bench", "transmil"]
ARCHITECTURES += ["wikg", "wikg_mean", "s4mil", "rrtmil", "porpoise", "amil", "amil_parallel"]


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


def heads_offered(path):
    with pytest.raises(QuestionError) as caught:
        ttis.load_model(path)
    return [answer.keywords["options"]["head"] for answer in caught.value.answers]


@pytest.mark.parametrize(
    ("settings", "head", "median", "target"),
    [
        ({"task": "survival", "train_pred_median": 0.25}, "cox:0", (0.25,), None),
        ({"task": "regression", "ground_truth_label": "Ki67"}, "regression:0", (), "Ki67"),
    ],
)
def test_stamp_tells_its_task_with_the_median_or_the_target(
    settings, head, median, target, tmp_path
):
    layout = LAYOUTS["vit"]
    layout = layout._replace(shapes=layout.shapes | layer("mlp_head.0", 1, HIDDEN))
    content = {
        "state_dict": {f"model.{key}": tensor for key, tensor in layout.state_dict().items()},
        "hyper_parameters": {"stamp_version": "2.5.0", "categories": [], "n_heads": 8} | settings,
    }
    torch.save(content, tmp_path / "model.ckpt")
    model = ttis.load_model(tmp_path / "model.ckpt")
    info = model.info
    assert (info.options["head"], info.reference, info.target) == (head, median, target)
    (expected,) = layout.reference(weights_of(layout), BAG.features.astype(float))[0]
    assert whole_value(model) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["porpoise", "amil_parallel"])
@pytest.mark.parametrize("loss", ["nll_surv", "ce_surv", "cox_surv"])
def test_the_amil_of_a_survival_run_has_hazards_whatever_its_loss(name, loss, tmp_path):
    path = LAYOUTS[name].save(tmp_path).rename(tmp_path / "s_0_checkpoint.pt")
    settings = {"task": "tcga_luad_survival", "bag_loss": loss}
    (tmp_path / "experiment_a.txt").write_text(str(settings))
    info = ttis.load_model(path).info
    assert (info.options["head"], info.joins_slides) == ("hazards", True)


def test_a_copy_of_amil_is_asked_about(tmp_path):
    assert heads_offered(LAYOUTS["porpoise"].save(tmp_path))[0] == "hazards"
    assert "softmax" in heads_offered(amil("attention_net", bins=3).save(tmp_path))
    path = tmp_path / "copy.pt"
    torch.save({"state_dict": LAYOUTS["amil"].state_dict(), "loss": "ce"}, path)
    assert heads_offered(path)[0] == "softmax"
    result = ttis.run(BAG, ttis.load_model(path, options={"head": "softmax"}))
    assert (len(result.probabilities), result.model.joins_slides) == (4, False)


def test_the_evidence_of_amil_adds_up_to_the_distance_from_the_median(tmp_path):
    model = LAYOUTS["amil"].load(tmp_path)
    model.explain_number("hazards", reference=[-3.0])
    ttis.save_model(model, tmp_path / "ours.safetensors")
    baseline = ttis.run(BAG, tmp_path / "ours.safetensors").baseline
    assert baseline.value == whole_value(model)
    assert baseline.evidence().sum() == pytest.approx(baseline.value + 3, abs=1e-4)


def test_chiefs_settings_tell_that_the_second_output_is_the_risk(tmp_path):
    layout = abmil(["attention_net.0"], gated("attention_net.3."), "classifiers", 2)
    layout = layout._replace(shapes=layout.shapes | layer("attention_net.0", HIDDEN, 768))
    (folder := tmp_path / "weights/best_checkpoints").mkdir(parents=True)
    path = layout.save(folder).rename(folder / "s_0_checkpoint.pt")
    assert heads_offered(path)[0] == "cox:1"
    lines = "Data:", "  loss: &a cox", "  name: !join [x, *a]", "  model_name: CHIEF_survival"
    (tmp_path / "cfg_a.yaml").write_text("\n".join(lines))
    assert ttis.load_model(path).info.options["head"] == "cox:1"


def real_weights(path):
    state = torch.load(path, map_location="cpu", weights_only=True)
    return {key: tensor.double().numpy() for key, tensor in state.items()}


def test_the_real_amil_alone_in_its_folder(real_data, tmp_path):
    path = shutil.copyfile(real_data / "survival/patch_gcn_amil_luad.pt", tmp_path / "a.pt")
    x = 0.1 * np.random.default_rng(0).random((50, 1024), "f4")
    logits = reference.amil(real_weights(path), x, net="attention_net.module")[0]
    assert whole_value(path, ttis.Bag(x)) == pytest.approx(slow_risk(logits), abs=1e-4)


def test_the_real_chief_alone_in_its_folder_is_asked_about_once(real_data, tmp_path):
    path = shutil.copyfile(real_data / "survival/chief_cox_rcc.pt", tmp_path / "a.pt")
    ttis.load_model(path, options={"head": heads_offered(path)[0]})
    x = np.random.default_rng(0).normal(size=(50, 768)).astype("f4")
    names = {"embed": ["attention_net.0"], "attention": gated("attention_net.3.")}
    logits = reference.abmil(real_weights(path), x, classifier="classifiers", **names)[0]
    assert whole_value(path, ttis.Bag(x)) == pytest.approx(logits[1], abs=1e-4)
