import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from napari.qt import get_stylesheet
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog, QLineEdit, QWidget

import napari_ttis as ttis
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.gui.dialogs.export_dialog import ExportDialog
from napari_ttis.palettes import VIEW_COLOURS
from napari_ttis.workspace.display import Step
from tests.cases import make_model
from tests.figures.figure_cases import FIVE_CLASSES, LONG_NAME, make_subject
from tests.files import MARK


@pytest.fixture
def saved(tmp_path):
    """A result in a folder whose name a shell would misread."""
    (folder := tmp_path / "it's $HOME; é").mkdir()
    subject = make_subject(folder, name=LONG_NAME, classes=FIVE_CLASSES)
    ttis.save_result(subject.result, path := folder / "a b.ttis")
    return subject, path


@pytest.fixture
def export(qtbot):
    class User:
        def open(self, result, slide, theme="dark", **context):
            qtbot.addWidget(parent := QWidget(styleSheet=get_stylesheet(theme)))
            self.parent, self.dialog = parent, ExportDialog(parent, result, slide, **context)
            self.dialog.show()
            self.settle()
            return self.dialog

        def open_from(self, dock):
            dock._export()
            self.parent, self.dialog = dock, dock.findChild(ExportDialog)
            self.settle()
            return self.dialog

        def ticked(self):
            panels = self.dialog.form.panels
            items = map(panels.item, range(panels.count()))
            return [item.text() for item in items if item.checkState() == Qt.CheckState.Checked]

        def settle(self):
            qtbot.waitUntil(lambda: not self.dialog.busy, timeout=60_000)

        def choose(self, box, text):
            box.setCurrentIndex(box.findText(text))
            assert box.currentText() == text
            box.activated.emit(box.currentIndex())
            self.settle()

        def tick(self, *titles):
            panels = self.dialog.form.panels
            for item in map(panels.item, range(panels.count())):
                item.setCheckState(Qt.CheckState(2 * (item.text() in titles)))
            self.settle()

        def pick(self, button, path):
            assert button.isVisible()
            assert button.isEnabled()
            qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
            (chooser,) = (c for c in self.dialog.findChildren(QFileDialog) if c.isVisible())
            chooser.findChild(QLineEdit, "fileNameEdit").setText(str(path))
            chooser.accept()
            self.settle()

        def share_of(self, colour):
            image = self.dialog.preview.grab().toImage()
            words = np.frombuffer(image.constBits().asarray(image.sizeInBytes()), np.uint8)
            return (np.abs(words.reshape(-1, 4)[:, 2::-1] - np.array(colour)).max(1) < 30).mean()

        def assert_command_remakes(self, path):
            content = path.read_bytes()
            path.unlink()
            qtbot.mouseClick(self.dialog.command.copy, Qt.MouseButton.LeftButton)
            programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            line = QApplication.clipboard().text()
            subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": programs})
            assert path.read_bytes() == content

    user = User()
    yield user
    for dialog in user.parent.findChildren(ExportDialog):
        dialog.reject()


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_it_previews_the_overview_and_fits_a_laptop(export, saved, theme):
    subject, _ = saved
    result = replace(subject.result, notes=("A long warning about <b>this</b> slide. " * 9,) * 9)
    dialog = export.open(result, subject.slide, theme, region=(0, 0, 900, 700))
    assert all(export.share_of(colour) > 0.003 for colour in (MARK, *VIEW_COLOURS.values()))
    assert LONG_NAME in dialog.caption.text.toPlainText()
    assert "RESULT.ttis" in dialog.command.text.toPlainText()
    assert "first save the result" in dialog.hint.text()
    export.choose(dialog.form.controls["layout"], "Region on screen")
    for size in (dialog.size(), dialog.minimumSizeHint()):
        assert size.width() <= 1366
        assert size.height() <= 768 - 70  # a title bar and a task bar


def test_the_similarity_on_screen_is_exported_as_it_is_shown(export, saved):
    subject, path = saved
    cosines = np.random.default_rng(0).random((len(subject.result.clusters), 2), np.float32)
    vectors = ClassVectors(vectors=np.eye(2), names=("HER2+", "fat"))
    result = replace(subject.result, class_vectors=vectors, class_similarity=cosines)
    ttis.save_result(result, path)
    context = {"result_path": path, "region": (0, 0, 900, 700), "shown_map": "similarity:fat"}
    dialog = export.open(result, subject.slide, **context)
    export.choose(dialog.form.controls["layout"], "Region on screen")
    assert dialog.error.text() == ""
    assert "Similarity to fat (cosine)" in dialog.caption.text.toPlainText()
    assert "--panel similarity:fat" in dialog.command.text.toPlainText()
    export.pick(dialog.go, out := path.with_name("similarity.png"))
    export.assert_command_remakes(out)


def test_choices_change_the_preview_and_the_command_makes_the_same_file(export, saved):
    subject, path = saved
    dialog = export.open(
        subject.result,
        subject.slide,
        result_path=path,
        region=(-100.5, 300.2, 1200, 600),
        shown_map=f"evidence:{FIVE_CLASSES[2]}",
        shown_views=("class",),
    )
    export.tick("Centroid view")
    assert export.share_of(VIEW_COLOURS["centroid"]) > 0.002  # the kept patches' rims
    assert "centroid view, with the others dimmed" in dialog.caption.text.toPlainText()
    assert export.share_of(VIEW_COLOURS["attention"]) == 0
    export.choose(dialog.form.controls["layout"], "Region on screen")
    export.choose(dialog.form.controls["preset"], "Single column")
    dialog.form.controls["hide_names"].click()
    export.choose(dialog.form.controls["kind"], "Figure, PDF")
    caption = dialog.caption.text.toPlainText()
    assert "1,100 × 601 px at x 0, y 300" in caption
    assert f"Evidence for {FIVE_CLASSES[2]}" in caption
    assert "TCGA" not in caption + dialog.command.text.toPlainText()
    assert dialog.about.text().startswith("85 × ")
    export.pick(dialog.go, path.parent / "my figure")
    assert dialog.status.text() == f"Saved {path.parent / 'my figure.pdf'}"
    export.assert_command_remakes(path.parent / "my figure.pdf")


def test_shading_and_a_narrow_column_are_in_the_command(export, saved):
    subject, path = saved
    dialog = export.open(subject.result, subject.slide, result_path=path)
    controls = dialog.form.controls
    assert "Sub-clusters" in export.ticked()
    controls["value_range"].setText("1")
    export.choose(controls["preset"], "Single column")
    assert "Sub-clusters" not in export.ticked()
    assert "Give two numbers" in dialog.error.text()
    controls["value_range"].setText("-0.01, 0.02")
    controls["smoothing"].setValue(1.5)
    export.choose(controls["colour_map"], "coolwarm")
    flags = "--width 85 --smoothing 1.5 --colour-map coolwarm --range -0.01,0.02"
    assert dialog.command.text.toPlainText().endswith(flags)
    export.pick(dialog.go, out := path.with_name("shaded.png"))
    export.assert_command_remakes(out)


def test_a_moved_slide_is_asked_for_and_other_results_become_rows(export, saved, tmp_path):
    subject, path = saved
    moved = shutil.move(subject.slide.path, tmp_path / "renamed.tiff")
    ttis.save_result(make_subject(tmp_path, name="other").result, other := tmp_path / "other.ttis")
    dialog = export.open(subject.result, None, result_path=path)
    assert "is no longer at" in dialog.error.text()
    assert not dialog.go.isEnabled()
    export.pick(dialog.locate, make_subject(tmp_path, (5, 5)).slide.path)
    assert "Choose that slide" in dialog.error.text()
    export.pick(dialog.locate, moved)
    assert not dialog.error.isVisible()
    assert not dialog.locate.isVisible()
    export.pick(dialog.form.add_results, other)
    assert "(b) other." in dialog.caption.text.toPlainText()
    export.pick(dialog.go, out := tmp_path / "rows.png")
    export.assert_command_remakes(out)
    dialog.form.remove.click()
    export.settle()
    assert "(b) other." not in dialog.caption.text.toPlainText()


def test_the_report_and_the_data_exports(export, saved):
    subject, path = saved
    dialog = export.open(subject.result, subject.slide, result_path=path)
    export.choose(dialog.form.controls["kind"], "HTML report")
    dialog.form.controls["hide_names"].click()
    export.settle()
    export.pick(dialog.go, out := path.with_suffix(".html"))
    assert "Slide 1" in out.read_text()
    assert "TCGA-2Y" not in out.read_text()
    assert dialog.command.text.toPlainText().startswith("napari-ttis report ")
    assert dialog.command.text.toPlainText().endswith("--hide-names")
    export.choose(dialog.form.controls["kind"], "CSV of the patches")
    export.pick(dialog.go, out := path.with_suffix(".csv"))
    assert len(out.read_text().splitlines()) == 1 + subject.result.patches
    export.choose(dialog.form.controls["kind"], "GeoJSON for QuPath")
    export.choose(dialog.form.controls["origin"], "Whole canvas (OpenSlide)")
    export.pick(dialog.go, out := path.with_suffix(".geojson"))
    assert dialog.command.text.toPlainText().endswith("--origin canvas")
    export.assert_command_remakes(out)


def test_two_open_models_export_in_every_format(window, export, case, tmp_path):
    ttis.save_model(make_model(seed=1), second := tmp_path / "second.safetensors")
    ttis.view(case.slide, case.embeddings, [case.model, second], viewer=window.viewer)
    window.settle()
    window.step(Step.MODELS, "Where they agree")
    result = ttis.current_result(window.viewer)
    assert len(result.to_dataframe()) == result.patches

    dialog = export.open_from(window.dock)
    assert "Two models' evidence for the predicted class" in export.ticked()
    dialog.form.controls["hide_names"].click()
    kinds = {"svg": "Figure, SVG", "html": "HTML report"}
    kinds |= {"geojson": "GeoJSON for QuPath", "csv": "CSV of the patches"}
    for suffix, kind in kinds.items():
        export.choose(dialog.form.controls["kind"], kind)
        export.pick(dialog.go, out := tmp_path / f"out.{suffix}")
        assert dialog.status.text() == f"Saved {out}"
        assert "safetensors" not in out.read_text("utf-8")
    for name in ("out.svg", "out.html"):
        assert "only Model 2" in (tmp_path / name).read_text("utf-8")


def test_an_added_result_brings_its_own_panels(export, saved):
    subject, path = saved
    model = replace(subject.result.model, weights_digest="another")
    scores = {"Ki-67": np.arange(subject.result.patches, dtype=np.float32)}
    other = replace(subject.result, model=model, scores=scores)
    ttis.save_result(other, second := path.with_name("second.ttis"))
    dialog = export.open(subject.result, subject.slide, result_path=path)
    export.pick(dialog.form.add_results, second)
    assert {"Ki-67", "Two models' evidence for the predicted class"} < set(export.ticked())
    assert "(c) Two models' evidence" in dialog.caption.text.toPlainText()


def test_a_file_that_holds_another_result_is_not_offered_to_the_command(export, saved):
    subject, path = saved
    renamed = subject.result.with_class_names(tuple("ABCDE"))
    dialog = export.open(renamed, subject.slide, result_path=path)
    assert dialog.command.text.toPlainText().startswith("napari-ttis figure RESULT.ttis")


def test_refusals_are_shown_and_pass(export, tmp_path):
    subject = make_subject(tmp_path, classes=())
    dialog = export.open(subject.result, subject.slide, shown_views=("centroid", "class"))
    (item,) = dialog.form.panels.findItems("Predictions", Qt.MatchFlag.MatchExactly)
    assert not item.flags() & Qt.ItemFlag.ItemIsEnabled
    assert "without a model" in item.toolTip()
    export.tick()
    assert "No panel is ticked" in dialog.error.text()
    assert not dialog.go.isEnabled()
    export.tick("Slide")
    assert not dialog.error.isVisible()
    dialog.save_as(subject.slide.path)
    export.settle()
    assert "is an input" in dialog.error.text()
    assert dialog.go.isEnabled()


@pytest.mark.parametrize("button", ["Cancel", "the window's"])
def test_drawing_is_off_the_main_thread_and_can_be_stopped(export, saved, qtbot, button):
    subject, path = saved
    dialog = export.open(subject.result, subject.slide)
    readers, go, read = [], threading.Event(), subject.slide._read_level

    def held_read(*arguments):
        readers.append(threading.current_thread())
        go.wait(30)
        read(*arguments)

    subject.slide._read_level = held_read
    dialog.form.controls["dpi"].setValue(200)
    qtbot.waitUntil(lambda: len(readers) == 1)
    before = set(path.parent.iterdir())
    dialog.save_as(path.with_suffix(".png"))
    qtbot.waitUntil(lambda: len(readers) == 2)
    assert threading.main_thread() not in readers
    assert dialog.dismiss.text() == "Cancel"
    (dialog.dismiss.click if button == "Cancel" else dialog.close)()
    go.set()
    for reader in readers[:2]:
        reader.join()
    assert set(path.parent.iterdir()) == before
