"""The .vectors file: class vectors in safetensors. docs/results.md describes the layout."""

import json

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.files import PathLike, as_path, existing_file, written_atomically
from napari_ttis.io.signatures import Format

FORMAT = "napari-ttis class vectors"
FORMAT_VERSION = 1

_ADVICE = "Choose a .vectors file."


def save_class_vectors(guidance: ClassVectors, path: PathLike) -> None:
    """Write class vectors, to guide the class view on other slides."""
    about = {"names": guidance.names, "source": guidance.source, "encoder": guidance.encoder}
    about["prompts"] = guidance.prompts
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "about": json.dumps(about)}
    arrays = {"vectors": guidance.vectors, "projection": guidance.projection}
    content = save(
        {n: np.ascontiguousarray(a) for n, a in arrays.items() if a is not None}, metadata
    )
    with written_atomically(as_path(path)) as scratch:
        scratch.write_bytes(content)


def load_class_vectors(path: PathLike) -> ClassVectors:
    """Read the class vectors that guide the class view.

    Parameters
    ----------
    path : str or Path
        A .vectors file.

    Returns
    -------
    ClassVectors
        With `vectors`, one row a class, and their `names`.

    Raises
    ------
    InputError
        If the file is missing, damaged, of another kind or from a newer version.

    Examples
    --------
    >>> guidance = ttis.load_class_vectors("a.vectors")
    >>> result = ttis.run(ttis.read_bag("a.h5"), guidance=guidance)
    """
    file = existing_file(path, "class vectors")
    with (
        naming_faults(file, "class vectors", [Format.SAFETENSORS], _ADVICE),
        safe_open(file, "numpy") as opened,
    ):
        metadata = opened.metadata() or {}
        if metadata.get("format") != FORMAT:
            raise InputError(f"{file} holds no class vectors. {_ADVICE}")
        if (version := int(metadata["format_version"])) > FORMAT_VERSION:
            raise InputError(
                f"{file} has format version {version}, but this napari-ttis reads up to "
                f"{FORMAT_VERSION}. Upgrade napari-ttis to open it."
            )
        about = json.loads(metadata["about"])
        has_projection = "projection" in opened.keys()  # noqa: SIM118, as it is no dict
        return ClassVectors(
            vectors=opened.get_tensor("vectors"),
            names=tuple(about["names"]),
            source=about["source"],
            encoder=about["encoder"],
            prompts=tuple(about.get("prompts", ())),
            projection=opened.get_tensor("projection") if has_projection else None,
        )
