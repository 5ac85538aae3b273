"""The .domain file, which lies beside its checkpoint. docs/results.md describes the layout."""

import json
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import save

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.domain import Domain
from napari_ttis.core.records.provenance import Source
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.files import written_atomically
from napari_ttis.io.signatures import Format

FORMAT = "napari-ttis training domain"
FORMAT_VERSION = 1

_ADVICE = "Delete it, or make it again with 'napari-ttis domain'."


def save_domain(domain: Domain, checkpoint: Source) -> Path:
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "checkpoint": checkpoint.fingerprint,
        "limits": json.dumps(domain.limits),
    }
    with written_atomically(file := domain_file_of(checkpoint)) as scratch:
        scratch.write_bytes(save({"centres": domain.centres}, metadata))
    return file


def load_domain(checkpoint: Source) -> Domain | None:
    """None if there is none, or if it is that of an earlier checkpoint of this name."""
    if not (file := domain_file_of(checkpoint)).is_file():
        return None
    with (
        naming_faults(file, "a training domain", [Format.SAFETENSORS], _ADVICE),
        safe_open(file, "numpy") as opened,
    ):
        metadata = opened.metadata() or {}
        if metadata.get("format") != FORMAT or int(metadata["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{file} is no training domain that this version reads. {_ADVICE}")
        if metadata["checkpoint"] != checkpoint.fingerprint:
            return None
        return Domain(centres=opened.get_tensor("centres"), **json.loads(metadata["limits"]))


def domain_file_of(checkpoint: Source) -> Path:
    return checkpoint.path.with_name(f"{checkpoint.path.name}.domain")
