"""What a checkpoint does not tell is read from its files, or else asked once."""

import json
import pickle
from argparse import Namespace

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.core.errors import QuestionError
from napari_ttis.io.files import source_of
from napari_ttis.io.remembered import remember
from tests.cohort.labelled import command, rows_of
from tests.files import write_embeddings
from tests.models.layouts import ANSWERS, LAYOUTS, RRT_DEFAULTS, abmil, features, gated

BAG = ttis.Bag(features(70).numpy(), slide_id="a")
WITHOUT_INSTANCES = abmil(["attention_net.0"], gated("attention_net.3."), "classifiers", 2)


def question(path, **choices):
    with pytest.raises(QuestionError) as caught:
        ttis.load_model(path, **choices)
    return caught.value


def offered(path, **choices):
    return [answer.keywords["options"] for answer in question(path, **choices).answers]


def saved(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path)
    return path


@pytest.mark.parametrize("name", LAYOUTS)
def test_only_a_layout_in_doubt_is_asked_about_and_only_once(name, tmp_path):
    path = LAYOUTS[name].save(tmp_path)
    if name in ANSWERS:
        assert ANSWERS[name] in offered(path)
        ttis.load_model(path, options=ANSWERS[name])
    info = ttis.load_model(path.rename(tmp_path / "moved.pt")).info
    assert ANSWERS.get(name, {}).items() <= info.options.items()
    assert not ttis.run(BAG, tmp_path / "moved.pt", evidence=False).model.assumed or "dsmil" in name


def test_the_last_answer_holds_and_other_options_are_not_remembered(tmp_path):
    path = LAYOUTS["transmil"].save(tmp_path)
    ttis.load_model(path, options={"crop": "last"})
    ttis.load_model(path, options={"crop": "first", "pinv_iterations": 2})
    options = ttis.load_model(path).info.options
    assert (options["crop"], options["pinv_iterations"]) == ("first", 6)


def test_half_an_answer_leaves_the_rest_asked(tmp_path):
    rest = offered(LAYOUTS["rrtmil"].save(tmp_path), options={"da_act": "tanh"})
    assert sorted((*each.items(),) for each in rest) == [
        (("all_shortcut", shortcut), ("crmsa_heads", heads))
        for shortcut in (False, True)
        for heads in (1, 8)
    ]


def test_each_answer_shows_the_slides_own_prediction(tmp_path):
    layout = LAYOUTS["transmil"]
    with pytest.raises(QuestionError, match="all patches of a") as caught:
        ttis.run(BAG, path := layout.save(tmp_path))
    weights = {key: tensor.double().numpy() for key, tensor in layout.state_dict().items()}
    for words, keywords in caught.value.answers:
        logits = layout.reference(weights, BAG.features.astype(float), **keywords["options"])[0]
        assert f"p(Class 1) = {torch.tensor(logits).softmax(0)[1]:.4f}" in words
    assert len(offered(path)) == 2  # trying them out answered nothing
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_command_gives_a_line_that_runs(tmp_path):
    bag = write_embeddings(tmp_path / "a.h5", BAG.features)
    run = "run", bag, "--model", LAYOUTS["rrtmil"].save(tmp_path), "--out", tmp_path / "out"
    refused = command(*run)
    assert (refused.status, (tmp_path / "out").exists()) == (1, False)
    words, line = refused.err.splitlines()[1:3]
    assert line.endswith("da_act=tanh --option all_shortcut=true --option crmsa_heads=8")
    assert command(*line.split()[1:]).status == 0
    (row,) = rows_of(tmp_path / "out" / "predictions.csv")
    assert f"p(Class 0) = {float(row['p_all_patches(Class 0)']):.4f}" in words
    again = command(*run)
    assert (again.status, "all_shortcut=true" in again.out) == (0, True)


def test_no_probability_is_shown_while_the_head_is_in_doubt(tmp_path):
    with pytest.raises(QuestionError, match="CHIEF's Cox model") as caught:
        ttis.run(BAG, WITHOUT_INSTANCES.save(tmp_path))
    assert "p(" not in str(caught.value)


def test_what_the_checkpoint_records_is_not_asked(tmp_path):
    def options(name, **beside):
        path = saved({"state_dict": LAYOUTS[name].state_dict(), **beside}, tmp_path / f"{name}.pt")
        return ttis.load_model(path).info.options

    assert (
        options("rrtmil", args=Namespace(**RRT_DEFAULTS | {"da_act": "tanh"}))["da_act"] == "tanh"
    )
    assert options("transmil", hyper_parameters={"stamp_version": "2.5.0"})["crop"] == "last"


def test_mhims_copy_of_clam_is_asked_for_its_activation(tmp_path):
    path = saved({"model": LAYOUTS["clam_sb"].state_dict(), "teacher": None}, tmp_path / "m.pt")
    assert offered(path) == [{"act": "gelu"}, {"act": "relu"}]


def test_patho_benchs_task_is_read_two_folders_up(tmp_path):
    path = saved(LAYOUTS["patho_bench"].state_dict(), tmp_path / "checkpoints/fold_0/epoch_9.pt")
    assert "config.json" in question(path).question
    (tmp_path / "config.json").write_text('{"task_type": "survival"}')
    assert ttis.load_model(path).info.options["head"] == "hazards"
    with pytest.raises(ttis.InputError, match=r"it is a survival model: the run's config\.json"):
        ttis.load_model(path, options={"head": "softmax"})
    (tmp_path / "config.json").write_text('{"task_type": "classification"}')
    assert len(ttis.load_model(path).class_names) == 3


@pytest.mark.parametrize(
    ("sample", "combines", "expected"),
    [("case_id", True, True), ("case_id", False, False), ("slide_id", True, False)],
)
def test_patho_bench_tells_whether_slides_were_joined(
    sample, combines, expected, tmp_path, monkeypatch
):
    path = saved(LAYOUTS["patho_bench"].state_dict(), tmp_path / "checkpoints/fold_0/epoch_9.pt")
    split = {"split": {"path": "k=all.tsv", "id_col": sample}}
    children = {"slide": split | {"combine_slides_per_patient": combines}, "labels": split}
    config = {"task_type": "classification", "dataset": {"child_datasets": children}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.chdir(path.parent)
    assert ttis.load_model(path.name).info.joins_slides is expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"stamp_version": "2.5.0"}, True),
        ({"train_patients": ["a"], "categories": ["MSI", "MSS"]}, True),
        ({"train_patients": ["a"]}, False),
    ],
)
def test_stamp_joins_slides_and_a_saved_copy_says_so(settings, expected, tmp_path):
    content = {"state_dict": LAYOUTS["clam_sb"].state_dict(), "hyper_parameters": settings}
    model = ttis.load_model(saved(content, tmp_path / "model.ckpt"))
    ttis.save_model(model, tmp_path / "copy.safetensors")
    assert model.info.joins_slides is expected
    assert ttis.load_model(tmp_path / "copy.safetensors").info.joins_slides is expected


@pytest.mark.parametrize("predicted", [0, 1])
def test_dsmils_threshold_decides_the_class_and_leaves_the_probability(predicted, tmp_path):
    path = saved(LAYOUTS["dsmil"].state_dict(), tmp_path / "fold_0_1.pth")
    plain = ttis.run(BAG, path)
    # Beyond the probability of every view, so that one of the two goes against one half.
    threshold = [0.9999, 0.0001][predicted]
    path.with_suffix(".json").write_text(json.dumps([threshold]))
    ttis.save_model(path, tmp_path / "ours.safetensors")
    for model in (path, tmp_path / "ours.safetensors"):
        ttis.save_result(ttis.run(BAG, model), tmp_path / "a.ttis")
        result = ttis.load_result(tmp_path / "a.ttis")
        np.testing.assert_array_equal(result.probabilities, plain.probabilities)
        np.testing.assert_array_equal(result.evidence(), plain.evidence(predicted))
        assert f"Class {predicted}" in repr(result)
        assert f"Class {1 - predicted}" not in repr(result)
        assert f"probability of {threshold:.3g} on" in " ".join(result.notes)
        assert not result.model.is_same_model(plain.model)


def test_each_label_has_its_own_threshold_and_a_wrong_list_is_refused(tmp_path):
    path = saved(LAYOUTS["dsmil_old"].state_dict(), tmp_path / "fold_2_1.pth")
    path.with_suffix(".json").write_text("[0.458, 0.583]")
    heads = ("sigmoid:0", "sigmoid:1", "softmax")
    found = [ttis.load_model(path, options={"head": head}).info.threshold for head in heads]
    assert found == [0.458, 0.583, None]
    for content in ("[0.5]", "[0.5, NaN]", "{"):
        path.with_suffix(".json").write_text(content)
        with pytest.raises(ttis.InputError, match=r"fold_2_1\.json should list a threshold"):
            ttis.load_model(path)


def test_a_later_answer_about_the_head_replaces_an_earlier_one(tmp_path):
    ttis.load_model(path := WITHOUT_INSTANCES.save(tmp_path), options={"head": "softmax"})
    ttis.load_model(path, options={"head": "cox:1"})
    assert ttis.load_model(path).info.options["head"] == "cox:1"


def test_the_bare_word_survival_that_was_once_remembered_is_asked_about_again(tmp_path):
    path = WITHOUT_INSTANCES.save(tmp_path)
    remember("models", source_of(path, whole=True), options={"head": "survival"})
    assert {"head": "hazards"} in offered(path)
