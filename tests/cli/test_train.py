import errno
from pathlib import Path

import pytest

import napari_ttis as ttis
from napari_ttis.io.splits import read_split
from tests.cohort.labelled import command, rows_of, write_cohort

QUICK = ("--arch", "abmil", "--width", 16, "--epochs", 6, "--learning-rate", 0.01)


pytestmark = pytest.mark.usefixtures("on_one_thread")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("病理 é"), strength=10)


def test_a_trained_model_runs_with_its_classes_and_knows_its_slides(cohort, tmp_path):
    model, split_file = tmp_path / "new" / "m.safetensors", tmp_path / "new" / "m.split.csv"
    done = command(
        "train", *cohort.flags, *QUICK, "--class", "Tumour", "--class", "Normal", "--out", model
    )
    assert done.status == 0, done.err
    assert "24 slides of 18 patients: 0 = Tumour (12), 1 = Normal (12)." in done.err
    assert ttis.load_model(model).class_names == ("Tumour", "Normal")
    split = read_split(split_file)
    assert split.train | split.val == {row["slide_id"] for row in cohort.rows}

    out = tmp_path / "results"
    assert (
        command("run", cohort.bags, "--model", model, "--splits", split_file, "--out", out).status
        == 0
    )
    calls = [row["prediction"] for row in rows_of(out / "predictions.csv")]
    assert calls == [row["label"] for row in cohort.rows]
    assert ttis.load_result(out / "000.0.ttis").split_status.status == "trained on"


def test_a_file_is_replaced_only_when_asked_and_an_input_never(cohort, tmp_path):
    (model := tmp_path / "m.pt").write_text("earlier")
    assert "--overwrite" in command("train", *cohort.flags, *QUICK, "--out", model).err
    assert model.read_text() == "earlier"
    assert command("train", *cohort.flags, *QUICK, "--out", model, "--overwrite").status == 0
    assert ttis.load_model(model).architecture == "ABMIL"
    done = command("train", *cohort.flags, *QUICK, "--out", cohort.labels, "--overwrite")
    assert "is an input" in done.err
    assert rows_of(cohort.labels) == cohort.rows


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--arch", "dsmil"), "Choose one of abmil, clam-sb"),
        (("--width", 20), "multiple of 8"),
        (("--learning-rate", "nan"), "above 0"),
        (("--epochs", 0), "--epochs"),
        (("--class", "Normal", "--class", "Tumour", "--class", "Tumor"), "Tumor has 0"),
        (("--device", "abacus"), "'abacus' cannot be used"),
    ],
)
def test_bad_flags_end_with_a_message_and_no_file(cohort, tmp_path, flags, message):
    done = command("train", *cohort.flags, *QUICK, *flags, "--out", tmp_path / "m.safetensors")
    assert done.status
    assert message in done.err
    assert not list(tmp_path.iterdir())


def test_no_room_for_the_model_is_found_before_the_first_epoch(cohort, tmp_path, monkeypatch):
    def write_bytes(path, content, write=Path.write_bytes):
        if len(content) > 1000:
            raise OSError(errno.ENOSPC, "")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    done = command("train", *cohort.flags, *QUICK, "--out", tmp_path / "m.safetensors")
    assert "No space left" in done.err
    assert "Epoch" not in done.err
