import os
import re
import shutil
import subprocess
import sys
from functools import partial
from importlib import metadata
from pathlib import PureWindowsPath

import numpy as np
import openpyxl
import pytest
from PIL import Image

import napari_ttis as ttis
from napari_ttis.palettes import class_colours
from napari_ttis.review.log import Log
from napari_ttis.review.worklist import open_worklist, result_of
from tests.review.cases import SLIDES, copy_of_worklist, enter, make_result, write_worklist


@pytest.fixture
def folder(tmp_path_factory, tmp_path):
    return copy_of_worklist(tmp_path_factory, tmp_path / "server")


def slides_of(worklist):
    return [worklist.slide_of(item, result_of(item), None)[1] for item in worklist.items]


@pytest.mark.slow
def test_a_review_shows_the_result_and_never_imports_torch(folder, tmp_path):
    moved = (folder.parent / "scans").rename(tmp_path / "moved")
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from napari_ttis.cli import main; main()"
    )
    flags = ["--reviewer", "Reviewer A", "--slides", moved, "--screenshot", tmp_path / "w.png"]
    command = [sys.executable, "-c", code, "review", folder, *flags]
    modules = subprocess.check_output(command, text=True, timeout=300).split()
    assert ("napari" in modules, "torch" in modules) == (True, False)
    pixels = np.asarray(Image.open(tmp_path / "w.png"))
    contours = np.array(class_colours(["Normal", "Tumour"])) // 2  # around the strongest patches
    assert (pixels[120:-250, :700, None] == contours).all(axis=3).sum() > 300
    assert Log(folder / "reviews", "Reviewer A").entries()[-1].slide_id == "normal_001"


def test_from_server_to_laptop_and_back(command, folder, tmp_path):
    assert command("pack", folder, "--out", tmp_path / "pack")[0] == 0
    laptop = (tmp_path / "pack").rename(tmp_path / "my laptop é")
    (folder.parent / "scans").rename(tmp_path / "out of reach")
    packed = open_worklist(laptop)
    assert [(i.slide_id, i.label, i.digest) for i in packed.items] == [
        (i.slide_id, i.label, i.digest) for i in open_worklist(folder).items
    ]
    assert {slide.path.parent for slide in slides_of(packed)} == {laptop / "slides"}
    assert result_of(packed.items[0]).slide.source.path == laptop / "slides" / "normal_001.tiff"

    status, said = command("summary", folder, "--out", tmp_path / "s.xlsx")
    assert (status, "Nobody has reviewed" in said) == (1, True)
    enter(packed, "Reviewer A", "normal_001", "diagnosis", value="Normal")
    enter(packed, "Reviewer A", "tumor_001", "diagnosis", value="Tumour")
    back = ("--reviews", laptop / "reviews")
    status, said = command("summary", folder, "--out", tmp_path / "s.xlsx", *back)
    assert status == 0
    assert "Reviewer A and TTIS, final answers: 2 of 2 agree, κ 1.00" in said
    answers = list(openpyxl.load_workbook(tmp_path / "s.xlsx")["Answers"].values)
    assert [row[-2] for row in answers] == ["Result", "current", "current"]
    assert "is an input" in command("summary", folder, "--out", folder / "worklist.csv", *back)[1]
    assert "should end in" in command("summary", folder, "--out", tmp_path / "s.doc", *back)[1]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can hold these names")
def test_names_that_windows_forbids_are_kept_as_ids_only(command, tmp_path):
    names = ["a:1?", "A:1*", "con", "=é."]
    folder = write_worklist(tmp_path / "server", dict.fromkeys(names, SLIDES["007"]))
    assert command("pack", folder, "--out", tmp_path / "pack")[0] == 0
    paths = [path.relative_to(tmp_path) for path in (tmp_path / "pack").rglob("*")]
    assert len({PureWindowsPath(path) for path in paths}) == len(paths)
    assert all(str(path).isascii() and not set(str(path)) & set('<>:"|?*') for path in paths)
    assert not any(path.stem.lower() == "con" for path in paths)
    shutil.rmtree(folder.parent)
    packed = open_worklist(tmp_path / "pack")
    assert [item.slide_id for item in packed.items] == names
    assert [slide.size[0] for slide in slides_of(packed)] == [2100, 2108, 2116, 2124]


def test_packing_reports_what_is_missing_and_never_replaces_a_folder(command, folder, tmp_path):
    (folder.parent / "scans" / "007.tiff").unlink()
    arguments = ("pack", folder, "--out", tmp_path / "pack", "--only", "low-confidence")
    status, said = command(*arguments)
    assert (status, "007 is left out" in said) == (1, True)
    assert [item.slide_id for item in open_worklist(tmp_path / "pack").items] == ["normal_002"]
    assert "exists already" in command(*arguments)[1]


def test_packing_onto_a_small_disk_leaves_nothing(command, folder, tmp_path, monkeypatch):
    small = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: small)
    assert "GB are free" in command("pack", folder, "--out", tmp_path / "disk" / "pack")[1]
    assert list((tmp_path / "disk").iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="runs the shell launchers")
def test_the_launchers_open_their_own_folder(command, folder, tmp_path):
    command("pack", folder, "--out", pack := tmp_path / "it's $HOME", "--blind")
    (stand_in := tmp_path / "napari-ttis").write_text('#!/bin/sh\npwd -P; echo "$@"\n')
    stand_in.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.defpath}"}
    for name in ("Review on Linux.sh", "Review on macOS.command"):
        said = subprocess.check_output([pack / name], env=environment, text=True, cwd=tmp_path)
        assert said == f"{pack.resolve()}\nreview . --blind\n"
    assert b"\r\nnapari-ttis review . --blind " in (pack / "Review on Windows.bat").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="runs the shell launchers")
def test_a_launcher_asks_and_then_installs_the_packs_own_viewer(command, folder, tmp_path):
    command("pack", folder, "--out", pack := tmp_path / "pack")
    # Stand-ins: curl gives a script that writes uv, which writes napari-ttis.
    (tools := tmp_path / ".local" / "bin").mkdir(parents=True)
    for name, text in {
        "napari-ttis": 'echo "$@"',
        "uv": 'echo "$@" > "$HOME/asked"; for last; do :; done; cp "$last" "$HOME/given.whl"; '
        f'mv "$HOME/napari-ttis" {tools}',
        ".local/bin/curl": f"echo mv {tmp_path / 'uv'} {tools}",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"HOME": str(tmp_path), "PATH": f"{tools}:{os.defpath}"}
    launch = partial(subprocess.run, [pack / "Review on Linux.sh"], env=environment, stdout=-1)
    assert launch(input=b"").returncode == 1
    assert not (tools / "uv").exists()
    assert launch(input=b"\n").stdout.endswith(b"review .\n")

    assert "--no-build" in (tmp_path / "asked").read_text().split()
    (wheel,) = metadata.distributions(path=[str(tmp_path / "given.whl")])
    needs = {re.match(r"[\w\[\]-]+", need)[0] for need in wheel.requires}
    assert {"napari[pyqt6]", "h5py"} <= needs
    assert not needs & {"torch", "duckdb", "timm", "pytest"}
    assert {point.group for point in wheel.entry_points} == {"console_scripts", "napari.manifest"}
    assert wheel.read_text("licenses/LICENSE").startswith("BSD")
    assert "napari_ttis/napari.yaml" in map(str, wheel.files)


def test_a_slide_of_several_files_is_packed_whole(command, real_data, tmp_path):
    scan = max((real_data / "slides" / "CMU-1-Small-Region_dicom").glob("*.dcm"))
    ttis.save_result(make_result("a", slide=scan), tmp_path / "a.ttis")
    assert command("pack", tmp_path, "--out", tmp_path / "pack")[0] == 0
    (slide,), box = slides_of(open_worklist(tmp_path / "pack")), (900, 900, 256, 256)
    assert slide.path.is_relative_to(tmp_path)
    np.testing.assert_array_equal(slide.read(*box), ttis.open_slide(scan).read(*box))
