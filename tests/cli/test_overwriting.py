"""No command replaces an input, or unasked a file that may hold somebody's work."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.io.checkpoints import save_model
from napari_ttis.io.overwriting import sole_writer
from napari_ttis.review.log import Entry, Log
from tests.cases import make_bag, make_model
from tests.cohort.labelled import write_cohort
from tests.files import write_case, write_embeddings

RUN = "run", "f", "--model", "model.safetensors", "--out", "r"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    Path("f").mkdir()
    for seed, name in enumerate("ab"):
        bag = make_bag(60, seed=seed)
        write_embeddings(Path(f"f/{name}.h5"), bag.features, bag.coords)
    save_model(make_model(), "model.safetensors")


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def refused(command, *arguments):
    before = contents()
    status, printed = command(*arguments)
    assert (status, contents()) == (1, before)
    return printed


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("figure r/a.ttis --panel weights --dpi 50 --out o.svg", "o.svg"),
        ("export r/a.ttis --out o.geojson", "o.geojson"),
        ("export r/a.ttis --out o.csv", "o.csv"),
        ("report r/a.ttis --out o.html", "o.html"),
        ("summary r --out o.xlsx", "o.xlsx"),
        ("summary r --out o.csv", "o-findings.csv"),
        (" ".join(RUN), "r/predictions.csv"),
    ],
)
def test_a_command_replaces_only_what_it_wrote_unchanged(command, line, file):
    command(*RUN)
    answer = Entry(kind="diagnosis", slide_id="a", data={"value": "Class 0"})
    Log(Path("r/reviews"), "A").append([answer])
    assert [command(*line.split())[0] for _ in range(2)] == [0, 0]
    with Path(file).open("ab") as edited:
        edited.write(b"a pathologist's remark")
    assert f"{line} --overwrite" in refused(command, *line.split())
    assert command(*line.split(), "--overwrite")[0] == 0
    assert b"a pathologist's remark" not in Path(file).read_bytes()


def test_one_commands_file_is_not_anothers(command):
    command(*RUN)
    assert "not as 'export' left it" in refused(
        command, "export", "r/a.ttis", "--out", "r/predictions.csv"
    )


def test_a_slide_is_kept_whether_or_not_the_run_knew_it(command):
    case = write_case(Path.cwd(), "s")
    figure = "figure", "s.ttis", "--panel", "weights", "--out"
    ttis.save_result(result := ttis.run(case.embeddings, case.model), "s.ttis")
    refused(command, *figure, case.slide)
    with pytest.raises(ttis.InputError, match="overwrite=True"):
        ttis.figure(result, panels="weights").savefig(case.slide)
    ttis.save_result(
        ttis.run(ttis.read_bag(case.embeddings, slide=case.slide), case.model), "s.ttis"
    )
    os.link(case.slide, "link.tiff")
    assert "is an input" in refused(command, *figure, "link.tiff", "--overwrite")


def test_python_replaces_a_result_only_if_no_work_is_lost():
    result = ttis.run("f/a.h5", "model.safetensors")
    what_if = ttis.what_if("f/a.h5", "model.safetensors", result, exclude=[0, 1])
    for work in (what_if, replace(result, scores={"Mine": np.arange(60.0)})):
        for each in (result, work, work):
            ttis.save_result(each, "a.ttis", overwrite=each is result)
        with pytest.raises(ttis.InputError, match=r"holds (a what-if|your own scores)"):
            ttis.save_result(result, "a.ttis")
    with pytest.raises(ttis.InputError, match="no result"):
        ttis.save_result(result, "f/b.h5")


def test_python_replaces_only_its_own_checkpoint():
    for _ in range(2):
        ttis.save_model("model.safetensors", "copy.safetensors")
    with pytest.raises(ttis.InputError, match="not as 'save_model' left it"):
        ttis.save_model("copy.safetensors", "model.safetensors")
    with pytest.raises(ttis.InputError, match="is an input"):
        ttis.save_model("copy.safetensors", "copy.safetensors", overwrite=True)


def test_run_keeps_a_what_if_and_carries_scores_over(command):
    command(*RUN)
    ttis.save_result(
        replace(ttis.load_result("r/b.ttis"), scores={"Mine": np.ones(60)}), "r/b.ttis"
    )
    ttis.save_result(
        ttis.what_if("f/a.h5", "model.safetensors", "r/a.ttis", exclude=[3]), "r/a.ttis"
    )
    assert "holds a what-if" in refused(command, *RUN, "--ratio", 0.5)
    Path("r/a.ttis").rename("what-if.ttis")
    assert command(*RUN, "--ratio", 0.5)[0] == 0
    redone = ttis.load_result("r/b.ttis")
    assert (redone.budget, list(redone.scores)) == (30, ["Mine"])
    shutil.copy("f/a.h5", "f/b.h5")
    assert "holds your own scores" in command(*RUN, "--ratio", 0.5)[1]
    assert list(ttis.load_result("r/b.ttis").scores) == ["Mine"]


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("--ratio 0.5", "other settings"),
        ("--option act=gelu", "another model or options"),
        ("--class x --class y --class z", "other class names"),
    ],
)
def test_a_folder_holds_one_recipe(command, change, difference, has_index):
    assert command("run", "f/a.h5", *RUN[2:])[0] == 0
    if not has_index:
        Path("r/.napari-ttis-index").unlink()
    other_slide = "run", "f/b.h5", *RUN[2:]
    assert difference in refused(command, *other_slide, *change.split(), "--overwrite")
    assert command(*other_slide)[0] == 0
    assert command(*RUN, *change.split(), "--overwrite")[0] == 0


def test_a_run_whose_slides_are_all_refused_marks_nothing(command):
    command(*RUN)
    save_model(make_model(width=5), "narrow.safetensors")
    assert "expects 5 features" in refused(
        command, "run", "f", "--model", "narrow.safetensors", "--out", "r", "--overwrite"
    )


def test_run_keeps_somebody_elses_table(command):
    Path("r").mkdir()
    Path("r/predictions.csv").write_text("slide_id,prediction\na,Tumour\n")
    assert "predictions.csv exists" in refused(command, *RUN)


def test_a_folder_has_one_writer(command):
    flags = write_cohort(Path.cwd()).flags
    with sole_writer(Path("r")):
        for line in (RUN, ("evaluate", *flags, "--out", "r")):
            assert "Another command is writing" in refused(command, *line)
    assert command(*RUN)[0] == 0


def test_domain_keeps_another_domain(command):
    for name in ("one", "other"):
        Path(name).mkdir()
        write_cohort(Path(name), patients=21 + len(name))
    save_model(make_model(width=8), "m.safetensors")
    domain = "domain", "--model", "m.safetensors"
    assert [command(*domain, "one/bags")[0] for _ in range(2)] == [0, 0]
    assert "has a training domain already" in refused(command, *domain, "other/bags")
    assert command(*domain, "other/bags", "--overwrite")[0] == 0


def test_an_edited_table_is_known_without_the_index(command):
    command(*RUN)
    Path("r/.napari-ttis-index").unlink()
    table = Path("r/predictions.csv")
    table.write_bytes(table.read_bytes().replace(b"overlap.", b"overlap. Ask for a recut.", 1))
    assert "not as 'run' left it" in refused(command, *RUN)


def test_python_keeps_another_slides_result_unless_it_saved_that(command):
    command(*RUN)
    with pytest.raises(ttis.InputError, match="another slide or model"):
        ttis.save_result("r/a.ttis", "r/b.ttis")
    for name in "ab":
        ttis.save_result(f"r/{name}.ttis", "mine.ttis")
    assert ttis.load_result("mine.ttis").slide_id == "b"
