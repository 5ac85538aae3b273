"""The modules that a model's own code imports are its own, and part of its identity."""

import sys

import pytest
import torch

import napari_ttis as ttis
from napari_ttis.io.model_code import named_model, open_model
from tests.cases import make_bag
from tests.cohort.labelled import command
from tests.files import write_embeddings

BAG = make_bag(60)
NET = """
import torch

from parts import shared


class Net(torch.nn.Module):
    def forward(self, features):
        return shared.activation(features[:, :2]).mean(0)
"""


def write_code(folder, activation):
    (folder / "parts").mkdir(parents=True, exist_ok=True)
    (folder / "m.py").write_text("from net import Net\ndef build(fold=0): return Net()\n")
    (folder / "net.py").write_text(NET)
    (folder / "parts/shared.py").write_text(f"from torch import {activation} as activation\n")
    return f"{folder}/m.py:build"


@pytest.mark.parametrize("folders", [("one", "two"), ("edited", "edited")])
def test_each_model_runs_its_own_modules(tmp_path, folders):
    models = []
    for folder, activation in zip(folders, ("relu", "tanh"), strict=True):
        models.append(open_model(named_model(write_code(tmp_path / folder, activation))))
    for model, activation in zip(models, (torch.relu, torch.tanh), strict=True):
        expected = activation(torch.tensor(BAG.features[:, :2])).mean(0).softmax(0)
        assert ttis.run(BAG, model).baseline.probabilities == pytest.approx(expected, abs=1e-6)
    assert not models[0].info.is_same_model(models[1].info)
    copy = open_model(named_model(write_code(tmp_path / "copy", "tanh")))
    assert copy.info.is_same_model(models[1].info)


def test_the_users_session_keeps_its_own_namesake(tmp_path, monkeypatch):
    write_code(tmp_path / "session", "tanh")
    monkeypatch.syspath_prepend(tmp_path / "session")
    import net

    try:
        path = list(sys.path)
        model = open_model(named_model(write_code(tmp_path / "other", "relu")))
        assert (sys.modules["net"], sys.path) == (net, path)
        assert model.module(-torch.ones(3, 2)).tolist() == [0, 0]
    finally:
        for name in ("net", "parts", "parts.shared"):
            del sys.modules[name]


def test_an_edited_module_makes_another_model_for_a_folder_of_results(tmp_path):
    bag = write_embeddings(tmp_path / "a.h5", BAG.features)
    run = "run", bag, "--out", tmp_path / "out", "--model"
    assert command(*run, write_code(tmp_path, "relu")).status == 0
    assert "0 run, 1 up to date" in command(*run, write_code(tmp_path, "relu")).out
    assert "another model" in command(*run, write_code(tmp_path, "tanh")).err


def test_a_command_states_the_head_of_ones_own_model(tmp_path):
    code, bag = write_code(tmp_path, "tanh"), write_embeddings(tmp_path / "a.h5", BAG.features)
    run = "run", bag, "--model", code, "--out", tmp_path / "out", "--option"
    assert command(*run, "head=regression:1").status == 0
    result = ttis.load_result(tmp_path / "out/a.ttis")
    expected = torch.tensor(BAG.features[:, 1]).tanh().mean().item()
    assert result.baseline.value == pytest.approx(expected, abs=1e-6)
    assert "needs classes" in command(*run, "head=cox", "--class", "a", "--class", "b").err
    assert "Set your own model's in its code" in command(*run, "act=gelu").err


def test_the_head_in_the_code_is_not_overruled(tmp_path):
    code = named_model(write_code(tmp_path, "tanh"))
    (tmp_path / "net.py").write_text(NET + "\n    options = {'head': 'cox:1'}\n")
    assert open_model(code).info.is_same_model(open_model(code, options={"head": "Cox:1"}).info)
    with pytest.raises(ttis.InputError, match="code gives it the head cox:1"):
        open_model(code, options={"head": "hazards"})
