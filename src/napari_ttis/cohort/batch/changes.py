"""Telling whether a saved result is still what a run would give."""

import hashlib
import json
import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.records.provenance import Source

_STORE_FILES_LOOKED_AT = 2_000


def digest(*values: Any) -> str:
    """Identify settings, records and arrays by their content, wherever their files lie."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.shape, hashlib.sha256(value.astype(float).tobytes()).hexdigest()
        if isinstance(value, Source):
            return value.fingerprint + (value.checksum or "")
        if isinstance(value, np.generic):
            return value.item()
        return str(value) if isinstance(value, Path) else vars(value)

    text = json.dumps(values, default=plain, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def stamp(paths: Iterable[Path]) -> str:
    """Changes when any of these files or stores is written, moved or removed. It opens none."""
    return digest([(file, _times(file)) for path in paths for file in _with_contents(path)])


def _with_contents(path: Path) -> list[Path]:
    # A slide's store can hold a million chunks.
    inside = (Path(top, name) for top, _, names in os.walk(path) for name in names)
    return [path, *sorted(islice(inside, _STORE_FILES_LOOKED_AT))]


def _times(path: Path) -> tuple[int, int, int] | None:
    try:
        about = path.stat()
    except OSError:
        return None
    # Copying tools can restore the time of modification, but not that of the last change.
    return about.st_size, about.st_mtime_ns, about.st_ctime_ns
