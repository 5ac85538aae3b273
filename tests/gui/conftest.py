import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from napari._qt.utils import QImg2array
from npe2 import PluginManifest
from qtpy.QtCore import QPoint, QRect, Qt
from qtpy.QtGui import QImage
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDockWidget
from vispy.gloo import program
from vispy.visuals.text.text import SDFRendererCPU

from napari_ttis.gui.dock.dock import dock_in
from napari_ttis.workspace.explore.warm_up import start_warm_up


class Window:
    """A real viewer with the dock open, and a user's ways of working it."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.dock = dock_in(viewer)
        self.workspace, self.inspection = self.dock.workspace, self.dock.inspection
        self.page, self.canvas = self.dock.pages["Answer"], self.dock.link.canvas
        viewer.canvas.background_color_override = "white"
        for panel in self.dock.window().findChildren(QDockWidget):
            panel.setVisible(panel is self.dock.parentWidget())
        self.dock.window().resize(1366, 730)
        qtbot.wait(50)

    @property
    def layers(self):
        return [layer.name for layer in self.viewer.layers]

    def settle(self):
        jobs, workers = (
            self.workspace.jobs,
            (self.dock.findings.jobs, self.dock.pictures),
        )
        for _ in range(2):  # painting starts more work
            self.qtbot.waitUntil(
                lambda: jobs.idle and not any(w.busy for w in workers), timeout=120_000
            )
            self.qtbot.wait(10)

    def fits(self):
        """Whether the page on show needs no scrolling, and is not cut off."""
        page = self.dock.pages[self.dock.page]
        return page.parentWidget().rect().contains(page.rect())

    def turn_to(self, page):
        self.dock.turn_to(page)
        self.settle()
        assert self.dock.pages[page].isVisible()
        return self.dock.pages[page]

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.canvas.widget.setFocus()
        self.qtbot.keyClick(self.canvas.widget, key, modifier)
        self.settle()

    def drag(self, widget, *points, modifier=Qt.KeyboardModifier.NoModifier):
        """Through the window, so that whatever lies on top gets it. One point is a click."""
        window = self.dock.window()
        path = [widget.mapTo(window, QPoint(*map(round, point))) for point in points]
        QTest.mousePress(window.windowHandle(), Qt.MouseButton.LeftButton, modifier, path[0])
        for point in path[1:]:
            QTest.mouseMove(window.windowHandle(), point)
        QTest.mouseRelease(window.windowHandle(), Qt.MouseButton.LeftButton, modifier, path[-1])
        self.settle()

    def middle(self, right=0, down=0):
        return self.canvas.widget.width() // 2 + right, self.canvas.widget.height() // 2 + down

    def picture(self, widget):
        """The widget as it shows in the window, with whatever lies on top of it."""
        self.viewer.screenshot(flash=False)
        window = self.dock.window()
        area = QRect(widget.mapTo(window, QPoint()), widget.size())
        image = window.grab(area).toImage().convertToFormat(QImage.Format.Format_RGBA8888)
        return QImg2array(image)[..., :3].astype(np.int16)

    def unfold(self, widget):
        """Open the files and settings, if the widget lies among them."""
        page = self.page
        is_folded = page.open_panel.parentWidget().isAncestorOf(widget)
        if is_folded and page.fold.isVisible() and not page.fold.isChecked():
            self.click(page.fold)

    def step(self, step, choice=None):
        """Click a step of the strip over the slide, and then one of its choices."""
        self.click(self.canvas.steps.buttons[step])
        if choice:
            self.click(self.canvas.steps.choice_buttons[choice])

    def from_menu(self, text):
        steps = self.canvas.steps
        self.click(steps.more)
        next(action for action in steps.menu.actions() if action.text() == text).trigger()
        steps.menu.close()
        self.settle()

    @property
    def says(self):
        verdict = self.page.result_panel.verdict
        return verdict.name.text(), verdict.probability.text()

    def click(self, button):
        self.unfold(button)
        assert button.isVisible()
        assert button.isEnabled()
        self.qtbot.mouseClick(
            button, Qt.MouseButton.LeftButton, pos=QPoint(8, button.height() // 2)
        )
        self.settle()

    def enter(self, line_edit, text):
        line_edit.selectAll()
        line_edit.insert(str(text))
        self.qtbot.keyClick(line_edit, Qt.Key.Key_Return)
        self.settle()

    def choose(self, combo_box, text):
        combo_box.setCurrentIndex(combo_box.findText(text))
        assert combo_box.currentText() == text
        combo_box.activated.emit(combo_box.currentIndex())
        combo_box.textActivated.emit(text)
        self.settle()

    def run(self, case):
        for name in ("slide", "embeddings", "model"):
            self.enter(getattr(self.page.open_panel, name).text, getattr(case, name))
        self.click(self.page.run_panel.run)
        assert self.dock.error.text() == ""
        return self.workspace.result

    def look_at(self, x, y, zoom):
        """Centre a level-0 point, at this many screen pixels per slide pixel."""
        mpp, camera = self.viewer.layers[0].scale[0], self.viewer.scene.camera
        camera.center, camera.zoom = ((y - 0.5) * mpp, (x - 0.5) * mpp), zoom / mpp

    def pixels(self):
        self.viewer.screenshot(flash=False)  # napari picks the level while drawing
        return self.viewer.screenshot(flash=False)[..., :3].astype(np.int16)

    def hover(self, right=0, down=0):
        """Move the mouse to this offset from the canvas's middle; give the card's text."""
        canvas = self.canvas.widget
        self.qtbot.wait(30)  # napari throttles mouse moves
        self.qtbot.mouseMove(
            self.dock.window().windowHandle(),
            canvas.mapTo(self.dock.window(), canvas.rect().center() + QPoint(right, down)),
        )
        self.qtbot.wait(60)
        card = self.canvas.cards.hover
        return card.text() if card.isVisible() else None


@pytest.fixture(scope="session", autouse=True)
def _glyphs_and_shaders_are_prepared_once():
    """Keep two results that vispy would work out again, slowly, for each new window."""
    render, glyphs = SDFRendererCPU.render_to_texture, {}

    class Writes(list):
        def __setitem__(self, place, pixels):
            self.append((place, pixels))

    def render_once(renderer, data, texture, offset, size):
        if (key := (data.tobytes(), data.shape, size)) not in glyphs:
            render(renderer, data, writes := Writes(), offset, size)
            ((_, glyphs[key]),) = writes
        (left, top), (width, height) = offset, size
        texture[top : top + height, left : left + width, :] = glyphs[key].copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SDFRendererCPU, "render_to_texture", render_once)
        # It strips a shader's comments with a pattern that takes quadratic time.
        patch.setattr(program, "re", SimpleNamespace(**vars(re) | {"sub": cache(re.sub)}))
        yield


@pytest.fixture
def window(make_napari_viewer, npe2pm, qtbot):
    npe2pm.register(PluginManifest.from_distribution("napari-ttis"))
    window = Window(make_napari_viewer(show=True), qtbot)
    yield window
    window.workspace.jobs.close()
    start_warm_up().join()
    vars(window).clear()  # napari checks that nothing keeps the viewer alive
