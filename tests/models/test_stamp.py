"""STAMP's models, whose maths depends on its settings and on the patches' positions."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from napari_ttis.core.engine import Engine
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.inference import Inference
from napari_ttis.core.model.positions import positions_for
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.settings import Settings
from napari_ttis.io.checkpoints import load_model, save_model
from napari_ttis.models import vit
from tests.models import reference
from tests.models.layouts import HIDDEN, LAYOUTS, WIDTH, Layout, features, layer

COUNT = 60
POSITIONS = 256.0 * np.random.default_rng(0).integers(0, 40, (COUNT, 2))
BAG = Bag(features(COUNT).numpy(), POSITIONS, 256, unit="µm")


class Version:
    """Is pickled as `packaging` did it up to its release 25."""

    def __init__(self, *release):
        self._key = (0, release, None, None)


def alibi_state():
    shapes = {key: shape for key, shape in LAYOUTS["vit"].shapes.items() if ".mhsa." not in key}
    distances = {}
    for name in ("transformer.layers.0.0.mhsa", "transformer.layers.1.0.mhsa"):
        shapes |= layer(f"{name}.fc", HIDDEN, HIDDEN)
        for head in range(2):
            for role in ("query", "key", "value"):
                shapes |= layer(f"{name}.{role}_encoders.{head}", HIDDEN // 2, HIDDEN)
            own = f"{name}.attentions.{head}"
            shapes |= {f"{own}.bias_scale": (1,), f"{own}.scale_distance.items_so_far": (1,)}
            distances[f"{own}.scale_distance.running_mean"] = torch.tensor([9e4 + 1e4 * head])
    return Layout("", shapes, reference.vit).state_dict() | distances


def mlp_state(names):
    widths = [WIDTH, *[HIDDEN] * (len(names) - 1), 3]
    shapes = {}
    for index, name in enumerate(names):
        shapes |= layer(name, widths[index + 1], widths[index])
    return Layout("", shapes, reference.mean_pooling).state_dict()


def stamps(state, folder, stamp_version="2.5.0", **settings):
    content = {
        "state_dict": {f"model.{key}": tensor for key, tensor in state.items()},
        "hyper_parameters": {"stamp_version": stamp_version, "use_alibi": False} | settings,
    }
    torch.save(content, folder / "model.ckpt")
    return load_model(folder / "model.ckpt")


def as_doubles(state):
    return {key: tensor.double().numpy() for key, tensor in state.items()}


def expected(state, rows, **arguments):
    bag = BAG.features[rows].astype(float)
    return reference.vit(as_doubles(state), bag, positions=POSITIONS[rows], **arguments)


@pytest.mark.parametrize("names", [["fc"], ["mlp.0"], ["mlp.0", "mlp.3", "mlp.6"]], ids=str)
def test_mean_pooling(names, tmp_path, device):
    model, rows = stamps(state := mlp_state(names), tmp_path), np.arange(0, COUNT, 3)
    reading = Inference(model, features(COUNT).to(device)).read(rows)
    logits, _, scores, own = reference.mean_pooling(
        as_doubles(state), BAG.features[rows], layers=names
    )
    np.testing.assert_allclose(reading.output, reference.softmax(logits), atol=1e-5)
    np.testing.assert_allclose(reading.scores, scores, atol=1e-5)
    np.testing.assert_allclose(reading.patch_logits, own, atol=1e-5)
    if len(names) == 1:
        np.testing.assert_allclose(reading.logit_shares.sum(axis=0), logits, atol=1e-5)
    else:
        assert reading.logit_shares is None


def test_an_mlp_from_elsewhere_is_not_taken_to_average(tmp_path):
    torch.save(mlp_state(["mlp.0", "mlp.3"]), tmp_path / "model.pt")
    with pytest.raises(InputError, match="match no known model"):
        load_model(tmp_path / "model.pt")


@pytest.mark.parametrize("settings", [{"supported_features": "slide"}, {"stamp_version": "2.3.0"}])
def test_a_model_of_slide_embeddings_is_refused(settings, tmp_path):
    with pytest.raises(InputError, match="takes no patches"):
        stamps(mlp_state(["mlp.0", "mlp.3"]), tmp_path, **settings)


def test_the_first_alibi_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"ALiBi of STAMP 2\.1 or earlier"):
        stamps(alibi_state(), tmp_path, Version(2, 1))


@pytest.mark.parametrize(
    ("version", "masked", "has_alibi"),
    [
        ("2.1.0", True, False),
        (Version(2), True, False),
        (Version(2, 2), False, False),
        (Version(2, 2), False, True),
    ],
)
@torch.inference_mode()
def test_a_vit_predicts_as_its_release(version, masked, has_alibi, tmp_path, device, monkeypatch):
    monkeypatch.setattr(vit, "_DISTANCE_ROWS", 25)
    state = alibi_state() if has_alibi else LAYOUTS["vit"].state_dict()
    save_model(stamps(state, tmp_path, version), tmp_path / "copy.safetensors")
    model = load_model(tmp_path / "copy.safetensors").to(device)
    positions = POSITIONS if has_alibi else None
    theirs = reference.vit(as_doubles(state), BAG.features, positions=positions, masked=masked)
    pooled = model.pool(features(COUNT).to(device), torch.tensor(POSITIONS).float().to(device))
    for actual, right in zip((model.classify(pooled[0]), *pooled[:3]), theirs, strict=True):
        np.testing.assert_allclose(actual.cpu(), right, atol=1e-4)


def test_alibi_gets_the_positions_of_every_subset(tmp_path, device):
    model, kept = stamps(state := alibi_state(), tmp_path), np.arange(7, COUNT)
    in_pixels = replace(BAG, coords=4 * POSITIONS, unit="px", slide=SimpleNamespace(mpp=0.25))
    engine = Engine(in_pixels, model, keep=kept, device=device)
    result = engine.run(Settings(ratio=0.3))
    subsets = [(kept, result.baseline.output), (kept[::5], engine.predict(kept[::5]))]
    subsets += [(view.indices, view.probabilities) for view in result.views.values()]
    for rows, output in subsets:
        np.testing.assert_allclose(output, reference.softmax(expected(state, rows)[0]), atol=1e-4)


def test_alibis_evidence_keeps_the_patches_in_place(tmp_path):
    model, rows = stamps(state := alibi_state(), tmp_path), np.arange(0, COUNT, 2)
    found = Inference(model, features(COUNT), POSITIONS).attribution(rows)
    means = np.tile(BAG.features[rows].mean(axis=0), (len(rows), 1))
    start = reference.vit(as_doubles(state), means, positions=POSITIONS[rows])[0]
    np.testing.assert_allclose(found.start, start - start[0], atol=1e-4)

    bag, places = features(4).double().requires_grad_(), torch.tensor(POSITIONS[:4])
    model.double()
    assert torch.autograd.gradcheck(lambda x: model.pool(x, places).embedding, bag)


def test_a_patients_slides_each_count_from_their_own_origin(tmp_path):
    joined = positions_for(stamps(alibi_state(), tmp_path), BAG, BAG)
    np.testing.assert_array_equal(joined, np.vstack([POSITIONS, POSITIONS]))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"coords": None}, "has none"),
        ({"unit": "px"}, "has them in pixels"),
        ({"correction": Correction(dx=100)}, "were corrected"),
    ],
)
def test_alibi_never_runs_on_other_positions(change, fault, tmp_path):
    model = stamps(alibi_state(), tmp_path)
    with pytest.raises(InputError, match=f"model.ckpt uses ALiBi.*{fault}"):
        Engine(replace(BAG, **change), model)
    with pytest.raises(InputError, match="ALiBi needs"):
        Inference(model, features(COUNT))


def test_an_own_model_that_needs_positions_is_refused_as_such():
    class Placed(torch.nn.Linear):
        def forward(self, bags, *, coords):
            return super().forward(bags.mean(dim=1)) + coords.mean()

    with pytest.raises(InputError, match=r"needs the patches' positions \(coords\)"):
        Inference(Placed(WIDTH, 2), features(COUNT))
