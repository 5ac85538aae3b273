"""The folders that STAMP's and Patho-Bench's cross-validations write."""

import json

import pytest

from napari_ttis import InputError
from napari_ttis.cohort.fold_files import checkpoints_in, folds_of, read_folds
from napari_ttis.cohort.folds import assign
from napari_ttis.io.splits import read_split


def touched(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def parts_of(folds, slide_ids, patient_of=None):
    found = assign(folds, slide_ids, patient_of)
    return {slide_id: (own.fold.number, own.part) for slide_id, own in found.items()}


@pytest.fixture
def stamp(tmp_path):
    touched(tmp_path, "split-0/checkpoint-epoch=03.ckpt", "split-0/patient-preds.csv")
    touched(tmp_path, "split-0/model.ckpt", "split-1/model.ckpt")
    halves = ["TCGA-Z1-A001", "P1"], ["TCGA-Z1-A002", "P2"]
    folds = [{"train_patients": halves[1 - k], "test_patients": halves[k]} for k in range(2)]
    (tmp_path / "splits.json").write_text(json.dumps({"splits": folds}))
    return tmp_path


@pytest.mark.parametrize("splits", ["", "splits.json"])
def test_a_slide_gets_the_stamp_fold_that_tested_its_patient(stamp, splits):
    folds = read_folds(stamp, stamp / splits)
    assert [fold.checkpoint for fold in folds] == [stamp / f"split-{k}/model.ckpt" for k in (0, 1)]
    patients = {"a": "p1", "b": "p2"}
    slides = "TCGA-Z1-A002-01Z-00-DX1", "a", "b", "c"
    assert parts_of(folds, slides, lambda name: patients.get(name, "")) == {
        slides[0]: (1, "test"),
        "a": (0, "test"),
        "b": (1, "test"),
        "c": (0, "unlisted"),
    }


def test_a_test_fold_of_stamp_is_said_to_have_chosen_the_epoch(stamp):
    status = assign(read_folds(stamp, stamp), ["P1"])["P1"].split_status
    assert status.status == "held out"
    assert "chosen the epoch" in status.note


@pytest.mark.parametrize("model", ["split-1", "split-1/model.ckpt"])
def test_one_fold_is_numbered_by_its_folder(stamp, model):
    assert parts_of(read_folds(stamp / model, stamp), ["P1"]) == {"P1": (1, "train")}


def test_splits_that_do_not_fit_are_refused(stamp):
    touched(stamp, "split-2/model.ckpt")
    with pytest.raises(InputError, match="has no fold 2"):
        read_folds(stamp, stamp)
    for text in ('{"splits": [{"train": ["a"]}]}', '{"splits": ['):
        (stamp / "splits.json").write_text(text)
        with pytest.raises(InputError, match="not STAMP's splits"):
            read_folds(stamp, stamp)


def test_patho_bench_tests_the_latest_epoch(tmp_path):
    names = "fold_0/epoch_9.pt", "fold_0/epoch_10.pt", "fold_1/epoch_3.pt"
    _, latest, other = touched(tmp_path / "checkpoints", *names)
    for folder in (tmp_path, tmp_path / "checkpoints"):
        assert checkpoints_in(folder) == {0: latest, 1: other}
    (tmp_path / "k=all.tsv").write_text(
        "case_id\tslide_id\tTP53\tfold_0\tfold_1\nP\ta\t0\ttrain\ttest\nQ\tb\t1\ttest\ttrain\n"
    )
    assert parts_of(read_folds(tmp_path, tmp_path), "ab") == {"a": (1, "test"), "b": (0, "test")}


def test_other_checkpoints_of_one_fold_are_not_chosen_between(tmp_path):
    best, _, plain = touched(tmp_path, "fold_3/best.pt", "fold_3/epoch_9.pt", "mine.pt")
    with pytest.raises(InputError, match="both fold 3"):
        checkpoints_in(tmp_path)
    assert checkpoints_in(best) == {3: best}
    assert checkpoints_in(plain) == {0: plain}


@pytest.mark.parametrize(
    "text",
    [
        ",train,val,test\na,True,False,False\n,True,False,False\nb,False,False,True\n",
        "slide_id,split\na,train\n,train\nb,test\n,test\n",
    ],
)
def test_a_row_without_an_id_is_passed_over(tmp_path, text):
    (path := tmp_path / "splits_0.csv").write_text(text)
    split = read_split(path)
    assert (split.train, split.test) == ({"a"}, {"b"})


@pytest.mark.parametrize("model", ["", "split-1", "split-1/model.ckpt"])
def test_the_splits_beside_a_checkpoint_count_unasked(stamp, model):
    fold = folds_of(stamp / model, None, stamp / "labels.csv")[-1]
    assert (fold.number, fold.split.test) == (1, {"TCGA-Z1-A002", "P2"})


def test_patho_benchs_own_table_is_found_or_else_asked_for(tmp_path):
    touched(tmp_path, "run/checkpoints/fold_0/epoch_9.pt")
    table = tmp_path / "k=all.tsv"
    table.write_text("case_id\tslide_id\tfold_0\nP1\ta\ttrain\nP2\tb\ttest\n")
    datasets = {"child_datasets": {"labels": {"split": {"path": str(table)}}}}
    (tmp_path / "run/config.json").write_text(json.dumps({"dataset": datasets}))
    assert folds_of(tmp_path / "run", None, table)[0].split.test == {"b"}
    with pytest.raises(InputError, match="may have been trained on these slides"):
        folds_of(tmp_path / "run", None, table.rename(tmp_path / "moved.tsv"))


def test_a_slide_is_not_the_patients_whose_id_it_happens_to_start_with(stamp):
    patients = {"P2_HE": "p1", "P1_HE": "p2"}
    found = parts_of(read_folds(stamp, stamp), patients, lambda name: patients.get(name, ""))
    assert found == {"P2_HE": (0, "test"), "P1_HE": (1, "test")}
