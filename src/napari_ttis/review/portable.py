"""File names and launchers that survive a move between Linux, Windows and macOS."""

import re
from collections.abc import Iterable
from pathlib import Path

from napari_ttis.review.wheel import WHEEL_NAME, write_wheel

RESULTS_FOLDER = "results"

_BLINDED_FILE, _LINUX_LAUNCHER = "BLINDED.txt", "Review on Linux.sh"
_LONGEST = 80
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_SOFTWARE_FOLDER = "software"
# Without --no-build, older Macs get the newest numba and PyQt, which they would have to compile.
_INSTALL = f"uv tool install --no-build --python 3.12 {_SOFTWARE_FOLDER}/{WHEEL_NAME}"
_MISSING = "napari-ttis is not on this computer yet. Installing it needs the internet, once."

_SHELL = """\
#!/bin/sh
cd "$(dirname "$0")" || exit 1
PATH="$PATH:$HOME/.local/bin"
has() {{ command -v "$1" >/dev/null; }}
if ! has napari-ttis; then
    echo "{missing}"
    echo "Press Enter to install it with uv, or close this window."
    read -r _ || exit 1
    has uv || curl -LsSf https://astral.sh/uv/install.sh | UV_NO_MODIFY_PATH=1 sh
    {install}
fi
napari-ttis review .{flags} && exit
echo "Press Enter to close."
read -r _
exit 1
"""
# pushd, unlike cd, also enters a network share.
_BATCH = """\
@echo off
pushd "%~dp0"
set "PATH=%PATH%;%USERPROFILE%\\.local\\bin"
where /q napari-ttis && goto review
echo {missing}
echo Go on to install it with uv, or close this window.
pause
set "UV_NO_MODIFY_PATH=1"
where /q uv || powershell -ExecutionPolicy Bypass -c "irm https://astral.sh/uv/install.ps1 | iex"
{install}
:review
napari-ttis review .{flags} || pause
"""
_READ_ME = f"""\
Slides to review with napari-ttis. For research, not diagnosis.

1. Copy this whole folder to a place where you can save files. If it came zipped, unzip it.
2. Double-click the Review file for your computer. If macOS refuses, open Terminal, type sh and a
   space, drag the file into the window, and press Enter. The first time, it offers to install
   the viewer, which needs the internet but no administrator. No slide leaves your computer.
3. You are asked to confirm your name. Everything that you then enter is saved at once.
4. When you have finished, close the window and send back the folder named "reviews".

To install the viewer by hand, or to replace an older one, run this in this folder:

    {_INSTALL}
"""
_BLINDED = """
This review is blinded. Each slide takes three answers: alone, after the model's prediction, and
after its explanation. The folder "results" holds the predictions: open it only through the review.
"""


def portable_names(names: Iterable[str]) -> dict[str, str]:
    """A file name for each, in ASCII, which zip tools keep, and distinct in any letter case."""
    chosen: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        base = re.sub(r"[^A-Za-z0-9._-]", "_", name)[:_LONGEST].strip(".") or "_"
        base = candidate = f"_{base}" if _DEVICES.match(base) else base
        count = 1
        while candidate.lower() in taken:
            count += 1
            candidate = f"{base}-{count}"
        chosen[name] = candidate
        taken.add(candidate.lower())
    return chosen


def write_launchers(folder: Path, *, blind: bool) -> None:
    words = {"flags": " --blind" if blind else "", "missing": _MISSING, "install": _INSTALL}
    for name, text, newline in (
        ("Review on Windows.bat", _BATCH.format(**words), "\r\n"),
        ("Review on macOS.command", _SHELL.format(**words), "\n"),
        (_LINUX_LAUNCHER, _SHELL.format(**words), "\n"),
    ):
        (folder / name).write_text(text, newline=newline)
        (folder / name).chmod(0o755)
    (folder / "READ ME.txt").write_text(_READ_ME + (_BLINDED if blind else ""), newline="\r\n")
    (folder / _SOFTWARE_FOLDER).mkdir()
    write_wheel(folder / _SOFTWARE_FOLDER)
    if blind:
        (folder / _BLINDED_FILE).write_text(_BLINDED.lstrip(), newline="\r\n")


def is_blinded_pack(folder: Path) -> bool:
    """Whether this is a pack that was made for a blinded review, or the results in one."""
    folder = folder.resolve()
    for pack in (folder, folder.parent) if folder.name == RESULTS_FOLDER else (folder,):
        launcher = pack / _LINUX_LAUNCHER
        # In older packs, only the launchers tell.
        if (pack / _BLINDED_FILE).exists() or (
            launcher.exists() and b" --blind" in launcher.read_bytes()
        ):
            return True
    return False
