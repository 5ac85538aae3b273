"""Reading in processes, which a GPU gets, tried here without one."""

import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest
import tifffile
from PIL import Image

import napari_ttis as ttis
from napari_ttis.encoding.patch_pixels import PatchRequest, Resize
from napari_ttis.encoding.readers import Readers
from napari_ttis.io.files import source_of
from tests.encoding.encoders import embedder, needs_extra, tissue, write_slide
from tests.encoding.test_embed import cancel_after, command, job

CORNERS = np.array([(x, y) for y in range(0, 384, 32) for x in range(0, 512, 32)])
WANTED = PatchRequest(CORNERS, 64, 32, Resize(24, 2, Image.Resampling.BICUBIC))


def running():
    lines = {child: child.as_dict(["cmdline"])["cmdline"] for child in psutil.Process().children()}
    return {child for child, line in lines.items() if "reader_process" in str(line)}


def read(readers, path, wanted=WANTED):
    return np.concatenate(list(readers.batches(ttis.open_slide(path), wanted, 20)))


def directly(path, wanted=WANTED):
    return wanted.read_from(ttis.open_slide(path))


@pytest.fixture
def readers():
    with closing(Readers(processes=2)) as readers:
        yield readers
    assert not running()
    assert not any(thread.name.startswith("read-patches") for thread in threading.enumerate())


def test_the_same_processes_give_each_slides_patches_in_order(readers, slide):
    np.testing.assert_array_equal(read(readers, slide), directly(slide))
    assert len(first := running()) == 2
    write_slide(slide, tissue(seed=1))
    flipped = replace(WANTED, resize=lambda pixels: pixels[::-1])  # which cannot be pickled
    np.testing.assert_array_equal(read(readers, slide, flipped), directly(slide, flipped))
    assert running() == first


def test_processes_start_only_where_they_pay(tmp_path, slide):
    assert Readers.for_device("cpu", 16).processes == 0
    assert [Readers.for_device("cuda", n).processes for n in (2, 4, 16, 128)] == [0, 3, 14, 16]
    readers = Readers(processes=1, least_patches=len(CORNERS) + 1)
    Image.fromarray(tissue()).save(tmp_path / "whole.png")
    tifffile.imwrite(tmp_path / "strips.tiff", tissue(), compression="zlib")
    for path in (slide, tmp_path / "whole.png", tmp_path / "strips.tiff"):
        read(readers, path)
        assert not running()
    read(readers, slide)
    assert len(running()) == 1
    del readers  # as a Dask worker drops them
    assert not running()


def test_a_damaged_tile_gets_the_same_error_as_in_a_thread(tmp_path, readers):
    tifffile.imwrite(path := tmp_path / "a.tiff", tissue(), tile=(64, 64), compression="zlib")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[20])
        file.write(bytes(50))
    with pytest.raises(ttis.InputError, match="is damaged near x 224, y 96"):
        read(readers, path)


def test_a_slide_that_is_replaced_meanwhile_is_refused(readers, slide, monkeypatch):
    before = source_of(slide)
    monkeypatch.setattr("napari_ttis.encoding.readers.source_of", lambda _: before)
    with pytest.raises(ttis.InputError, match="changed while"):
        read(readers, write_slide(slide, tissue(seed=1)))


def test_a_killed_reader_fails_its_slide_and_not_the_next(readers, slide):
    batches = readers.batches(ttis.open_slide(slide), WANTED, 8)
    next(batches)
    running().pop().kill()
    with pytest.raises(ttis.InputError, match=r"reading .*a\.1\.tiff died"):
        list(batches)
    np.testing.assert_array_equal(read(readers, slide), directly(slide))


def test_a_cancel_does_not_wait_for_a_reader_that_is_stuck(readers, slide):
    batches = readers.batches(ttis.open_slide(slide), WANTED, 8)
    next(batches)
    for process in running():
        process.suspend()
    batches.close()
    assert not running()


@pytest.mark.skipif(not shutil.which("false"), reason="there is no program that only fails")
def test_threads_read_where_no_process_starts(readers, slide, monkeypatch, caplog):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    np.testing.assert_array_equal(read(readers, slide), directly(slide))
    assert "read in threads" in caplog.text


def test_a_daemonic_script_with_no_guard_runs_once_and_its_readers_die_with_it(tmp_path, slide):
    (script := tmp_path / "script.py").write_text(
        "import multiprocessing, sys, numpy as np, napari_ttis as ttis\n"
        "from napari_ttis.encoding.readers import PatchRequest, Readers\n"
        "multiprocessing.current_process().daemon = True\n"
        "readers, wanted = Readers(processes=2), PatchRequest(np.zeros((99, 2), int), 256, 256)\n"
        "batches = readers.batches(ttis.open_slide(sys.argv[1]), wanted, 8)\n"
        "print(len(next(batches)), 'torch' in sys.modules, flush=True)\n"
        "input()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, script, slide], **pipes) as parent:
        assert parent.stdout.readline() == "8 False\n"
        children = parent.children()
        parent.kill()
        assert parent.stdout.read() == ""
    assert len(children) == 2
    for _ in range(600):
        if not (children := list(filter(is_at_work, children))):
            break
        time.sleep(0.1)
    assert not children


def is_at_work(process):
    """An orphan stays a zombie in a container that has no init."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@needs_extra
def test_embedding_as_on_a_gpu_is_cancelled_and_resumed_to_the_same_rows(tmp_path, slide, tiny):
    embedder(tiny).embed(*job(slide), tmp_path / "plain.h5")
    fast, seen = replace(embedder(tiny), readers=Readers(processes=2)), []
    fast.loaded(lambda *_: None).batches_queued = 1
    with pytest.raises(CancelledError):
        fast.embed(*job(slide), tmp_path / "a.h5", cancel_after(0.3))
    assert not running()
    assert fast.embed(*job(slide), tmp_path / "a.h5", lambda *_: seen.append(len(running()))) == 16
    assert (seen[-1], running()) == (2, set())
    found, expected = (ttis.read_bag(tmp_path / name).features for name in ("a.h5", "plain.h5"))
    np.testing.assert_array_equal(found, expected)


@needs_extra
def test_the_command_keeps_its_readers_from_slide_to_slide(tmp_path, slide, tiny, monkeypatch):
    def note(summary, _):
        seen.append(running())
        return summary

    readers, seen = Readers(processes=1), []
    monkeypatch.setattr(Readers, "for_device", lambda *_: readers)
    monkeypatch.setattr("napari_ttis.encoding.batch._lines", note)
    write_slide(tmp_path / "b.tiff", tissue(seed=1))
    command("embed", tmp_path, "--encoder", tiny, "--size", 64, "--out", tmp_path / "out")
    assert len(seen[0]) == 1
    assert (seen[1], running()) == (seen[0], set())
