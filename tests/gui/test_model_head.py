"""Choosing a model's head and options in the dock."""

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
