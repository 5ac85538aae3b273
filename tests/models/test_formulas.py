"""Agreement with the slow reference, for every layout and option."""

import numpy as np
import pytest
import torch

from napari_ttis.models import rrtmil, wikg
from tests.models.layouts import LAYOUTS, features


@torch.inference_mode()
def assert_agrees(layout, folder, device, sizes, options):
    model = layout.load(folder, **options).to(device)
    assert model.info.architecture == layout.architecture
    weights = {key: tensor.double().numpy() for key, tensor in layout.state_dict().items()}
    for size in sizes:
        bag = features(size)
        expected = layout.reference(weights, bag.double().numpy(), **options)
        pooled = model.pool(bag.to(device))
        actual = model(bag.to(device)), *pooled[:3]
        if (shares := pooled.logit_shares) is not None:
            np.testing.assert_allclose(shares.sum(dim=0).cpu(), expected[0], atol=1e-4)
        for ours, theirs in zip(actual, expected, strict=True):
            assert ours.shape == theirs.shape
            # Weights and shares shrink with the bag, and the tolerance must follow them.
            tolerance = 1e-4 * min(1, np.abs(theirs).max() + 1e-3)
            np.testing.assert_allclose(ours.cpu().numpy(), theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(name, tmp_path, device):
    assert_agrees(LAYOUTS[name], tmp_path, device, (1, 2, 5, 64, 150), {})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rrt_plain", {"act": "gelu"}),
        ("mhim_plain", {"act": "relu"}),
        ("rrt_gated", {"att_act": "tanh"}),
        ("torchmil", {"att_act": "gelu"}),
        ("clam_sb", {"act": "gelu"}),
        ("clam_mb", {"act": "gelu"}),
        ("transmil", {"act": "gelu"}),
        ("transmil", {"crop": "first"}),
        ("transmil", {"num_landmarks": 5, "pinv_iterations": 3}),
        ("dsmil_old", {"value_relu": True}),
        ("vit", {"n_heads": 2}),
        ("wikg", {"topk": 2}),
        ("wikg_mean", {"pool": "max"}),
        ("wikg_gcn", {"pool": "max"}),
        ("rrtmil", {"act": "gelu", "da_act": "tanh"}),
        ("rrtmil", {"all_shortcut": True}),
        ("rrtmil", {"crmsa_heads": 1}),
        ("rrtmil", {"region_num": 3}),
        ("rrtmil", {"region_num": 16}),
    ],
    ids=str,
)
def test_option(name, options, tmp_path, device):
    assert_agrees(LAYOUTS[name], tmp_path, device, (1, 150), options)


def test_transmil_scores_each_real_patch_whatever_the_padding(tmp_path, device):
    options = {"num_landmarks": 256}
    assert_agrees(LAYOUTS["transmil"], tmp_path, device, (1, 255, 256, 1000), options)


def test_wikg_finds_neighbours_in_other_blocks(tmp_path, device, monkeypatch):
    for name, size in (("_BLOCK_ROWS", 40), ("_TILE_TAILS", 48), ("_RUN", 4)):
        monkeypatch.setattr(wikg, name, size)
    assert_agrees(LAYOUTS["wikg"], tmp_path, device, (150,), {})


@pytest.mark.parametrize("region_num", [1, 8])
def test_rrtmil_in_blocks_of_regions_and_queries(region_num, tmp_path, device, monkeypatch):
    monkeypatch.setattr(rrtmil, "BLOCK_ROWS", 20)
    assert_agrees(LAYOUTS["rrtmil"], tmp_path, device, (150,), {"region_num": region_num})


@pytest.mark.parametrize("name", ["s4mil", "rrtmil"])
def test_a_bag_of_several_blocks(name, tmp_path, device):
    assert_agrees(LAYOUTS[name], tmp_path, device, (4500,), {})


@torch.inference_mode()
def test_wikg_contributions_add_up_to_the_logit(tmp_path):
    model = LAYOUTS["wikg_mean"].load(tmp_path)
    logits = model(features(40))
    constant = model.classify(model.norm.bias)
    total = model.pool(features(40)).scores.sum()
    torch.testing.assert_close(total, (logits - constant)[logits.argmax()])


@pytest.mark.parametrize("bias", [-100.0, 100.0])
@torch.inference_mode()
def test_a_single_logit_scores_for_the_class_that_wins(bias, tmp_path):
    model = LAYOUTS["s4mil_one_logit"].load(tmp_path)
    model.classifier.bias.fill_(bias)
    pooled = model.pool(features(9))
    assert torch.equal(pooled.scores, pooled.patch_logits[:, 0].abs())
