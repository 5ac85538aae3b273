"""The viewer on a gigapixel slide, in a real window."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import imagecodecs
import napari
import numpy as np
import psutil
import tifffile
from qtpy.QtCore import QEventLoop
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget
from scipy.ndimage import gaussian_filter

import napari_ttis as ttis
from benchmarks.bags import synthetic_bag
from benchmarks.measuring import Table, in_new_process, timed
from benchmarks.runs import abmil
from napari_ttis.gui.dock.dock import dock_in
from napari_ttis.io.checkpoints import save_model
from napari_ttis.workspace.display import Step
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.warm_up import start_warm_up

WIDTH, HEIGHT, MPP = 100_000, 80_000, 0.25
PATCH = 128
ZOOMS = (0.009, 0.04, 0.3, 1.0)


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        slide = write_slide(Path(folder, "slide.tiff"))
        table = []
        for plugin in ("napari-ttis", "napari-tiff"):
            runs = np.array([in_new_process(_open_slide, slide, plugin) for _ in range(3)])
            first, after_first, jumps, after_jumps = np.median(runs, axis=0)
            table.append(
                {
                    "Reader": plugin,
                    "First frame": f"{first:.2f} s",
                    "Memory added by then": f"{after_first / 1e6:.0f} MB",
                    "Jump, mean": f"{1000 * jumps:.0f} ms",
                    "Memory added after the jumps": f"{after_jumps / 1e6:.0f} MB",
                }
            )
        yield table
        yield in_new_process(_show_large_result, slide)
        yield in_new_process(_drag_slider, slide)


class Window:
    def __init__(self) -> None:
        self.viewer = napari.Viewer()
        self.dock = dock_in(self.viewer)
        self.workspace = self.dock.workspace
        self.dock.window().resize(1920, 1080)
        start_warm_up().join()
        # Both readers then start with compiled shaders, and draw a scale bar.
        self.viewer.add_image(np.zeros((8, 8, 3), np.uint8))
        self.viewer.canvas.overlays.scale_bar.visible = True
        self.draw()
        self.viewer.layers.clear()
        self.draw()

    def wait(self) -> None:
        while self.workspace.jobs.busy:
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def settle(self) -> None:
        """Let the work end that a run leaves for later."""
        while not self.workspace.jobs.idle:
            QTest.qWait(20)

    def draw(self) -> None:
        self.wait()
        self.paint()

    def paint(self) -> None:
        """Qt merges repaints, so force them. napari picks its level during the first."""
        canvas = self.dock.window().centralWidget().findChild(QOpenGLWidget)
        canvas.grabFramebuffer()
        canvas.grabFramebuffer()

    def look(self, x: float, y: float, zoom: float) -> float:
        def move() -> None:
            camera = self.viewer.scene.camera
            camera.center, camera.zoom = (y * MPP, x * MPP), zoom / MPP
            self.draw()

        return timed(move)[0]


def _open_slide(slide: Path, plugin: str) -> list[float]:
    window, process = Window(), psutil.Process()
    before = process.memory_info().rss
    first, _ = timed(lambda: (window.viewer.open(slide, plugin=plugin), window.draw()))
    after_first = process.memory_info().rss - before
    assert np.allclose(window.viewer.layers[0].scale, MPP)
    spots = np.random.default_rng(0).uniform(20_000, 60_000, (5, 2))
    jumps = [window.look(*spot, zoom) for zoom in ZOOMS for spot in spots]
    after_jumps = process.memory_info().rss - before
    window.viewer.close()
    return [first, after_first, statistics.mean(jumps), after_jumps]


def _show_large_result(slide: Path) -> Table:
    bag = synthetic_bag(200_000, width=16)  # the viewer never sees the features
    bag = ttis.Bag(
        bag.features, bag.coords // 256 * PATCH, PATCH, slide=ttis.open_slide(slide).info
    )
    ttis.save_result(ttis.run(bag, abmil(width=16)), saved := slide.with_suffix(".ttis"))
    window = Window()
    start = time.perf_counter()
    window.workspace.files.open_paths(saved)
    while window.workspace.result is None:
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    window.paint()
    assert [layer.visible for layer in window.viewer.layers] == [True, True]
    moments = {"saved result and its slide, to first frame": time.perf_counter() - start}
    window.draw()
    moments["the same, until the alignment check ends"] = time.perf_counter() - start
    table = [
        {"200,000 patches": name, "Slide alone": "–", "With the overlay": f"{seconds:.2f} s"}
        for name, seconds in moments.items()
    ]
    middle = bag.coords[np.abs(bag.coords - bag.coords.mean(axis=0)).sum(axis=1).argmin()]

    def compare(name: str, moves: Callable[[], list[float]]) -> None:
        moves()  # both sides then find the same tiles decoded
        means = []
        for hidden in (True, False):
            window.workspace.show(hidden=hidden)
            window.draw()
            means.append(1000 * statistics.mean(moves()))
        table.append(
            {
                "200,000 patches": name,
                "Slide alone": f"{means[0]:.0f} ms",
                "With the overlay": f"{means[1]:.0f} ms ({means[1] - means[0]:+.0f})",
            }
        )

    for zoom in ZOOMS:
        steps = [middle + 20 * step / zoom for step in range(21)]
        compare(
            f"pan at zoom {zoom}", lambda z=zoom, s=steps: [window.look(*at, z) for at in s][1:]
        )
    compare("zoom step", lambda: [window.look(*middle, z) for z in np.geomspace(ZOOMS[0], 1, 25)])
    window.viewer.close()
    return table


def _after_a_run(slide: Path) -> Window:
    bag, embeddings, model = (
        synthetic_bag(50_000),
        slide.with_suffix(".h5"),
        slide.with_suffix(".safetensors"),
    )
    with h5py.File(embeddings, "w") as file:
        file["features"], file["coords"] = bag.features, bag.coords
    save_model(abmil(), model)
    window = Window()
    window.workspace.set_device("cpu")
    window.workspace.files.open(Request(slide=slide, embeddings=embeddings, model=model, run=True))
    window.settle()
    window.draw()
    return window


def _drag_slider(slide: Path) -> Table:
    window, frames = _after_a_run(slide), []
    window.workspace.show(window.workspace.display.with_step(Step.EVIDENCE))
    for percent in range(11, 95, 5):
        start = time.perf_counter()
        window.dock.pages["Answer"].ratio.slider.setValue(percent)
        window.draw()
        frames.append(time.perf_counter() - start)
        assert window.workspace.result.settings.ratio == percent / 100
    window.viewer.close()
    median, slowest = 1000 * statistics.median(frames), 1000 * max(frames)
    return [{"Ratio slider at 50,000 patches": f"{median:.0f} ms (slowest {slowest:.0f})"}]


def write_slide(path: Path) -> Path:
    """A synthetic JPEG pyramid with levels 1, 4, 16 and 64, from a few tiles encoded once."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(12, 256, 256, 1)), (0, 2, 2, 0))
    stain = np.clip([215, 150, 195] + 250 * noise * [1, 1.4, 0.8], 0, 255).astype(np.uint8)
    tiles: Any = [imagecodecs.jpeg8_encode(tile, level=75) for tile in stain]
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in (1, 4, 16, 64):
            height, width = HEIGHT // downsample, WIDTH // downsample
            tiff.write(
                itertools.islice(itertools.cycle(tiles), -(-height // 256) * -(-width // 256)),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(256, 256),
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=int(downsample > 1),
                resolution=(1e4 / MPP / downsample,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
    return path
