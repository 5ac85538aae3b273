"""Choosing the label of a multi-label model in the dock."""

from tests.files import write_case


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
