"""Whole commands, from starting the process to its end."""

import os
import subprocess
import sys
import tempfile
import time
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
DEMO = """
import sys, time
from pathlib import Path
from napari_ttis.gui.launch import launch
def start(dock):
    def note():
        if dock.workspace.inputs.slide and not noted:
            noted.append(dock.window().grab())
            print(time.time())
    noted = []
    dock.workspace.changed.connect(note, priority=-9)
    dock.open_demo()
launch(start, Path(sys.argv[1]))
"""


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        cold = {"XDG_CACHE_HOME": folder, "NUMBA_CACHE_DIR": folder}
        yield [
            _row("napari-ttis --help", [COMMAND, "--help"], 9),
            _row("napari with the plugin", [sys.executable, "-c", VIEWER, "with"], 5),
            _row("napari with it disabled", [sys.executable, "-c", VIEWER, "without"], 5),
        ]
        names = ("First, with no cache and no compiled kernel", "Second", "Third")
        yield [_demo(name, Path(folder, "demo.png"), cold) for name in names]


def _demo(name: str, screenshot: Path, environment: dict[str, str]) -> dict[str, str]:
    start, command = time.time(), [sys.executable, "-c", DEMO, str(screenshot)]
    tissue = float(subprocess.check_output(command, env=os.environ | environment))
    times = (f"{end - start:.1f} s" for end in (tissue, time.time()))
    return dict(zip(("Demo", "To the tissue", "To the end"), (name, *times), strict=True))


def _row(name: str, command: list[str], repeats: int) -> dict[str, str]:
    seconds, _ = timed(
        lambda: subprocess.run(command, check=True, capture_output=True),
        repeats,
    )
    return {"Command": name, "Time": f"{seconds:.2f} s"}
