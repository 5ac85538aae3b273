import gzip
import os
import subprocess
import sys
import zipfile

import pytest

from napari_ttis import InputError
from napari_ttis.io import files, shell


def test_only_abandoned_partial_files_are_removed(tmp_path, monkeypatch):
    script = "import sys, pathlib; from napari_ttis.io.files import own_file; "
    script += "own_file(pathlib.Path(sys.argv[1]), '.partial').mkdir()"
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    (ended,) = tmp_path.iterdir()
    (ended / "slide.svs").touch()
    silent, growing, theirs = (tmp_path / f".{n}.partial" for n in ("0" * 32, "1" * 32, "notes"))
    ours = files.own_file(tmp_path, ".partial")
    for file in (silent, growing, theirs, ours):
        file.touch()
    monkeypatch.setattr(files.time, "sleep", lambda _: growing.write_text("more"))
    files.check_writable(tmp_path)
    assert set(tmp_path.iterdir()) == {growing, theirs, ours}


def test_a_folder_that_may_not_be_listed_is_named(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    monkeypatch.setattr(os, "scandir", refuse)
    for check in (files.existing_path, files.existing_folder):
        with pytest.raises(InputError, match=r"Cannot read .*: Permission denied"):
            check(tmp_path, "slides")


def test_what_cannot_be_unpacked_is_named(tmp_path):
    (cut := tmp_path / "a.csv.gz").write_bytes(gzip.compress(os.urandom(999))[:500])
    with zipfile.ZipFile(two := tmp_path / "a.csv.zip", "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, "")
    for path, words in ((cut, "cannot be unpacked"), (two, "holds 2 files")):
        with pytest.raises(InputError, match=words):
            files.unpacked_bytes(path, 9999)


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("win32", r'review C:\data\out "D:\R&D\it' + "'" + r's" "E:\a b\\"'),
        ("linux", r"""review 'C:\data\out' 'D:\R&D\it'"'"'s' 'E:\a b\'"""),
    ],
)
def test_commands_are_quoted_for_the_systems_shell(monkeypatch, platform, expected):
    monkeypatch.setattr(sys, "platform", platform)
    assert shell.quoted(["review", r"C:\data\out", r"D:\R&D\it's", "E:\\a b\\"]) == expected
