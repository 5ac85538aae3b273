"""A model's training domain, from the command to the warning and the map."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import napari_ttis as ttis
from napari_ttis.core.model.domain import domain_of
from napari_ttis.overlay.maps import maps_of
from napari_ttis.workspace.explore.inputs import Inputs
from tests.cases import make_bag, make_model
from tests.cohort.labelled import command, write_cohort
from tests.files import write_embeddings

FIXTURES = Path(__file__).parents[1] / "fixtures"
TISSUES = 3 * np.random.default_rng(0).normal(size=(4, 16))


def slide(seed):
    random = np.random.default_rng(seed)
    stain = 0.3 * random.normal(size=16)
    return (TISSUES[random.integers(4, size=60)] + stain + random.normal(size=(60, 16))).astype(
        "f4"
    )


def result_for(features, model):
    return ttis.run(ttis.Bag(features, make_bag(60).coords, 64), model)


@pytest.fixture
def checkpoint(tmp_path):
    (tmp_path / "bags").mkdir()
    for number in range(24):
        write_embeddings(tmp_path / "bags" / f"{number}.h5", slide(number))
    ttis.save_model(make_model(), file := tmp_path / "model.safetensors")
    return file


def test_few_new_slides_of_its_kind_are_far_and_distances_are_to_the_nearest_centre():
    domain = domain_of(list(map(str, range(300))), slide)
    assert (
        0
        < np.mean([domain.is_far(domain.unfamiliarity(slide(1000 + n))) for n in range(1200)])
        < 0.06
    )
    expected = cdist(slide(7), domain.centres).min(axis=1) / domain.patch_limit
    assert np.allclose(domain.unfamiliarity(slide(7)), expected, rtol=1e-4)
    assert domain_of(["one patient"] * 300, slide) is None


def test_only_with_a_summary_is_a_far_slide_warned_of_and_mapped(checkpoint, tmp_path):
    strange, spotted = slide(99)[:, ::-1].copy(), slide(99)
    spotted[[3, 4]] += 9
    before = result_for(strange, checkpoint)
    assert (before.unfamiliarity, "unfamiliar" in maps_of(before)) == (None, False)
    assert command("domain", tmp_path / "bags", "--model", checkpoint).status == 0

    ttis.save_result(result_for(strange, checkpoint), tmp_path / "a.ttis")
    after = ttis.load_result(tmp_path / "a.ttis")
    assert np.array_equal(after.probabilities, before.probabilities)
    (warning,) = set(after.warnings) - set(before.warnings)
    assert "unlike those that the model was trained on" in warning
    assert (after.to_dataframe()["unfamiliarity"] > 1).all()
    usual = result_for(spotted, checkpoint)
    assert warning not in usual.notes
    coloured = maps_of(usual)["unfamiliar"].coloured().rows
    assert (set(coloured[-2:]), len(coloured) < 6) == ({3, 4}, True)

    ttis.save_model(make_model(seed=1), checkpoint)
    assert result_for(strange, checkpoint).unfamiliarity is None


def test_a_batch_is_redone_once_there_is_a_summary(checkpoint, tmp_path):
    run = "run", tmp_path / "bags" / "0.h5", "--model", checkpoint, "--out", tmp_path / "out"
    command(*run)
    command("domain", tmp_path / "bags", "--model", checkpoint)
    assert command(*run).status == 0
    assert ttis.load_result(tmp_path / "out" / "0.ttis").unfamiliarity is not None


def test_a_risk_is_placed_among_the_joined_slides_of_the_training_patients(checkpoint, tmp_path):
    patients = [[0, 1, 2], *([number] for number in range(3, 24))]
    rows = [f"{number},p{own[0]}" for own in patients for number in own]
    (table := tmp_path / "t.csv").write_text("\n".join(["slide_id,case_id", *rows]))
    given = "--model", checkpoint, "--option", "head=cox:1"
    run = "run", tmp_path / "bags/5.h5", *given, "--out", tmp_path / "out"
    command(*run)
    before = ttis.load_result(tmp_path / "out/5.ttis")
    assert "22 patients" in command("domain", tmp_path / "bags", *given, "--labels", table).out

    joined = [torch.tensor(np.concatenate(list(map(slide, own)))) for own in patients]
    expected = sorted(make_model()(bag)[1].item() for bag in joined)
    model = ttis.load_model(checkpoint, options={"head": "cox:1"})
    np.testing.assert_allclose(model.info.reference, expected, atol=1e-5)
    assert ttis.load_model(checkpoint, options={"head": "cox:0"}).info.reference == ()

    assert command(*run).status == 0
    after = ttis.load_result(tmp_path / "out/5.ttis")
    assert "of the training patients" in repr(after)
    distance = after.baseline.value - np.median(expected)
    assert after.baseline.evidence().sum() == pytest.approx(distance, abs=1e-4)
    assert [Inputs(model=model).matches(result) for result in (before, after)] == [False, True]


def test_a_table_of_other_slides_is_refused(checkpoint, tmp_path):
    (table := tmp_path / "t.csv").write_text("slide_id,case_id\nx,p")
    refused = command("domain", tmp_path / "bags", "--model", checkpoint, "--labels", table)
    assert (refused.status, "t.csv" in refused.err) == (1, True)


def test_too_few_slides_and_a_damaged_file_are_named(checkpoint, tmp_path):
    assert "at least 20" in command("domain", tmp_path / "bags/0.h5", "--model", checkpoint).err
    checkpoint.with_name("model.safetensors.domain").write_bytes(b"cut")
    with pytest.raises(ttis.InputError, match=r"model\.safetensors\.domain"):
        ttis.load_model(checkpoint)


def test_train_stores_one(tmp_path):
    cohort = write_cohort(tmp_path, patients=20)
    model = ttis.train(
        cohort.bags, cohort.labels, "abmil", tmp_path / "m.safetensors", width=8, epochs=1
    )
    own = ttis.read_bag(cohort.bags / "000.0.h5").features
    is_warned = [
        any("unlike" in n for n in ttis.run(ttis.Bag(own + s), model).notes) for s in (0, 3)
    ]
    assert is_warned == [False, True]


def test_version_1_opens(tmp_path):
    checkpoint = shutil.copy(FIXTURES / "checkpoint_v1.safetensors", tmp_path / "m.safetensors")
    shutil.copy(FIXTURES / "domain-v1.domain", tmp_path / "m.safetensors.domain")
    domain = ttis.load_model(checkpoint).training_domain
    assert domain.unfamiliarity(4 * domain.centres).tolist() == [1.5, 1.5]
    assert domain.slide_limit == 0.75
