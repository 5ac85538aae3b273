"""Models that are no softmax classifiers, and what checkpoints say of themselves."""

import enum
import json
from argparse import Namespace
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

import napari_ttis as ttis
from napari_ttis.core.errors import QuestionError
from napari_ttis.io.checkpoints import load_model, save_model
from tests.models import reference
from tests.models.layouts import LAYOUTS, abmil, features, gated

GENES = ("TP53", "KRAS", "EGFR")
CLAM_MB = LAYOUTS["clam_mb"]
ONE_LOGIT_CLAM = abmil(["attention_net.0"], gated("attention_net.3."), "classifiers", classes=1)


class Task(enum.Enum):
    SURVIVAL = "survival"


@pytest.fixture
def saved(tmp_path):
    def save(layout=CLAM_MB, name="model.pt", protocol=2, **settings):
        content = {"state_dict": layout.state_dict(), **settings}
        torch.save(content, tmp_path / name, pickle_protocol=protocol)
        return tmp_path / name

    return save


def weights_of(layout):
    return {key: tensor.double().numpy() for key, tensor in layout.state_dict().items()}


@pytest.mark.parametrize(
    "name", ["mhim_gated", "clam_sb", "clam_mb", "transmil", "wikg", "wikg_mean", "s4mil", "rrtmil"]
)
@torch.inference_mode()
def test_a_label_has_its_own_logit_and_evidence(name, tmp_path):
    layout, bag = LAYOUTS[name], features(40)
    logits, _, _, patch_logits = layout.reference(weights_of(layout), bag.double().numpy())
    for label in range(3):
        model = layout.load(tmp_path, head=f"sigmoid:{label}")
        pooled = model.pool(bag)
        np.testing.assert_allclose(model(bag), logits[[label]], atol=1e-4)
        np.testing.assert_allclose(pooled.patch_logits, patch_logits[:, [label]], atol=1e-4)
        if pooled.logit_shares is not None:
            np.testing.assert_allclose(pooled.logit_shares.sum(dim=0), logits[[label]], atol=1e-4)


@pytest.mark.parametrize("label", range(3))
def test_a_run_follows_the_label(label, saved):
    model = load_model(saved(), class_names=GENES, options={"head": f"Sigmoid:{GENES[label]}"})
    bag, weights = features(60).double().numpy(), weights_of(CLAM_MB)
    result = ttis.run(ttis.Bag(bag), model)

    def logit(rows):
        return CLAM_MB.reference(weights, bag[rows])[0][label]

    hidden = reference.relu(reference.linear(weights, "attention_net.0", bag))
    branches = reference.attention_logits(weights, hidden, *gated("attention_net.3."))
    whole = logit(slice(None))
    blend = sum(view.weight * logit(view.indices) for view in result.views.values())
    assert result.class_names == (f"not {GENES[label]}", GENES[label])
    assert result.baseline.probabilities[1] == pytest.approx(reference.sigmoid(whole), abs=1e-5)
    assert result.probabilities[1] == pytest.approx(reference.sigmoid(blend), abs=1e-5)
    assert result.baseline.evidence(1).sum() == pytest.approx(whole, abs=1e-4)
    assert result.evidence(1).sum() == pytest.approx(blend, abs=1e-4)
    np.testing.assert_allclose(result.attention, branches[:, label], atol=1e-4)


def test_a_head_survives_saving(saved, tmp_path):
    model = load_model(saved(), class_names=GENES, options={"head": "sigmoid:1"})
    save_model(model, path := tmp_path / "ours.safetensors")
    again = load_model(path)
    assert replace(again.info, source=None) == replace(model.info, source=None)
    assert torch.equal(again(features(9)), model(features(9)))
    assert load_model(path, options={"head": "sigmoid:EGFR"}).class_names == ("not EGFR", "EGFR")
    assert load_model(path, options={"head": "softmax"}).class_names == GENES


@pytest.mark.parametrize("layout", [CLAM_MB, abmil(["feature.0"], gated(), "classifier.0", 2)])
def test_a_stored_result_gives_its_model_back(layout, saved, tmp_path):
    path = saved(layout)
    names = GENES[: len(load_model(path, options={"act": "relu"}).class_names)]
    model = load_model(path, class_names=names, options={"head": "sigmoid:0"})
    ttis.save_result(ttis.run(ttis.Bag(features(30).numpy()), model), tmp_path / "a.ttis")
    result = ttis.load_result(tmp_path / "a.ttis")
    again = load_model(path, class_names=result.class_names, options=result.model.stated_options)
    assert again.info == model.info
    assert again.info.is_same_model(result.model)
    for head in ("softmax", "sigmoid:1"):
        assert not load_model(path, options={"head": head}).info.is_same_model(result.model)


def test_another_label_does_not_inherit_the_name(saved):
    path, stale = saved(class_names=GENES), ["not KRAS", "KRAS"]
    assert (
        load_model(path, class_names=stale, options={"head": "sigmoid:0"}).class_names[1] == "TP53"
    )


@pytest.mark.parametrize("layout", [CLAM_MB, ONE_LOGIT_CLAM])
def test_the_usual_head_is_the_model_of_a_result_without_one(layout, saved):
    path = saved(layout)
    earlier = replace(load_model(path, options={"head": "softmax"}).info, options={"act": "relu"})
    assert load_model(path).info.is_same_model(earlier)
    assert load_model(path, options={"head": "softmax"}).info.is_same_model(earlier)


@pytest.mark.parametrize(
    ("options", "found"),
    [
        *(
            ({"head": head}, "one of softmax, sigmoid:0, sigmoid:1, sigmoid:2")
            for head in ("sigmoid", "sigmoid:3", "sigmoid:-1", "sigmoid:BRAF", "softmax:1", 1)
        ),
        *(({"head": head}, "hazards, cox:0, cox:1") for head in ("cox:3", "cox:a", "hazards:1")),
        ({"nonesuch": 1}, "also takes head"),
    ],
    ids=str,
)
def test_a_wrong_head(options, found, saved):
    with pytest.raises(ttis.InputError, match=found):
        load_model(saved(), options=options)


@pytest.mark.parametrize(
    ("settings", "task", "is_certain"),
    [
        ({"hyper_parameters": {"task": "regression", "categories": []}}, "regression", True),
        ({"hyper_parameters": {"task": Task.SURVIVAL}}, "survival", True),
        ({"args": Namespace(task_type="Survival")}, "survival", True),
        ({"cfg": Namespace(_content={"task": Namespace(_val="survival")})}, "survival", True),
        ({"config": {"model": {"regression": True}}}, "regression", True),
        ({"args": Namespace(task="tcga_blca_survival")}, "survival", False),
        ({"config": {"loss": {"name": "CoxLoss"}}}, "survival", False),
        ({"criterion": torch.nn.MSELoss()}, "regression", False),
    ],
)
def test_another_task_leads_the_question_and_only_a_mere_sign_is_overruled(
    settings, task, is_certain, saved
):
    path, softmax = saved(**settings), {"head": "softmax"}
    with pytest.raises(QuestionError, match=f"point to {task}") as caught:
        load_model(path)
    heads = [answer.keywords["options"]["head"] for answer in caught.value.answers]
    assert heads[0] == {"survival": "hazards", "regression": "regression:0"}[task]
    assert ("softmax" in heads) is not is_certain
    if is_certain:
        with pytest.raises(ttis.InputError, match=f"it is a {task} model"):
            load_model(path, options=softmax)
    else:
        assert len(load_model(path, options=softmax).class_names) == 3


def test_settings_beside_the_weights(saved, tmp_path):
    (tmp_path / "experiment_a.txt").write_text("{'task': 'tcga_blca_survival', 'lr': 0.0002}\n")
    with pytest.raises(ttis.InputError, match=r"survival \(experiment_a\.txt has task"):
        load_model(saved(name="s_0_checkpoint.pt"))
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"id2label": {"2": "EGFR", "0": "TP53", "1": "KRAS"}}))
    assert load_model(saved()).class_names == GENES
    assert load_model(saved(name="other.pt")).class_names[0] == "Class 0"
    config.write_text('{"problem_type": "regression"}')
    with pytest.raises(ttis.InputError, match="point to regression"):
        load_model(saved())
    config.write_text("{")
    assert load_model(saved()).class_names[0] == "Class 0"


def test_settings_in_safetensors_metadata(tmp_path):
    metadata = {"task": "multi-label", "class_names": json.dumps(GENES)}
    safetensors.torch.save_file(CLAM_MB.state_dict(), tmp_path / "a.safetensors", metadata)
    assert load_model(tmp_path / "a.safetensors").class_names == ("not TP53", "TP53")


@pytest.mark.parametrize(
    "settings",
    [
        {"problem_type": "multi_label_classification"},
        {"args": Namespace(multi_label=True)},
        {"args": {"task": "classification", "loss": "bce"}},
    ],
)
def test_a_multi_label_checkpoint_explains_its_first_label_and_says_so(settings, saved):
    info = load_model(path := saved(classes=GENES, **settings), options={"act": "relu"}).info
    assert (info.class_names, info.assumed) == (("not TP53", "TP53"), ("head",))
    assert "head=sigmoid:0" in info.notes[0]
    assert not load_model(path, options={"act": "relu", "head": "sigmoid:KRAS"}).info.notes


def test_only_a_doubtful_single_output_is_asked_about(saved):
    def notes(layout, options, **settings):
        return load_model(saved(layout, **settings), options={"act": "relu"} | options).info.notes

    with pytest.raises(ttis.InputError, match=r"predict\? It has one output"):
        notes(ONE_LOGIT_CLAM, {})
    assert not notes(ONE_LOGIT_CLAM, {"head": "sigmoid"})
    assert not notes(ONE_LOGIT_CLAM, {}, task="classification")
    assert not notes(LAYOUTS["ilse"], {})
    assert not notes(CLAM_MB, {}, args=Namespace(task="task_2_tumor_subtyping", bag_loss="ce"))


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"categories": list(GENES)},
        {"categories": np.array(GENES)},
        {"categories": np.array(GENES, dtype=object)},
        {"categories": list(np.array(GENES))},
        {"label_dict": {"EGFR": 2, "TP53": 0, "KRAS": np.int64(1)}},
    ],
)
def test_class_names_come_from_the_checkpoint(settings, protocol, saved):
    path = saved(protocol=protocol, hyper_parameters=settings)
    assert load_model(path).class_names == GENES
    assert load_model(path, class_names=list("abc")).class_names == ("a", "b", "c")


@pytest.mark.parametrize(
    "settings",
    [
        {"classes": 3},
        {"classes": GENES[:2]},
        {"classes": GENES, "class_names": GENES[::-1]},
        {"label_dict": {"a": 0, "b": 0, "c": 1}},
        {"id2label": {index: f"LABEL_{index}" for index in range(3)}},
    ],
)
def test_doubtful_class_names_are_not_used(settings, saved):
    assert load_model(saved(**settings)).class_names == ("Class 0", "Class 1", "Class 2")


def test_recorded_options_replace_the_defaults(saved):
    args = Namespace(da_act="tanh", all_shortcut=True, crmsa_heads=8, region_num=0)
    args.itself = args
    path = saved(LAYOUTS["rrtmil"], args=args)
    options = load_model(path).info.options
    assert (options["da_act"], options["all_shortcut"], options["region_num"]) == ("tanh", True, 8)
    assert load_model(path, options={"da_act": "gelu"}).info.options["da_act"] == "gelu"


def test_our_own_file_keeps_the_activation_that_was_assumed_for_it(saved, tmp_path):
    model = load_model(saved(LAYOUTS["mhim_plain"]), options={"act": "relu"})
    model.info = replace(model.info, assumed=("act",))
    save_model(model, tmp_path / "ours.safetensors")
    info = load_model(tmp_path / "ours.safetensors").info
    assert (info.options, info.notes) == ({"act": "relu"}, ("ReLU activation assumed.",))
