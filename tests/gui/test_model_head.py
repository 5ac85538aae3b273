"""Choosing a model's head and options in the dock."""

import pytest
import torch

from napari_ttis.workspace.explore.request import Request
from tests.cases import make_bag
from tests.files import write_case, write_embeddings
from tests.models.layouts import LAYOUTS, WIDTH


def test_the_head_goes_from_label_to_label_and_back(window, tmp_path):
    window.run(write_case(tmp_path))
    window.enter(window.page.open_panel.classes, "a, b, c")
    for head, names in [
        ("sigmoid:1", ("not b", "b")),
        ("sigmoid:2", ("not c", "c")),
        ("softmax", ("a", "b", "c")),
    ]:
        window.choose(window.page.run_panel.options.form.controls["head"], head)
        assert window.workspace.inputs.model.class_names == names


def test_a_model_is_asked_about_on_buttons_that_can_be_read(window, tmp_path):
    case = write_case(tmp_path)
    write_embeddings(case.embeddings, make_bag(width=WIDTH).features, case.bag.coords)
    model = LAYOUTS["rrtmil"].save(tmp_path)
    window.workspace.files.open(Request(slide=case.slide, model=model, run=True))
    window.settle()
    box = window.dock.question
    assert (box.isVisible(), window.dock.error.isVisible(), len(box.buttons)) == (True, False, 6)
    for button in box.buttons.values():
        assert button.fontMetrics().size(0, button.text()).width() <= button.width()
        assert window.dock.rect().contains(button.mapTo(window.dock, button.rect().bottomRight()))

    words, button = list(box.buttons.items())[1]
    assert "da_act=tanh, all_shortcut=false, crmsa_heads=1" in words
    window.click(button)
    result = window.workspace.result
    assert f"p(Class 0) = {result.baseline.probabilities[0]:.4f}" in words
    assert (box.isVisible(), result.model.options["crmsa_heads"]) == (False, 1)


def test_a_risk_is_asked_about_and_has_no_classes_to_name(window, tmp_path):
    case, panel = write_case(tmp_path), window.page.open_panel
    write_embeddings(case.embeddings, make_bag(width=WIDTH).features, case.bag.coords)
    model = LAYOUTS["porpoise"].save(tmp_path)
    window.workspace.files.open(Request(slide=case.slide, model=model, run=True))
    window.settle()
    words, button = next(iter(window.dock.question.buttons.items()))
    assert "hazards of 4 time bins" in words
    window.click(button)
    assert (window.workspace.result.value < 0, panel.classes.isHidden()) == (True, True)

    window.choose(window.page.run_panel.options.form.controls["head"], "softmax")
    assert not panel.classes.isHidden()
    window.enter(panel.classes, "a, b, c, d")
    window.choose(window.page.run_panel.options.form.controls["head"], "regression:2")
    assert (window.dock.error.text(), panel.classes.isHidden()) == ("", True)
    assert window.workspace.inputs.model.info.options["head"] == "regression:2"


OWN_SHARE = """
import torch

class Share(torch.nn.Module):
    options = {"head": "regression"}

    def forward(self, features):
        return features[..., 0].sigmoid().mean()
"""


def test_ones_own_value_between_0_and_1_is_no_percentage(window, tmp_path):
    case, panel = write_case(tmp_path), window.page.open_panel
    (tmp_path / "mine.py").write_text(OWN_SHARE)
    window.enter(panel.embeddings.text, case.embeddings)
    window.enter(panel.model.text, f"{tmp_path}/mine.py:Share")
    window.click(window.page.run_panel.run)
    expected = torch.tensor(case.bag.features[:, 0]).sigmoid().mean().item()
    assert window.workspace.result.baseline.value == pytest.approx(expected, abs=1e-5)
    assert ("%" in " ".join(window.says), panel.classes.isHidden()) == (False, True)
