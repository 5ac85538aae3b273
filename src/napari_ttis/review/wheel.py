"""This very napari-ttis as a wheel for a reviewer's computer: with Qt, and without torch."""

import base64
import hashlib
import re
import zipfile
from importlib import metadata
from pathlib import Path

import napari_ttis
from napari_ttis.core.errors import NOT_FOR_REVIEWERS

# No index can hold a local version, so nothing else can be installed in its place.
_VERSION = f"{napari_ttis.__version__}+review"
WHEEL_NAME = f"napari_ttis-{_VERSION}-py3-none-any.whl"

# Caches and editors' backups in the package's folder can name the server's folders.
_SUFFIXES = (".py", ".typed", ".yaml", ".html", ".css")
_NEEDLESS = re.compile(rf"({'|'.join(NOT_FOR_REVIEWERS)})\b|.*extra ==")
_QT = "napari[pyqt6]"
_TAGS = "Wheel-Version: 1.0\nGenerator: napari-ttis\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: Path) -> None:
    """The package is copied as it is installed, so that the reviewer's reads these results."""
    installed, package = metadata.distribution("napari-ttis"), Path(napari_ttis.__file__).parent
    files = {
        file.relative_to(package.parent).as_posix(): file.read_bytes()
        for file in sorted(package.rglob("*"))
        if file.is_file() and file.suffix in _SUFFIXES
    }
    needs = (need for need in installed.requires or () if not _NEEDLESS.match(need))
    lines = ["Metadata-Version: 2.1", "Name: napari-ttis", f"Version: {_VERSION}"]
    lines += [f"Requires-Dist: {need}" for need in (*needs, _QT)]
    about = f"napari_ttis-{_VERSION}.dist-info"
    for name, text in {
        "METADATA": "\n".join(lines) + "\n",
        "WHEEL": _TAGS,
        "entry_points.txt": installed.read_text("entry_points.txt"),
        "licenses/LICENSE": installed.read_text("licenses/LICENSE"),
    }.items():
        files[f"{about}/{name}"] = (text or "").encode()
    record = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[f"{about}/RECORD"] = "\n".join([*record, f"{about}/RECORD,,"]).encode()
    with zipfile.ZipFile(folder / WHEEL_NAME, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
