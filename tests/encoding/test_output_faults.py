"""A full disk, a lost folder or a kill: `embed` says so once, blames no slide, and stops."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import napari_ttis as ttis
from napari_ttis.core.errors import OutputError
from napari_ttis.encoding.encoder import Encoder
from tests.encoding.encoders import embedder, needs_extra, tissue, write_slide
from tests.encoding.test_embed import command, job

pytestmark = needs_extra
ROWS_BYTES = 24 * 24 * 4


@pytest.fixture
def embed(tmp_path, slide, tiny):
    write_slide(tmp_path / "b.tiff", tissue(seed=1))
    usual = ("embed", tmp_path, "--encoder", tiny, "--size", 64, "--out")
    return lambda: command(*usual, tmp_path / "out")


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch, which on the CPU is 8. The first is the trial of one patch."""
    sizes, forward = [], Encoder.forward

    def counted(encoder, images):
        sizes.append(len(images))
        return forward(encoder, images)

    monkeypatch.setattr(Encoder, "forward", counted)
    return sizes


@contextmanager
def files_of_at_most(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_unwritable_folder_is_refused_before_the_encoder_runs(tmp_path, embed, batches):
    (tmp_path / "out").touch()
    with pytest.raises(OutputError, match=r"Cannot write .*out"):
        embed()
    assert batches == []


def test_too_little_room_is_found_before_the_slide_is_embedded(embed, batches, monkeypatch):
    with pytest.raises(OutputError, match="File too large"), files_of_at_most(ROWS_BYTES - 1):
        embed()
    usage = SimpleNamespace(total=10**9, free=2 * ROWS_BYTES - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OutputError, match="MB are free"):
        embed()
    assert batches == [1, 1]


@pytest.mark.parametrize("room", [ROWS_BYTES, 2 * ROWS_BYTES, 4 * ROWS_BYTES])
def test_a_disk_that_fills_at_the_end_loses_no_row(tmp_path, embed, batches, room):
    with pytest.raises(OutputError, match=r"a\.1\.h5: File too large"), files_of_at_most(room):
        embed()
    assert batches == [1, 8, 8, 8]
    assert [file.suffix for file in (tmp_path / "out").iterdir()] == [".rows"]
    assert "a.1: 24 patches" in embed().stdout
    assert batches[4:] == [1, 1, 8, 8, 8]
    assert len(ttis.read_bag(tmp_path / "out/a.1.h5")) == 24


@pytest.mark.skipif(sys.platform == "win32", reason="an open file keeps its folder there")
def test_work_stops_when_its_folder_goes(tmp_path, slide, tiny, batches):
    def progress(_, done):
        if done:
            shutil.rmtree(tmp_path / "out")

    with pytest.raises(OutputError, match="No such file"):
        embedder(tiny).embed(*job(slide), tmp_path / "out/a.h5", progress)
    assert batches == [1, 8, 8]


def test_a_folder_that_goes_between_slides_is_not_made_anew(tmp_path, embed, monkeypatch):
    def remove(summary, _):
        shutil.rmtree(tmp_path / "out")
        return summary

    monkeypatch.setattr("napari_ttis.encoding.batch._lines", remove)
    with pytest.raises(OutputError, match="it is gone"):
        embed()


def test_a_rerun_clears_the_file_that_a_kill_left(tmp_path, embed):
    script = (
        "import os, sys, pathlib; from napari_ttis.io.files import written_atomically\n"
        "with written_atomically(pathlib.Path(sys.argv[1])) as file: file.touch(); os._exit(9)"
    )
    (out := tmp_path / "out").mkdir()
    subprocess.run([sys.executable, "-c", script, out / "a.1.h5"])
    assert [file.suffix for file in out.iterdir()] == [".partial"]
    embed()
    assert sorted(file.name for file in out.iterdir()) == ["a.1.h5", "b.h5"]
