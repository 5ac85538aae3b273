"""Run a line of the manual in this process, and check that it did its work."""

import re
import shlex
import shutil
from pathlib import Path

from tests.cohort.labelled import command

# These install, reach another machine, or measure for hours. Every other line is run.
NOT_RUN = (
    r"make (demo|test|benchmark)\b",
    r"pip install ",
    r"ssh ",
    r"tigervncserver ",
    r"export DISPLAY=",
    r"CUDA_VISIBLE_DEVICES=\d dask worker ",
    r"uv tool install ",
    r"python -m venv ",
    r"\. \.venv/bin/activate",
    r"(OMP_NUM_THREADS=1 )?python -m benchmarks\.",
)
WITH_WINDOW = ("demo", "view", "review")
OUTPUT_FLAGS = ("--out", "--figure", "--screenshot")


def is_run(line):
    return not any(re.match(pattern, line) for pattern in NOT_RUN)


def run_line(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program in ("napari-ttis", "cp"), f"Run this line, or list it in NOT_RUN: {line}"
    if program == "cp":
        source, target = arguments
        shutil.copy(source, target)
        return

    printed_to = None
    if arguments[-2:-1] == [">"]:
        *arguments, _, printed_to = arguments
    if arguments[0] in WITH_WINDOW and "--out" not in arguments:
        arguments += ["--screenshot", "window.png"]  # or it would wait to be closed
    outputs = [Path(arguments[at + 1]) for at, flag in enumerate(arguments) if flag in OUTPUT_FLAGS]
    before = {output: written_times(output) for output in outputs}

    done = command(*arguments)
    assert done.status == 0, f"{line}\n{done.out}{done.err}"
    for output in outputs:
        assert written_times(output) - before[output], f"{line}\nIt did not write {output}."
    if printed_to:
        assert done.out.strip(), f"{line}\nIt printed nothing."
        Path(printed_to).write_text(done.out, encoding="utf-8")


def written_times(output):
    """Tell when each file with content was written, so that an earlier line's does not count."""
    files = filter(Path.is_file, [output, *output.rglob("*")])
    return {(file, file.stat().st_mtime_ns) for file in files if file.stat().st_size}
