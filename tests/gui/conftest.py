import numpy as np
import pytest
from npe2 import PluginManifest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QDockWidget

from napari_ttis.gui.dock import dock_in
from napari_ttis.workspace.warm_up import start_warm_up


class Window:
    """A real viewer with the dock open, and a user's ways of working it."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.dock = dock_in(viewer)
        self.workspace = self.dock.workspace
        viewer.canvas.background_color_override = "white"
        for panel in self.dock.window().findChildren(QDockWidget):
            panel.setVisible(panel is self.dock.parentWidget())
        self.dock.window().resize(1366, 730)
        qtbot.wait(50)

    @property
    def layers(self):
        return [layer.name for layer in self.viewer.layers]

    def settle(self):
        self.qtbot.waitUntil(lambda: not self.workspace.jobs.busy, timeout=120_000)
        self.qtbot.wait(20)

    def click(self, button):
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
            self.enter(getattr(self.dock.open_panel, name).text, getattr(case, name))
        self.click(self.dock.run_panel.run)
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
        canvas = self.dock.link.canvas
        self.qtbot.wait(30)  # napari throttles mouse moves
        self.qtbot.mouseMove(
            self.dock.window().windowHandle(),
            canvas.mapTo(self.dock.window(), canvas.rect().center() + QPoint(right, down)),
        )
        self.qtbot.wait(60)
        card = self.dock.link.cards.hover
        return card.text() if card.isVisible() else None


@pytest.fixture
def window(make_napari_viewer, npe2pm, qtbot):
    npe2pm.register(PluginManifest.from_distribution("napari-ttis"))
    window = Window(make_napari_viewer(show=True), qtbot)
    yield window
    window.workspace.jobs.close()
    start_warm_up().join()
    vars(window).clear()  # napari checks that nothing keeps the viewer alive
