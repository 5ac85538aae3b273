import pytest

from napari_ttis import InputError
from napari_ttis.cohort.fold_files import read_folds
from napari_ttis.cohort.folds import assign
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
    cases = [
        ("a", 10, "held out", "test set"),
        ("twice", 2, "held out", "test set"),
        ("b", 2, "trained on", "training set"),  # fold 3 held it out, but has no checkpoint
        ("c", 10, "trained on", "validation set"),
        ("both", 2, "trained on", "validation set"),
        ("d", 10, "unknown", "does not list"),
        ("e\u0301", 2, "trained on", "training set"),
        ("A", 2, "unknown", "does not list"),
    ]
    assigned = assign(folds, [case[0] for case in cases])
    for slide_id, number, status, words in cases:
        standing = assigned[slide_id].split_status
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


def fold_of(folder, slide_ids):
    """By slide, its fold and its part of that fold."""
    assigned = assign(read_folds(folder, folder), slide_ids)
    return {slide_id: (one.fold.number, one.part) for slide_id, one in assigned.items()}


def write_parts(folder, template):
    for fold, parts in enumerate(["abc", "cab"]):
        for part, name in zip(("train", "val", "test"), parts, strict=True):
            file = folder / template.format(fold=fold, part=part)
            file.parent.mkdir(exist_ok=True)
            file.write_text(f"case_id,slide_id,label\nP{name},{name},0\n")


@pytest.mark.parametrize(
    "files",
    [
        {"splits_0": "train,valid,test\na,b,c", "splits_1": "train,valid,test\nc,a,b"},
        {"fold0": "train,val,test\nA.svs,b.h5,x/c.pt", "fold1": "train,val,test\nc.svs,a,B.ndpi"},
        {
            f"Total_2-fold_lung_{fold}fold": "train_slide_path,train_label,val_slide_path,"
            f"val_label,test_slide_path,test_label\n/f/{a}.pt,0,/f/{b}.pt,1,/f/{c}.pt,0"
            for fold, (a, b, c) in enumerate(["abc", "cab"])
        },
        {
            "split_0": "slide_id,split\na,train\nb,Validation\nc,TEST\nd,",
            "split_1": "label,set,filename,train\n0,train,c.svs,1\n0,val,a.svs,1\n1,test,b.svs,1",
        },
        {"all": "slide_id,fold,split\na,0,train\nb,0,val\nc,0,test\nc,1,train\na,1,val\nb,1,test"},
        {"all": "case_id,slide_id,fold_0,fold_1\nP,a,train,val\nQ,b,val,test\nR,c,test,train"},
        "{part}_{fold}.csv",
        "lung_k={fold}/{part}.csv",
    ],
)
def test_the_layouts_that_repositories_publish_give_the_same_folds(tmp_path, files):
    written(tmp_path, s_0_checkpoint="", s_1_checkpoint="")
    write_parts(tmp_path, files) if isinstance(files, str) else written(tmp_path, **files)
    folds = read_folds(tmp_path, tmp_path / "all.csv" if "all" in files else tmp_path)
    found = {name: (one.fold.number, one.part) for name, one in assign(folds, list("abcd")).items()}
    assert found == {"a": (1, "val"), "b": (1, "test"), "c": (0, "test"), "d": (0, "unlisted")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",train,val,test\n0,101,104.0,105.0\n1,102,,", {"104": "val", "105": "test"}),
        ("train,val,test\na,,b", {"a.ome": "train", "b.ome": "test"}),
        (
            ",train,val\n0,TCGA-ZZ-0001,TCGA-ZZ-0002",
            {
                "TCGA-ZZ-0001-01Z-00-DX1.A": "train",
                "TCGA-ZZ-0002-01Z": "val",
                "TCGA-ZZ-00": "unlisted",
            },
        ),
        ("train,test\nP1,P2", {"P1_a": "train", "P2_a": "test", "P11_a": "unlisted"}),
        (
            "train,test\nTCGA-ZZ-0001-DX1,TCGA-ZZ-0001-DX2\n,TCGA-ZZ-0002-DX1",
            {
                "TCGA-ZZ-0001-DX2": "patient",
                "TCGA-ZZ-0001-DX3": "patient",
                "TCGA-ZZ-0002-DX1": "test",
            },
        ),
        ("case_id,slide_id,split\nP,a,train\nP,b,test\nQ,c,test", {"b": "patient", "c": "test"}),
        ("train,test\na.svs,a", {"a": "train"}),
    ],
)
def test_a_slide_that_the_model_saw_is_found_however_it_is_listed(tmp_path, text, expected):
    written(tmp_path, s_0_checkpoint="", splits_0=text)
    assert fold_of(tmp_path, list(expected)) == {name: (0, p) for name, p in expected.items()}


def test_numbered_patients_are_not_taken_for_slides_with_their_numbers(tmp_path):
    written(tmp_path, s_0_checkpoint="", splits_0="train,test\n1,2\n9,")
    patients = {"1": "2", "2": "1", "3": "9"}
    parts, _ = read_folds(tmp_path, tmp_path)[0].match(patients, patients.get)
    assert [name for name, own in parts.items() if own == {"test"}] == ["1"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("splits_0_descriptor", ",train,val,test\n0,211,36,33\n1,200,30,31", "counts each class"),
        ("mine", ",train,val,test\nnormal,211,36,33\ntumour,200,30,31", "counts each class"),
        ("mine", "train,eval,test\na,b,c", "headed eval"),
        ("mine", "slide_id,split\na,train\nb,external", "Line 3 .*“external”"),
        ("mine", "slide_id,fold\na,0\nb,1", "does not say which slides were trained on"),
        ("mine", "slide_id,fold_0,fold_1\na,train,test", "named like s_0_checkpoint"),
        ("mine", "train,test\n7.0,8.0", "lists 7.0, but the embeddings are called 007"),
    ],
)
def test_a_split_that_could_be_misread_is_refused(tmp_path, name, text, words):
    written(tmp_path, best_checkpoint="", **{name: text})
    with pytest.raises(InputError, match=words):
        assign(read_folds(tmp_path / "best_checkpoint.pt", tmp_path / f"{name}.csv"), ["007"])
