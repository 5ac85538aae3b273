"""The class names and options that the user gave each checkpoint, known by its content."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from napari_ttis.core.provenance import Source
from napari_ttis.io.files import source_of, written_atomically

if TYPE_CHECKING:
    from napari_ttis.models.base import MilModel


def recall_model(checkpoint: Path) -> dict[str, Any]:
    """Keyword arguments for `load_model`; none if nothing readable is remembered."""
    try:
        stored = json.loads(_file(source_of(checkpoint)).read_bytes())
        return {"class_names": stored["class_names"], "options": stored["options"]}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def remember_model(model: "MilModel") -> None:
    info = model.info
    assert info.source is not None
    choices = {"class_names": model.output_names, "options": info.stated_options}
    with written_atomically(_file(info.source)) as scratch:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_text(json.dumps(choices))


def _file(checkpoint: Source) -> Path:
    folder = platformdirs.user_config_path("napari-ttis") / "models"
    return folder / f"{checkpoint.fingerprint}.json"
