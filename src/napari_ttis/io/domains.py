"""The .domain file, which lies beside its checkpoint. docs/results.md describes the layout."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.domain import Domain
from napari_ttis.core.records.provenance import ModelInfo, Source
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.files import written_atomically
from napari_ttis.io.signatures import Format

FORMAT = "napari-ttis training domain"
FORMAT_VERSION = 1

_ADVICE = "Delete it, or make it again with 'napari-ttis domain'."


class DomainFile(NamedTuple):
    domain: Domain
    reference: tuple[float, ...]
    """The training patients' risks or values, if they were found with the model's options."""


def save_domain(domain: Domain, model: ModelInfo, reference: Sequence[float] = ()) -> Path:
    assert model.source is not None
    tensors = {"centres": domain.centres}
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "checkpoint": model.source.fingerprint,
        "limits": json.dumps(domain.limits),
    }
    if reference:
        tensors["reference"], metadata["reference_model"] = np.array(reference), model.identity
    with written_atomically(file := domain_file_of(model.source)) as scratch:
        scratch.write_bytes(save(tensors, metadata))
    return file


def load_domain(model: ModelInfo) -> DomainFile | None:
    """None if there is none, or if it is that of an earlier checkpoint of this name."""
    assert model.source is not None
    if not (file := domain_file_of(model.source)).is_file():
        return None
    with (
        naming_faults(file, "a training domain", [Format.SAFETENSORS], _ADVICE),
        safe_open(file, "numpy") as opened,
    ):
        metadata = opened.metadata() or {}
        if metadata.get("format") != FORMAT or int(metadata["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{file} is no training domain that this version reads. {_ADVICE}")
        if metadata["checkpoint"] != model.source.fingerprint:
            return None
        domain = Domain(centres=opened.get_tensor("centres"), **json.loads(metadata["limits"]))
        # Other options give other numbers, among which the reference places nothing.
        if metadata.get("reference_model") != model.identity:
            return DomainFile(domain, ())
        return DomainFile(domain, tuple(opened.get_tensor("reference").tolist()))


def domain_file_of(checkpoint: Source) -> Path:
    return checkpoint.path.with_name(f"{checkpoint.path.name}.domain")
