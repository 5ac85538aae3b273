"""A survival model in both docks."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

import napari_ttis as ttis
from napari_ttis.core.words import decimal
from napari_ttis.palettes import class_colours
from napari_ttis.review.summary import summarise
from napari_ttis.workspace.explore.request import Request
from tests.cases import make_quantity_model
from tests.files import write_case
from tests.gui.test_review_dock import reviewers  # noqa: F401


def texts_in(widget):
    return [label.text() for label in widget.findChildren(QLabel) if label.isVisible()]


def test_the_dock_leads_with_a_placed_risk_and_can_question_it(window, tmp_path):
    case = write_case(tmp_path)
    # Near the median, so that both sides have evidence.
    reference = ttis.run(case.bag, make_quantity_model()).value + np.linspace(-0.01, 0.008, 50)
    model = make_quantity_model(reference=tuple(reference))
    window.workspace.files.open(
        Request(slide=case.slide, embeddings=case.embeddings, model=model, run=True)
    )
    window.settle()
    result, panel = ttis.run(case.bag, model), window.page.result_panel
    assert window.says == ("Risk", decimal(result.value))
    share = 100 * np.mean(reference < result.value)
    assert (
        panel.verdict.standing.text() == f"Higher than {share:.0f}\xa0% of the training patients."
    )
    assert panel.bars.probabilities["all patches"].text() == decimal(result.baseline.value)
    assert not [text for text in texts_in(panel) if "probab" in text or "weight" in text]

    assert not window.page.run_panel.expert.controls["temperature"].isEnabled()

    # Each side's strongest patch is filled with that side's colour.
    for side, colour in zip(("lower", "higher"), class_colours(result.class_names), strict=True):
        window.look_at(*(case.bag.coords[result.evidence(side).argmax()] + 32), zoom=0.15)
        pixels = window.pixels()
        middle = pixels[len(pixels) // 2, pixels.shape[1] // 2]
        other = next(each for each in class_colours(result.class_names) if each != colour)
        assert np.abs(middle - colour).sum() < np.abs(middle - other).sum()

    trust = window.turn_to("Trust")
    window.click(trust.check)
    assert trust.deletion.curves.title == "Risk in the blend, by % removed"
    assert trust.deletion.curves.lines[0].values[0] == window.workspace.result.value
    assert "random subsets give" in trust.summary.text()
    window.workspace.what_ifs.exclude(result.hotspot_rows()[0])
    window.settle()
    change = f"risk, blend: {decimal(result.value)} → {decimal(result.hotspots()['without'][0])}"
    assert any(change in text for text in texts_in(window.dock.what_if))
    assert window.dock.error.text() == ""


def test_a_review_takes_notes_but_no_diagnosis_and_cannot_be_blinded(reviewers, tmp_path):  # noqa: F811
    (out := tmp_path / "out").mkdir()
    for seed, name in enumerate("ab"):
        case = write_case(tmp_path, name, seed)
        bag = ttis.read_bag(case.embeddings, slide=case.slide)
        ttis.save_result(ttis.run(bag, make_quantity_model("cox:0")), out / f"{name}.ttis")
    user = reviewers()
    user.open(out)
    assert user.page.slide.verdict.name.text() == "Risk"
    assert len(user.page.answer.diagnoses.buttons) == 1
    user.press(Qt.Key.Key_U)
    assert user.page.review.progress() == (0, 2)
    user.press(Qt.Key.Key_1, Qt.Key.Key_Space, Qt.Key.Key_Q)
    assert user.page.review.progress() == (1, 2)
    tables = summarise(out).tables
    assert (len(tables["Findings"][1]), tables["Agreement"][1]) == (1, [])

    user.dock.open(out, "Reviewer B", blind=True)
    user.settle()
    assert user.dock.error.text().startswith("A blinded review needs classes")
