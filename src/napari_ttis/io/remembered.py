"""What the user has said about a file, kept under its content so that it is asked only once."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from napari_ttis.core.errors import OutputError
from napari_ttis.core.records.provenance import Source
from napari_ttis.io.files import written_atomically

Subject = Literal["models", "tables", "reviews"]


def recall(subject: Subject, source: Source) -> dict[str, Any]:
    try:
        return dict(json.loads(_file_of(subject, source).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def remember(subject: Subject, source: Source, **answers: Any) -> None:
    """Add to what is known. Where nothing can be written, the user is asked again next time."""
    known = recall(subject, source)
    if known | answers == known:
        return
    with suppress(OutputError), written_atomically(_file_of(subject, source)) as scratch:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_text(json.dumps(known | answers))


def _file_of(subject: Subject, source: Source) -> Path:
    import platformdirs  # a bare GPU server loads checkpoints without it

    return platformdirs.user_config_path("napari-ttis") / subject / f"{source.fingerprint}.json"
