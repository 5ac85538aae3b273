"""Whole commands, from starting the process to its end."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Table, timed

COMMAND = str(Path(sys.executable).with_name("napari-ttis"))
VIEWER = """
import sys, napari
from npe2 import PluginManager
if sys.argv[1] == "without":
    PluginManager.instance().discover()
    PluginManager.instance().disable("napari-ttis")
napari.Viewer().close()
assert "torch" not in sys.modules
"""


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        cold = {"XDG_CACHE_HOME": folder, "NUMBA_CACHE_DIR": folder}
        demo = [COMMAND, "demo", "--screenshot", str(Path(folder, "demo.png"))]
        yield [
            _row("napari-ttis --help", [COMMAND, "--help"], 9),
            _row("napari with the plugin", [sys.executable, "-c", VIEWER, "with"], 5),
            _row("napari with it disabled", [sys.executable, "-c", VIEWER, "without"], 5),
            _row("first demo, with no cache and no compiled kernel", demo, 1, **cold),
            _row("later demos", demo, 3, **cold),
        ]


def _row(name: str, command: list[str], repeats: int, **environment: str) -> dict[str, str]:
    seconds, _ = timed(
        lambda: subprocess.run(
            command, check=True, capture_output=True, env=os.environ | environment
        ),
        repeats,
    )
    return {"Command": name, "Time": f"{seconds:.2f} s"}
