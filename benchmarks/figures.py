"""The figure command, from its start to the saved file, on a real and a gigapixel slide."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import napari_ttis as ttis
from benchmarks.bags import synthetic_bag
from benchmarks.measuring import Table
from benchmarks.runs import abmil
from benchmarks.viewer import PATCH, write_slide

_REPEATS = 3
_SAMPLING_SECONDS = 0.005


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, table = Path(scratch), []
        for name, bag in _bags(folder):
            result = ttis.run(bag, abmil(bag.features.shape[1]), device="cpu")
            ttis.save_result(result, saved := folder / "result.ttis")
            for suffix in ("png", "pdf"):
                out = folder / f"overview.{suffix}"
                seconds, peaks = zip(*(_command(saved, out) for _ in range(_REPEATS)), strict=True)
                table.append(
                    {
                        "Overview, 180 mm at 300 dpi": f"{name}, {len(bag):,} patches",
                        "Format": suffix.upper(),
                        "Whole command": f"{statistics.median(seconds):.1f} s",
                        "Peak memory of the process": f"{max(peaks) / 1e9:.2f} GB",
                    }
                )
        yield table
    if not os.environ.get("TTIS_TEST_DATA"):
        yield [{"pancreas.tiff": "not measured: TTIS_TEST_DATA does not name the real test data"}]


def _bags(folder: Path) -> Iterator[tuple[str, ttis.Bag]]:
    if data := os.environ.get("TTIS_TEST_DATA"):
        slide = Path(data, "slides/pancreas.tiff")
        yield slide.name, ttis.read_bag(Path(data, "embeddings/pancreas.h5"), slide=slide)
    info = ttis.open_slide(write_slide(folder / "slide.tiff")).info
    bag = synthetic_bag(200_000, width=16)  # a figure never sees the features
    name = f"synthetic slide of {info.size[0]:,} × {info.size[1]:,} px"
    yield name, ttis.Bag(bag.features, bag.coords // 256 * PATCH, PATCH, slide=info)


def _command(result: Path, out: Path) -> tuple[float, int]:
    """Seconds, and the peak of resident bytes."""
    words = [Path(sys.executable).with_name("napari-ttis"), "figure", result, "--out", out]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(_SAMPLING_SECONDS)
        if process.returncode:
            raise RuntimeError(process.stderr.read().decode())
    return time.perf_counter() - start, peak
