"""Modules that have only `forward`."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import napari_ttis as ttis
from tests.cases import make_bag, make_model, planted_bag, seeded


class Attending(nn.Module):
    """Gives what `shaped` makes of its logits and attention, for bags with this many axes."""

    def __init__(self, shaped=lambda logits, _: logits, axes=2, classes=3):
        super().__init__()
        self.shaped, self.axes = shaped, axes
        self.attention, self.head = nn.Linear(16, 1), nn.Linear(16, classes)

    def logits(self, features):
        return self.head(self.attention(features)[:, 0].softmax(0) @ features)

    def forward(self, features):
        assert features.ndim == self.axes
        rows = features.reshape(-1, 16)
        return self.shaped(self.logits(rows), self.attention(rows).T)


def own(*arguments, **named):
    return seeded(lambda: Attending(*arguments, **named))


def expected(model, features):
    logits = model.logits(torch.tensor(features)).detach()
    return (logits if len(logits) > 1 else torch.cat([0 * logits, logits])).softmax(0).numpy()


FORMS = {
    "logits": (lambda z, a: z, "output is read as logits"),
    "a batch of one": (lambda z, a: z[None], "output is read as logits"),
    "after the attention": (lambda z, a: (a, z[None]), "output[1] is read as logits"),
    "as CLAM": (
        lambda z, a: (z[None], z.softmax(0)[None], z.argmax(), a, {}),
        "output[0] is read as logits",
    ),
    "probabilities first": (lambda z, a: (z.softmax(0), z), "output[1] is read as logits"),
    "a dict": (lambda z, a: {"A": a, "Logits": z, "loss": z.sum()}, "output['Logits']"),
    "nested": (lambda z, a: ({"logits": z, "loss": None}, {"a": a}), "output[0]['logits']"),
    "only probabilities": (lambda z, a: z.softmax(0), "read as probabilities"),
    "log-probabilities": (lambda z, a: z.log_softmax(0), "read as logits"),
}


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_modules_own_prediction_and_says_what_was_assumed(form, axes):
    bag, model = make_bag(60), own(FORMS[form][0], axes)
    result = ttis.run(bag, model)
    assert np.allclose(result.baseline.probabilities, expected(model, bag.features), atol=1e-5)
    assert list(result.views) == ["centroid", "attention", "class"]
    for view in result.views.values():
        kept = expected(model, bag.features[view.indices])
        assert np.allclose(view.probabilities, kept, atol=1e-5)
    (note,) = result.notes
    assert FORMS[form][1] in note
    assert ("(1, N, D)" in note) == (axes == 3)
    assert "logits are blended" in note


@pytest.mark.parametrize("shaped", [lambda z, a: z, lambda z, a: z[0], lambda z, a: z.sigmoid()])
def test_one_output_stands_for_two_classes(shaped):
    bag, model = make_bag(60), own(shaped, classes=1)
    found = ttis.run(bag, model).baseline.probabilities
    assert np.allclose(found, expected(model, bag.features), atol=1e-5)


def test_blended_logits_equal_the_papers_blend_for_a_linear_classifier():
    class Hidden(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, features):
            return self.inner(features)

    bag, model, settings = make_bag(), make_model(), ttis.Settings(views=("centroid", "class"))
    guidance = bag.features[:3]
    paper, ours = (ttis.run(bag, m, settings, guidance=guidance) for m in (model, Hidden(model)))
    assert not np.array_equal(*(view.indices for view in paper.views.values()))
    assert np.allclose(ours.probabilities, paper.probabilities, atol=1e-6)


def test_evidence_finds_a_planted_patch_and_starts_the_views_there():
    class Spotter(nn.Module):
        def forward(self, features):
            return 2 * (2 * features[:, 0]).softmax(0) @ features[:, :1] - 5

    result = ttis.run(planted_bag([17]), Spotter())
    assert result.evidence_method == "integrated gradients"
    assert result.evidence().argmax() == 17
    assert 17 in result.views["attention"].starts
    assert 17 in result.views["class"].starts


class Either(nn.Module):
    def forward(self, features):
        return features.mean(dim=0).reshape(-1, 16)[0, :3]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (own(lambda z, a: (z, 2 * z)), r"output\[0\] and output\[1\] could each be the logits"),
        (own(lambda z, a: z.sigmoid()), "a sigmoid for each of 3 labels"),
        (own(lambda z, a: a), "no vector with one value for each class"),
        (own(lambda z, a: "Tumour"), "no vector with one value for each class"),
        (Either(), "gives different logits"),
        (nn.Linear(5, 2), "gives no logits for 16 features"),
        (lambda features: features, "a torch module is expected"),
    ],
)
def test_what_is_ambiguous_is_refused(model, message):
    with pytest.raises(ttis.InputError, match=message):
        ttis.run(make_bag(60), model)


def test_the_module_is_left_as_it_was():
    model = own().train()
    ttis.run(make_bag(60), model)
    assert model.training
    assert all(
        parameter.grad is None and parameter.requires_grad for parameter in model.parameters()
    )


def test_a_what_if_takes_the_same_weights_and_refuses_others():
    bag, model = make_bag(60), own()
    result = ttis.run(bag, model)
    after = ttis.what_if(bag, own(), result, exclude=[0, 1])
    assert np.allclose(after.baseline.probabilities, expected(model, bag.features[2:]), atol=1e-5)
    with pytest.raises(ttis.InputError, match="model"):
        ttis.what_if(bag, seeded(Attending, seed=1), result, exclude=[0])


@pytest.mark.parametrize(
    "draw", [lambda: torch.rand(3), lambda: torch.tensor([random.random(), 0, 0])]
)
def test_a_model_that_draws_random_numbers_is_repeatable_and_is_said_to(draw):
    model, states = own(lambda z, _: z + draw()), (torch.get_rng_state(), random.getstate())
    first = ttis.run(make_bag(60), model)
    assert torch.equal(states[0], torch.get_rng_state())
    assert states[1] == random.getstate()
    draw()
    assert np.array_equal(first.probabilities, ttis.run(make_bag(60), model).probabilities)
    assert "draws random numbers" in first.warnings[0]
