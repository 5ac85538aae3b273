from dataclasses import replace

import h5py
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.io import files
from napari_ttis.io.checkpoints import save_model
from tests.cases import make_model
from tests.driven import Driven
from tests.files import write_case


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A result whose inputs are too large for their fingerprints to cover them."""
    monkeypatch.setattr(files, "_SAMPLE_BYTES", 4)
    case = write_case(tmp_path)
    return case, ttis.run(ttis.read_bag(case.embeddings), ttis.load_model(case.model))


def inputs_found(result, folder):
    ttis.save_result(result, folder / "saved.ttis")
    workspace = Driven()
    workspace.open(folder / "saved.ttis")
    assert workspace.settle() is not None
    return workspace.inputs.bag is not None, workspace.inputs.model is not None


def test_inputs_that_changed_in_a_few_bytes_are_not_a_results_own(saved, tmp_path):
    case, result = saved
    assert inputs_found(result, tmp_path) == (True, True)
    model = make_model()
    with torch.no_grad():
        min(model.parameters(), key=torch.numel)[0] += 1
    save_model(model, case.model)
    assert inputs_found(result, tmp_path) == (True, False)
    with h5py.File(case.embeddings, "a") as file:
        file["features"][3, 3] += 1
    assert files.source_of(case.embeddings).fingerprint == result.embeddings.fingerprint
    assert inputs_found(result, tmp_path) == (False, False)


def test_a_result_without_checksums_finds_its_inputs(saved, tmp_path):
    _, result = saved
    model = replace(result.model, source=replace(result.model.source, checksum=None))
    older = replace(result, model=model, embeddings=replace(result.embeddings, checksum=None))
    assert inputs_found(older, tmp_path) == (True, True)


def test_a_result_that_assumed_another_default_opens_without_its_model(saved, tmp_path):
    case, result = saved
    other = ttis.load_model(case.model, options={"act": "gelu"}).info
    older = replace(result, model=replace(other, assumed=("act",)))
    assert inputs_found(older, tmp_path) == (True, False)
