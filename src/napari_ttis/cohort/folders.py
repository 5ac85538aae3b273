"""Making an output folder."""

from pathlib import Path

from napari_ttis.core.errors import InputError


def created_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {path}: {error.strerror}.") from error
    return path
