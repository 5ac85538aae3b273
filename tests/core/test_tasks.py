"""A task decides what an output means, and a prediction asks it."""

import numpy as np
import pytest

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import Classification
from napari_ttis.core.records.prediction import Attribution, Prediction

THREE = Classification(("a", "b", "c"))


def test_logits_become_probabilities_however_large_they_are():
    logits = np.log([1.0, 2.0, 5.0])
    np.testing.assert_allclose(THREE.output_of(logits + 1000), [0.125, 0.25, 0.625])
    assert THREE.uncertainty(np.full(3, 1 / 3)) == pytest.approx(np.log(3))
    assert THREE.uncertainty(np.array([1.0, 0, 0])) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("threshold", "name"), [(None, "no"), (0.3, "yes"), (0.45, "no")])
def test_the_threshold_decides_the_class_and_leaves_the_probabilities(threshold, name):
    prediction = Prediction(Classification(("no", "yes"), threshold), np.array([0.6, 0.4]))
    assert prediction.class_name == name
    assert prediction.number() == {"no": 0.6, "yes": 0.4}[name]


def test_outputs_differ_when_their_classes_do():
    sure, unsure, other = (
        Prediction(THREE, np.array(output))
        for output in ([0.9, 0.02, 0.08], [0.4, 0.35, 0.25], [0.35, 0.4, 0.25])
    )
    assert (sure.differs_from(unsure), unsure.differs_from(other)) == (False, True)
    assert THREE.runner_up(sure.output) == 2


def test_a_prediction_takes_the_best_evidence_that_it_has():
    output, values = np.array([0.1, 0.8, 0.1]), np.array([[1.0, 5.0, 3.0]])
    gradients = Attribution(shares=2 * values, start=np.zeros(3))
    own = {"patch_logits": 3 * values}
    assert Prediction(THREE, output, logit_shares=values, **own).evidence().tolist() == [3]
    assert Prediction(THREE, output, attribution=gradients, **own).evidence().tolist() == [6]
    assert Prediction(THREE, output, **own).evidence("a").tolist() == [-9]
    with pytest.raises(InputError, match="left out"):
        Prediction(THREE, output, needs_attribution=True, **own).evidence()
