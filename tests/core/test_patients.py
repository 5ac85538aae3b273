import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.core.patients import MOST_SLIDES, PatientEngine
from tests.cases import OrderedModel, Planted, make_bag, make_model, planted_bag, seeded

MODELS = {"patchwise": make_model, "ordered": lambda: seeded(OrderedModel)}
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def slides():
    return [make_bag(count, seed=count, slide_id=f"s{count}") for count in (150, 40, 90)]


def embedding(model, features):
    with torch.no_grad():
        return model.pool(torch.from_numpy(np.concatenate(features)))[0]


def probabilities(model, pooled):
    with torch.no_grad():
        return model.classify(pooled).ravel().double().softmax(0).numpy()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", MODELS)
def test_each_view_is_predicted_from_the_slides_own_selections_joined(kind, device):
    bags, model = slides(), MODELS[kind]()
    patient = ttis.run_patient(bags, model, device=device)
    alone = [ttis.run(bag, model, device=device) for bag in bags]
    for own, expected in zip(patient.slides, alone, strict=True):
        np.testing.assert_array_equal(own.probabilities, expected.probabilities)

    pooled = {}
    for name, view in patient.views.items():
        kept = [bag.features[r.views[name].indices] for bag, r in zip(bags, alone, strict=True)]
        pooled[name] = embedding(model, kept)
        assert view.probabilities == pytest.approx(probabilities(model, pooled[name]), abs=1e-5)
    certainty = np.exp([-view.entropy for view in patient.views.values()])
    blend = sum(float(w) * e for w, e in zip(certainty / certainty.sum(), pooled.values()))  # noqa: B905
    assert patient.probabilities == pytest.approx(probabilities(model, blend), abs=1e-5)
    whole = probabilities(model, embedding(model, [bag.features for bag in bags]))
    assert patient.baseline.probabilities == pytest.approx(whole, abs=1e-5)
    assert len(patient.baseline.evidence()) == len(patient.evidence()) == 280


def test_the_slides_parts_add_up_to_the_patients_log_odds():
    patient = ttis.run_patient(slides(), make_model(classes=2))
    parts, (low, high) = patient.evidence_by_slide(1), patient.probabilities
    assert parts.sum() == pytest.approx(np.log(high / low), abs=1e-5)
    assert parts[1] == pytest.approx(patient.evidence(1)[150:190].sum(), abs=1e-6)
    stored = patient.slides[0].patient
    assert stored.evidence(patient.blend.task, 1) == pytest.approx(parts, abs=1e-6)


def test_one_positive_slide_makes_the_patient_positive_and_holds_the_evidence():
    patient = ttis.run_patient([planted_bag([], seed=1), planted_bag([5, 80, 200])], Planted())
    assert [result.blend.class_name for result in patient.slides] == ["Normal", "Tumour"]
    assert patient.blend.class_name == "Tumour"
    negative, positive = patient.evidence_by_slide()
    assert positive > 10 * abs(negative)
    assert repr(patient).startswith("PatientResult(2 slides: Tumour")


def test_a_patient_with_one_slide_is_that_slide():
    bag, model = make_bag(), make_model()
    patient = ttis.run_patient([bag], model)
    assert patient.probabilities == pytest.approx(ttis.run(bag, model).probabilities, abs=1e-7)
    assert patient.slides[0].patient is None


def test_a_what_if_drops_the_patients_prediction_and_counts_in_the_next():
    bags, model = slides(), make_model()
    first, *others = ttis.run_patient(bags, model).slides
    after = ttis.what_if(bags[0], model, first, keep=np.arange(50))
    assert after.patient is None
    again = PatientEngine(bags, model).predict([after, *others], evidence=True)
    left = [bags[0].features[:50], *(bag.features for bag in bags[1:])]
    expected = probabilities(model, embedding(model, left))
    assert again.baseline.probabilities == pytest.approx(expected, abs=1e-5)
    assert np.isnan(again.evidence()[50:150]).all()


def test_a_last_slide_of_equal_rows_is_not_taken_for_padding():
    bags = [make_bag(50), ttis.Bag(np.full((7, 16), 2.0))]
    assert len(ttis.run_patient(bags, make_model()).evidence()) == 57


@pytest.mark.parametrize(
    ("bags", "words"),
    [
        ([], "has 0 slides"),
        ([make_bag(10)] * (MOST_SLIDES + 1), "has 65 slides"),
        (make_bag(10), "a list with a Bag or a path"),
        ([make_bag(10), make_bag(10, width=8)], "16 features per patch, but slide has 8"),
        ([make_bag(10, encoder="uni_v1"), make_bag(10, encoder="virchow")], "different encoders"),
        ([make_bag(10, stated_microns=s) for s in (64, 128)], "different magnifications"),
    ],
)
def test_slides_that_cannot_be_one_bag_are_refused(bags, words):
    with pytest.raises(ttis.InputError, match=words):
        ttis.run_patient(bags, make_model())
