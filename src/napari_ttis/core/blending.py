"""Step 3: weights for the views, from how sure each is."""

import numpy as np

from napari_ttis.core.arrays import Floats


def softmax(logits: Floats) -> Floats:
    exponentials = np.exp(logits.astype(np.float64) - logits.max())
    return exponentials / exponentials.sum()


def decision_scores(probabilities: Floats, threshold: float | None) -> Floats:
    """Give (..., C) values of which the highest is that of the predicted class."""
    if threshold is None:
        return probabilities
    return probabilities - np.array([1 - threshold, threshold])


def entropy(probabilities: Floats) -> float:
    """In nats, with 0 · log 0 = 0."""
    positive = probabilities[probabilities > 0]
    return abs(float(positive @ np.log(positive)))


def view_weights(entropies: list[float], temperature: float) -> Floats:
    return softmax((min(entropies) - np.array(entropies)) / temperature)
