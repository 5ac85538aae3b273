import numpy as np
import pytest

import napari_ttis as ttis
from tests.cohort.labelled import command
from tests.driven import Driven, ran
from tests.files import write_case

A, B = "TCGA-AA-0001-01Z-00-DX1", "TCGA-AA-0001-01Z-00-DX2"


def write_patient(folder, names=(A, B)):
    write_case(folder, "TCGA-AA-0002-01Z-00-DX1", seed=5)
    return [write_case(folder, name, seed) for seed, name in enumerate(names)]


def expected(cases, **settings):
    files = [case.embeddings for case in cases]
    return ttis.run_patient(files, cases[0].model, ttis.Settings(**settings)).probabilities


def test_a_run_joins_the_slides_of_its_barcode_and_follows_the_ratio_and_what_ifs(tmp_path):
    cases = write_patient(tmp_path)
    workspace = ran(cases[1])
    assert workspace.result.patient.output == pytest.approx(expected(cases))
    workspace.set_ratio(0.6)
    before = workspace.settle().patient
    assert before.output == pytest.approx(expected(cases, ratio=0.6))
    workspace.what_ifs.exclude(np.arange(300))
    after = workspace.settle().patient
    left = ttis.Bag(np.concatenate([cases[0].bag.features, cases[1].bag.features[300:]]))
    assert after.baseline == pytest.approx(ttis.run(left, cases[0].model).baseline.probabilities)


def test_another_slide_opens_with_its_own_image_or_with_none(tmp_path):
    cases = write_patient(tmp_path)
    workspace = ran(cases[0])
    workspace.files.open_other_slide(B)
    assert (workspace.settle().slide_id, workspace.inputs.slide.path) == (B, cases[1].slide)
    assert workspace.result.patient.output == pytest.approx(expected(cases))
    cases[0].slide.unlink()
    workspace.files.open_other_slide(A)
    assert (workspace.settle().slide_id, workspace.inputs.slide) == (A, None)
    assert (workspace.result.slide, workspace.errors) == (None, [])


def test_a_saved_result_knows_its_patient_without_a_barcode(tmp_path):
    cases, out = write_patient(tmp_path, ("x", "y")), tmp_path / "out"
    (tmp_path / "t.csv").write_text("slide_id,case_id\nx,Anna\ny,Anna\n")
    files = [case.embeddings for case in cases]
    command("run", *files, "--model", cases[0].model, "--labels", tmp_path / "t.csv", "--out", out)
    workspace = Driven()
    workspace.open(out / "x.ttis")
    workspace.settle()
    workspace.files.open_other_slide("y")
    workspace.settle()
    assert workspace.first.saved_as == out / "y.ttis"
    workspace.set_ratio(0.6)
    assert workspace.settle().patient.output == pytest.approx(expected(cases, ratio=0.6))


def test_a_slide_that_cannot_be_read_is_named_once_and_gives_no_prediction(tmp_path):
    cases = write_patient(tmp_path)
    cases[1].embeddings.write_text("cut")
    workspace = Driven()
    workspace.open(embeddings=cases[0].embeddings, model=cases[0].model, run=True)
    assert workspace.settle().patient is None
    workspace.set_ratio(0.6)
    workspace.settle()
    (error,) = workspace.errors
    assert error.startswith("There is no prediction for the patient TCGA-AA-0001.")
    assert B in error
