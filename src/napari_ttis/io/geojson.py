"""Writing GeoJSON as QuPath reads it."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from napari_ttis.io.files import written_atomically

Feature = dict[str, Any]

_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


def classification(name: str, colour: Sequence[int]) -> dict[str, Any]:
    """A class as QuPath accepts it: with a colour, and no line break or blank part."""
    parts = (" ".join(part.split()) for part in name.split(":"))
    return {"name": ": ".join(filter(None, parts)) or "Unclassified", "color": list(colour)}


def feature(geometry: dict[str, Any], **properties: Any) -> Feature:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_features(path: Path, features: Iterable[Feature], origin: Sequence[int] | None) -> None:
    """Write a collection. `origin` is the level-0 (x, y) that its positions count from."""
    with written_atomically(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        about = _encode({} if origin is None else {"origin": [int(number) for number in origin]})
        file.write(f'{{"type":"FeatureCollection","napari_ttis":{about},"features":[')
        for index, each in enumerate(features):
            file.write(f"{',' if index else ''}\n{_encode(each)}")
        file.write("\n]}\n")
