"""Opening a viewer from the command line."""

from collections.abc import Callable
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QSize, QTimer
from qtpy.QtWidgets import QDockWidget

from napari_ttis.core.errors import InputError
from napari_ttis.gui.dock import Dock, dock_in
from napari_ttis.io.files import written_atomically

_WINDOW = QSize(1500, 900)
_SETTLE_MS = 300


def launch(start: Callable[[Dock], None], screenshot: Path | None) -> None:
    """Show a viewer and call `start`. With `screenshot`, save the window once all is drawn."""
    viewer = napari.Viewer(title="napari-ttis", show=False)
    dock = dock_in(viewer)
    viewer.show()
    window, jobs = dock.window(), dock.workspace.jobs
    # The tissue is the picture. The Window menu brings napari's own panels back.
    for panel in window.findChildren(QDockWidget):
        panel.setVisible(panel is dock.parentWidget())
    viewer.canvas.background_color_override = "white"  # as the glass around the tissue is
    window.resize(window.screen().availableSize().boundedTo(_WINDOW))
    start(dock)
    if screenshot is None:
        napari.run()
        return

    errors: list[str] = []
    jobs.failed.connect(lambda message: errors.append(message))
    loop, settle = QEventLoop(), QTimer(interval=_SETTLE_MS)
    settle.timeout.connect(lambda: jobs.busy or loop.quit())
    jobs.busy_changed.connect(lambda: settle.start())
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
