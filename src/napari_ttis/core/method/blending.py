"""Step 3: weights for the views, from how sure each is."""

from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.method.calibration import Calibration
from napari_ttis.core.model.tasks import softmax


class Blending(NamedTuple):
    """How a run blends its views. Whatever questions its result must blend in the same way."""

    temperature: float
    calibration: Calibration | None

    def calibrated(self, output: Floats) -> Floats:
        return output if self.calibration is None else self.calibration.applied_to(output)


def view_weights(uncertainties: list[float], temperature: float) -> Floats:
    """Give weights that add up to 1. The surest view gets the most."""
    return softmax((min(uncertainties) - np.array(uncertainties)) / temperature)
