"""`train` and `evaluate` on survival times and on numbers."""

import json
import shutil

import numpy as np
import pytest
import torch
from scipy.stats import CensoredData, logrank, pearsonr
from sklearn.metrics import mean_absolute_error

import napari_ttis as ttis
from napari_ttis.io.splits import read_split
from napari_ttis.io.tables import write_csv
from tests.cases import make_model, make_quantity_model
from tests.cohort.labelled import WIDTH, command, pairwise_concordance, write_measured_cohort

QUICK = {"arch": "abmil", "width": 8, "epochs": 4, "learning_rate": 0.02}
SURVIVAL = {"time_column": "months", "event_column": "event"}
SURVIVAL_FLAGS = ("--time-column", "months", "--event-column", "event")
BRIEF = {"draws": 2, "no_evidence": True}

pytestmark = pytest.mark.usefixtures("on_one_thread")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_measured_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return write_measured_cohort(tmp_path_factory.mktemp("other"), 15, seed=1, prefix="Q")


@pytest.fixture(scope="module")
def study(cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return ttis.evaluate(cohort.bags, cohort.labels, out, draws=2, **QUICK, **SURVIVAL)


def scores(study, metric="Concordance"):
    table = study.metrics.query("experiment == 'comparison' and metric == @metric")
    return table.set_index(["fold", "method"] if "fold" in table else "method")


def concordance_of(rows, column="value"):
    return pairwise_concordance(*(rows[name].to_numpy() for name in ("time", "event", column)))


def test_each_method_is_scored_by_the_concordance_of_each_folds_patients(study):
    patients, found = study.table("patients"), scores(study)
    assert (len(patients), len(study.predictions)) == (30, 36)
    for method, column in (("TTIS", "value"), ("all patches", "value_all_patches")):
        expected = np.mean([concordance_of(rows, column) for _, rows in patients.groupby("fold")])
        assert found.value[method] == pytest.approx(expected)
        assert 0.7 < found.value_low[method] < expected <= found.value_high[method]
    drawn = study.table("values/abmil").query("method == 'random'").groupby(["fold", "draw"])
    assert found.value["random"] == pytest.approx(np.mean([concordance_of(r) for _, r in drawn]))
    assert study.answer[0].startswith("ABMIL: 30 patients, 20 events. Concordance")


def test_a_patients_risk_is_from_their_joined_slides_and_an_unseen_model(study, cohort):
    for row in study.table("patients").head(6).itertuples():
        model = ttis.load_model(study.folder / f"models/abmil/s_{row.fold}_checkpoint.safetensors")
        names = row.slide_id.split("; ")
        assert set(names) <= read_split(study.folder / f"splits/splits_{row.fold}.csv").test
        result = ttis.run_patient([cohort.bags / f"{name}.h5" for name in names], model)
        assert (row.value, row.value_all_patches) == pytest.approx(
            (result.value, result.baseline.value)
        )
        assert (row.risk_group == "high") == (row.value > np.median(model.info.reference))


def test_the_summary_compares_the_groups_of_risk(study):
    groups = [rows for _, rows in study.table("patients").groupby("risk_group")]
    p = logrank(*(CensoredData.right_censored(g.time, g.event == 0) for g in groups)).pvalue
    high, low = (f"{rows.event.sum()} / {len(rows)}" for rows in groups)
    words = r"p \< 0.0001" if p < 0.0001 else f"p = {p:.2g}"
    summary = (study.folder / "summary.md").read_text(encoding="utf-8")
    assert f"| TTIS 30 % | {low} | {high} | {words} |" in summary
    assert "ccuracy" not in summary
    assert (study.folder / "kaplan_meier.png").is_file()


def test_a_censored_column_gives_what_an_event_column_does(study, cohort, tmp_path):
    flags = {"time_column": "months", "censored_column": "censored"}
    again = ttis.evaluate(cohort.bags, cohort.labels, tmp_path, **QUICK, **BRIEF, **flags)
    assert again.metrics.equals(study.metrics)


def test_a_studys_folds_can_be_tested_again(study, cohort, tmp_path):
    ready = {"model": study.folder / "models/abmil", "splits": study.folder / "splits"}
    again = ttis.evaluate(cohort.bags, cohort.labels, tmp_path, **ready, **BRIEF, **SURVIVAL)
    assert again.metrics.equals(study.metrics)


def test_another_cohort_is_scored_by_each_fold_and_by_their_standardised_mean(
    study, other, tmp_path
):
    model = study.folder / "models/abmil"
    external = ttis.evaluate(other.bags, other.labels, tmp_path, model=model, **BRIEF, **SURVIVAL)
    folds = dict(list(external.table("patients").groupby("fold")))
    for fold, rows in folds.items():
        assert scores(external).value[fold, "TTIS"] == pytest.approx(concordance_of(rows))
    standard = [
        (rows.value - rows.value_all_patches.mean()) / rows.value_all_patches.std(ddof=0)
        for rows in map(folds.get, "012")
    ]
    assert folds["mean"].value.tolist() == pytest.approx(np.mean(standard, axis=0))


def test_a_status_that_is_the_wrong_way_round_for_a_ready_model_is_suspected(
    study, other, tmp_path
):
    write_csv(tmp_path / "l.csv", [row | {"months": 200 - row["months"]} for row in other.rows])
    model, out = study.folder / "models/abmil", tmp_path / "out"
    done = ttis.evaluate(other.bags, tmp_path / "l.csv", out, model=model, **BRIEF, **SURVIVAL)
    assert "clearly below the 0.5 of chance. Is something the wrong way round?" in done.answer[0]


def test_splits_without_a_test_part_are_scored_on_val(other, tmp_path):
    (models := tmp_path / "m").mkdir()
    for fold in range(2):
        model = make_quantity_model(width=WIDTH, seed=fold)
        ttis.save_model(model, models / f"s_{fold}_checkpoint.safetensors")
        lines = [f"Q{2 * n + fold},Q{2 * n + 1 - fold}" for n in range(7)]
        (models / f"splits_{fold}.csv").write_text("\n".join(["train,val", *lines]))
    out = tmp_path / "out"
    done = ttis.evaluate(other.bags, other.labels, out, model=models, **BRIEF, **SURVIVAL)
    folds = done.table("patients").set_index("case_id").fold
    assert folds.to_dict() == {f"Q{n}": 1 - n % 2 for n in range(14)}
    assert "scored on val" in (out / "summary.md").read_text(encoding="utf-8")


def test_stamps_folder_of_cox_models_is_scored(other, tmp_path):
    halves, splits = [[f"Q{n}" for n in range(k, 15, 2)] for k in range(2)], []
    for fold in range(2):
        splits.append({"train_patients": halves[1 - fold], "test_patients": halves[fold]})
        state = {
            "model.fc.weight": torch.eye(1, WIDTH),
            "model.fc.bias": torch.tensor([1.0 * fold]),
        }
        settings = {"stamp_version": "2.5.0", "task": "survival", "train_pred_median": 1.0 * fold}
        (folder := tmp_path / f"m/split-{fold}").mkdir(parents=True)
        torch.save({"state_dict": state, "hyper_parameters": settings}, folder / "model.ckpt")
    (tmp_path / "m/splits.json").write_text(json.dumps({"splits": splits}))
    model, out = tmp_path / "m", tmp_path / "out"
    done = ttis.evaluate(other.bags, other.labels, out, model=model, **BRIEF, **SURVIVAL)
    for row in done.table("patients").itertuples():
        bags = [ttis.read_bag(other.bags / f"{name}.h5") for name in row.slide_id.split("; ")]
        mean = np.concatenate([bag.features[:, 0] for bag in bags]).mean()
        assert row.value_all_patches == pytest.approx(mean + row.fold, abs=1e-5)
        assert (row.risk_group_all_patches == "high") == (mean > 0)


@pytest.mark.parametrize(
    ("resized", "unit", "titles"),
    [
        ((), "patients", ["ABMIL by patient"]),
        (("P000.1",), "predictions", ["ABMIL", "ABMIL by patient"]),
        # Every second slide differs from its patient's first, so nobody's slides can be joined.
        ((".1",), "predictions", ["ABMIL"]),
    ],
)
def test_a_regression_is_scored_by_its_error_and_correlation(
    cohort, tmp_path, resized, unit, titles
):
    sizes = [row | {"size": row["size"] + row["slide_id"].endswith(resized)} for row in cohort.rows]
    write_csv(labels := tmp_path / "labels.csv", sizes)
    flags = {"task": "regression", "label_column": "size"}
    study = ttis.evaluate(cohort.bags, labels, tmp_path / "out", **QUICK, **BRIEF, **flags)
    folds = [rows for _, rows in study.table(unit).groupby("fold")]
    error = np.mean([mean_absolute_error(rows.label, rows.value) for rows in folds])
    correlation = np.mean([pearsonr(rows.label, rows.value).statistic for rows in folds])
    assert scores(study, "MAE").value["TTIS"] == pytest.approx(error)
    assert scores(study, "Correlation").value["TTIS"] == pytest.approx(correlation)
    assert error < 50
    assert (study.folder / "predicted.png").is_file()
    assert [line.partition(":")[0] for line in study.answer] == titles


def test_train_writes_a_model_that_places_a_risk_among_its_patients(cohort, tmp_path):
    quick = ("--arch", "abmil", "--width", 8, "--epochs", 2)
    out = tmp_path / "m.safetensors"
    done = command("train", *cohort.flags, *SURVIVAL_FLAGS, *quick, "--out", out)
    assert "36 slides of 30 patients: 20 had the event and 10 are censored" in done.err
    result = ttis.run(cohort.bags / "P001.0.h5", out)
    assert (result.probabilities, len(result.task.reference)) == (None, 30)
    flags = {"task": "regression", "label_column": "size"}
    model = ttis.train(cohort.bags, cohort.labels, out=out, overwrite=True, **QUICK, **flags)
    assert model.info.target == "size"


@pytest.mark.parametrize(
    "flags", [("--calibrate",), ("--class", "Dead"), ("--annotations", ".", "--mpp", 1)], ids=str
)
def test_what_needs_classes_is_refused_before_any_work(cohort, tmp_path, flags):
    done = command("evaluate", *cohort.flags, *SURVIVAL_FLAGS, *flags, "--out", tmp_path / "out")
    assert f"{flags[0]} needs classes, but the task is survival" in done.err
    assert not list(tmp_path.iterdir())


def test_a_model_of_another_task_is_refused(study, other, tmp_path):
    ttis.save_model(make_model(WIDTH, 2), classifier := tmp_path / "classes.safetensors")
    risk = shutil.copy(study.folder / "models/abmil/s_0_checkpoint.safetensors", tmp_path)
    for model, flags, message in (
        (classifier, SURVIVAL_FLAGS, "is a classification model, but the flags ask for survival"),
        (risk, ("--label-column", "event"), "is a survival model, but the flags ask for classif"),
    ):
        done = command("evaluate", *other.flags, *flags, "--model", model, "--out", tmp_path / "o")
        assert message in done.err


def test_a_handful_of_patients_gets_a_warning(study, other, tmp_path):
    write_csv(labels := tmp_path / "labels.csv", other.rows[:8])
    model, out = study.folder / "models/abmil", tmp_path / "out"
    done = ttis.evaluate(other.bags, labels, out, model=model, **BRIEF, **SURVIVAL)
    assert "tested on fewer than 10 patients" in done.answer[0]


def test_numbers_that_are_read_as_classes_point_to_regression(cohort, tmp_path):
    done = command("evaluate", *cohort.flags, "--label-column", "size", "--out", tmp_path)
    assert "add --task regression" in done.err
