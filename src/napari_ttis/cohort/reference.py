"""The training patients' risks or values under a ready model, among which a new one is placed."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from napari_ttis.cohort.targets import LabelledSlide, by_patient
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.quantities import reference_of
from napari_ttis.core.patients import PatientEngine, check_count
from napari_ttis.core.records.bag import Bag


def training_reference(
    model: torch.nn.Module, slides: Sequence[LabelledSlide], read: Callable[[Path], Bag]
) -> list[float]:
    """Give the ascending numbers from all patches of each patient's joined slides."""
    numbers = []
    for patient, own in by_patient(slides).items():
        try:
            check_count(len(own))
            bags = [read(slide.file) for slide in own]
            rows = np.arange(sum(map(len, bags)))
            numbers.append(PatientEngine(bags, model).output_of(rows)[0])
        except InputError as error:
            raise InputError(f"There is no prediction for {patient}. {error}") from error
    return reference_of(np.array(numbers))
