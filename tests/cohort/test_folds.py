import pytest

from napari_ttis import InputError
from napari_ttis.cohort.folds import assign, read_folds
from napari_ttis.io.splits import read_split

LISTS = ",train,val,test\n0,007,NA,a.b-1\n1,7,,1e3\n2,é,,\n"
FLAGS = """,train,val,test
007,True,False,False
7,True,False,False
é,True,False,False
NA,False,True,False
a.b-1,False,False,True
1e3,False,False,True
"""


def written(folder, **files):
    for name, text in files.items():
        suffix = ".pt" if "checkpoint" in name else ".csv"
        (folder / f"{name}{suffix}").write_text(text, encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    "text",
    [
        LISTS,
        FLAGS,
        "Fold 0\n\n" + LISTS.replace(",", ";").replace("\n", ";;\r\n"),
        "\ufeff" + FLAGS.replace("True", "TRUE").replace("False", "FALSE").replace(",", "\t"),
        "slide_id" + FLAGS.replace("True", "1").replace("False", "0"),
        "Test,train_label,Train,Val\na.b-1,1.0,007,NA\n1e3,0.0,7,\n,1.0,é,\n",
    ],
)
def test_ids_are_kept_exactly_in_every_layout(tmp_path, text):
    split = read_split(written(tmp_path, mine=text) / "mine.csv")
    assert (split.train, split.val, split.test) == ({"007", "7", "é"}, {"NA"}, {"a.b-1", "1e3"})


def test_slides_named_0_and_1_are_not_taken_for_flags(tmp_path):
    split = read_split(written(tmp_path, mine=",train,val,test\n0,1,,0\n") / "mine.csv")
    assert (split.train, split.test) == ({"1"}, {"0"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("slide_id,Y\na,1\n", "no column headed train"),
        (",train,val,test\n0,,,a\n", "no slide under train"),
        (LISTS + "3,1e3,,\n", "1e3 under both train and test"),
        (FLAGS + "b,maybe,False,False\n", "Line 8 .* “maybe” under train"),
        ("train,val,test\nTrue,False,False\n", "no slide id"),
        (FLAGS.replace("\n", ",\n"), "Head the ids"),
    ],
)
def test_a_bad_split_is_named(tmp_path, text, words):
    with pytest.raises(InputError, match=f"(?=.*mine.csv).*{words}"):
        read_split(written(tmp_path, mine=text) / "mine.csv")


def test_a_slide_gets_the_fold_that_saw_least_of_it(tmp_path):
    written(
        tmp_path,
        s_2_checkpoint="",
        s_10_checkpoint="",
        splits_2="train,val,test\na,both,both\nb,,twice\nc,,\nd,,\né,,\n",
        splits_10="train,val,test\nb,c,a\nboth,,twice\né,,\n",
        splits_10_descriptor=",train,val,test\ntumour,5,5,5\n",
        splits_3="train,val,test\na,,b\n",
    )
    folds = read_folds(tmp_path, tmp_path)
    assert [fold.checkpoint.name for fold in folds] == ["s_2_checkpoint.pt", "s_10_checkpoint.pt"]
    for slide_id, number, status, words in [
        ("a", 10, "held out", "test set"),
        ("twice", 2, "held out", "test set"),
        ("b", 2, "trained on", "training set"),  # fold 3 held it out, but has no checkpoint
        ("c", 10, "trained on", "validation set"),
        ("both", 2, "trained on", "validation set"),
        ("d", 10, "unknown", "does not list"),
        ("e\u0301", 2, "trained on", "training set"),
        ("A", 2, "unknown", "does not list"),
    ]:
        standing = assign(folds, slide_id).standing
        assert (standing.fold, standing.status) == (number, status)
        assert words in standing.note


def test_checkpoints_and_splits_pair_by_number_or_not_at_all(tmp_path):
    written(tmp_path, s_1_checkpoint="", best_checkpoint="", splits_0=LISTS, mine=LISTS)
    numbered, best = tmp_path / "s_1_checkpoint.pt", tmp_path / "best_checkpoint.pt"
    assert read_folds(best, tmp_path / "splits_0.csv")[0].checkpoint == best
    assert read_folds(numbered, tmp_path / "mine.csv")[0].number == 1
    for model, splits, words in [
        (tmp_path, tmp_path, "needs splits_1.csv"),
        (numbered, tmp_path / "splits_0.csv", "needs splits_1.csv"),
        (best, tmp_path, "named like s_0_checkpoint.pt"),
        (tmp_path, tmp_path / "absent", "does not exist"),
    ]:
        with pytest.raises(InputError, match=words):
            read_folds(model, splits)

    written(tmp_path, splits_1=LISTS, splits_1_bool=FLAGS)
    assert len(read_folds(numbered, tmp_path)) == 1
    written(tmp_path, splits_1_bool=FLAGS + "more,True,False,False\n")
    with pytest.raises(InputError, match="divide the slides differently"):
        read_folds(tmp_path, tmp_path)
    (tmp_path / "s_1_checkpoint.safetensors").touch()
    with pytest.raises(InputError, match="both fold 1"):
        read_folds(tmp_path, tmp_path)
