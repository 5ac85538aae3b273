"""What a module's forward returns is the truth, however it is computed and whatever else it has."""

from argparse import Namespace

import numpy as np
import pytest
import torch
from torch import nn

import napari_ttis as ttis
from napari_ttis.core.model.own_model import describe
from tests.cases import OrderedModel, make_bag, seeded

BAG = make_bag(80)
X = torch.tensor(BAG.features)


class Head(nn.Module):
    """Its output is a function of each patch's two small numbers, and of a share to mix by."""

    def __init__(self, output):
        super().__init__()
        self.linear, self.output = nn.Linear(16, 2), output
        self.share = nn.Parameter(torch.tensor(0.0))

    def forward(self, features):
        return self.output(self.linear(features.reshape(-1, 16)) / 10, self.share + 0.5)


PROBABILITIES = {
    "max": lambda z, _: z[:, 0].sigmoid().max(),
    "top k": lambda z, _: z[:, 0].sigmoid().topk(min(3, len(z))).values.mean(),
    "attended": lambda z, _: z[:, 1].softmax(0) @ z[:, 0].sigmoid(),
    "noisy or": lambda z, _: 1 - (1 - (z[:, 0] - 5).sigmoid()).prod(),
    "by hand": lambda z, _: 1 / (1 + (-z[:, 0].mean()).exp()),
    "of a softmax": lambda z, _: z.mean(0).softmax(0)[1],
    "clamped": lambda z, _: z[:, 0].mean().sigmoid().clamp(1e-5, 1 - 1e-5),
    "mixed": lambda z, share: (
        share * z[:, 0].sigmoid().max() + (1 - share) * z[:, 1].sigmoid().mean()
    ),
}
SMALL_LOGITS = {
    "mean": lambda z, _: z[:, 0].mean() + 0.5,
    "gated": lambda z, _: (z[:, 0] * z[:, 1].sigmoid()).mean() + 0.5,
    "tanh": lambda z, _: (z[:, 0].mean() + 0.5).tanh(),
    "negative": lambda z, _: z[:, 0].mean() - 0.5,
}


def probability(run, model):
    return run(BAG, model, evidence=False).baseline.probabilities[1]


@pytest.mark.parametrize("name", PROBABILITIES)
def test_a_probability_is_reported_as_it_is(run, name):
    model = seeded(lambda: Head(PROBABILITIES[name]))
    model.share.data.zero_()
    before = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    assert probability(run, model) == pytest.approx(model(X).item(), abs=1e-5)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", SMALL_LOGITS)
def test_a_logit_that_looks_like_a_probability_stays_a_logit(run, name):
    model = seeded(lambda: Head(SMALL_LOGITS[name]))
    assert abs(model(X).item()) < 1
    assert probability(run, model) == pytest.approx(model(X).sigmoid().item(), abs=1e-5)


def test_a_log_probability_is_no_logit(run):
    model = seeded(lambda: Head(lambda z, _: nn.functional.logsigmoid(z[:, 0]).max()))
    assert probability(run, model) == pytest.approx(model(X).exp().item(), abs=1e-5)


def test_several_probabilities_that_do_not_add_up_are_refused():
    with pytest.raises(ttis.InputError, match="do not add up to 1"):
        ttis.run(BAG, seeded(lambda: Head(lambda z, _: z.softmax(1).max(0).values)))


def test_a_probability_needs_no_float64():
    """Apple's GPUs have none."""

    class NoDoubles(torch.overrides.TorchFunctionMode):
        last = None

        def __torch_function__(self, function, types, args=(), kwargs=None):
            assert function is not torch.Tensor.double or self.last is torch.Tensor.cpu
            self.last = function
            return function(*args, **kwargs or {})

    model = seeded(lambda: Head(lambda z, _: (z[:, 0].max() + 50).sigmoid()))
    with NoDoubles():
        assert ttis.run(BAG, model, device="cpu").probabilities[1] > 0.999999


class Mean(nn.Module):
    def forward(self, features):
        return features.reshape(-1, 16).mean(0)


class NamedByChance(nn.Module):
    def __init__(self, pool):
        super().__init__()
        self.encode, self.pool, self.classify = nn.Linear(16, 16), pool, nn.Linear(16, 2)

    def forward(self, features):
        return self.classify(Mean()(self.pool(self.encode(features.reshape(-1, 16)).relu())))


class WithForward(OrderedModel):
    temperature = 1

    def forward(self, features):
        return self.classify(self.pool(features.reshape(-1, 16))[0]) / self.temperature


class Cooled(WithForward):
    temperature = 0.5


@pytest.mark.parametrize(
    ("build", "has_attention"),
    [
        (lambda: NamedByChance(Mean()), False),
        (lambda: NamedByChance(nn.Identity()), False),
        (Cooled, False),
        (WithForward, True),
    ],
)
def test_pool_and_classify_serve_only_if_they_agree_with_forward(run, build, has_attention):
    model = seeded(build)
    result = run(BAG, model)
    np.testing.assert_allclose(
        result.baseline.probabilities, model(X).detach().softmax(0), atol=1e-5
    )
    assert (result.attention is not None) == has_attention
    assert any("not used" in note for note in result.notes) != has_attention


def test_code_and_settings_are_part_of_a_modules_identity():
    class Net(nn.Module):
        def __init__(self, activation=torch.relu, scale=1, last=nn.ReLU):
            super().__init__()
            self.linear, self.last = nn.Linear(16, 2), last()
            self.activation, self.scale, self.seen = activation, scale, 0

        def forward(self, features):
            self.seen = len(features)
            return self.last(self.linear(self.activation(features).mean(-2))) * self.scale

    first = seeded(Net)
    info = describe(first)
    first(X)
    assert info.is_same_model(describe(first))
    assert info.is_same_model(describe(seeded(Net)))
    scales = [2, torch.ones(2), {"by": 1}, Namespace(by=2)]
    for change in ({"activation": torch.tanh}, {"last": nn.Tanh}, *({"scale": s} for s in scales)):
        other = describe(seeded(lambda change=change: Net(**change)))
        assert other.weights_digest == info.weights_digest
        assert not other.is_same_model(info)


class WithExtras(nn.Module):
    def __init__(self, extra):
        super().__init__()
        self.head, self.encode, self.other = nn.Linear(8, 3), nn.Linear(16, 8), nn.Linear(8, 2)
        self.attention, self.extra = nn.Linear(8, 1), extra

    def forward(self, features):
        embedding = self.encode(features.reshape(-1, 16)).mean(0)
        return self.head(embedding), self.extra(self, embedding)


@pytest.mark.parametrize("extra", [lambda _, embedding: embedding, lambda *_: torch.tensor(0.0)])
def test_an_embedding_or_an_unused_loss_is_not_taken_for_the_logits(extra):
    model = seeded(lambda: WithExtras(extra))
    found = ttis.run(BAG, model, device="cpu").baseline.probabilities
    np.testing.assert_allclose(found, model(X)[0].detach().softmax(0), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "found"),
    [
        (lambda: WithExtras(lambda own, embedding: own.other(embedding)), "could each be"),
        (lambda: Head(lambda z, _: 100 * z.mean(0).softmax(0)), "percentages"),
        (lambda: Head(lambda z, _: z.topk(50, dim=0).values.mean(0)), "fails on 24 patches"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(model, found):
    with pytest.raises(ttis.InputError, match=found):
        ttis.run(BAG, seeded(model))


def test_a_module_may_hold_an_open_file(tmp_path):
    model = seeded(lambda: Head(PROBABILITIES["max"]))
    with (tmp_path / "log").open("w") as model.log:
        found = ttis.run(BAG, model, device="cpu").baseline.probabilities[1]
    assert found == pytest.approx(model(X).item(), abs=1e-5)


@pytest.mark.parametrize("is_probability", [True, False])
def test_a_deep_model_is_read_rightly_too(is_probability):
    class Deep(nn.Module):
        def __init__(self):
            super().__init__()
            blocks = [[nn.Linear(16, 16), nn.GELU()] for _ in range(30)]
            self.body = nn.Sequential(
                *(layer for block in blocks for layer in block), nn.LayerNorm(16)
            )
            self.head = nn.Linear(16, 1)

        def forward(self, features):
            logit = self.head(self.body(features.reshape(-1, 16))).max() / 100 + 0.3
            return logit.sigmoid() if is_probability else logit

    model = seeded(Deep)
    own = model(X) if is_probability else model(X).sigmoid()
    found = ttis.run(BAG, model, device="cpu").baseline.probabilities[1]
    assert found == pytest.approx(own.item(), abs=1e-5)
