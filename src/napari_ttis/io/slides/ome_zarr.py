"""OME-Zarr images, in zarr format 2 or 3."""

import json
from pathlib import Path
from typing import Any


def is_ome_zarr(path: Path) -> bool:
    """Whether this folder holds an image, as opposed to a store of embeddings."""
    return "multiscales" in _attributes(path) or "bioformats2raw.layout" in _attributes(path)


def _attributes(group: Path) -> dict[str, Any]:
    """Read without zarr, which is slow to import."""
    try:
        if (group / "zarr.json").is_file():
            attributes = json.loads((group / "zarr.json").read_bytes())["attributes"]
        else:
            attributes = json.loads((group / ".zattrs").read_bytes())
        return dict(attributes.get("ome", attributes))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
