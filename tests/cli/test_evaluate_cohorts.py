"""Evaluating by patient, and on another cohort than the models were trained on."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import napari_ttis as ttis
from napari_ttis.io.checkpoints import save_model
from napari_ttis.io.tables import write_csv
from tests.cases import make_model
from tests.cohort.labelled import CLASSES, WIDTH, command, rows_of, write_cohort

pytestmark = pytest.mark.usefixtures("on_one_thread")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), patients=12, strength=8)


def write_folds(folder, count=2, **facts):
    folder.mkdir()
    for fold in range(count):
        model = make_model(WIDTH, 2, seed=fold)
        model.info = replace(model.info, class_names=CLASSES, **facts)
        save_model(model, folder / f"s_{fold}_checkpoint.safetensors")
    return sorted(folder.iterdir())


def evaluated(cohort, tmp_path, *flags, labels=None):
    given = ("--embeddings", cohort.bags, "--labels", labels or cohort.labels, "--draws", 2)
    return command("evaluate", *given, "--model", tmp_path / "m", *flags, "--out", tmp_path / "out")


def tumour(row, prefix="p"):
    return float(row[f"{prefix}(Tumour)"])


def auc_in(table, **cells):
    wanted = {"experiment": "comparison", "method": "TTIS", "metric": "AUC"} | cells
    (row,) = (row for row in rows_of(table) if wanted.items() <= row.items())
    return float(row["value"])


def test_another_cohort_is_scored_by_each_fold_and_by_their_mean(cohort, tmp_path):
    checkpoints, out = write_folds(tmp_path / "m"), tmp_path / "out"
    done = evaluated(cohort, tmp_path)
    assert done.status == 0, done.err
    assert "nothing tells which slides ABMIL was trained on" in done.err
    assert "ABMIL: of 16 slides" in done.out
    assert "Accuracy of the mean of 2 folds' predictions" in done.out
    rows = rows_of(out / "predictions.csv")
    by_fold = {fold: [row for row in rows if row["fold"] == fold] for fold in ("0", "1", "mean")}
    each = [
        [
            ttis.run(cohort.bags / f"{row['slide_id']}.h5", model).probabilities[1]
            for row in cohort.rows
        ]
        for model in checkpoints
    ]
    labels, aucs = [row["label"] for row in cohort.rows], []
    for fold, expected in zip(by_fold, [*each, np.mean(each, axis=0)], strict=True):
        assert list(map(tumour, by_fold[fold])) == pytest.approx(expected, abs=1e-6)
        aucs.append(roc_auc_score(labels, expected))
        assert auc_in(out / "metrics.csv", fold=fold) == pytest.approx(aucs[-1])
    summary = (out / "summary.md").read_text(encoding="utf-8")
    assert f"{100 * np.mean(aucs[:2]):.1f} ± {100 * np.std(aucs[:2], ddof=1):.1f} |" in summary

    # The worklist tells what the results beside it show, which are the first fold's.
    for row in rows_of(out / "results/abmil/worklist.csv"):
        result = ttis.load_result(out / f"results/abmil/{row['slide_id']}.ttis")
        assert float(row["confidence"]) == pytest.approx(result.blend.number())
    assert "another cohort" in result.split_status.note


def test_splits_beside_the_checkpoints_keep_their_patients_out_of_an_external_test(
    cohort, tmp_path
):
    write_folds(tmp_path / "m")
    for fold, seen in enumerate(("000.0", "own")):
        (tmp_path / f"m/splits_{fold}.csv").write_text(f"train,val,test\n{seen},,other{fold}\n")
    done = evaluated(cohort, tmp_path, "--no-evidence")
    assert "in the training of ABMIL, left out (2): 000.0, 000.1." in done.err
    assert "ABMIL: of 14 slides" in done.out


def test_a_cohort_that_shares_a_tested_patient_is_still_external(cohort, tmp_path):
    write_folds(tmp_path / "m")
    for fold, tested in enumerate(("000.0", "other")):
        (tmp_path / f"m/splits_{fold}.csv").write_text(f"train,test\nown,{tested}\n,more{fold}\n")
    done = evaluated(cohort, tmp_path, "--no-evidence")
    assert "in the training of ABMIL, left out (1): 000.0." in done.err
    assert "ABMIL: of 15 slides" in done.out


def test_classes_in_another_order_than_the_checkpoints_are_refused(cohort, tmp_path):
    (model,) = write_folds(tmp_path / "m", count=1)
    refused = evaluated(cohort, tmp_path, "--class", CLASSES[1].lower(), "--class", CLASSES[0])
    assert "would give one class another's probability" in refused.err
    assert ttis.load_model(model, class_names=["no", CLASSES[1]]).class_names == ("no", CLASSES[1])


def test_the_trainings_own_slides_are_no_external_test(cohort, tmp_path):
    write_folds(tmp_path / "m", count=1)
    names = "".join(f"{row['slide_id']},,\n" for row in cohort.rows)
    (tmp_path / "m/splits_0.csv").write_text(f"train,val,test\n{names}")
    assert "leaves nothing to test" in evaluated(cohort, tmp_path).err


@pytest.mark.parametrize("joins_slides", [False, True])
def test_patients_are_scored_from_their_joined_slides(cohort, tmp_path, joins_slides):
    (model,), out = write_folds(tmp_path / "m", 1, joins_slides=joins_slides), tmp_path / "out"
    mixed = [
        row | {"label": "Tumour"} if row["slide_id"] == "006.1" else row for row in cohort.rows
    ]
    write_csv(tmp_path / "labels.csv", mixed)
    done = evaluated(cohort, tmp_path, labels=tmp_path / "labels.csv")
    lines = [line for line in done.out.splitlines() if line.startswith("ABMIL")]
    assert lines[not joins_slides].startswith("ABMIL by patient: of 11 patients")
    assert "It leaves out 1 patient" in lines[not joins_slides]
    summary = (out / "summary.md").read_text(encoding="utf-8")
    assert (summary.index("## By patient") < summary.index("## By fold")) == joins_slides

    rows = rows_of(out / "patients.csv")
    assert list(rows[0]) == list(rows_of(out / "predictions.csv")[0])
    for row in rows:
        files = [cohort.bags / f"{name}.h5" for name in row["slide_id"].split("; ")]
        patient = ttis.run_patient(files, model)
        assert tumour(row) == pytest.approx(patient.probabilities[1], abs=1e-6)
        whole = patient.baseline.probabilities[1]
        assert tumour(row, "p_all_patches") == pytest.approx(whole, abs=1e-6)
    auc = roc_auc_score([row["label"] for row in rows], list(map(tumour, rows)))
    assert auc_in(out / "patient_metrics.csv") == pytest.approx(auc)
    saved = ttis.load_result(out / "results/abmil/000.1.ttis").patient
    assert (saved.name, saved.output[1]) == ("P0", pytest.approx(tumour(rows[0])))
