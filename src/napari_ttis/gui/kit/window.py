"""napari's window: room for the canvas between its panels and our dock."""

from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QComboBox, QDockWidget, QMainWindow

_CONTROLS, _LAYER_LIST = "layer controls", "layer list"
_CANVAS = QSize(760, 660)
"""It holds the strip of steps, and a dock of this height needs no scrolling."""
_LEAST_MENU_WIDTH = 100


def grow_for_canvas(window: QMainWindow) -> None:
    """Enlarge the window as far as the canvas needs and the screen allows.

    napari sizes its window for its own panels, and takes a dock's width from the canvas.
    """
    if window.isMaximized() or window.isFullScreen():
        return
    window.layout().activate()
    screen, frame = window.screen().availableGeometry(), window.frameGeometry()
    lacking = _CANVAS - window.centralWidget().size()
    growth = lacking.boundedTo(screen.size() - frame.size()).expandedTo(QSize(0, 0))
    if growth.isNull():
        return
    window.resize(window.size() + growth)
    frame.setSize(frame.size() + growth)
    frame.moveRight(min(frame.right(), screen.right()))
    frame.moveBottom(min(frame.bottom(), screen.bottom()))
    window.move(max(frame.left(), screen.left()), max(frame.top(), screen.top()))


def narrow_layer_controls(window: QMainWindow) -> None:
    """Let the menus among a layer's controls shrink.

    The one that lists a slide's levels is as wide as its longest entry, and widens the panel.
    """
    if (controls := window.findChild(QDockWidget, _CONTROLS)) is not None:
        for menu in controls.findChildren(QComboBox):
            menu.setMinimumWidth(_LEAST_MENU_WIDTH)


def show_layer_panels(window: QMainWindow) -> None:
    """Bring back the layer list and the layers' controls, which our own window hides."""
    controls, layers = (window.findChild(QDockWidget, name) for name in (_CONTROLS, _LAYER_LIST))
    if controls is None or layers is None:
        return
    controls.show()
    layers.show()
    grow_for_canvas(window)
    # The list gets all the height that the controls can spare, so that new layers are in sight.
    window.resizeDocks([controls, layers], [1, window.height()], Qt.Orientation.Vertical)
