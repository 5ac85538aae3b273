"""A review of 100 gigapixel slides, in a real window."""

import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import napari_ttis as ttis
from benchmarks.bags import synthetic_bag
from benchmarks.measuring import Table, in_new_process, timed
from benchmarks.runs import abmil
from benchmarks.start_up import COMMAND
from benchmarks.viewer import write_slide
from napari_ttis.gui.review.dock import review_dock_in

SLIDES, PATCHES = 100, 50_000
COHORT, _DIFFERENT = 5000, 50
_PHASES = (("prefetched", range(1, 81)), ("key pressed again at once", range(81, SLIDES)))


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        slide = ttis.open_slide(write_slide(Path(folder, "slide.tiff")))
        bag = synthetic_bag(PATCHES, width=16)  # a review never sees the features
        result = ttis.run(
            ttis.Bag(bag.features, bag.coords, 256, slide=slide.info), abmil(width=16)
        )
        for number in range(SLIDES):
            ttis.save_result(replace(result, slide_id=f"{number:03}"), f"{folder}/{number:03}.ttis")
        yield from in_new_process(_review, Path(folder))


def measure_overview() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        model, random = abmil(), np.random.default_rng(0)
        for number in range(_DIFFERENT):
            bag = synthetic_bag(200)
            bag = ttis.Bag(bag.features + random.normal(size=1024), bag.coords, 256)
            ttis.save_result(ttis.run(bag, model), f"{folder}/{number:04}.ttis")
        table = []
        for count in (COHORT // 10, COHORT):
            for number in range(_DIFFERENT, count):
                shutil.copy(f"{folder}/{number % _DIFFERENT:04}.ttis", f"{folder}/{number:04}.ttis")
            first, overview = (in_new_process(_open, Path(folder), o) for o in (False, True))
            command = [COMMAND, "summary", folder, "--out", f"{folder}/reviews/summary.xlsx"]
            summary = timed(partial(subprocess.run, command, check=True, capture_output=True))[0]
            times = (f"{seconds:.2f} s" for seconds in (first, overview, summary))
            headings = ("Results", "To the first slide", "With the overview", "summary")
            table.append(dict(zip(headings, (f"{count:,}", *times), strict=True)))
        yield table


def _open(folder: Path, overview: bool) -> float:
    viewer = napari.Viewer()
    dock = review_dock_in(viewer)

    def show() -> None:
        dock.open(folder, "Benchmark", overview=overview)
        while dock.is_busy:
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        dock.window().grab()

    seconds = timed(show)[0]
    assert dock.page.review.slide_review is not None
    assert (dock.page.overview is not None) == overview
    dock.page.answer.diagnose(None)  # for the summary
    viewer.close()
    return seconds


def _review(folder: Path) -> list[Table]:
    viewer = napari.Viewer()
    dock, process = review_dock_in(viewer), psutil.Process()
    dock.window().resize(1920, 1080)

    def draw() -> None:
        """Qt merges repaints, so force them. napari picks its level during the first."""
        while dock.is_busy:
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        QApplication.processEvents()
        for _ in range(2):
            dock.page.canvas.widget.grabFramebuffer()

    def press(key: Qt.Key) -> float:
        return timed(lambda: (QTest.keyClick(dock.page.canvas.widget, key), draw()))[0]

    seconds = {"open the worklist": [timed(lambda: (dock.open(folder, "Reviewer A"), draw()))[0]]}
    review, memory = dock.page.review, {}
    for phase, numbers in _PHASES:
        for number in numbers:
            if phase == "prefetched":
                seconds.setdefault("diagnosis saved and shown", []).append(press(Qt.Key.Key_1))
                seconds.setdefault("next hotspot, at 20×", []).append(press(Qt.Key.Key_Space))
                while not review.is_idle:
                    QTest.qWait(20)
            seconds.setdefault(f"next slide, {phase}", []).append(press(Qt.Key.Key_Right))
            assert review.slide_review.true_name == f"{number:03}"
            assert [layer.visible for layer in viewer.layers] == [True, True]
            if number + 1 in (5, 25, 50, 75, SLIDES):
                memory[f"Slide {number + 1}"] = f"{process.memory_info().rss / 1e6:,.0f} MB"
    assert review.progress() == (80, SLIDES)
    viewer.close()
    times = [
        {
            f"{SLIDES} slides of {PATCHES:,} patches": name,
            "Median": f"{statistics.median(values):.2f} s",
            "Slowest": f"{max(values):.2f} s",
        }
        for name, values in seconds.items()
    ]
    return [times, [{"Resident memory at": "whole process", **memory}]]
