import csv
import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.io.checkpoints import save_model
from napari_ttis.models.s4mil import S4MIL
from napari_ttis.review.worklist import open_worklist
from tests.cases import make_bag, make_model, seeded
from tests.files import write_embeddings


def write_bags(folder, names, count=60):
    folder.mkdir()
    bags = {name: make_bag(count, seed=seed) for seed, name in enumerate(names)}
    for name, bag in bags.items():
        write_embeddings(folder / f"{name}.h5", bag.features, bag.coords)
    return bags


@pytest.fixture
def folds(tmp_path):
    """The arguments of a run with two folds, on four slides."""
    write_bags(tmp_path / "features", ["007", "7", "seen", "new"])
    for fold, lines in enumerate(["0,7,,007\n1,seen,,\n", "0,007,seen,7\n"]):
        save_model(make_model(seed=fold), tmp_path / f"s_{fold}_checkpoint.safetensors")
        (tmp_path / f"splits_{fold}.csv").write_text(f",train,val,test\n{lines}")
    given = ["--model", tmp_path, "--splits", tmp_path, "--out", tmp_path / "out"]
    return ["run", tmp_path / "features", *given]


def table(folder):
    with (folder / "predictions.csv").open(encoding="utf-8") as file:
        return {row["slide_id"]: row for row in csv.DictReader(file)}


def test_each_slide_gets_its_held_out_fold_and_says_so(command, folds, tmp_path):
    status, printed = command(*folds)
    assert status == 0
    assert "2 held out, 1 trained on, 1 unknown" in printed
    rows = table(tmp_path / "out")
    for name, fold, standing, words in [
        ("007", 0, "held out", "Held out: "),
        ("7", 1, "held out", "Held out: "),
        ("seen", 1, "trained on", "Trained on: "),
        ("new", 0, "unknown", "It is unknown whether"),
    ]:
        file = tmp_path / "out" / f"{name}.ttis"
        result, bag = ttis.load_result(file), ttis.read_bag(tmp_path / "features" / f"{name}.h5")
        expected = ttis.run(bag, make_model(seed=fold))
        np.testing.assert_array_equal(result.probabilities, expected.probabilities)
        assert (rows[name]["split_status"], rows[name]["fold"]) == (standing, str(fold))
        assert result.notes[0].startswith(words)
    assert [item.slide_id for item in open_worklist(tmp_path / "out").items if item.digest] == list(
        rows
    )

    seen = tmp_path / "out" / "seen.ttis"
    assert command("report", seen, "--out", tmp_path / "report.html")[0] == 0
    lines = command("figure", seen, "--out", tmp_path / "figure.svg")[1].splitlines()
    (caption,) = (line for line in lines if line.startswith("Test-Time Instance Selection"))
    for text in (caption, (tmp_path / "report.html").read_text("utf-8"), rows["seen"]["notes"]):
        assert "Trained on: this slide is in the validation set" in text


def test_evidence_can_be_left_out_and_seeds_asked_for(command, tmp_path):
    bag = write_bags(tmp_path / "features", ["a"])["a"]
    save_model(seeded(lambda: S4MIL(16, 2, hidden_width=8)), model := tmp_path / "m.safetensors")
    run = ["run", tmp_path / "features", "--model", model, "--out", tmp_path / "out"]
    assert "of the evidence for" not in command(*run, "--no-evidence")[1]
    assert ttis.load_result(tmp_path / "out/a.ttis").evidence_method is None

    printed = command(*run, "--seeds", 3)[1]
    assert "of the evidence for" in printed
    assert "Over 3 seeds" in printed
    expected, row = ttis.run(bag, ttis.load_model(model), seeds=3), table(tmp_path / "out")["a"]
    stored = ttis.load_result(tmp_path / "out/a.ttis")
    np.testing.assert_array_equal(stored.evidence(), expected.evidence())
    blends = [blend[expected.probabilities.argmax()] for blend in expected.seeds.values()]
    assert float(row["p_lowest_seed"]) == pytest.approx(min(blends))
    assert row["decisive_patches"] == str(len(expected.decisive.rows) or "none")
    assert "0 run, 1 up to date" in command(*run, "--no-evidence")[1]


def test_a_changed_split_redoes_only_the_slides_that_it_concerns(command, folds, tmp_path):
    command(*folds)
    (tmp_path / "splits_0.csv").write_text("train,val,test\n7,,007\nseen,,new\n")
    assert "1 run, 3 up to date, 0 failed" in command(*folds)[1]
    assert table(tmp_path / "out")["new"]["split_status"] == "held out"


def test_a_standing_passes_only_to_runs_of_the_same_checkpoint_and_slide(command, folds, tmp_path):
    command(*folds)
    saved = ttis.load_result(tmp_path / "out" / "7.ttis")

    def again(name, fold):
        model = ttis.load_model(tmp_path / f"s_{fold}_checkpoint.safetensors")
        bag = ttis.read_bag(tmp_path / "features" / f"{name}.h5")
        return ttis.run(bag, model, replace(saved.settings, ratio=0.5)).with_split_status_of(saved)

    same = again("7", 1).with_split_status_of(saved)
    assert (same.split_status, same.notes.count(saved.split_status.note)) == (saved.split_status, 1)
    assert again("7", 0).split_status is again("007", 1).split_status is None


def test_the_log_counts_names_failures_and_gives_a_note_once(command, tmp_path):
    write_bags(tmp_path / "features", "abc")
    (tmp_path / "features" / "[red]bad.h5").write_text("cut")
    status, printed = command("run", tmp_path / "features", "--out", tmp_path / "out")
    assert status == 1
    for words in (
        "[4/4] c: ",
        "Error: [red]bad: ",
        "3 run, 0 up to date, 1 failed.",
        "On 3 slides",
    ):
        assert words in printed
    assert printed.count("No attention view") == 2


def test_bad_folds_are_refused_before_any_work(command, folds, tmp_path):
    out = ["--out", tmp_path / "out"]
    save_model(make_model(classes=2), tmp_path / "s_1_checkpoint.safetensors")
    for arguments, words in [
        (folds, "has the classes"),
        ([*folds[:2], "--model", tmp_path, *out], "--splits"),
        ([*folds[:2], "--splits", tmp_path, *out], "--model"),
        ([*folds, "--workers", 0], "from 1 to"),
    ]:
        status, printed = command(*arguments)
        assert (status, len(printed.splitlines())) == (1, 1)
        assert words in printed
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("stop", "more"), [("SIGINT", ["--workers", "2"]), ("SIGKILL", [])])
@pytest.mark.slow
def test_a_stopped_run_leaves_whole_files_and_resumes(command, tmp_path, stop, more):
    names = [f"s{index:03}" for index in range(50)]
    write_bags(tmp_path / "features", names)
    arguments = ["run", str(tmp_path / "features"), "--out", str(out := tmp_path / "out")]
    with subprocess.Popen(
        [sys.executable, "-c", "from napari_ttis.cli import main; main()", *arguments, *more],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs, which these tests may be, inherit a deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stdout if line.startswith("[3/"))
        os.killpg(process.pid, getattr(signal, stop))  # the whole group, as a terminal does
        _, errors = process.communicate(timeout=120)
    done = [ttis.load_result(file).slide_id for file in out.glob("*.ttis")]
    assert 3 <= len(done) < len(names)
    if stop == "SIGINT":
        assert (process.returncode, len(errors.splitlines())) == (130, 1), errors
        assert sorted(table(out)) == sorted(done)
    else:
        (out / f".{'0' * 32}.partial").touch()

    status, printed = command(*arguments)
    assert status == 0
    assert f"{len(names) - len(done)} run, {len(done)} up to date" in printed
    assert list(table(out)) == names
    assert not list(out.glob(".*.partial"))


def test_a_folder_does_not_take_a_second_models_results(command, folds, tmp_path):
    for fold, name in enumerate(["7", "new"]):
        model = tmp_path / f"s_{fold}_checkpoint.safetensors"
        run = ("run", tmp_path / "features" / f"{name}.h5", "--model", model, *folds[-2:])
        assert ("another model or options (s_0_checkpoint" in command(*run)[1]) == (fold == 1)
    assert list(table(tmp_path / "out")) == ["7"]


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_stops_the_run_with_one_message_in_any_code_page(command, tmp_path):
    import resource

    write_bags(tmp_path / "features", "abc", count=600)
    arguments = ["run", tmp_path / "features", "--out"]
    command(*arguments, tmp_path / "first")  # so that the kernels are compiled
    done = subprocess.run(
        [sys.executable, "-c", "from napari_ttis.cli import main; main()", *arguments, "κ−µ"],
        capture_output=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "gbk"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    message = f"Error: Cannot write {tmp_path}/κ−µ/a.ttis: File too large. Choose another place.\n"
    assert (done.returncode, done.stderr.decode()) == (1, message)
    assert not (tmp_path / "κ−µ").exists()
