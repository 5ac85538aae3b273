"""Opening a viewer from the command line, or from Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QSize, QTimer
from qtpy.QtWidgets import QDockWidget, QWidget

from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.core.records.result import Result
from napari_ttis.gui.dock.dock import Dock, dock_in
from napari_ttis.gui.review.dock import ReviewDock, review_dock_in
from napari_ttis.io.files import written_atomically
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.jobs import Jobs

_WINDOW, _FRAME = QSize(1500, 900), QSize(16, 48)
_SETTLE_MS, _TURN_MS = 300, 20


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


def show_in(viewer: Any, request: Request) -> Any:
    """Open the request in a viewer, or in a new one, and wait for its outcome."""
    if is_new := viewer is None:
        viewer = napari.Viewer(title="napari-ttis", show=False)
        _show_alone(viewer, dock_in(viewer))
    workspace = dock_of(viewer).workspace
    try:
        if request.changes_the_pair:  # what an earlier call opened is not meant
            workspace.files.close_all()
        _wait_for(workspace.jobs, lambda: workspace.files.open(request))
        if request.result is not None and workspace.result is None:
            raise InputError("The result was not run on that slide, bag and model. Give its own.")
    except InputError:
        if is_new:
            viewer.close()
        raise
    return viewer


def dock_of(viewer: Any) -> Dock:
    if not isinstance(getattr(viewer, "__wrapped__", viewer), napari.Viewer):
        raise InputError(f"The viewer is of type {type(viewer).__name__}. Give a napari.Viewer.")
    return dock_in(viewer)


def finished_result(viewer: Any) -> Result | None:
    workspace = dock_of(viewer).workspace
    _wait_for(workspace.jobs, workspace.complete)
    return workspace.result


def _wait_for(jobs: Jobs, start: Callable[[], object]) -> None:
    """Keep the window alive until the work is done, and raise what the dock would show."""
    with _raising_failures(jobs):
        try:
            start()
            # A short turn at a time, so that Ctrl-C and a closed window are noticed.
            while jobs.busy:
                QTimer.singleShot(_TURN_MS, (loop := QEventLoop()).quit)
                loop.exec()
        except KeyboardInterrupt:
            jobs.cancel()
            raise


@contextmanager
def _raising_failures(jobs: Jobs) -> Iterator[None]:
    """Raise the first failure at the end. A question that was asked again counts as last asked."""
    errors: list[InputError] = []

    def keep(message: str) -> None:
        error = jobs.fault if jobs.fault and str(jobs.fault) == message else InputError(message)
        if errors and isinstance(errors[0], QuestionError):
            errors.clear()
        errors.append(error)

    jobs.failed.connect(keep)
    try:
        yield
    finally:
        jobs.failed.disconnect(keep)
    if errors:
        raise errors[0]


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
    framed = _WINDOW + _FRAME
    if screen.size().boundedTo(framed) != framed:  # or its title bar would be off the screen
        window.showMaximized()


def _run(viewer: Any, jobs: Jobs, is_busy: Callable[[], bool], screenshot: Path | None) -> None:
    if screenshot is None:
        napari.run()
        return

    loop, settle = QEventLoop(), QTimer(interval=_SETTLE_MS)
    was_busy = True

    def quit_once_settled() -> None:
        nonlocal was_busy
        # Qt takes several turns to lay out what the last job showed.
        if not was_busy and not is_busy():
            loop.quit()
        was_busy = is_busy()

    settle.timeout.connect(quit_once_settled)
    jobs.idle_changed.connect(lambda: settle.start())
    settle.start()
    try:
        with _raising_failures(jobs):
            loop.exec()
            settle.stop()
        viewer.screenshot(flash=False)  # this draw makes napari load the level that is due
        pixels = viewer.screenshot(canvas_only=False, flash=False)
        with written_atomically(screenshot) as scratch:
            Image.fromarray(pixels).convert("RGB").save(scratch, "PNG")
    finally:
        viewer.close()
