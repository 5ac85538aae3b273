"""The class names and options that the user gave each checkpoint, known by its content."""

import json
from pathlib import Path
from typing import Any

import platformdirs

from napari_ttis.core.provenance import ModelInfo, Source
from napari_ttis.io.files import source_of, written_atomically


def recall_model(checkpoint: Path) -> dict[str, Any]:
    """Keyword arguments for `load_model`; none if nothing readable is remembered."""
    try:
        stored = json.loads(_file(source_of(checkpoint)).read_bytes())
        return {"class_names": stored["class_names"], "options": stored["options"]}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def remember_model(info: ModelInfo) -> None:
    assert info.source is not None
    choices = {"class_names": info.class_names, "options": info.stated_options}
    with written_atomically(_file(info.source)) as scratch:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_text(json.dumps(choices))


def _file(checkpoint: Source) -> Path:
    folder = platformdirs.user_config_path("napari-ttis") / "models"
    return folder / f"{checkpoint.fingerprint}.json"
