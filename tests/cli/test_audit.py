"""What `evaluate` says of mistakes, groups and calibration."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logit

import napari_ttis as ttis
from napari_ttis.cohort.labels import read_cohort
from napari_ttis.cohort.shortcuts import confounders, groups_in
from napari_ttis.cohort.splitting import cross_validation
from napari_ttis.core.method.calibration import offsets_from
from napari_ttis.io.calibrations import load_calibrations
from napari_ttis.io.labels import LabelTable
from napari_ttis.io.splits import read_split
from napari_ttis.io.tables import write_csv
from napari_ttis.review.worklist import open_worklist
from tests.cohort.labelled import CLASSES, command, one_thread, rows_of, write_cohort

QUICK = ("--width", 8, "--epochs", 2, "--learning-rate", 0.01, "--draws", 1)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Each of six sites has one class, and so has each of two scanners."""
    cohort = write_cohort(tmp_path_factory.mktemp("audit"), patients=24, strength=1.5)
    for row in cohort.rows:
        patient = int(row["case_id"][1:])
        row |= {"Site": f"0{patient % 6}", "scanner": "AB"[patient % 2], "sex": "FFMM"[patient % 4]}
        row |= {"model": "=1+1", "serial": f"S{patient}", "grade": row["label"]}
    write_csv(cohort.labels, cohort.rows)
    return cohort


@pytest.fixture(scope="module")
def study(cohort, tmp_path_factory):
    out, flags = tmp_path_factory.mktemp("study"), ("--group-column", "site", "--calibrate")
    with one_thread():
        done = command("evaluate", *cohort.flags, *QUICK, *flags, "--out", out)
    assert done.status == 0, done.err
    done.folder, done.rows = out, rows_of(out / "predictions.csv")
    return done


def read(cohort, rows=None, folder=None):
    if rows:
        write_csv(folder / "labels.csv", rows)
    return read_cohort(
        cohort.bags, LabelTable(path=folder / "labels.csv" if rows else cohort.labels)
    )


def confidence(row):
    return float(row[f"p({row['prediction']})"])


def test_the_wrong_slides_are_a_worklist_from_the_most_confident_down(study):
    wrong = sorted((r for r in study.rows if r["prediction"] != r["label"]), key=confidence)[::-1]
    items = open_worklist(study.folder / "results/abmil/mistakes.csv").items
    assert len(wrong) > 1
    assert [item.slide_id for item in items] == [row["slide_id"] for row in wrong]
    assert [i.digest.probability for i in items] == pytest.approx(list(map(confidence, wrong)))
    assert [dict(item.others)["Site"] for item in items] == [row["Site"] for row in wrong]
    assert len(open_worklist(study.folder).items) == len(study.rows) == 32


def test_a_patient_with_many_of_the_mistakes_is_named(study, tmp_path):
    assert "of one patient" not in (study.folder / "summary.md").read_text(encoding="utf-8")
    cohort = write_cohort(tmp_path, patients=36)
    # One patient gets six slides that look like the other class.
    odd = [row["slide_id"] for row in cohort.rows if row["label"] == CLASSES[1]][:6]
    change = {"case_id": "Odd", "label": CLASSES[0]}
    write_csv(tmp_path / "l.csv", [r | change if r["slide_id"] in odd else r for r in cohort.rows])
    flags = "--embeddings", cohort.bags, "--labels", tmp_path / "l.csv", "--no-evidence"
    with one_thread():
        done = command("evaluate", *flags, *QUICK, "--epochs", 12, "--out", out := tmp_path / "s")
    assert done.status == 0, done.err
    rows = rows_of(out / "predictions.csv")
    wrong = sum(r["case_id"] == "Odd" and r["prediction"] != r["label"] for r in rows)
    words = f"{wrong} of those are of one patient, Odd."
    assert words in (out / "summary.md").read_text(encoding="utf-8")


def test_other_columns_are_carried_as_text_and_displace_none_of_ours(study, cohort):
    assert [row["Site"] for row in study.rows] == [row["Site"] for row in cohort.rows]
    assert {(r["model"], r["model (label table)"]) for r in study.rows} == {("ABMIL", "'=1+1")}


def test_the_tables_count_the_predictions(study):
    pairs = Counter((row["label"], row["prediction"]) for row in study.rows)
    for row in rows_of(study.folder / "confusion.csv"):
        assert [int(row[f"predicted({c})"]) for c in CLASSES] == [
            pairs[row["label"], c] for c in CLASSES
        ]
    (own,) = (row for row in rows_of(study.folder / "reliability.csv") if row["method"] == "TTIS")
    assert float(own["confidence"]) == pytest.approx(np.mean(list(map(confidence, study.rows))))
    assert float(own["accuracy"]) == sum(pairs[c, c] for c in CLASSES) / 32
    groups = rows_of(study.folder / "groups.csv")
    assert len(groups) == 6
    for group in groups:
        right = [r["prediction"] == r["label"] for r in study.rows if r["Site"] == group["group"]]
        assert (int(group["slides"]), float(group["accuracy_ttis"])) == (len(right), np.mean(right))


def test_a_site_lies_in_one_fold_and_only_other_giveaways_are_warned_of(study, cohort):
    assert len({(row["Site"], row["fold"]) for row in study.rows}) == 6
    assert confounders(read(cohort)) == {"Site": 1, "scanner": 1}
    assert "scanner alone tells the label of 100 %" in study.out
    assert "Site alone" not in study.out


def test_groups_that_share_a_patient_stay_together(cohort, tmp_path):
    rows = [row | ({"Site": "02"} if row["slide_id"] == "000.1" else {}) for row in cohort.rows]
    joined = read(
        cohort,
        [
            r | {"Site": f"0{int(r['case_id'][1:]) % 12}"} if r["Site"] not in ("00", "02") else r
            for r in rows
        ],
        tmp_path,
    )
    groups = groups_in(joined, "site")
    for seed in range(5):
        for split in cross_validation(joined, 3, seed, groups):
            seen = {groups.by_slide[case.slide_id] for case in (*split.train, *split.validation)}
            assert not seen & {groups.by_slide[case.slide_id] for case in split.test}
            assert ("00" in seen) == ("02" in seen)


def test_the_site_is_read_from_tcga_barcodes(cohort, tmp_path):
    rows = []
    for number, row in enumerate(cohort.rows):
        name = f"TCGA-{row['Site']}-{number:04}-01Z-00-DX1"
        (tmp_path / f"{name}.h5").touch()
        rows.append({"slide_id": name, "label": row["label"]})
    write_csv(tmp_path / "labels.csv", rows)
    assert confounders(read_cohort(tmp_path, LabelTable(path=tmp_path / "labels.csv"))) == {
        "site": 1
    }


@pytest.mark.parametrize(
    ("column", "message"),
    [("hospital", "no column headed hospital.*Site, scanner"), ("scanner", "scanner has 2")],
)
def test_groups_that_cannot_make_folds_are_refused(cohort, column, message):
    with pytest.raises(ttis.InputError, match=message):
        cross_validation(read(cohort), 3, 0, groups_in(read(cohort), column))


def test_ready_splits_that_mix_groups_are_warned_of(study, cohort, tmp_path):
    ready = "--model", study.folder / "models/abmil", "--splits", study.folder / "splits"
    flags = "--group-column", "sex", "--no-evidence", "--draws", 1
    done = command("evaluate", *cohort.flags, *ready, *flags, "--out", tmp_path)
    assert "do not keep each sex apart" in done.out


def test_the_shift_is_the_median_gap_on_validation_slides_and_run_applies_it(
    study, cohort, tmp_path
):
    checkpoint = study.folder / "models/abmil/s_0_checkpoint.safetensors"
    split, file = (
        read_split(study.folder / "splits/splits_0.csv"),
        study.folder / "calibration.json",
    )
    plain = {
        name: ttis.run(cohort.bags / f"{name}.h5", checkpoint) for name in split.val | split.test
    }
    odds = [
        logit([plain[n].probabilities[1], plain[n].baseline.probabilities[1]]) for n in split.val
    ]
    shift = np.median([whole - blend for blend, whole in sorted(odds, key=lambda o: abs(o[0]))[:5]])
    assert abs(shift) > 1e-3
    flags = "--model", checkpoint.parent, "--splits", study.folder / "splits", "--calibration", file
    assert command("run", cohort.bags, *flags, "--out", tmp_path).status == 0
    tested = rows_of(study.folder / "probabilities/abmil.csv")
    reported = {
        r["slide_id"]: float(r["p(Tumour)"]) for r in tested if r["method"] == "calibrated TTIS"
    }
    for name in split.test:
        saved = ttis.load_result(tmp_path / f"{name}.ttis")
        assert logit(saved.probabilities[1]) == pytest.approx(
            logit(plain[name].probabilities[1]) + shift
        )
        assert saved.probabilities[1] == pytest.approx(reported[name], abs=1e-6)
        assert any("is calibrated" in note for note in saved.notes)

    bag = ttis.read_bag(cohort.bags / f"{name}.h5")
    dropped = np.flatnonzero(saved.votes == 0)[:1]
    assert np.allclose(
        ttis.what_if(bag, checkpoint, saved, exclude=dropped).probabilities, saved.probabilities
    )
    halved = ttis.run(
        bag, checkpoint, ttis.Settings(ratio=0.5, calibration=saved.settings.calibration)
    )
    assert "not calibrated" in halved.warnings[-1]
    assert np.array_equal(
        halved.probabilities, ttis.run(bag, checkpoint, ttis.Settings(ratio=0.5)).probabilities
    )
    with pytest.raises(ttis.InputError, match=r"learnt with ratio 0\.3.*this run has ratio 0\.5"):
        ttis.run(bag, checkpoint, ttis.Settings(ratio=0.5), calibration=file)
    other = ttis.load_model(checkpoint, options={"act": "gelu"})
    with pytest.raises(ttis.InputError, match="not learnt for"):
        ttis.run(bag, other, calibration=file)


def test_the_shift_is_learnt_where_the_blend_is_unsure():
    def pair(blend, whole):
        return expit([-blend, blend]), expit([-whole, whole])

    clear = [pair(odds, odds) for odds in (-9, 9) * 9]
    unsure = [pair(odds, odds - 2) for odds in np.linspace(-1, 1, 6)]
    assert offsets_from(clear + unsure) == pytest.approx([1, -1])


def test_a_calibration_of_version_1_opens_and_a_later_one_is_refused(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures" / "calibration-v1.json"
    (calibration,) = load_calibrations(stored)
    assert calibration.applied_to(np.array([0.5, 0.5])) == pytest.approx([0.7311, 0.2689], abs=1e-4)
    assert calibration.settings == ttis.Settings().sampling
    (tmp_path / "c.json").write_text(
        json.dumps(json.loads(stored.read_text()) | {"format_version": 3})
    )
    with pytest.raises(ttis.InputError, match="version 3"):
        load_calibrations(tmp_path / "c.json")


@pytest.mark.usefixtures("small_overviews")
def test_the_report_has_the_overview_of_a_study(study, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_ttis.cli.report._IN_FULL", 2)
    flags = "--overview", "--column", "case_id", "--column", "site", "--column", "scanner"
    assert command("report", study.folder, *flags, "--out", tmp_path / "a.html").status == 0
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Overview of 32 slides" in page
    assert (page.count("<article"), page.count('class="map"')) == (2, 6)
    worst = max((r for r in study.rows if r["prediction"] != r["label"]), key=confidence)
    assert f"Its label is {worst['label']}." in page.split("<article")[1]
    table = page.partition('class="confusion"')[2].partition("</table>")[0]
    pairs = Counter((row["label"], row["prediction"]) for row in study.rows)
    assert re.findall(r">(\d+)</td>", table) == [str(pairs[a, b]) for a in CLASSES for b in CLASSES]
    flags = "--overview", "--hide-names", "--out", tmp_path / "b.html"
    assert command("report", study.folder, *flags).status == 0
    hidden = re.sub(r'"data:[^"]*"', "", (tmp_path / "b.html").read_text(encoding="utf-8"))
    assert (">P17<" in page, ">017.0<" in page) == (True, True)
    assert (">P17<" in hidden, ">017.0<" in hidden) == (False, False)
