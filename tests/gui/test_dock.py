import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QLineEdit

import napari_ttis as ttis
from napari_ttis.core.method.cpu.backend import CpuBackend
from napari_ttis.core.progress import report
from napari_ttis.demo.case import DemoCase
from napari_ttis.gui.dock import dock as dock_module
from napari_ttis.gui.dock.open_panel import QuestionBox
from napari_ttis.palettes import VIEW_COLOURS, class_colours
from napari_ttis.wording.captions import weights_in_words
from napari_ttis.wording.robustness import rests_on
from napari_ttis.workspace.explore.warm_up import start_warm_up
from tests.cases import make_bag, make_model, planted
from tests.files import MARK, truncated, write_case, write_marked_slide

LAYERS = ["case.1.tiff", "TTIS overlay"]


def assert_bars_show(window, expected):
    bars = window.page.result_panel.bars
    shown = bars.shown_class.currentIndex()
    for name, prediction in {
        "blend": expected,
        "all patches": expected.baseline,
        **expected.views,
    }.items():
        assert bars.probabilities[name].text() == f"{prediction.probabilities[shown]:.3f}"
    for name, view in expected.views.items():
        assert bars.weights[name].text() == f"{view.weight:.3f}"
        assert f"{name} {view.entropy:.3f}" in window.page.result_panel.summary.text()


def direct(case, **settings):
    return ttis.run(case.bag, ttis.load_model(case.model), ttis.Settings(**settings))


@pytest.fixture
def endless_sampling(monkeypatch):
    """Runs get stuck in sampling until cancelled. The event is set when one has stopped."""
    start_warm_up().join()
    stopped = threading.Event()

    def sample(*args):
        try:
            while True:
                report(0.5)
                time.sleep(0.01)
        finally:
            stopped.set()

    def start(window):
        monkeypatch.setattr(CpuBackend, "sample", sample)
        window.workspace.set_device("cpu")
        window.workspace.configure(clusters=2)
        window.page.run_panel.run.click()
        bar = window.dock.progress.bar
        window.qtbot.waitUntil(lambda: bar.isVisible() and bar.text() == "Sampling…")
        return stopped

    return start


def test_the_dock_shows_the_librarys_numbers_and_fits_a_laptop(window, case):
    assert not window.page.run_panel.run.isEnabled()
    window.run(case)
    assert_bars_show(window, direct(case))
    window.choose(window.page.result_panel.bars.shown_class, "p(Class 1)")
    assert_bars_show(window, direct(case))
    assert "64 px is inferred" in window.page.result_panel.summary.text()
    assert not window.page.result_panel.verdict.warnings.isVisible()
    unchecked = window.page.result_panel.verdict.unchecked
    assert (unchecked.isVisible(), "could not be checked" in unchecked.text()) == (True, True)
    assert "K = 6: 6 spatial clusters, 36 sub-clusters" in window.page.result_panel.summary.text()
    assert window.layers == LAYERS
    assert window.fits()

    window.click(window.page.run_panel.more)
    window.page.run_panel.clusters.setValue(3)
    window.page.run_panel.expert.controls["seed"].setValue(5)
    window.click(window.page.run_panel.views["attention"])
    assert window.page.run_panel.run.text() == "Run with the new settings"
    window.click(window.page.run_panel.run)
    assert_bars_show(window, direct(case, clusters=3, seed=5, views=["centroid", "class"]))
    assert not window.page.result_panel.bars.weights["attention"].isVisible()
    assert window.layers == LAYERS


@pytest.mark.parametrize("zoom", [0.05, 1])
def test_the_slider_redraws_and_predicts_live(window, case, zoom):
    window.run(case)
    window.step("Selection")
    window.look_at(800, 800, zoom)
    first, slider = window.pixels(), window.page.ratio.slider
    for percent in range(31, 81):
        slider.setValue(percent)
    window.settle()
    assert_bars_show(window, direct(case, ratio=0.8))
    assert (window.pixels() != first).any()
    slider.setValue(30)
    window.settle()
    np.testing.assert_array_equal(window.pixels(), first)


def test_it_opens_on_the_answer(window, case):
    result, page = window.run(case), window.page
    panel, index = page.result_panel, result.probabilities.argmax()
    assert window.says == (f"Class {index}", f"{100 * result.probabilities[index]:.0f}\xa0%")
    assert panel.verdict.basis.text() == rests_on(result)
    assert panel.verdict.seeds.text().startswith("Over 5 seeds")
    assert panel.weights.text() == weights_in_words(result)
    assert not page.open_panel.isVisible()
    assert not panel.summary.isVisible()
    assert page.ratio.slider.isVisible()
    legend = window.canvas.cards.legend.text()
    assert f"Evidence for Class {index} in the blend (Class {index} at {window.says[1]})" in legend
    assert "exact share" not in legend
    assert "exact share" in panel.summary.text()
    tabs = window.dock.tabs
    shown = [tabs.tabText(i) for i in range(tabs.count()) if tabs.isTabVisible(i)]
    assert shown == ["Answer", "Patches", "Clusters", "Sampling", "Trust"]

    evidence, sketch = result.evidence(), window.canvas.sketch
    strongest = int(evidence.argmax())
    label, middle = sketch.placed_labels()[0]
    assert (label.row, label.text) == (result.hotspots().row[0], "1")
    x, y = middle.round().astype(int)
    assert np.abs(window.picture(window.canvas.widget)[y, x - 6] - label.colour).max() < 10
    for row, is_clear in [(np.abs(evidence).argmin(), True), (strongest, False)]:
        window.look_at(*(result.coords[row] + 32), 0.2)
        assert (np.abs(window.pixels()[window.middle()[::-1]] - MARK).max() < 8) == is_clear

    for sign, pictures in zip((1, -1), panel.strongest, strict=True):
        rows = [picture.row for picture in pictures.pictures if picture.isVisible()]
        expected = result.hotspots().row if sign > 0 else np.argsort(evidence)
        assert rows == expected[: len(rows)].tolist() != []
    window.drag(pictures.pictures[0], (40, 40))
    np.testing.assert_allclose(
        window.canvas.visible_box().mean(axis=0), result.coords[rows[0]] + 32
    )
    window.click(panel.show_set)
    assert sorted(window.workspace.display.picked) == result.decisive.rows.tolist() != []


def test_unnamed_classes_ask_for_their_names(window, case):
    window.run(case)
    field = window.page.result_panel.classes
    assert field.isVisible()
    window.enter(field, "Normal, Adenoma, Carcinoma")
    assert (
        window.says[0] == window.workspace.result.class_names[window.workspace.result.class_index()]
    )
    assert window.workspace.result.class_names == ("Normal", "Adenoma", "Carcinoma")
    assert not field.isVisible()


def test_each_step_has_a_click_a_key_and_a_legend(window, case):
    window.run(case)
    legend, pictures = window.canvas.cards.legend, set()
    for number, (step, words) in enumerate(
        {
            "Tissue": None,
            "Spatial clusters": "Spatial clusters",
            "Sub-clusters": "Sub-clusters (36)",
            "Selection": "of the attention",
            "Attention": "Attention, percentile",
            "Evidence": "Evidence for",
        }.items()
    ):
        window.step(step)
        assert words in legend.text() if words else not legend.isVisible()
        clicked = window.pixels()
        window.press(Qt.Key.Key_H if words else Qt.Key.Key_F2)
        assert legend.isVisible() != bool(words)
        window.press(Qt.Key(Qt.Key.Key_F1.value + number))
        assert window.canvas.steps.buttons[step].isChecked()
        np.testing.assert_array_equal(window.pixels(), clicked)
        pictures.add(clicked.tobytes())
    window.step("Selection", "Agreement")
    assert list(window.canvas.steps.choice_buttons) == [
        *map(str.capitalize, VIEW_COLOURS),
        "Side by side",
        "Agreement",
    ]
    assert "dropped" in legend.text()
    assert "Together the views keep" in legend.text()
    pictures.add(window.pixels().tobytes())
    window.step("Attention", "Raw")
    assert "Attention, raw" in legend.text()
    assert len(pictures | {window.pixels().tobytes()}) == 8
    window.from_menu("Mark starting patches")
    offered = [action.text() for action in window.canvas.steps.menu.actions() if action.text()]
    assert offered == ["Mark starting patches", "Add as napari layers"]


def test_a_click_on_a_bar_shows_that_predictions_evidence(window, case):
    result, bars = window.run(case), window.page.result_panel.bars
    index, legend = result.class_index(), window.canvas.cards.legend
    colour = class_colours(result.class_names)[index]
    owners = {"centroid": "the centroid view", "all patches": "all patches", "blend": "the blend"}
    for whose, words in owners.items():
        window.click(bars.probabilities[whose])
        prediction = result.predictions[whose]
        number = f"{100 * prediction.probabilities[index]:.0f}\xa0%"
        assert f"in {words} (Class {index} at {number})" in legend.text()
        assert bars.lit == whose
        strongest = prediction.evidence(index).argmax()
        assert strongest in [each.row for each in window.page.result_panel.strongest[0].pictures]
        unkept = np.flatnonzero(result.votes == 0)
        dropped = unkept[result.baseline.evidence(index)[unkept].argmax()]
        for row, is_drawn in (strongest, True), (dropped, whose == "all patches"):
            window.look_at(*(result.coords[row] + 32), 0.5)
            seen = window.pixels()[window.middle()[::-1]]
            assert (np.abs(seen - MARK).max() > 8) == is_drawn
        window.look_at(*(result.coords[strongest] + 32), 2)
        assert (window.pixels()[window.middle(0, -58)[::-1]] == colour).all()
    window.click(bars.probabilities["class"])
    window.page.ratio.slider.setValue(50)
    window.settle()
    view = window.workspace.result.views["class"]
    assert window.page.result_panel.strongest[0].pictures[0].row == view.evidence(index).argmax()
    window.press(Qt.Key.Key_Space)  # the hotspots are the blend's
    assert "in the blend" in legend.text()


def test_a_changed_class_leads_and_what_was_dropped_is_a_click_away(window):
    result = ttis.run(make_bag(), make_model(classes=2))
    shares, row = np.zeros((400, 2)), int(result.votes.argmin())
    shares[row, 0] = 2
    whole = replace(result.baseline, output=np.array([0.88, 0.12]), logit_shares=shares)
    changed = replace(planted(result, np.array([0.2, 0.8])), baseline=whole)
    ttis.view(result=changed.with_class_names(("Tumour", "Normal")), viewer=window.viewer)
    window.settle()
    verdict = window.page.result_panel.verdict
    assert verdict.changed_class.text().endswith("all patches say Tumour 88\xa0%.")
    assert verdict.changed_class.y() < verdict.name.parentWidget().y()
    assert verdict.dropped.text().startswith(
        "Every view dropped 1 patch with >99\xa0% of the evidence"
    )
    window.click(verdict.show_dropped)
    assert window.workspace.display.picked.tolist() == [row]
    assert "Tumour in all patches (Tumour 88\xa0%)" in window.canvas.cards.legend.text()


def test_an_older_result_shows_its_evidence_beside_the_number_that_it_explains(window):
    older = ttis.load_result(Path(__file__).parents[1] / "fixtures" / "result-v2.ttis")
    ttis.view(result=older, viewer=window.viewer)
    window.settle()
    bars, index = window.page.result_panel.bars, older.class_index()
    number = f"{100 * older.baseline.probabilities[index]:.0f}\xa0%"
    window.click(bars.probabilities["blend"])
    assert bars.lit == "all patches"
    assert f"in all patches (Class {index} at {number})" in window.canvas.cards.legend.text()


def test_a_selection_shows_what_the_model_saw(window, case):
    result = window.run(case)
    window.step("Selection", "Attention")
    kept = result.views["attention"].indices
    for row in (kept[5], np.setdiff1d(np.arange(400), kept)[5]):
        window.look_at(*(result.coords[row] + 32), 2)
        pixels = window.pixels()
        middle, rim = (pixels[window.middle(0, down)[::-1]] for down in (0, -62))
        assert (middle == MARK).all() == (rim == VIEW_COLOURS["attention"]).all() == (row in kept)
        assert row in kept or middle.max() < 0.7 * max(MARK)
    share = np.exp(result.attention[kept]).sum() / np.exp(result.attention).sum()
    assert f"It kept {100 * share:.0f}\xa0% of the attention" in window.canvas.cards.legend.text()


def test_hovering_tells_a_patchs_facts(window, case):
    result = window.run(case)
    row = result.views["attention"].starts[7]
    window.look_at(*(result.coords[row] + 32), 1)
    text = window.hover(5, 5)
    assert f"Spatial cluster {result.clusters[row]}, sub-cluster 7" in text
    assert f"Attention {result.attention[row]:.4g}" in text
    assert "attention (start)" in text


def test_cancel_stops_the_run_and_keeps_the_last_result(window, case, endless_sampling):
    result = window.run(case)
    stopped = endless_sampling(window)
    window.click(window.dock.progress.cancel)
    assert stopped.is_set()
    assert window.workspace.result is result
    assert not window.dock.progress.isVisible()
    assert not window.dock.error.isVisible()


def test_closing_the_dock_in_mid_run_leaves_nothing_behind(window, case, endless_sampling):
    window.run(case)
    stopped = endless_sampling(window)
    window.viewer.window.remove_dock_widget(window.dock)
    assert stopped.wait(10)
    assert window.layers == []


def test_other_slides_and_deleted_layers_leave_nothing_stale(window, case, tmp_path):
    other = write_case(tmp_path, "other", seed=1, mpp=None)
    window.run(case)
    first = window.pixels()
    for _ in range(2):
        window.hover(9, 9)  # with this, removing layers used to crash napari
        window.step("Selection", "Side by side")
        window.enter(window.page.open_panel.slide.text, other.slide)
        assert window.layers == ["other.tiff", "TTIS overlay"]
        assert window.says == ("", "")
        assert not window.canvas.steps.isVisible()
        assert not window.viewer.canvas.overlays.scale_bar.visible
        assert window.canvas.cards.pixel_bar.text().endswith("0 px")
        assert "case.1" not in str(window.viewer.status)
        assert "view" not in window.canvas.cards.legend.text()
        assert window.hover() is None
        window.run(other)
        window.viewer.layers.clear()
        window.workspace.show(window.workspace.display.with_step("Evidence"))
        window.run(case)
        assert window.layers == LAYERS
        np.testing.assert_array_equal(window.pixels(), first)


def test_bad_input_is_told_and_changes_nothing(window, case, tmp_path):
    window.run(case)
    before, field = window.pixels(), window.page.open_panel.embeddings.text
    window.enter(field, truncated(case.embeddings, tmp_path))
    assert window.dock.error.isVisible()
    assert "cut.h5" in window.dock.error.text()
    assert field.text() == "case.1.h5"
    np.testing.assert_array_equal(window.pixels(), before)
    window.click(window.page.run_panel.run)
    assert not window.dock.error.isVisible()


def test_a_damaged_tile_is_told_and_drawn_grey(window, tmp_path):
    own = write_case(tmp_path)
    own.embeddings.unlink()
    slide = own.slide
    with tifffile.TiffFile(slide) as tiff, slide.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[0])
        file.write(b"damaged")
    window.enter(window.page.open_panel.slide.text, slide)
    window.look_at(128, 128, 2)
    pixels = window.pixels()
    assert (pixels[len(pixels) // 2, pixels.shape[1] // 2] == 127).all()
    assert "damaged" in window.dock.error.text()


def test_class_names_stay_text(window, case):
    window.run(case)
    window.enter(window.page.open_panel.classes, "<b>a, <i>b, <u>c")
    assert window.page.open_panel.classes.text() == "0 = <b>a, 1 = <i>b, 2 = <u>c"
    headline = window.page.result_panel.verdict.name
    assert headline.text().startswith("<")
    assert headline.textFormat() == Qt.TextFormat.PlainText
    assert "&lt;b&gt;a" in window.page.result_panel.bars.probabilities["blend"].toolTip()


def test_model_options_are_set_in_the_dock(window, case, tmp_path):
    shapes = {
        "feature.0": (12, 16),
        "attention.0": (8, 12),
        "attention.2": (1, 8),
        "classifier.0": (2, 12),
    }
    random = torch.Generator().manual_seed(0)
    weights = {
        f"{key}.weight": 0.3 * torch.randn(shape, generator=random) for key, shape in shapes.items()
    }
    weights |= {f"{key}.bias": torch.zeros(shape[0]) for key, shape in shapes.items()}
    own = write_case(tmp_path)
    torch.save(weights, path := tmp_path / "abmil.pt")
    own.model = path
    window.run(own)
    assert window.workspace.result.model.options == {"act": "relu"}
    window.choose(window.page.run_panel.options.form.controls["act"], "gelu")
    assert window.says == ("", "")
    window.click(window.page.run_panel.run)
    assert_bars_show(window, ttis.run(case.bag, ttis.load_model(path, options={"act": "gelu"})))
    assert window.workspace.result.model.options == {"act": "gelu"}


def test_a_saved_result_reopens_without_its_inputs(window, tmp_path):
    own = write_case(tmp_path)
    result = window.run(own)
    first = window.pixels()
    window.click(window.page.save)
    dialog = window.dock.findChild(QFileDialog)
    dialog.findChild(QLineEdit).setText(str(tmp_path / "saved"))
    dialog.accept()
    window.settle()
    for path in (own.slide, own.embeddings, own.model):
        path.unlink()
    window.viewer.open(tmp_path / "saved.ttis", plugin=None)
    window.settle()
    assert_bars_show(window, result)
    # A notification can change the canvas's height by a pixel, so compare the colours' shares.
    np.testing.assert_allclose(window.pixels().mean(axis=(0, 1)), first.mean(axis=(0, 1)), atol=1)
    assert window.layers == LAYERS
    assert not window.page.ratio.slider.isEnabled()
    assert "embeddings" in window.page.ratio.note.text()


@pytest.mark.parametrize(("through_napari", "mpp"), [(True, 0.5), (True, None), (False, None)])
def test_a_slide_shows_under_a_result_that_was_made_without_one(
    window, case, tmp_path, through_napari, mpp
):
    bag = ttis.Bag(case.bag.features, case.bag.coords, 64)
    ttis.save_result(ttis.run(bag), tmp_path / "bare.ttis")
    slide = write_marked_slide(tmp_path / "scan.tiff", (2100, 1700), bag.coords, 64, mpp, (1, 4))
    window.viewer.open(tmp_path / "bare.ttis", plugin="napari-ttis")
    window.settle()
    if through_napari:
        window.viewer.open(slide, plugin="napari-ttis")
    else:
        window.enter(window.page.open_panel.slide.text, slide)
    window.settle()
    assert window.layers == ["scan.tiff", "TTIS overlay"]
    window.press(Qt.Key.Key_H)
    assert (np.abs(window.pixels() - MARK).max(axis=2) < 8).mean() > 0.1


def test_run_asks_before_it_discards_a_prediction(window, tmp_path):
    own = write_case(tmp_path)
    result = ttis.run(ttis.read_bag(own.embeddings), ttis.load_model(own.model))
    ttis.save_result(result, tmp_path / "saved.ttis")
    own.model.unlink()
    window.viewer.open(tmp_path / "saved.ttis", plugin="napari-ttis")
    window.settle()
    box = window.dock.findChild(QuestionBox)
    for answer in ("Keep this result", "Run without a model"):
        window.click(window.page.run_panel.run)
        assert "would have no prediction" in box.text.text()
        assert_bars_show(window, result)
        window.click(box.buttons[answer])
        assert not box.isVisible()
    assert "no prediction" in window.says[0]


def test_readers_hand_files_to_the_dock(window, case, tmp_path):
    window.viewer.open(shutil.copy(case.embeddings, tmp_path), plugin="napari-ttis")
    window.settle()
    window.look_at(*(case.bag.coords[0] + 32), 4)
    assert window.pixels()[window.middle()[::-1]][0] < 200  # a map of patches, before any run
    window.click(window.page.run_panel.run)
    assert window.layers == ["No slide", "TTIS overlay"]
    assert "no prediction" in window.says[0]
    (layer,) = window.viewer.open(case.slide, plugin="napari-ttis")
    window.settle()
    assert window.layers == LAYERS
    assert window.viewer.layers[0] is layer
    assert (layer.scale[0], str(layer.units[0])) == (0.5, "micrometer")


def test_files_dropped_on_the_canvas_open_together(window, case):
    data = QMimeData()
    data.setUrls(
        [QUrl.fromLocalFile(str(path)) for path in (case.model, case.embeddings, case.slide)]
    )
    how = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    handle, point = window.dock.window().windowHandle(), QPointF(300, 300)
    QApplication.sendEvent(handle, QDragEnterEvent(point.toPoint(), *how))
    QApplication.sendEvent(handle, QDropEvent(point, *how))
    window.settle()
    window.click(window.page.run_panel.run)
    assert_bars_show(window, direct(case))
    assert window.layers == LAYERS


def test_the_sample_opens_the_demo_with_ttis_run(window, case, monkeypatch):
    small = DemoCase(case.slide, case.embeddings, case.model, (0, 0, 0))
    monkeypatch.setattr(dock_module, "demo_case", lambda progress, with_model=True: small)
    window.viewer.open_sample("napari-ttis", "demo")
    window.settle()
    assert window.layers == LAYERS
    assert_bars_show(window, direct(case))
