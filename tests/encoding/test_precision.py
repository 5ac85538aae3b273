"""What an encoder does on a GPU: float16, a queue of batches, and less memory than it wants."""

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.encoder import Encoder, Precision, faster_precisions
from napari_ttis.encoding.network import Network, Preprocessing, uploaded
from tests.encoding.encoders import embedder, needs_extra
from tests.encoding.test_embed import job

pytestmark = needs_extra
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
DARK = np.random.default_rng(0).integers(1, 20, (8, 2, 2, 3), np.uint8)
BRIGHT = DARK + 230


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def encoder_of(request, monkeypatch):
    """Make an encoder, set up as for a GPU, of `function(layer, pixels)` with a linear layer."""

    def make(function):
        def load(_):
            torch.manual_seed(0)
            layer = torch.nn.Linear(12, 5)
            flat = Preprocessing(normalise=lambda *given: uploaded(*given).flatten(1).float())
            return Network(module=layer, images=lambda x: function(layer, x), preprocessing=flat)

        monkeypatch.setattr("napari_ttis.encoding.encoder._load", load)
        encoder = Encoder(Choice.of("uni"), request.param)
        encoder.untried, encoder.batches_queued = faster_precisions(encoder.choice), 1
        return encoder

    return make


def assert_close(found, expected):
    errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 0.01


def squashed(values):
    """An overflow in here gives zeros, which are finite."""
    return values / (values * values).sum(dim=1, keepdim=True).sqrt()


def without_half_kernel(layer, pixels):
    if pixels.dtype == torch.float16:
        raise RuntimeError("not implemented for 'Half'")
    return layer(pixels)


@pytest.mark.parametrize(
    ("function", "precision"),
    [
        (lambda layer, x: layer(x), Precision.HALF),
        (lambda layer, x: layer(squashed(x)), Precision.MIXED),
        (without_half_kernel, Precision.MIXED),
        (lambda layer, x: squashed(layer(10 * x)), Precision.FULL),
        (lambda layer, x: layer(1000 * x), Precision.FULL),
    ],
    ids=["sound", "hidden in half", "no kernel", "hidden in both", "not finite"],
)
def test_the_fastest_precision_that_gives_the_same_features_is_taken(
    encoder_of, function, precision
):
    encoder = encoder_of(function)
    expected = encoder.embed(BRIGHT)
    encoder.choose_precision(BRIGHT)
    assert (encoder.precision, encoder.untried) == (precision, [])
    assert_close(encoder.embed(BRIGHT), expected)
    if precision is Precision.FULL:  # with the weights as they were before rounding
        np.testing.assert_array_equal(encoder.embed(BRIGHT), expected)


@pytest.mark.parametrize(
    ("function", "precision"),
    [
        (lambda layer, x: layer(1000 * x / 1000), Precision.MIXED),
        (lambda layer, x: layer(1000 * x), Precision.FULL),
    ],
)
def test_batches_that_overflow_later_are_computed_again_in_their_place(
    encoder_of, function, precision
):
    encoder, batches = encoder_of(function), [DARK, BRIGHT, BRIGHT[::-1].copy(), DARK[:3]]
    expected = encoder.embed(np.concatenate(batches))
    encoder.choose_precision(DARK)
    assert encoder.precision is Precision.HALF
    assert_close(np.concatenate(list(encoder.embed_each(batches))), expected)
    assert encoder.precision is precision


def test_the_next_batch_is_queued_before_one_is_waited_for(encoder_of):
    batches = iter([DARK, DARK, BRIGHT])
    next(encoder_of(lambda layer, x: layer(x)).embed_each(batches))
    assert next(batches) is BRIGHT


def test_features_that_are_not_finite_in_float32_are_refused(encoder_of):
    with pytest.raises(ttis.InputError, match="non-finite"):
        encoder_of(lambda layer, x: layer(x) / 0).embed(DARK)


def test_the_batch_shrinks_until_it_fits(encoder_of):
    def limited(layer, pixels):
        if len(pixels) > most:
            raise torch.OutOfMemoryError("out of memory")
        return layer(pixels)

    encoder, most = encoder_of(limited), 16
    expected = encoder.embed(np.concatenate([DARK, BRIGHT]))
    most = 3
    found = np.concatenate(list(encoder.embed_each([DARK, BRIGHT])))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert encoder.batch_size == 2
    most = 0
    with pytest.raises(ttis.InputError, match="does not fit"):
        encoder.embed(DARK)


def test_only_presets_with_no_text_side_try_half_weights():
    names = ("uni", "phikon", "plip", "conch", "someone/model")
    halved = [name for name in names if Precision.HALF in faster_precisions(Choice.of(name))]
    assert halved == ["uni", "phikon"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_slide_in_float16_gets_the_features_of_float32(tmp_path, slide, tiny, device):
    embedder(tiny).embed(*job(slide), tmp_path / "exact.h5")
    fast, stages = embedder(tiny), []
    fast.device = device
    encoder = fast.loaded(lambda *_: None)
    encoder.untried, encoder.batch_size = [Precision.HALF], 5
    fast.embed(*job(slide), tmp_path / "a.h5", lambda stage, _: stages.append(stage))
    assert stages[0].startswith("Embedding in float16 on ")
    assert_close(*(ttis.read_bag(tmp_path / name).features for name in ("a.h5", "exact.h5")))
