import gc
import shutil
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from napari.settings import get_settings
from npe2 import PluginManifest
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtGui import QAction, QKeyEvent
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QDialog,
    QDockWidget,
    QFileDialog,
    QInputDialog,
    QLabel,
    QLineEdit,
    QMessageBox,
    QTreeWidget,
    QWidget,
)

import napari_ttis as ttis
from napari_ttis.core.records.hotspots import hotspots
from napari_ttis.gui.review.dock import review_dock_in
from napari_ttis.models.abmil import ABMIL
from napari_ttis.palettes import ANNOTATION, VIEW_COLOURS, class_colours
from napari_ttis.review.log import Log
from napari_ttis.review.ordering import aliases
from napari_ttis.review.pack import pack
from napari_ttis.review.summary import summarise
from napari_ttis.review.worklist import open_worklist
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.review import stopwatch
from tests.cases import make_bag, make_model
from tests.files import MARK, write_embeddings, write_marked_slide
from tests.review.cases import AWKWARD, SLIDES, copy_of_worklist, make_result

Key, LEFT, NO_MODIFIER = Qt.Key, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
# The contours around the strongest patches for each class.
NORMAL, TUMOUR = np.array(class_colours(["Normal", "Tumour"])) // 2


class Reviewer:
    """A real viewer with the Review dock, worked by keys and the mouse."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot, self.dock = viewer, qtbot, review_dock_in(viewer)
        self.window = self.dock.window()
        viewer.canvas.background_color_override = "white"
        for panel in self.window.findChildren(QDockWidget):
            panel.setVisible(panel is self.dock.parentWidget())
        self.window.resize(1366, 730)

    @property
    def page(self):
        return self.dock.page

    @property
    def name(self):
        return self.page.slide.name.text()

    @property
    def listed(self):
        return [tuple(row[:2]) for row in self.page.list.slides.rows]

    def open(self, folder, reviewer="Reviewer A", **options):
        self.dock.open(folder, reviewer, **options)
        self.settle()
        assert self.dock.error.text() == ""
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow)

    def settle(self):
        self.qtbot.waitUntil(lambda: not self.dock.is_busy, timeout=60_000)
        self.qtbot.wait(10)

    def press(self, *keys, modifier=NO_MODIFIER):
        for key in keys:
            self.qtbot.keyClick(QApplication.focusWidget(), key, modifier)
            self.settle()

    def choose(self, menu, text):
        menu.setCurrentIndex(menu.findText(text))
        assert menu.currentText() == text
        menu.activated.emit(menu.currentIndex())
        self.settle()

    def drag(self, *points):
        """Through level-0 points; with only one, a click."""
        canvas = self.page.canvas
        near, far = canvas.visible_box()
        size = np.array([canvas.widget.width(), canvas.widget.height()])
        spots = [
            canvas.widget.mapTo(self.window, QPoint(*map(round, (p - near) / (far - near) * size)))
            for p in np.array(points)
        ]
        handle = self.window.windowHandle()
        self.qtbot.mousePress(handle, LEFT, pos=spots[0])
        for spot in spots[1:]:
            self.qtbot.mouseMove(handle, spot)
        self.qtbot.mouseRelease(handle, LEFT, pos=spots[-1])
        self.settle()

    def count(self, colour):
        self.viewer.screenshot(flash=False)  # napari picks the level while drawing
        pixels = self.viewer.screenshot(canvas_only=False, flash=False)[..., :3].astype(int)
        return int((np.abs(pixels - colour).max(axis=2) < 12).sum())

    def words(self, *, only_visible=False):
        """All text in the window, with tooltips and the entries of lists and menus."""
        found = [self.window.windowTitle(), str(self.viewer.status)]
        if not only_visible:
            found += [
                f"{layer.name} {layer.metadata} {layer.source}" for layer in self.viewer.layers
            ]
            found += [action.text() for action in self.dock.findChildren(QAction)]
        for widget in self.window.findChildren(QWidget):
            is_ours = self.dock.isAncestorOf(widget) or isinstance(widget, QLabel)
            if not is_ours or (only_visible and not widget.isVisible()):
                continue
            found += [widget.toolTip(), widget.text() if hasattr(widget, "text") else ""]
            if isinstance(widget, QComboBox):
                found += map(widget.itemText, range(widget.count()))
            if isinstance(widget, QTreeWidget):
                items = map(widget.topLevelItem, range(widget.topLevelItemCount()))
                found += [f"{item.text(0)} {item.text(1)} {item.toolTip(0)}" for item in items]
        return "\n".join(found)


@pytest.fixture
def folder(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return copy_of_worklist(tmp_path_factory, tmp_path / "study")


@pytest.fixture
def reviewers(make_napari_viewer, npe2pm, qtbot):
    npe2pm.register(PluginManifest.from_distribution("napari-ttis"))
    made = []

    def make():
        made.append(Reviewer(make_napari_viewer(show=True), qtbot))
        return made[-1]

    yield make
    for reviewer in made:
        vars(reviewer).clear()  # napari checks that nothing keeps the viewer alive


@pytest.fixture
def user(reviewers):
    return reviewers()


def table(folder, title):
    columns, rows = summarise(folder).tables[title]
    return [dict(zip(columns, row, strict=True)) for row in rows]


def test_a_review_by_keys_alone_is_saved_and_resumes(user, folder, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    user.qtbot.keyClick(user.dock.start.name, "a", Qt.KeyboardModifier.ControlModifier)
    user.qtbot.keyClicks(user.dock.start.name, "Reviewer A\r")
    user.dock.start.kinds.actions()[0].trigger()
    user.settle()
    user.window.activateWindow()
    user.qtbot.waitUntil(user.window.isActiveWindow)
    assert user.name == "normal_001"
    verdict = user.page.slide.verdict
    assert (verdict.name.text(), verdict.probability.text()) == ("Normal", "95\xa0%")
    assert "Evidence for Normal" in user.page.canvas.cards.legend.text()
    assert user.count(NORMAL) + user.count(TUMOUR) > 500
    user.qtbot.mouseClick(user.page.canvas.steps.buttons["Tissue"], LEFT)
    assert user.count(NORMAL) + user.count(TUMOUR) == 0
    assert user.dock.scroller.verticalScrollBar().maximum() == 0

    user.press("1", "c", "m", Key.Key_Right, "u", Key.Key_Right, "2", "n", "1", "s")
    user.page.answer.note.insertPlainText(AWKWARD + "\xa0")
    user.qtbot.mouseClick(user.page.slide.next, LEFT)  # before the note's own timer
    user.settle()
    assert (user.name, user.page.answer.note.toPlainText()) == ("tumor_002", "")
    assert [
        (row["slide_id"], row["Diagnosis"], row["Confidence"], row["Note"])
        for row in table(folder, "Answers")
    ] == [
        ("normal_001", "Normal", "low", None),
        ("normal_002", "unsure", None, None),
        ("tumor_001", "Tumour", None, f"1s{AWKWARD}\xa0"),
    ]
    assert table(folder, "Answers")[0]["Selection missed something"] == "yes"

    user.open(folder)
    assert (user.name, user.page.list.progress.text()) == ("tumor_002", "3 of 5 reviewed")
    user.press(Key.Key_Left)
    assert user.page.answer.note.toPlainText().startswith(f"1s{AWKWARD}")
    assert [button.isChecked() for button in user.page.answer.diagnoses.buttons] == [0, 1, 0]
    user.choose(user.page.list.only, "Not yet reviewed")
    user.press("2")
    assert user.listed == [("tumor_002", "Tumour"), ("007", "")]
    user.choose(user.page.list.first, "First: Low confidence")
    assert (user.name, user.listed) == ("007", [("007", "")])


def test_hotspots_clusters_regions_and_lengths_are_marked_where_they_lie(user, folder, monkeypatch):
    user.open(folder)
    result = make_result("a")
    second = hotspots(result, 0)[1].row
    user.press(Key.Key_Space, Key.Key_Space, "q")
    np.testing.assert_allclose(
        user.page.canvas.visible_box().mean(axis=0), result.coords[second] + 32, atol=0.01
    )
    assert user.count(ANNOTATION) > 200
    user.press("n", modifier=Qt.KeyboardModifier.ShiftModifier)
    user.press("o", "k", Key.Key_Return, "0")

    monkeypatch.setattr(QInputDialog, "getMultiLineText", lambda *_: ("<i>fold\n\n R&D ", True))
    user.qtbot.mouseClick(user.page.marks.edit, LEFT)
    assert [button.text() for button in user.page.marks.tags.buttons] == ["Q  <i>fold", "W  R&&D"]
    user.choose(user.page.marks.target, "Click a sub-cluster")
    middle = int(np.abs(result.coords - 800).sum(axis=1).argmin())
    user.drag(result.coords[middle] + 32)
    user.press("w", "d")
    user.drag((400, 400), (900, 400), (900, 1000), (400, 1000))
    user.press("q", "r")
    user.drag((500, 500), (800, 900))
    user.press("s", Key.Key_Delete)

    patch, cluster, region, length = table(folder, "Findings")
    assert (patch["Number"], patch["Tag"], patch["Comment"]) == (second, "diagnostic", "ok")
    assert (cluster["Number"], cluster["Tag"]) == (result.subclusters[middle], "R&D")
    box = [region[side] for side in ("Left", "Top", "Right", "Bottom")]
    assert (box, region["Tag"]) == (pytest.approx([400, 400, 900, 1000], abs=3), "<i>fold")
    assert (length["Length"], length["Unit"]) == (pytest.approx(250, abs=2), "µm")

    ttis.save_result(make_result("normal_001", seed=1), folder / "normal_001.ttis")
    user.open(folder, slides=folder.parent / "scans")
    assert user.page.marks.findings.rows == user.page.canvas.sketch.marks("review") == []
    assert f"earlier result, since recomputed, you entered: Patch {second}, diag" in user.words()


def test_each_overlay_lies_on_its_own_slide_whatever_came_before(user, tmp_path):
    base = make_result("a")
    scans = {"a": (1, 0, 0.5), "b": (8, 3000, 0.25), "c": (2, 100, None), "d": (1, 500, None)}
    for name, (scale, shift, mpp) in scans.items():
        size, path = (1700 * scale + shift,) * 2, tmp_path / f"{name}.tiff"
        write_marked_slide(path, size, base.coords * scale + shift, 64 * scale, mpp, (1, 4))
        moved = {"coords": base.coords * scale + shift, "patch_size": 64 * scale}
        ttis.save_result(replace(make_result(name, slide=path), **moved), tmp_path / f"{name}.ttis")
    user.open(tmp_path)
    user.press("v")
    user.qtbot.mouseClick(user.page.canvas.steps.choice_buttons["Agreement"], LEFT)
    for name, (_, _, mpp) in scans.items():
        assert (user.name, user.viewer.layers[0].scale[0]) == (name, mpp or 1)
        pictures = []
        for _ in range(2):
            user.viewer.screenshot(flash=False)
            pictures.append(user.viewer.screenshot(flash=False)[:-60, :, :3].astype(int))
            user.press("h")
        is_drawn = (pictures[0] != pictures[1]).any(axis=2)
        is_tissue = pictures[1][..., 1] < 250
        assert is_drawn.sum() > 10_000
        assert is_tissue[is_drawn].mean() > 0.95
        user.page.canvas.fly_to(user.page.canvas.visible_box()[1] * 0.8, 40)
        user.viewer.screenshot(flash=False)
        user.press(Key.Key_Right)


def test_blinding_hides_everything_until_a_diagnosis_is_committed(user, folder):
    (folder.parent / "scans" / "normal_002.tiff").unlink()
    (folder / "tumor_002.ttis").write_bytes(b"cut")
    secrets = (*SLIDES, ".tiff", ".ttis", "\xa0%", "Label:", "isagree", "Kept by", "for Tumour")
    secrets += ("for Normal", "≠", "differs", "agree with")
    user.open(folder, blind=True)
    for _ in SLIDES:
        user.press(Key.Key_Return, Key.Key_Space, "h", "h", "v", "f", "m", "q")
        user.drag((800, 800))
        user.press(Key.Key_F6)
        assert user.count(MARK) > 10_000
        assert [user.count(colour) for colour in (VIEW_COLOURS["class"], NORMAL, TUMOUR)] == [
            0,
            0,
            0,
        ]
        assert len(user.viewer.layers) == 1
        assert [secret for secret in secrets if secret in user.words()] == []
        user.press(Key.Key_Right)
    assert sorted(status for _, status in user.listed)[-2:] == [
        "cannot be opened",
        "slide not found",
    ]

    user.open(folder)  # with no word of blinding
    assert user.name.startswith("Slide ")
    user.press("1", "c")
    assert [secret for secret in secrets if secret in user.words()] == []
    user.press(Key.Key_Return, Key.Key_Space, Key.Key_F6)
    user.qtbot.mouseDClick(user.page.answer.reveal, LEFT)
    held = QKeyEvent(QEvent.Type.KeyPress, Key.Key_Return, NO_MODIFIER, "", autorep=True)
    QApplication.sendEvent(QApplication.focusWidget(), held)
    assert "Step 2 of 3" in user.words()
    assert user.page.slide.verdict.name.text() in ("Normal", "Tumour")
    assert {secret for secret in secrets if secret in user.words()} <= {"\xa0%", "differs"}
    assert (len(user.viewer.layers), user.page.slide.bars.isVisible()) == (1, False)
    user.press(Key.Key_Return, "2")
    assert "You alone: Normal. After the prediction: Normal." in user.words()
    assert [secret for secret in (*SLIDES, "Label:") if secret in user.words()] == []
    (answer,) = table(folder, "Answers")
    assert (answer["Blinded diagnosis"], answer["Diagnosis"]) == ("Normal", "Tumour")
    assert (answer["Blinded name"], answer["Blinded confidence"]) == (user.name, "low")
    (other := folder / "other.csv").write_text(f"slide_id\nz1\nz2\nz3\n{answer['slide_id']}\n")
    assert aliases(open_worklist(other).items)[answer["slide_id"]] != user.name
    assert table(other, "Answers")[0]["Blinded name"] == user.name
    user.press(Key.Key_F6)
    assert user.count(NORMAL) + user.count(TUMOUR) > 500
    user.press(Key.Key_Left)
    assert {secret for secret in secrets if secret in user.words()} <= {"≠"}  # of the revealed one


def test_a_name_is_confirmed_before_the_first_answer_and_a_pack_stays_blinded(user, folder):
    start = user.dock.start
    start.name.setText("admin")
    user.open(folder, reviewer=None)
    user.press("1", "c", "s", Key.Key_Right)
    assert (user.name, start.question.text()[:17]) == ("normal_002", "Are you “admin”? ")
    assert summarise(folder).reviewers == ()
    user.press(Key.Key_Return, "1")
    assert (summarise(folder).reviewers, start.question.isVisible()) == (("admin",), False)

    start.name.setText("B")
    start.is_confirmed = False  # as in a new window
    user.dock.open(folder, slides=folder.parent / "scans")
    start.name.setText("C")  # while it is being read
    user.settle()
    assert (user.page, start.question.text()[:12]) == (None, "Are you “C”?")  # admin may be blinded
    user.qtbot.keyClicks(start.name, "D\r")
    user.settle()
    review = user.page.review
    assert (review.journal.log.reviewer, review.slides_folder.name) == ("CD", "scans")

    pack(open_worklist(folder), out := folder.parent / "pack", blind=True)
    start.is_confirmed = False
    user.open(out, reviewer=None)
    assert (user.page, len(user.viewer.layers), (out / "reviews").exists()) == (None, 0, False)
    start.name.setFocus()
    start.name.selectAll()
    user.press("B", Key.Key_Return)
    user.qtbot.mouseClick(start.blind, LEFT, pos=QPoint(8, start.blind.height() // 2))
    user.press("2")
    assert (user.name, start.blind.isChecked()) == ("Slide 1", True)
    assert [file.name for file in (out / "reviews").iterdir()] == ["review-b.sqlite"]


@pytest.mark.parametrize("blind", [False, True])
def test_one_key_leads_to_a_slides_explanation_and_back(user, tmp_path, blind):
    bag, model = make_bag(), ABMIL(make_bag().features.shape[1], 2)
    ttis.save_model(model, checkpoint := tmp_path / "model.safetensors")
    for name in ("tumor_1", "tumor_2"):
        write_marked_slide(tmp_path / f"{name}.tiff", (2100, 1700), bag.coords, 64, 0.5, (1, 4))
        write_embeddings(tmp_path / f"{name}.h5", bag.features, bag.coords)
        opened = ttis.read_bag(tmp_path / f"{name}.h5", slide=tmp_path / f"{name}.tiff")
        result = ttis.run(opened, ttis.load_model(checkpoint, class_names=["Normal", "Tumour"]))
        ttis.save_result(result, tmp_path / f"{name}.ttis")
    user.open(tmp_path, blind=blind)
    user.press(Key.Key_Right, "1")
    if blind:
        user.press("y", Key.Key_Return, "y")
        assert user.dock.other_dock() is None
        user.press(Key.Key_Return)
    bars, name = user.page.slide.bars, user.name
    for view, own in result.views.items():
        assert bars.weights[view].text() == f"{own.weight:.3f}"
        assert bars.probabilities[view].text() == f"{own.probabilities[result.class_index()]:.3f}"
    user.qtbot.mouseClick(bars.probabilities["centroid"], LEFT)
    assert "centroid view" in user.page.canvas.cards.legend.text()
    user.page.canvas.fly_to((700, 500), 40)
    (centre, zoom), layers = user.page.canvas.viewpoint(), len(user.viewer.layers)

    def turn(to):
        user.press("y")
        explorer = user.dock.other_dock()
        user.qtbot.waitUntil(lambda: explorer.workspace.jobs.idle, timeout=60_000)
        canvas = user.page.canvas if to is user.dock else explorer.link.canvas
        assert user.dock.isVisible() == (to is user.dock) != explorer.isVisible()
        assert len(user.viewer.layers) == layers
        assert all(map(canvas.scene.owns, user.viewer.layers))
        np.testing.assert_allclose(np.r_[*canvas.viewpoint()], [*centre, zoom], rtol=1e-3)
        assert "centroid view" in canvas.cards.legend.text()
        return explorer

    explorer = turn(None)
    workspace = explorer.workspace
    np.testing.assert_array_equal(workspace.result.probabilities, result.probabilities)
    workspace.what_ifs.exclude(np.arange(20))
    user.qtbot.waitUntil(lambda: workspace.jobs.idle, timeout=60_000)
    expected = ttis.what_if(opened, model, result, exclude=np.arange(20)).probabilities
    np.testing.assert_allclose(workspace.result.probabilities, expected, atol=1e-6)
    texts = [each.text() + each.toolTip() for each in explorer.findChildren((QLabel, QLineEdit))]
    assert any("tumor_" in text for text in [*texts, user.words()]) != blind
    user.press("2")  # which is no answer here
    explorer.inspection.pick_rows("Some patches", np.arange(30, 40))

    turn(user.dock)
    assert (user.name, user.page.notice.isVisible()) == (name, False)
    assert table(tmp_path, "Answers")[0]["Diagnosis"] == "Normal"
    assert len(turn(None).workspace.result.excluded) == 20
    # Exclude must not act on a pick that the review's display no longer shows.
    assert explorer.inspection.chosen_rows() is workspace.display.picked is None
    if not blind:
        workspace.files.open(Request(result=ttis.run(opened, make_model(classes=2, seed=3))))
        user.qtbot.waitUntil(lambda: workspace.jobs.idle, timeout=60_000)
        assert workspace.result.slide_id == result.slide_id
        assert not np.allclose(workspace.result.probabilities, result.probabilities)
        for _ in range(2):  # to the review, and back
            user.press("y")
        user.qtbot.waitUntil(lambda: workspace.jobs.idle, timeout=60_000)
        np.testing.assert_array_equal(workspace.result.probabilities, result.probabilities)
    if blind:
        turn(user.dock)
        user.open(tmp_path)  # as for the next reviewer
        user.qtbot.waitUntil(lambda: workspace.result is None)
    else:
        user.viewer.window.remove_dock_widget(explorer)
    user.settle()
    user.press("2")
    assert table(tmp_path, "Answers")[0]["Diagnosis"] == "Tumour"


def test_the_time_in_another_program_is_not_counted(user, folder, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(monotonic=lambda: now[0]))
    user.open(folder, blind=True)
    states, changed = Qt.ApplicationState, QApplication.instance().applicationStateChanged
    for step, state in enumerate((states.ApplicationInactive, states.ApplicationActive) * 2):
        now[0] += 50
        user.qtbot.mouseMove(user.window.windowHandle(), QPoint(300 + step, 300))
        now[0] += 50
        changed.emit(state)
    user.press("1")
    assert table(folder, "Answers")[0]["Seconds alone"] == 200


def test_lost_slides_show_their_thumbnail_and_their_folder_is_asked_for_once(
    user, folder, monkeypatch
):
    (elsewhere := folder.parent / "elsewhere").mkdir()
    shutil.move(folder.parent / "scans" / "normal_002.tiff", elsewhere)
    (folder.parent / "scans" / "tumor_001.tiff").write_bytes(b"cut")
    user.open(folder)
    user.press(Key.Key_Right)
    assert (user.name, user.page.slide.verdict.name.text()) == ("normal_002", "Tumour")
    assert "not found, so you see its thumbnail" in user.page.notice.text()
    assert user.count(MARK) > 10_000
    assert user.listed[1] == ("normal_002", "slide not found")
    user.press("2", Key.Key_Right)
    assert (user.name, user.listed[2]) == ("tumor_002", ("tumor_001", "cannot be opened"))
    assert "tumor_001 was skipped" in user.page.notice.text()
    assert "without the slide, on its thumbnail at most: 1." in " ".join(summarise(folder).notes)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(elsewhere))
    user.qtbot.mouseClick(user.page.list.find, LEFT)
    user.open(folder)
    user.press(Key.Key_Left)
    assert (user.name, user.page.list.find.isVisible()) == ("normal_002", False)


def test_disagreements_are_marked_and_the_review_ends_with_a_summary(user, folder):
    user.open(folder)
    for key, differs in zip("112u2", (False, True, False, False, True), strict=True):
        assert not user.page.closing.isVisible()
        user.press(key)
        assert user.page.answer.differs.isVisible() == differs
        user.press(Key.Key_Right)
    statuses = [status for _, status in user.listed]
    assert statuses == ["Normal", "Normal ≠ model", "Tumour", "unsure", "Tumour ≠ model"]
    closing = user.page.closing.text()
    assert "reviewed 5 of 5 slides. You agree with the model on 2 of 4" in closing
    assert "send back the folder “reviews”" in closing


def test_thirty_long_class_names_fit_their_buttons_and_have_keys(user, folder):
    names = [f"Invasive carcinoma of no special type, variant {n:02}" for n in range(30)]
    bag = ttis.Bag(make_bag().features, make_bag().coords, slide_id="007")
    result = ttis.run(bag, make_model(classes=30)).with_class_names(tuple(names))
    ttis.save_result(result, folder / "007.ttis")
    (folder / "worklist.csv").write_text("slide\n007\n")
    user.open(folder)
    buttons = user.page.answer.diagnoses.buttons
    for button, name in zip(buttons, [*names, "Unsure"], strict=True):
        assert " ".join(button.text().split()[1:]) == name
        size = button.fontMetrics().size(0, button.text())
        assert size.width() < button.width()
        assert size.height() <= button.height()
    assert buttons[29].text().startswith("43 ")
    user.press("4")
    assert not any(button.isChecked() for button in buttons)
    user.press("3")
    assert table(folder, "Answers")[0]["Diagnosis"] == names[29]
    assert not buttons[29].visibleRegion().isEmpty()


def test_text_survives_a_folder_that_cannot_be_written(user, folder, tmp_path, monkeypatch):
    # Permissions do not bind root, but nobody can make a folder where a file is.
    for blocked in (folder / "reviews", tmp_path / "data"):
        blocked.touch()
    user.open(folder)
    assert "NOT SAVED" in user.page.save_error.text()
    user.press("n", "h", "i", Key.Key_Return, Key.Key_Right, Key.Key_Left)
    assert user.page.answer.note.toPlainText() == "hi"
    with monkeypatch.context() as patch:
        patch.setattr(QMessageBox, "warning", lambda *_: QMessageBox.StandardButton.Cancel)
        assert not QWidget.close(user.window)

    (tmp_path / "data").unlink()
    user.open(folder)
    assert str(tmp_path / "data") in user.page.save_error.text()
    assert user.page.answer.note.toPlainText() == "hi"
    (folder / "reviews").unlink()
    user.qtbot.waitUntil(user.page.save_error.isHidden, timeout=20_000)
    assert table(folder, "Answers")[0]["Note"] == "hi"
    assert not list((tmp_path / "data").rglob("*.sqlite"))


def test_closing_the_window_asks_nothing_once_all_is_saved(user, folder, monkeypatch):
    get_settings().application.confirm_close_window = True
    monkeypatch.setattr(QDialog, "exec", lambda _: QDialog.DialogCode.Rejected)
    user.open(folder)
    user.press("1", "n", "x")
    user.window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)  # the fixture does that
    user.window.windowHandle().close()  # as the window's own button does
    assert not user.window.isVisible()
    assert table(folder, "Answers")[0]["Note"] == "x"


def test_results_without_a_model_or_positions_can_still_be_diagnosed(user, folder):
    slide, bag = ttis.load_result(folder / "007.ttis").slide, make_bag()
    for name, coords in (("normal_001", bag.coords), ("normal_002", None)):
        result = ttis.run(ttis.Bag(bag.features, coords, slide=slide, slide_id=name))
        ttis.save_result(result, folder / f"{name}.ttis")
    (folder / "worklist.csv").write_text("slide,label\nnormal_001,B\nnormal_002,A\n")
    user.open(folder)
    assert (user.page.slide.hotspot.text(), len(user.viewer.layers)) == ("No hotspots", 2)
    user.press(Key.Key_Space, "2", Key.Key_Right, Key.Key_Space, "d")
    user.drag((400, 400), (900, 400), (900, 1000))
    user.press("1", "n", "x")
    assert "cannot be overlaid" in user.page.slide.verdict.warnings.text()
    user.viewer.close()  # with the note still being typed
    assert [(row["Diagnosis"], row["Note"]) for row in table(folder, "Answers")] == [
        ("B", None),
        ("A", "x"),
    ]
    assert [row["Compared with"] for row in table(folder, "Agreement")] == ["labels"]


def test_two_windows_see_each_others_entries(reviewers, folder):
    one, two = reviewers(), reviewers()
    one.open(folder)
    two.open(folder)
    two.press(Key.Key_Right, "2")
    one.qtbot.mouseClick(one.page.answer.diagnoses.buttons[0], LEFT)
    both = [("normal_001", "Normal"), ("normal_002", "Tumour")]
    assert one.listed[:2] == both
    two.qtbot.waitUntil(lambda: two.listed[:2] == both, timeout=20_000)
    assert [e.kind for e in Log(folder / "reviews", "Reviewer A").entries()].count("diagnosis") == 2


def test_starred_fields_are_shown_without_names(user, folder):
    user.open(folder)
    for point in ((300, 400), (1200, 900)):
        user.page.canvas.fly_to(point, 20)
        user.press("s", Key.Key_Right)
    user.qtbot.mouseClick(user.page.marks.meeting, LEFT)
    user.settle()
    assert user.window.isFullScreen()
    for number, point in enumerate(((300, 400), (1200, 900)), start=1):
        shown = user.words(only_visible=True).replace(str(user.viewer.status), "")
        assert f"Field {number} of 2" in shown
        assert "normal_" not in shown
        assert user.page.canvas.scene.backdrop.size[0] == 2092 + 8 * number
        np.testing.assert_allclose(user.page.canvas.visible_box().mean(axis=0), point, atol=1)
        user.press("1", Key.Key_Right)
    user.press(Key.Key_Escape)
    assert (user.name, user.dock.isVisible(), user.window.isFullScreen()) == ("tumor_001", 1, 0)
    assert user.page.list.progress.text() == "0 of 5 reviewed"


def test_nothing_is_entered_beside_another_image_and_old_slides_are_freed(user, folder):
    user.open(folder)
    first = weakref.ref(user.page.review.slide_review.slide)
    other = user.viewer.add_image(np.zeros((8, 8)))
    user.settle()
    user.press("1")
    assert (list(user.viewer.layers), user.listed[0][1]) == ([other], "")
    assert "Another image" in user.page.notice.text()
    user.viewer.layers.remove(other)
    user.settle()
    user.press("1", Key.Key_Right, Key.Key_Right)
    assert user.listed[0][1] == "Normal"
    gc.collect()
    assert first() is None
    user.viewer.window.remove_dock_widget(user.dock)
    assert len(user.viewer.layers) == 0


def test_the_overview_filters_sorts_and_leads_the_review(user, folder):
    (folder / "worklist.csv").write_text(
        "slide_id,label,site\nnormal_001,Normal,A\nnormal_002,Normal,<b>B\ntumor_001,Tumour,A\n"
        "tumor_002,Normal,<b>B\n007,Normal,A\n"
    )
    user.open(folder, overview=True)
    panel, review = user.page.overview, user.page.review
    assert (panel.isVisible(), user.page.list.slides.isVisible()) == (True, False)

    def click(view, row, column):
        middle = view.visualRect(view.model().index(row, column)).center()
        user.qtbot.mouseClick(view.viewport(), LEFT, pos=middle)
        user.settle()

    assert [panel.confusion.item(0, column).text() for column in (0, 1)] == ["2", "2"]
    click(panel.confusion, 0, 1)
    assert panel.count.text() == "2 of 5 slides. Label: Normal; Prediction: Tumour"
    assert (review.order, user.name) == (["normal_002", "tumor_002"], "normal_002")
    panel.table.horizontalHeader().setSortIndicator(4, Qt.SortOrder.DescendingOrder)  # confidence
    click(panel.table, 0, 0)
    assert (user.name, user.page.slide.verdict.probability.text()) == ("tumor_002", "80\xa0%")
    user.press(Key.Key_Right)
    assert user.name == "normal_002"
    assert [index.row() for index in panel.table.selectionModel().selectedRows()] == [1]

    user.qtbot.mouseClick(panel.clear, LEFT)
    user.choose(panel.column, "site")
    user.choose(panel.kind, "A")
    assert review.order == ["normal_001", "tumor_001", "007"]
    user.choose(panel.map.colour, "By site")
    user.choose(panel.kind, "<b>B")
    assert "&lt;b&gt;B" in panel.map.legend.text()

    user.qtbot.mouseClick(user.page.list.overview, LEFT)
    user.settle()
    assert (user.page.overview, len(user.listed)) == (None, 5)
    user.open(folder, blind=True, overview=True)
    assert (user.page.overview, user.page.list.overview.isVisible()) == (None, False)
