import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image
from sklearn.metrics import roc_auc_score

import napari_ttis as ttis
from napari_ttis.cohort.evaluation import fold_training, scoring
from napari_ttis.core import engine
from napari_ttis.core.engine import Engine
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.io.checkpoints import save_model
from napari_ttis.io.class_vectors import save_class_vectors
from napari_ttis.io.splits import read_split
from napari_ttis.io.tables import write_csv
from napari_ttis.review.worklist import open_worklist
from tests.cohort.labelled import CLASSES, WIDTH, command, rows_of, write_cohort
from tests.files import write_embeddings, write_marked_slide

# Too little training to be sure of anything, so that TTIS changes some calls.
QUICK = ("--width", 16, "--epochs", 3, "--learning-rate", 0.01)
BOTH = ("--arch", "abmil", "--arch", "wikg", *QUICK)


pytestmark = pytest.mark.usefixtures("on_one_thread")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("病理 é"), strength=8)


@pytest.fixture(scope="module")
def study(cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    done = command("evaluate", *cohort.flags, *BOTH, "--out", out)
    assert done.status == 0, done.err
    done.folder = out
    done.ready = (*cohort.flags, "--model", out / "models/abmil", "--splits", out / "splits")
    return done


def evaluated(out, *flags):
    done = command("evaluate", *flags, "--out", out)
    assert done.status == 0, done.err
    return done


def model_of(study, row):
    name = f"s_{row['fold']}_checkpoint.safetensors"
    return ttis.load_model(study.folder / "models" / row["model"].lower() / name)


def numbers(row, prefix="p"):
    return [float(row[f"{prefix}({name})"]) for name in CLASSES]


def test_each_slide_is_predicted_once_as_run_would_by_a_model_that_never_saw_it(cohort, study):
    rows = rows_of(study.folder / "predictions.csv")
    assert [row["slide_id"] for row in rows] == [row["slide_id"] for row in cohort.rows] * 2
    for row in rows:
        assert row["slide_id"] in read_split(study.folder / f"splits/splits_{row['fold']}.csv").test
        result = ttis.run(
            ttis.read_bag(cohort.bags / f"{row['slide_id']}.h5"), model_of(study, row)
        )
        assert numbers(row) == pytest.approx(result.probabilities, abs=1e-6)
        assert numbers(row, "p_all_patches") == pytest.approx(
            result.baseline.probabilities, abs=1e-6
        )


def test_the_headline_and_the_metrics_follow_from_the_predictions(study):
    rows = [row for row in rows_of(study.folder / "predictions.csv") if row["model"] == "ABMIL"]
    right = Counter(
        (row["prediction_all_patches"] == row["label"], row["prediction"] == row["label"])
        for row in rows
    )
    assert study.out.count("ABMIL: of 24 slides") == 1
    assert f"ABMIL: of 24 slides, TTIS fixed {right[False, True]} (" in study.out
    effects = Counter(row["effect"] for row in rows)
    assert (effects["fixed"], effects["broken"]) == (right[False, True], right[True, False])
    folds = [[row for row in rows if row["fold"] == fold] for fold in "012"]
    auc = np.mean(
        [roc_auc_score([r["label"] for r in f], [numbers(r)[1] for r in f]) for f in folds]
    )
    table = {
        (m["model"], m["method"], m["metric"]): m for m in rows_of(study.folder / "metrics.csv")
    }
    assert float(table["ABMIL", "TTIS", "AUC"]["value"]) == pytest.approx(auc)
    assert f" {auc * 100:.1f} |" in (study.folder / "summary.md").read_text(encoding="utf-8")
    assert len(Image.open(study.folder / "comparison.png").getcolors(1 << 24)) > 50


def test_the_changed_slides_open_as_a_worklist_wherever_the_study_is_moved(study, tmp_path):
    changed = [row for row in rows_of(study.folder / "predictions.csv") if row["effect"]]
    assert changed
    moved = shutil.copytree(study.folder, tmp_path / "moved")
    assert {file.name for file in moved.glob("changed/*/*")} == {"worklist.csv"}
    items = [item for f in sorted(moved.glob("changed/*")) for item in open_worklist(f).items]
    assert [(i.slide_id, i.label) for i in items] == [(r["slide_id"], r["label"]) for r in changed]
    for item, row in zip(items, changed, strict=True):
        only_copy = moved / "results" / row["model"].lower() / f"{row['slide_id']}.ttis"
        assert (item.problem, item.result_path.resolve()) == (None, only_copy.resolve())
        result = ttis.load_result(item.result_path)
        assert result.probabilities == pytest.approx(numbers(row))
        assert (result.split_status.status, result.split_status.fold) == (
            "held out",
            int(row["fold"]),
        )


def test_no_test_patient_reaches_training(cohort, tmp_path, monkeypatch):
    seen, train = [], fold_training.train

    def watched(recipe, training, validation, *others, **options):
        seen.append({case.patient for case in (*training, *validation)})
        return train(recipe, training, validation, *others, **options)

    monkeypatch.setattr(fold_training, "train", watched)
    evaluated(tmp_path, *cohort.flags, *QUICK)
    for row in rows_of(tmp_path / "predictions.csv"):
        assert [row["case_id"] not in patients for patients in seen] == [
            fold == row["fold"] for fold in "012"
        ]


def test_ready_checkpoints_predict_the_same_whatever_the_labels(cohort, study, tmp_path):
    swapped = [row | {"label": CLASSES[row["label"] == "Normal"]} for row in cohort.rows]
    write_csv(tmp_path / "swapped.csv", swapped)
    done = evaluated(
        tmp_path / "out", *study.ready[:2], *study.ready[4:], "--labels", tmp_path / "swapped.csv"
    )
    before, after = (
        rows_of(f / "probabilities/abmil.csv") for f in (study.folder, tmp_path / "out")
    )
    assert [numbers(row) for row in after] == [numbers(row) for row in before]
    assert "Are the class names swapped? In the order Tumour, Normal" in done.out.splitlines()[0]
    assert "Warning: ABMIL" not in study.out


def test_random_draws_differ_and_keep_as_many_patches_as_a_view(study, tmp_path, monkeypatch):
    subsets, predict = [], Engine.predict
    monkeypatch.setattr(
        Engine, "predict", lambda self, rows: subsets.append(rows) or predict(self, rows)
    )
    evaluated(tmp_path, *study.ready, "--ratio", 0.25, "--draws", 3)
    drawn = [tuple(rows) for rows in subsets if len(rows) < 64]
    assert len(set(drawn)) == len(drawn) == (24 + 6) * 3
    assert all((np.diff(rows) > 0).all() for rows in drawn)
    alone = {rows for rows in drawn if len(rows) == 16}
    assert len(alone) == 24 * 3
    # A patient's draw joins those of their two slides.
    for rows in set(drawn) - alone:
        assert {rows[:16], tuple(row - 64 for row in rows[16:])} <= alone


def test_ablations_equal_fresh_runs_but_cluster_once_for_each_k(
    cohort, study, tmp_path, monkeypatch
):
    write_csv(tmp_path / "few.csv", cohort.rows[:9])
    clustered, cluster = [], engine.subclusters_of
    monkeypatch.setattr(
        engine, "subclusters_of", lambda *given: clustered.append(1) or cluster(*given)
    )
    wikg = ("--model", study.folder / "models/wikg")
    evaluated(
        tmp_path / "out",
        *study.ready[:2],
        *study.ready[4:],
        *wikg,
        "--labels",
        tmp_path / "few.csv",
        "--ablate",
    )
    assert len(clustered) == 9 * 5  # the default K of these bags is 2

    rows = [r for r in rows_of(tmp_path / "out/probabilities/wikg.csv") if r["slide_id"] == "001.0"]
    selected = [row for row in rows if row["clusters"]]
    assert len(selected) == 3 + 5 + 10
    bag, model = ttis.read_bag(cohort.bags / "001.0.h5"), model_of(study, rows[0])
    for row in selected:
        k = None if row["clusters"] == "auto" else int(row["clusters"])
        views = ttis.Settings().views if row["method"] == "TTIS" else (row["method"],)
        result = ttis.run(
            bag, model, ttis.Settings(clusters=k, ratio=float(row["ratio"]), views=views)
        )
        assert numbers(row) == pytest.approx(result.probabilities, abs=1e-6)
    table = rows_of(tmp_path / "out/metrics.csv")
    assert {m["gain"] for m in table if m["ratio"] == "1.0"} == {"0.0"}
    assert Image.open(tmp_path / "out/ablations.png").height > 1000


def test_class_vectors_guide_the_class_view(cohort, study, tmp_path):
    vectors = ClassVectors(vectors=np.eye(WIDTH)[-2:], source="two axes")
    save_class_vectors(vectors, tmp_path / "c.vectors")
    evaluated(tmp_path / "out", *study.ready, "--class-vectors", tmp_path / "c.vectors")
    row = rows_of(tmp_path / "out/predictions.csv")[0]
    result = ttis.run(
        ttis.read_bag(cohort.bags / "000.0.h5"), model_of(study, row), guidance=vectors
    )
    assert numbers(row) == pytest.approx(result.probabilities, abs=1e-6)
    assert numbers(row) != numbers(rows_of(study.folder / "predictions.csv")[0])


def test_aligned_embeddings_score_the_class_view_in_evaluate_and_run(cohort, study, tmp_path):
    vectors, second = ClassVectors(vectors=np.eye(3)[:2]), tmp_path / "aligned"
    save_class_vectors(vectors, tmp_path / "c.vectors")
    second.mkdir()
    random, bag = np.random.default_rng(0), ttis.read_bag(cohort.bags / "000.0.h5")
    features = {file.name: random.normal(size=(len(bag), 3)) for file in cohort.bags.iterdir()}
    for name, rows in features.items():
        write_embeddings(second / name, rows[::-1], bag.coords[::-1])
    flags = ("--class-vectors", tmp_path / "c.vectors", "--aligned", second)
    evaluated(tmp_path / "out", *study.ready, *flags)
    row = rows_of(tmp_path / "out/predictions.csv")[0]

    run = ("run", cohort.bags / "000.0.h5", *flags, "--out", tmp_path / "results")
    run += ("--model", model_of(study, row).info.source.path)
    for rows in (features["000.0.h5"], features["001.0.h5"]):
        write_embeddings(second / "000.0.h5", rows[::-1], bag.coords[::-1])
        assert command(*run).status == 0
        result = ttis.load_result(tmp_path / "results/000.0.ttis")
        cosines = rows[:, :2] / np.linalg.norm(rows, axis=1, keepdims=True)
        np.testing.assert_allclose(result.class_similarity, cosines, atol=1e-6)
        is_the_evaluated = numbers(row) == pytest.approx(result.probabilities, abs=1e-6)
        assert is_the_evaluated == (rows is features["000.0.h5"])

    (second / "000.0.h5").unlink()
    for words in (run, ("evaluate", *study.ready, *flags, "--out", tmp_path / "new")):
        done = command(*words)
        assert done.status == 1
        assert "no aligned embeddings of 000.0" in done.err
    assert not (tmp_path / "new").exists()


def write_regions(path, **boxes):
    path.parent.mkdir(exist_ok=True)
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"classification": {"name": name.rstrip("_")}},
        }
        for name, box in boxes.items()
    ]
    path.write_text(json.dumps(features))


def test_foci_are_listed_and_summed_up_by_size(cohort, study, tmp_path):
    drawn = tmp_path / "drawn"
    # At 4 µm/px the diagonals are 0.2, 1 and 2.2 mm; the last focus lies beyond the patches.
    write_regions(drawn / "001.0.geojson", Tumour=(10, 10, 40, 50), Tumour_=(400, 400, 550, 600))
    write_regions(drawn / "003.1.geojson", Tumour=(0, 0, 330, 440), Stroma=(700, 700, 720, 720))
    write_regions(drawn / "005.0.geojson", Tumour=(900, 900, 903, 904))
    flags = (*study.ready, "--annotations", drawn)
    assert (
        "labelled Stroma, Tumour"
        in command("evaluate", *flags, "--mpp", 4, "--out", tmp_path / "o").err
    )
    evaluated(tmp_path / "out", *flags, "--mpp", 4, "--focus", "tumour")

    foci = rows_of(tmp_path / "out/foci.csv")
    assert [(f["slide_id"], f["size"], f["patches"]) for f in foci] == [
        ("001.0", "0.2–2 mm", "4"),
        ("001.0", "≤ 0.2 mm", "1"),
        ("003.1", "> 2 mm", "20"),
        ("005.0", "≤ 0.2 mm", "0"),
    ]
    result = ttis.run(ttis.read_bag(cohort.bags / "001.0.h5"), model_of(study, foci[1]))
    assert tuple(foci[1]["kept_by"].split()) == result.kept_by(0)
    small, _, large = rows_of(tmp_path / "out/foci_by_size.csv")
    assert (small["foci"], small["untiled"], small["slides"]) == ("1", "1", "1")
    assert small["kept_by_any_view"] == str(int(bool(result.kept_by(0))))
    assert float(small["expected_as_one_view"]) == pytest.approx(20 / 64)
    assert float(small["expected_as_all_views"]) == pytest.approx(np.mean(result.votes > 0))
    assert float(large["right_ttis"]) == (foci[2]["prediction"] == "Tumour")
    assert float(large["right_random"]) == float(foci[2]["random_draws_right"])
    assert "overlap no patch" in (tmp_path / "out/summary.md").read_text(encoding="utf-8")


def test_the_maps_are_tested_against_the_model_and_the_outlines(cohort, study, tmp_path):
    write_regions(tmp_path / "drawn/001.0.geojson", Tumour=(0, 0, 320, 100))
    evaluated(tmp_path / "out", *study.ready, "--annotations", tmp_path / "drawn", "--mpp", 1)
    rows = rows_of(tmp_path / "out/maps.csv")
    row = next(row for row in rows if row["slide_id"] == "001.0")
    bag, model = ttis.read_bag(cohort.bags / "001.0.h5"), model_of(study, row)
    result, outlined = ttis.run(bag, model), np.arange(64) < 3
    fall = ttis.deletion_curve(bag, model, result.evidence(), result=result).fall
    assert [float(row[f"fall_{name}"]) for name in ("evidence", "attention", "random")] == (
        pytest.approx(list(fall.values()), abs=1e-5)
    )
    aucs = [roc_auc_score(outlined, m) for m in (result.evidence("Tumour"), result.attention)]
    assert [float(row[f"patch_auc_{m}"]) for m in ("evidence", "attention")] == pytest.approx(aucs)
    summary = (tmp_path / "out/summary.md").read_text(encoding="utf-8")
    mean = np.mean([float(row["fall_evidence"]) for row in rows])
    assert f"| ABMIL | exact share of the logit | 24 | {mean:.2f} |" in summary
    assert f"| ABMIL | exact share of the logit | 1 | {aucs[0]:.2f} | {aucs[1]:.2f} |" in summary

    evaluated(tmp_path / "bare", *study.ready, "--no-evidence")
    assert not (tmp_path / "bare/maps.csv").exists()
    assert "maps" not in (tmp_path / "bare/summary.md").read_text(encoding="utf-8")


def test_slides_give_the_scale_and_one_that_fails_is_named(cohort, study, tmp_path):
    write_regions(tmp_path / "drawn/001.0.geojson", Tumour=(0, 0, 300, 400))
    (slides := tmp_path / "slides").mkdir()
    flags = (*study.ready, "--annotations", tmp_path / "drawn", "--slides", slides)
    assert "need the slide's µm/px" in command("evaluate", *flags, "--out", tmp_path / "out").err
    corners = ttis.read_bag(cohort.bags / "001.0.h5").coords
    write_marked_slide(slides / "001.0.tiff", (900, 900), corners, 100, 2.0, (1,))
    write_marked_slide(slides / "002.0.tiff", (300, 300), corners[:1], 100, 2.0, (1,))
    done = command("evaluate", *flags, "--out", tmp_path / "out")
    assert done.status == 1
    assert "Error: 002.0:" in done.err
    assert "slides that failed, and are in no figure (1): 002.0" in done.out
    assert len(rows_of(tmp_path / "out/predictions.csv")) == 23
    assert float(rows_of(tmp_path / "out/foci.csv")[0]["diameter_mm"]) == pytest.approx(1)


def test_clams_splits_overlap_and_leak_and_its_checkpoints_have_no_names(cohort, study, tmp_path):
    for fold, lines in enumerate(
        (
            ["0,000.0,003.0,000.1", "1,,,003.1", "2,,,001.0", "3,,,002.0"],
            ["0,004.0,,001.0", "1,,,x"],
        )
    ):
        model = model_of(study, {"fold": fold, "model": "ABMIL"})
        # As CLAM's, which say nothing of their training.
        model.info, model.training_slides = replace(model.info, class_names=None), None
        save_model(model, tmp_path / f"s_{fold}_checkpoint.safetensors")
        (tmp_path / f"splits_{fold}.csv").write_text("\n".join([",train,val,test", *lines]))
    # 000.0 has no embeddings here, and still tells that its patient was trained on.
    bags = shutil.copytree(cohort.bags, tmp_path / "bags", ignore=lambda *_: ["000.0.h5"])
    flags = ("--embeddings", bags, *cohort.flags[2:], "--model", tmp_path, "--splits", tmp_path)
    assert (
        "Give --class once for each" in command("evaluate", *flags, "--out", tmp_path / "out").err
    )

    done = evaluated(tmp_path / "out", *flags, "--class", "Normal", "--class", "Tumour")
    tested = [(row["slide_id"], row["fold"]) for row in rows_of(tmp_path / "out/predictions.csv")]
    assert tested == [("001.0", "0"), ("001.0", "1"), ("002.0", "0")]
    assert ttis.load_result(tmp_path / "out/results/abmil/001.0.ttis").split_status.fold == 0
    assert "knows from its training, left out (2): 000.1, 003.1." in done.err
    assert "several folds test, counted in each (1): 001.0." in done.err
    assert "without a label or embeddings (1): x." in done.err


@pytest.mark.slow
def test_workers_give_the_serial_files(cohort, study, tmp_path):
    pytest.importorskip("distributed")
    evaluated(tmp_path, *cohort.flags, *BOTH, "--workers", 2)
    files = [
        *study.folder.glob("models/*/*"),
        *study.folder.glob("*.csv"),
        study.folder / "summary.md",
    ]
    for file in files:
        assert (tmp_path / file.relative_to(study.folder)).read_bytes() == file.read_bytes(), file


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--folds", 10), "10 folds need at least 10 patients of each class, but Normal has 9"),
        (("--model", "."), "holds no checkpoint named like"),
        (("--model", ".", "--splits", ".", "--arch", "abmil"), "takes the place of training"),
        (("--annotations", "."), "Give --slides, or --mpp"),
        (
            ("--annotations", "drawn", "--mpp", 1),
            "where the patches of 001.0 lie in pixels is unknown",
        ),
        (("--annotations", "bags", "--mpp", 1), "holds no annotations"),
        (("--class-vectors", "c.vectors"), "(3, 3), but 000.0.h5 needs one row of 8 values"),
        (("--aligned", "bags"), "matched with --class-vectors"),
        (("--ratio", 30), "at most 1"),
        (("--out", "."), "not an empty folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(cohort, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    bags = shutil.copytree(cohort.bags, tmp_path / "bags")
    write_embeddings(bags / "001.0.h5", np.ones((5, WIDTH)))
    write_regions(tmp_path / "drawn/001.0.geojson", Tumour=(0, 0, 9, 9))
    save_class_vectors(ClassVectors(vectors=np.eye(3)), tmp_path / "c.vectors")
    done = command("evaluate", "--embeddings", bags, *cohort.flags[2:], "--out", "out", *flags)
    assert done.status == 1
    assert message in done.err
    assert not (tmp_path / "out").exists()


def test_the_official_clam_checkpoint_gives_its_known_answers(real_data, tmp_path):
    (tmp_path / "labels.csv").write_text("slide_id,label\nC3L-01663-21,LSCC\nC3L-03262-22,LUAD\n")
    (tmp_path / "split.csv").write_text("train,val,test\nother,,C3L-01663-21\n,,C3L-03262-22\n")
    evaluated(
        tmp_path / "out",
        *("--embeddings", real_data / "embeddings/clam", "--labels", tmp_path / "labels.csv"),
        *("--model", real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt"),
        *("--splits", tmp_path / "split.csv", "--class", "LUAD", "--class", "LSCC"),
    )
    found = [float(r["p_all_patches(LSCC)"]) for r in rows_of(tmp_path / "out/predictions.csv")]
    assert found == pytest.approx([0.711103, 1 - 0.996187], abs=1e-5)


@pytest.mark.parametrize(
    ("step", "calls"), [((fold_training, "train"), 6), ((scoring, "score_patient"), 18)]
)
def test_an_interrupted_evaluation_goes_on_to_the_same_files(
    cohort, study, tmp_path, monkeypatch, step, calls
):
    begun, work = [], getattr(*step)

    def interrupted(*arguments, **options):
        begun.append(1)
        if len(begun) == 4:
            raise KeyboardInterrupt
        return work(*arguments, **options)

    monkeypatch.setattr(*step, interrupted)
    flags = ("evaluate", *cohort.flags, *BOTH, "--out", tmp_path)
    assert command(*flags).status == 130
    assert "other inputs or settings" in command(*flags, "--ratio", 0.5).err
    assert command(*flags).status == 0
    assert len(begun) == calls + 1
    for file in (*study.folder.glob("**/*.csv"), study.folder / "summary.md"):
        assert (tmp_path / file.relative_to(study.folder)).read_bytes() == file.read_bytes(), file
    assert "not an empty folder" in command(*flags).err
