"""Embeddings that lie in one folder for each data set, under one root."""

import h5py
import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.case.bag_files import embedding_files, folders_passed_over
from napari_ttis.io.splits import read_split
from tests.cohort.labelled import command, one_thread, write_cohort
from tests.files import write_embeddings

TRIDENT = "job/20x_256px_0px_overlap"


def written(root, *names, width=4):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_embeddings(root / name, np.ones((3, width)))
    return {(root / name).stem: root / name for name in names}


def test_a_root_gives_the_slides_of_all_its_folders(tmp_path):
    expected = written(tmp_path, "north/h5_files/a.h5", "uni-1a2b3c4d/b.h5", "uni-1a2b3c4d/x/c.h5")
    (tmp_path / "north/pt_files").mkdir()
    torch.save(torch.ones(3, 4), tmp_path / "north/pt_files/a.pt")
    (tmp_path / "north/patches").mkdir()
    with h5py.File(tmp_path / "north/patches/a.h5", "w") as file:
        file["coords"] = np.zeros((3, 2), int)
    written(tmp_path, ".trash/a.h5")
    assert embedding_files([tmp_path]) == expected


def test_a_link_back_to_the_root_is_not_followed(tmp_path):
    expected = written(tmp_path, "north/a.h5")
    try:
        (tmp_path / "north/all").symlink_to(tmp_path, target_is_directory=True)
    except OSError:
        pytest.skip("Links need a privilege here.")
    assert embedding_files([tmp_path]) == expected


def test_a_folder_with_slides_of_its_own_is_no_root(tmp_path):
    written(tmp_path, "old/a.h5", "old/b.h5")
    expected = written(tmp_path, "a.h5")
    assert embedding_files([tmp_path]) == expected


@pytest.mark.parametrize(
    ("other", "width", "message"),
    [
        ("features_conch_v1/a.h5", 4, "slide a in several folders: .*conch_v1, .*uni_v1"),
        ("features_conch_v1/b.h5", 4, "several encoders: .* conch_v1, but .* uni_v1"),
        ("more/b.h5", 6, "several encoders: .* 4 features .* 6 features"),
    ],
)
def test_encoders_under_one_root_are_not_chosen_between(tmp_path, other, width, message):
    expected = written(tmp_path / TRIDENT, "features_uni_v1/a.h5")
    assert embedding_files([tmp_path / "job"]) == expected
    written(tmp_path / TRIDENT, other, width=width)
    with pytest.raises(ttis.InputError, match=message):
        embedding_files([tmp_path / "job"])


def test_training_takes_every_folder_that_is_given(tmp_path):
    cohort = write_cohort(tmp_path, patients=6)
    (second := tmp_path / "second").mkdir()
    for file in sorted(cohort.bags.iterdir())[:3]:
        file.rename(second / file.name)
    out, quick = tmp_path / "m.safetensors", ("--arch", "abmil", "--width", 8, "--epochs", 1)
    with one_thread():
        assert (
            command("train", *cohort.flags, "--embeddings", second, *quick, "--out", out).status
            == 0
        )
    assert read_split(tmp_path / "m.split.csv").train == {row["slide_id"] for row in cohort.rows}


@pytest.mark.parametrize(
    "line",
    [
        ("run", "a.h5", "--out", "o", "--slides", "x", "--slides=y"),
        ("figure", "a.ttis", "--out", "o.png", "--slides", "x", "--slides", "y"),
        ("train", "--embeddings", "e", "--labels", "x.csv", "--labels", "y.csv"),
    ],
)
def test_a_second_input_is_refused_where_it_would_replace_the_first(line):
    done = command(*line)
    assert done.status == 1
    assert "is given 2 times" in done.err


def test_folders_below_one_that_has_embeddings_of_its_own_are_named(tmp_path):
    written(tmp_path, "all/a.h5", "all/h5_files/b.h5", "all/south/uni/c.h5")
    (tmp_path / "all/notes").mkdir()
    (note,) = folders_passed_over([tmp_path / "all"])
    assert note.endswith("only if you name them (1): south.")
    assert folders_passed_over([tmp_path / "all", tmp_path / "all/south/uni"]) == []
    assert folders_passed_over([tmp_path]) == []
