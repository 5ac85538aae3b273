"""Opening a viewer from the command line."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QSize, QTimer
from qtpy.QtWidgets import QDockWidget, QWidget

from napari_ttis.core.errors import InputError
from napari_ttis.gui.dock.dock import Dock, dock_in
from napari_ttis.gui.review.dock import ReviewDock, review_dock_in
from napari_ttis.io.files import written_atomically
from napari_ttis.workspace.jobs import Jobs

_WINDOW = QSize(1500, 900)
_SETTLE_MS = 300


def launch(start: Callable[[Dock], None], screenshot: Path | None) -> None:
    """Show a viewer and call `start`. With `screenshot`, save the window once all is drawn."""
    viewer = napari.Viewer(title="napari-ttis", show=False)
    _show_alone(viewer, dock := dock_in(viewer))
    start(dock)
    jobs = dock.workspace.jobs
    _run(viewer, jobs, lambda: not jobs.idle, screenshot)


def launch_review(start: Callable[[ReviewDock], None], screenshot: Path | None) -> None:
    """Show a viewer with the Review dock, and go on as `launch` does."""
    viewer = napari.Viewer(title="napari-ttis", show=False)
    _show_alone(viewer, dock := review_dock_in(viewer))
    start(dock)
    _run(viewer, dock.jobs, lambda: dock.is_busy, screenshot)


def _show_alone(viewer: Any, dock: QWidget) -> None:
    viewer.show()
    window = dock.window()
    # The tissue is the picture. The Window menu brings napari's own panels back.
    for panel in window.findChildren(QDockWidget):
        panel.setVisible(panel is dock.parentWidget())
    viewer.canvas.background_color_override = "white"  # as the glass around the tissue is
    screen = window.screen().availableGeometry()
    window.resize(screen.size().boundedTo(_WINDOW))
    window.move(screen.center() - window.rect().center())
    if screen.size().boundedTo(_WINDOW) != _WINDOW:  # its frame would push it off the screen
        window.showMaximized()


def _run(viewer: Any, jobs: Jobs, is_busy: Callable[[], bool], screenshot: Path | None) -> None:
    if screenshot is None:
        napari.run()
        return

    errors: list[str] = []
    jobs.failed.connect(lambda message: errors.append(message))
    loop, settle = QEventLoop(), QTimer(interval=_SETTLE_MS)
    settle.timeout.connect(lambda: is_busy() or loop.quit())
    jobs.idle_changed.connect(lambda: settle.start())
    settle.start()
    loop.exec()
    settle.stop()
    try:
        if errors:
            raise InputError(errors[0])
        viewer.screenshot(flash=False)  # this draw makes napari load the level that is due
        pixels = viewer.screenshot(canvas_only=False, flash=False)
        with written_atomically(screenshot) as scratch:
            Image.fromarray(pixels).convert("RGB").save(scratch, "PNG")
    finally:
        viewer.close()
