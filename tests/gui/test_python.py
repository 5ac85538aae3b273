"""`ttis.view`, a model of one's own, scores and a second model, in a real window."""

import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_ttis as ttis
from napari_ttis.core.records.headline import verdict
from napari_ttis.workspace.display import Step
from tests.cases import Planted, make_bag, make_model, planted_bag
from tests.files import OWN_CODE, write_embeddings


def colour_at(window, corner):
    window.look_at(*(corner + 32), zoom=0.2)
    pixels = window.pixels()
    return pixels[len(pixels) // 2, pixels.shape[1] // 2]


def test_objects_are_live_and_can_be_read_back(window, case):
    bag, model = planted_bag([17]), Planted()
    assert ttis.view(ttis.open_slide(case.slide), bag, model, viewer=window.viewer) is window.viewer
    window.settle()
    assert window.says[0] == "Tumour"
    assert np.array_equal(
        ttis.current_result(window.viewer).evidence(), ttis.run(bag, model).evidence()
    )
    assert ttis.picked(window.viewer).tolist() == []
    window.click(window.page.result_panel.show_set)
    assert ttis.picked(window.viewer).tolist() == [17]
    window.workspace.what_ifs.exclude(np.array([17]))
    after = ttis.current_result(window.viewer)
    assert (after.patches, after.class_names[after.class_index()]) == (299, "Normal")


def test_a_result_is_shown_as_it_is_and_only_with_its_own_model(window, case):
    bag, model = make_bag(), make_model()
    result = ttis.run(bag, model, ttis.Settings(ratio=0.5, seed=3))
    ttis.view(case.slide, bag, model, result, viewer=window.viewer)
    window.settle()
    assert np.array_equal(ttis.current_result(window.viewer).probabilities, result.probabilities)
    assert window.workspace.first.why_no_rerun() is None
    with pytest.raises(ttis.InputError, match="was not run on that"):
        ttis.view(case.slide, bag, make_model(seed=1), result, viewer=window.viewer)


def test_scores_are_drawn_on_their_patches_and_tested(window, case):
    values = np.zeros(400)
    values[5] = 1
    ttis.view(
        case.slide, case.embeddings, case.model, scores={"Ki-67": values}, viewer=window.viewer
    )
    window.settle()
    assert window.canvas.steps.buttons[Step.SCORES].isChecked()
    high, low, also_low = (colour_at(window, case.bag.coords[row]) for row in (5, 6, 7))
    assert abs(high - low).max() > 50
    assert abs(low - also_low).max() < 3
    page = window.turn_to("Trust")
    window.click(page.check)
    assert "Ki-67" in page.faithfulness.text()
    expected = ttis.deletion_curve(case.embeddings, case.model, values).probabilities
    assert np.allclose(window.dock.findings.deletion_curve().probabilities, expected)
    window.enter(window.page.open_panel.scores.text, case.embeddings)
    assert "no CLAM block map" in window.dock.error.text()
    assert list(window.workspace.result.scores) == ["Ki-67"]


def test_typed_code_becomes_the_model(window, case, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_CODE)
    window.enter(window.page.open_panel.embeddings.text, case.embeddings)
    window.enter(window.page.open_panel.model.text, f"{tmp_path / 'mine.py'}:build")
    window.click(window.page.run_panel.run)
    assert window.says[0] in ("First", "Second")
    assert "has only a forward" in window.page.result_panel.summary.text()
    (tmp_path / "mine.ran").unlink()
    window.enter(window.page.open_panel.classes, "Low, High")
    assert window.says[0] in ("Low", "High")
    assert not (tmp_path / "mine.ran").exists()


def test_a_second_checkpoint_stands_beside_the_first(window, case, tmp_path):
    first = window.run(case)
    ttis.save_model(make_model(seed=1), second := tmp_path / "second.safetensors")
    window.click(window.page.run_panel.compare)
    page = window.dock.pages["Models"]
    window.enter(page.model.text, second)
    result, alone = window.workspace.result, ttis.run(case.embeddings, second)
    assert np.array_equal(result.probabilities, first.probabilities)
    assert np.allclose(result.other.probabilities, alone.probabilities)
    assert np.array_equal(result.other.subclusters, result.subclusters)
    assert page.verdicts.text().splitlines() == [
        f"model.safetensors: {verdict(first.blend)}",
        f"second.safetensors: {verdict(alone.blend)}",
    ]
    assert "matched by their order" in page.warnings.text()
    painters = list(window.workspace.display.painters(result).values())
    titles = [painter.legends()[0].title.partition(":")[0] for painter in painters]
    assert titles == ["model.safetensors", "second.safetensors"]  # each has a scale of its own
    assert window.viewer.canvas.grid.enabled
    assert window.fits()

    window.workspace.what_ifs.exclude(np.arange(9))
    window.settle()
    assert window.workspace.result.other.patches == 391
    window.click(page.swap)
    assert window.workspace.result.model.name == "second.safetensors"
    assert window.workspace.result.other.model.name == "model.safetensors"
    assert window.layers[1::2] == page.verdicts.text().splitlines()  # they title the panels
    window.click(page.model.clear)
    assert window.workspace.result.other is None
    assert not window.viewer.canvas.grid.enabled


def test_a_second_model_may_have_its_own_embeddings_of_this_slide_only(window, case, tmp_path):
    own = write_embeddings(
        tmp_path / "case.1.h5", case.bag.features[::-1, :8], case.bag.coords[::-1]
    )
    models = [case.model, make_model(width=8)]
    ttis.view(case.slide, [case.embeddings, own], models, viewer=window.viewer)
    other = ttis.current_result(window.viewer).other
    assert np.allclose(other.probabilities, ttis.run(own, models[1]).probabilities)
    window.step(Step.MODELS, "Where they agree")
    assert window.workspace.display.shown_map(window.workspace.result).kind.name == "comparison"
    window.press(Qt.Key.Key_F6)
    assert not window.viewer.canvas.grid.enabled
    with pytest.raises(ttis.InputError, match="compared on one slide"):
        ttis.view(
            case.slide,
            [case.embeddings, own.rename(tmp_path / "b.h5")],
            models,
            viewer=window.viewer,
        )
