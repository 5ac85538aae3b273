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
from qtpy.QtCore import QEventLoop, QSignalBlocker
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
        yield in_new_process(_inspect, slide)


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


def _inspect(slide: Path) -> Table:
    window = _after_a_run(slide)
    dock, workspace, inspection = window.dock, window.workspace, window.dock.inspection
    background = workspace.jobs, dock.findings.jobs, dock.pictures
    table, curves = [], []
    dock.findings.changed.connect(
        lambda: dock.findings.deletion_curve() and curves.append(time.perf_counter())
    )
    for name, action in {
        "Open the gallery": lambda: dock.turn_to("Patches"),
        "Inspect a patch": lambda: inspection.look_at(25_000),
        "Next hotspot": lambda: inspection.step_hotspots(1),
        "Find similar": inspection.find_similar,
        "Evidence overlay": lambda: workspace.show_map("evidence:Class 1"),
        "Cluster table and embedding map": lambda: dock.turn_to("Clusters"),
        "Isolate a cluster": lambda: inspection.pick_clusters("clusters", [3]),
        "Exclude it": inspection.exclude,
        "Undo": workspace.undo_exclusion,
        "Trust check": dock.findings.check,
    }.items():
        ticks = [time.perf_counter()]
        action()
        for _ in range(3):  # painting starts more work
            QApplication.processEvents()
            ticks.append(time.perf_counter())
            while any(worker.busy for worker in background):
                QTest.qWait(2)
                ticks.append(time.perf_counter())
        table.append(
            {
                "Inspection, 50,000 patches": name,
                "Until done": f"{ticks[-1] - ticks[0]:.2f} s",
                "Longest freeze of the window": f"{np.diff(ticks).max():.2f} s",
            }
        )
    first = ("Trust check, first curve", f"{curves[0] - ticks[0]:.2f} s", "–")
    window.viewer.close()
    return [*table, dict(zip(table[0], first, strict=True))]


def _drag_slider(slide: Path) -> Table:
    window = _after_a_run(slide)
    shown: list[float] = []
    # A priority below the dock's, which sets the numbers, and above the canvas's.
    window.workspace.changed.connect(lambda: shown.append(time.perf_counter()), priority=-1)
    table = []
    for step, (name, still) in itertools.product(
        (Step.EVIDENCE, Step.SELECTION), (("one step", True), ("in a drag", False))
    ):
        window.workspace.show(window.workspace.display.with_step(step))
        predictions, frames = [], []
        for percent in range(11, 95, 5):
            shown.clear()
            if still:
                QTest.qWait(250)
            start = time.perf_counter()
            window.dock.pages["Answer"].ratio.slider.setValue(percent)
            window.draw()
            frames.append(time.perf_counter() - start)
            predictions.append(shown[-1] - start)
            assert window.workspace.result.settings.ratio == percent / 100
        table.append(
            {
                "50,000 patches": f"Ratio slider over the {step.lower()}, {name}",
                "New prediction in the dock": _median_and_slowest(predictions),
                "Overlay redrawn": _median_and_slowest(frames),
            }
        )
    slider, frames = window.dock.pages["Answer"].ratio.slider, []
    with QSignalBlocker(slider):
        for percent in range(11, 95, 5):
            slider.setValue(percent)
            frames.append(timed(lambda: (QApplication.processEvents(), window.paint()))[0])
    floor = ("The handle alone, connected to nothing", "–", _median_and_slowest(frames))
    table.append(dict(zip(table[0], floor, strict=True)))
    workspace, predictions, frames = window.workspace, [], []
    workspace.show(workspace.display.with_step(Step.EVIDENCE))
    workspace.set_ratio(0.3)
    for cluster in range(7):
        window.settle()
        start = time.perf_counter()
        workspace.exclude(np.flatnonzero(workspace.result.clusters == cluster))
        window.draw()
        frames.append(time.perf_counter() - start)
        predictions.append(shown[-1] - start)
    times = map(_median_and_slowest, (predictions, frames))
    table.append(dict(zip(table[0], ("What-if without a spatial cluster", *times), strict=True)))
    window.viewer.close()
    return table


def _median_and_slowest(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.0f} ms (slowest {1000 * max(seconds):.0f})"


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
