"""Step 3: weights for the views, from how sure each is."""

import numpy as np

from napari_ttis.core.arrays import Floats


def softmax(logits: Floats) -> Floats:
    exponentials = np.exp(logits.astype(np.float64) - logits.max())
    return exponentials / exponentials.sum()


def entropy(probabilities: Floats) -> float:
    """In nats, with 0 · log 0 = 0."""
    positive = probabilities[probabilities > 0]
    return abs(float(positive @ np.log(positive)))


def view_weights(entropies: list[float], temperature: float) -> Floats:
    return softmax((min(entropies) - np.array(entropies)) / temperature)
