import numpy as np
import pytest
from npe2 import PluginManifest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QMessageBox

import napari_ttis as ttis
from napari_ttis.cohort.tissue_types import plan
from napari_ttis.core.errors import OutputError
from napari_ttis.io.tissue_types import load_names
from napari_ttis.palettes import type_colours
from napari_ttis.review import tissue_types as saved_types
from napari_ttis.workspace.display import Step
from tests.cohort.test_number_types import planted_model, write_cohort
from tests.files import MARK
from tests.gui.test_review_dock import LEFT, Key, Reviewer
from tests.review.typed_cases import write_typed_worklist

NAME = "1 <b>mucus & fat"


class Namer(Reviewer):
    @property
    def table(self):
        return self.page.overview.types.table

    def settle(self):
        other = self.dock.other_dock()

        def is_idle():
            is_ready = self.page is None or self.page.review.types.is_idle
            return is_ready and not self.dock.is_busy and (not other or other.workspace.jobs.idle)

        self.qtbot.waitUntil(is_idle, timeout=60_000)
        self.qtbot.wait(10)

    def turn_to_types(self):
        self.page.overview.tabs.setCurrentWidget(self.page.overview.types)
        self.settle()

    def click(self, widget):
        assert widget.isVisible()
        assert widget.isEnabled()
        self.qtbot.mouseClick(widget, LEFT)
        self.settle()

    def type_name(self, number, text):
        self.click(self.table.names[number].name)
        self.qtbot.keyClicks(QApplication.focusWidget(), text)

    def from_menu(self, number, text):
        self.click((cell := self.table.names[number]).merge)
        cell.menu.close()
        next(action for action in cell.menu.actions() if action.text() == text).trigger()
        self.settle()

    def on_canvas(self, colour):
        pixels = self.viewer.screenshot(flash=False)[..., :3].astype(int)
        return int((np.abs(pixels - colour).max(axis=2) < 6).sum())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return write_typed_worklist(tmp_path)


@pytest.fixture
def user(make_napari_viewer, npe2pm, qtbot):
    npe2pm.register(PluginManifest.from_distribution("napari-ttis"))
    user = Namer(make_napari_viewer(show=True), qtbot)
    yield user
    vars(user).clear()  # napari checks that nothing keeps the viewer alive


def test_types_are_found_shown_named_and_merged_in_the_overview(user, folder, monkeypatch):
    monkeypatch.setattr(plan, "USUAL_TYPES", 3)
    user.open(folder, overview=True)
    page, review, verdict = user.page, user.page.review, user.page.slide.verdict
    panel, step = page.overview, page.canvas.steps.buttons[Step.TYPES]
    user.turn_to_types()
    assert not any(part.isVisible() for part in (step, verdict.types, user.table))
    user.click(panel.types.find)
    assert all(part.isVisible() for part in (step, verdict.types, user.table))
    assert "Other seeds agree well" in panel.types.notes.text()
    assert not panel.table.isVisible()
    rare = int(review.slide_review.result.tissue_types.numbers[0])
    assert user.table.item(list(user.table.names).index(rare), 2).text() == "40\xa0%\n3 slides"

    # Its letters would give a diagnosis, a star and more.
    user.type_name(rare, NAME)
    user.press(Key.Key_Return)
    assert load_names(folder).title(rare) == NAME
    assert (review.progress()[0], review.stars(), page.canvas.widget.hasFocus()) == (0, [], True)
    user.click(step)
    assert "&lt;b&gt;mucus" in page.canvas.cards.legend.text()
    painted = 0.3 * np.array(MARK) + 0.7 * np.array(type_colours(3)[rare])
    assert user.on_canvas(painted) > 500
    user.press(Key.Key_Right)  # which was read before the type had its name
    review.slide_review.select_patches("patch", 0)
    assert page.marks.selected.text().startswith(f"Patch 0 ({NAME}), kept by")

    picture = user.table.pictures[rare].pictures[0]
    middle = picture.grab().toImage().pixelColor(picture.rect().center()).getRgb()[:3]
    assert np.abs(np.subtract(middle, MARK)).max() < 5
    user.click(picture)
    result, patch = review.slide_review.result, picture.patch
    assert user.name == patch.item.slide_id
    seen = page.canvas.visible_box().mean(axis=0)
    assert seen == pytest.approx(result.coords[patch.row] + 32, abs=2)

    user.click(user.table.names[rare].richest)
    assert (review.order, user.name) == (["second", "third", "first"], "second")
    assert panel.count.text() == f"3 of 3 slides. With {NAME}"
    assert "60 picked" in page.canvas.cards.legend.text()
    in_true_colour = user.on_canvas(MARK)
    user.press("h")
    assert in_true_colour / user.on_canvas(MARK) == pytest.approx(0.6, abs=0.15)

    user.turn_to_types()
    other = next(number for number in user.table.names if number != rare)
    user.from_menu(other, "Merge with 1 <b>mucus && fat")
    low, high = sorted([rare, other])
    assert user.table.names[low].parts.text() == f"Merged: types {low} and {high}"
    user.click(panel.types.again)
    assert "of 3 slides turn" in user.table.item(list(user.table.names).index(low), 6).text()
    user.from_menu(low, f"Part into types {low} and {high}, without names")
    assert (len(user.table.names), load_names(folder).given) == (3, ("", "", ""))

    def fail(*_):
        raise OutputError("The disk is full.")

    with monkeypatch.context() as patched:
        patched.setattr(saved_types, "save_names", fail)
        patched.setattr(QMessageBox, "warning", lambda *_: QMessageBox.StandardButton.Cancel)
        user.type_name(1, "stroma")
        user.open(folder)
        assert user.page is page
        assert panel.types.error.text() == "NOT SAVED: the name of type 1. The disk is full."
    user.type_name(2, "half typed")
    user.open(folder)
    assert load_names(folder).given == ("stroma", "half typed", "")


def test_a_type_is_excluded_in_the_ttis_dock_which_follows_its_name(user, folder):
    ttis.tissue_types(folder, count=3)
    user.open(folder, overview=True)
    user.turn_to_types()
    result = user.page.review.slide_review.result
    rare = int(result.tissue_types.numbers[0])
    user.click(user.table.names[rare].exclude)
    explorer = user.dock.other_dock()
    workspace, bar = explorer.workspace, explorer.what_if
    assert workspace.result.excluded.tolist() == list(range(20))
    assert bar.outcome.text().startswith(f"Excluded: 20 (type {rare}), with")

    user.press("y")
    user.type_name(rare, NAME)
    user.press(Key.Key_Return)
    assert bar.outcome.text().startswith(f"Excluded: 20 ({NAME}), with")
    user.press("y")
    user.click(bar.undo)  # which is there only if the what-if has outlasted the new name

    canvas = explorer.link.canvas
    user.click(canvas.steps.buttons[Step.TYPES])
    canvas.fly_to_patch(0)
    middle = canvas.widget.mapTo(user.window, canvas.widget.rect().center())
    user.qtbot.mouseClick(user.window.windowHandle(), LEFT, pos=middle)
    assert bar.picked.text() == f"20 patches of {NAME}"
    assert explorer.pages["Patches"].card.title.text() == f"Patch 0 ({NAME})"
    explorer.turn_to("Clusters")
    table = explorer.pages["Clusters"].table.model()
    assert table.headerData(1, Qt.Orientation.Horizontal) == "Type"
    explorer.inspection.step_hotspots(1)
    assert explorer.inspection.hotspot_words()[1].startswith("It is ")


def test_a_risks_types_turn_no_class(user, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    write_cohort(folder := tmp_path / "results", [model := planted_model(unit=0.001)] * 2)
    fat = ttis.tissue_types(folder, count=3, model=model).rows[0]
    user.open(folder, overview=True)
    user.turn_to_types()
    lower, higher, removed = (user.table.item(0, column).text() for column in (4, 5, 6))
    assert (lower, higher) == (f"+{fat.evidence[0]:.5f}", f"−{fat.evidence[0]:.5f}")
    assert removed.startswith(f"risk +{fat.removal.change:.5f}\nrandom: ")
    assert "turn" not in removed
    assert "counts from the slide's own risk" in user.page.overview.types.notes.text()
