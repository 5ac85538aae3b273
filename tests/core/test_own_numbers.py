"""A user's own module that gives a risk or a value."""

import numpy as np
import pytest
import torch
from torch import nn

import napari_ttis as ttis
from tests.cases import make_bag, seeded

BAG = make_bag(80)
X = torch.tensor(BAG.features)


class Own(nn.Module):
    """Returns a function of its four logits."""

    def __init__(self, output, head):
        super().__init__()
        self.attention, self.linear, self.output = nn.Linear(16, 1), nn.Linear(16, 4), output
        self.options = {"head": head}

    def logits(self, features):
        return self.linear(self.attention(features).T.softmax(dim=1) @ features)

    def forward(self, features):
        return self.output(self.logits(features))


class WithMethods(Own):
    def pool(self, features):
        scores = self.attention(features)[:, 0]
        return scores.softmax(dim=0) @ features, scores, self.linear(features)

    def classify(self, embedding):
        return self.linear(embedding)


def own(output, head, kind=Own):
    return seeded(lambda: kind(output, head))


def curve(logits):
    return (1 - logits.sigmoid()).cumprod(dim=1)


def slow_risk(model):
    alive, risk = 1.0, 0.0
    for logit in model.logits(X)[0].tolist():
        alive *= 1 - 1 / (1 + np.exp(-logit))
        risk -= alive
    return risk


WITH_A_CURVE = {
    "hazards first": lambda z: (z.sigmoid(), curve(z), z.argmax(dim=1), None, None),
    "curve first": lambda z: (curve(z), z.sigmoid()),
    "no hazards": lambda z: (z, curve(z)),
    "named": lambda z: {"hazards": z.sigmoid(), "S": curve(z), "logits": z},
}
HAZARDS = WITH_A_CURVE | {
    "logits": lambda z: z,
    "hazards": lambda z: z.sigmoid(),
    "with the risk": lambda z: (-curve(z).sum(dim=1), z),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_time_bins_give_the_risk_however_they_are_returned(run, name):
    model = own(HAZARDS[name], "hazards")
    result = run(BAG, model)
    assert result.baseline.value == pytest.approx(slow_risk(model), abs=1e-5)
    assert result.probabilities is None
    assert np.abs(result.evidence()).max() > 0


def test_pool_and_classify_are_used_if_they_agree_with_the_hazards(run):
    model = own(HAZARDS["hazards first"], "hazards", WithMethods)
    result = run(BAG, model)
    assert result.baseline.value == pytest.approx(slow_risk(model), abs=1e-5)
    np.testing.assert_allclose(result.attention, model.attention(X)[:, 0].detach(), atol=1e-5)


@pytest.mark.parametrize("head", ["cox", "regression:0"])
def test_a_number_between_0_and_1_is_no_probability(run, head):
    model = own(lambda z: z[0, 0].sigmoid(), head)
    result = run(BAG, model)
    assert result.baseline.value == pytest.approx(model(X).item(), abs=1e-6)
    assert result.probabilities is None
    assert "probabilit" not in " ".join([repr(result), *result.notes])


@pytest.mark.parametrize("kind", [Own, WithMethods])
def test_the_head_names_the_output(run, kind):
    model = own(lambda z: z, "cox:2", kind)
    assert run(BAG, model).baseline.value == pytest.approx(model(X)[0, 2].item(), abs=1e-5)


@pytest.mark.parametrize("name", WITH_A_CURVE)
def test_a_survival_curve_without_a_head_is_never_read_as_classes(name):
    for kind in (Own, WithMethods):
        with pytest.raises(ttis.InputError, match="--option head=hazards"):
            ttis.run(BAG, own(WITH_A_CURVE[name], None, kind))


@pytest.mark.parametrize(
    ("output", "head", "found"),
    [
        (curve, "hazards", "may be a survival curve"),
        (lambda z: z.softmax(dim=1), "hazards", "or a softmax"),
        (lambda z: curve(z).log(), "hazards", "logarithms"),
        (lambda z: z.sum(), "hazards", "give the head cox:0"),
        (lambda z: z, "cox:4", "only 4 outputs"),
        (lambda z: z, "survival", "cannot be 'survival'"),
        (lambda z: (z[0, 0], z[0, 0].sigmoid()), "regression", "could each be"),
    ],
)
def test_outputs_that_do_not_fit_the_head_are_refused(output, head, found):
    with pytest.raises(ttis.InputError, match=found):
        ttis.run(BAG, own(output, head))


def test_a_classifiers_own_use_of_the_word_head_changes_nothing():
    assert len(ttis.run(BAG, own(lambda z: z, "mlp")).probabilities) == 4
