"""calibration.json, which `evaluate --calibrate` writes. docs/results.md describes the layout."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.core.method.calibration import Calibration
from napari_ttis.core.model.tasks import check_has_classes
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.provenance import ModelInfo
from napari_ttis.core.records.settings import Settings
from napari_ttis.io.files import PathLike, existing_file, written_atomically

FORMAT = "napari-ttis calibration"
FORMAT_VERSION = 2


def save_calibrations(calibrations: Iterable[Calibration], file: Path) -> None:
    content = {"format": FORMAT, "format_version": FORMAT_VERSION}
    with written_atomically(file) as scratch:
        listed = list(map(asdict, calibrations))
        scratch.write_text(json.dumps(content | {"calibrations": listed}, indent=1))


def load_calibrations(path: PathLike) -> tuple[Calibration, ...]:
    file = existing_file(path, "a calibration")
    try:
        content = json.loads(file.read_bytes())
        if content["format"] != FORMAT or content["format_version"] > FORMAT_VERSION:
            raise ValueError(f"it is {content['format']}, version {content['format_version']}")
        return tuple(Calibration(**each) for each in content["calibrations"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{file} is no calibration that this version reads ({error}). Choose the "
            "calibration.json that 'evaluate --calibrate' wrote."
        ) from error


def calibrated(
    settings: Settings,
    calibrations: Sequence[Calibration],
    model: ModelInfo | None,
    guidance: ClassVectors | None,
) -> Settings:
    """The settings with this model's calibration, which must have been learnt with them."""
    if model is None:
        raise InputError("A calibration belongs to a model. Give that too.")
    check_has_classes(model.task, "Calibration")
    if (own := next((c for c in calibrations if c.is_of_model(model)), None)) is None:
        raise InputError(
            f"The calibration was not learnt for {model.name} with these options. Give the "
            "checkpoint that was evaluated."
        )
    if own.settings != settings.sampling:
        raise InputError(
            f"The calibration was learnt with {own.settings}, but this run has "
            f"{settings.sampling}. Use the same settings."
        )
    if not own.is_of_vectors(guidance):
        vectors = "other class vectors" if own.class_vectors else "no class vectors"
        raise InputError(
            f"The calibration was learnt with {vectors}, and they change the class view. Use the "
            "same as the evaluation did."
        )
    return replace(settings, calibration=own)
