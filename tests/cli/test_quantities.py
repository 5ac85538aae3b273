"""Survival and regression results in the commands that run, store and pack them."""

from dataclasses import replace

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.review.overview import Overview
from napari_ttis.review.worklist import open_worklist
from tests.cases import make_bag, make_model, make_quantity_model
from tests.cohort.labelled import command, rows_of
from tests.files import write_case

IDS = "TCGA-AA-0001-01Z-00-DX1", "TCGA-AA-0001-01Z-00-DX2", "TCGA-AA-0002-01Z-00-DX1"
REFERENCE = tuple(np.linspace(-4, 0, 41).tolist())


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("survival")
    files = [write_case(home, name, seed).embeddings for seed, name in enumerate(IDS)]
    ttis.save_model(make_quantity_model(reference=REFERENCE), model := home / "risk.safetensors")
    flags = ("--model", model, "--slides", home, "--seeds", 2, "--deletion-curve")
    done = command("run", *files, *flags, "--out", home / "out")
    assert done.status == 0, done.err
    done.files, done.model, done.folder, done.flags = files, model, home / "out", flags
    return done


def test_the_tables_hold_risks_and_their_places_and_no_class(lab):
    slides, patients = (rows_of(lab.folder / f"{name}.csv") for name in ("predictions", "patients"))
    assert not [column for column in slides[0] if column.startswith(("p(", "p_", "prediction"))]
    expected = ttis.run(lab.files[0], lab.model), ttis.run_patient(lab.files[:2], lab.model)
    for row, result in zip((slides[0], patients[0]), expected, strict=True):
        assert float(row["value"]) == pytest.approx(result.value)
        assert float(row["value_all_patches"]) == pytest.approx(result.baseline.value)
        below = np.mean(np.array(REFERENCE) < result.value)
        assert float(row["percentile"]) == pytest.approx(100 * below)
    assert "Patient TCGA-AA-0001: risk −" in lab.out
    assert "0 run, 3 up" in command("run", *lab.files, *lab.flags, "--out", lab.folder).out


def test_the_overview_sorts_by_risk_and_has_no_outcome(lab):
    columns = Overview(open_worklist(lab.folder)).columns
    assert list(columns) == ["Predicted risk", "Higher than", "Rests on"]
    risks = [float(row["value"]) for row in rows_of(lab.folder / "predictions.csv")]
    assert [key for _, key in columns["Predicted risk"].keys] == pytest.approx(risks)


def test_a_plain_pack_keeps_the_risk_and_a_blinded_one_is_refused(lab, tmp_path):
    assert command("pack", lab.folder, "--out", tmp_path / "plain").status == 0
    packed = ttis.load_result(tmp_path / f"plain/results/{IDS[0]}.ttis")
    assert repr(packed) == repr(ttis.load_result(lab.folder / f"{IDS[0]}.ttis"))
    refused = command("pack", lab.folder, "--blind", "--out", tmp_path / "blind")
    assert "A blinded pack needs classes" in refused.err


def test_calibration_is_refused_by_name(lab, request):
    calibration = request.config.rootpath / "tests/fixtures/calibration-v2.json"
    with pytest.raises(ttis.InputError, match="Calibration needs classes, but this is a survival"):
        ttis.run(lab.files[0], lab.model, calibration=calibration)


def test_a_saved_value_opens_whole(tmp_path):
    model = make_quantity_model("regression:0", reference=(0.0, 1.0))
    model.info = replace(model.info, target="age")
    result = ttis.run(make_bag(), model, seeds=2, deletion_curve=True)
    ttis.save_result(result, tmp_path / "a.ttis")
    saved = ttis.load_result(tmp_path / "a.ttis")
    assert (saved.value, saved.probabilities, saved.task) == (result.value, None, result.task)
    assert saved.hotspots("lower").equals(result.hotspots("lower"))
    assert saved.deletion.fall == result.deletion.fall
    assert "age" in saved._repr_html_()
    with pytest.raises(ttis.InputError, match="Give the same model"):
        ttis.what_if(make_bag(), make_model(classes=1), saved, exclude=[0])
