"""Tissue types of a large synthetic cohort, beside the time that it takes to read it."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py

import napari_ttis as ttis
from benchmarks.bags import synthetic_bag
from benchmarks.measuring import Table, host_peak_bytes, in_new_process, timed
from benchmarks.runs import abmil

PATCHES, COHORTS = 20_000, (200, 1000)
_DIFFERENT = 10
"""The slides repeat, so that they fit a small disk. They are then read from memory."""


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        ttis.save_model(abmil(), model := top / "model.safetensors")
        for number in range(_DIFFERENT):
            bag = synthetic_bag(PATCHES, seed=number)
            with h5py.File(file := top / f"{number}.h5", "w") as h5:
                h5["features"], h5["coords"] = bag.features, bag.coords
            ttis.save_result(ttis.run(file, model), top / f"{number}.ttis")
        yield [in_new_process(_cohort, top, slides) for slides in COHORTS]


def _cohort(top: Path, slides: int) -> dict[str, str]:
    (folder := top / str(slides)).mkdir()
    for number in range(slides):
        shutil.copy(top / f"{number % _DIFFERENT}.ttis", folder / f"{number}.ttis")

    def read() -> None:
        for file in folder.glob("*.ttis"):
            ttis.read_bag(ttis.load_result(file).embeddings.path)

    reading, _ = timed(read)
    find = ttis.tissue_types  # which loads torch
    seconds, peak = timed(lambda: host_peak_bytes(lambda: find(folder, device="cpu")))
    return {
        f"Slides of {PATCHES:,} patches": f"{slides:,}",
        "Reading results and embeddings": f"{reading:.0f} s",
        "Types": f"{seconds:.0f} s",
        "Peak memory added": f"{peak / 1e9:.2f} GB",
    }
