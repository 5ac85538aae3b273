"""Step 3: weights for the views, from how sure each is."""

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.model.tasks import softmax


def view_weights(uncertainties: list[float], temperature: float) -> Floats:
    """Give weights that add up to 1. The surest view gets the most."""
    return softmax((min(uncertainties) - np.array(uncertainties)) / temperature)
