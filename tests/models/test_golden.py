"""Agreement with the outputs of the authors' own code."""

import h5py
import numpy as np
import pytest
import torch

from napari_ttis.io.checkpoints import load_model, read_model
from tests.models.layouts import RRT_DEFAULTS

CASES = {
    "abmil_ilse": ("ABMIL", {}),
    "abmil_ilse_gated": ("ABMIL", {}),
    "abmil_rrt": ("ABMIL", {}),
    "abmil_mhim_gated": ("ABMIL", {"act": "relu"}),
    "abmil_millab": ("ABMIL", {}),
    "abmil_trident": ("ABMIL (TRIDENT)", {}),
    "clam_sb": ("CLAM-SB", {}),
    "clam_sb_ungated": ("CLAM-SB", {}),
    "clam_sb_2020": ("CLAM-SB", {}),
    "clam_mb": ("CLAM-MB", {}),
    "transmil": ("TransMIL", {"crop": "last"}),
    "transmil.nystrom009": ("TransMIL", {"crop": "first"}),
    "wikg": ("WiKG", {}),
    "wikg_mean": ("WiKG", {}),
    "s4mil": ("S4MIL", {}),
    "rrtmil": ("R²T-MIL", RRT_DEFAULTS),
    "rrtmil.tanh_shortcut": ("R²T-MIL", RRT_DEFAULTS | {"da_act": "tanh", "all_shortcut": True}),
    "rrtmil.region16": (
        "R²T-MIL",
        RRT_DEFAULTS | {"da_act": "tanh", "region_num": 16, "crmsa_heads": 1},
    ),
    "rrtmil_mlp": ("R²T-MIL", {"da_act": "tanh", "all_shortcut": True, "crmsa_heads": 1}),
}


def assert_close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("case", CASES)
@torch.inference_mode()
def test_golden_case(real_data, case, device):
    architecture, options = CASES[case]
    weights = real_data / "golden" / f"{case.partition('.')[0]}.pt"
    model = read_model(weights, options=options, remembers=False).to(device)
    assert model.info.architecture == architecture
    with np.load(real_data / "golden" / f"{case}.expected.npz") as arrays:
        golden = {name: torch.from_numpy(arrays[name]) for name in arrays}
    for size in golden["sizes"].tolist():
        features = golden[f"x_{size}"].float().to(device)
        pooled = model.pool(features)
        logits = golden[f"logits_{size}"]
        assert_close(model.classify(pooled.embedding), logits)
        assert_close(pooled.embedding, golden[f"embedding_{size}"])
        if case == "s4mil":
            assert_close(pooled.patch_logits, golden[f"patch_logits_{size}"])
        elif architecture == "TransMIL":
            assert_close(pooled.scores, golden[f"attention_{size}"].mean(dim=0), 1e-6)
        elif case in ("clam_mb", "abmil_trident"):
            assert_close(model.encode(features)[1].T, golden[f"attention_{size}"])
        elif case != "wikg_mean":
            assert_close(pooled.scores, golden[f"attention_{size}"][0])


@pytest.mark.parametrize(
    ("slide", "label", "probability"),
    [("C3L-01663-21", 1, 0.711103), ("C3L-03262-22", 0, 0.996187)],
)
@torch.inference_mode()
def test_official_clam_checkpoint(real_data, slide, label, probability, device):
    model = load_model(real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt").to(device)
    with h5py.File(real_data / f"embeddings/clam/{slide}.h5") as file:
        features = torch.from_numpy(file["features"][:]).to(device)
    with h5py.File(real_data / f"embeddings/clam/{slide}_blockmap.h5") as file:
        attention = torch.from_numpy(file["attention_scores"][:, 0])
    assert model(features).softmax(dim=0)[label].item() == pytest.approx(probability, abs=1e-5)
    assert_close(model.pool(features).scores, attention)
