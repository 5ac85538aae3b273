import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from jupyter_client.manager import run_kernel
from PIL import Image

import napari_ttis as ttis
from napari_ttis.analysis import device_check
from napari_ttis.cli import main
from napari_ttis.cli.check import check
from napari_ttis.io.checkpoints import save_model
from napari_ttis.palettes import class_colours
from tests.cases import make_model
from tests.files import truncated, write_embeddings

DOCS = Path(__file__).parents[2] / "docs"
HEAVY = {"torch", "napari", "qtpy", "numba", "numpy"}


@pytest.fixture
def command(monkeypatch, capsys):
    """Run in this process; give the status and what was written to stderr."""

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["napari-ttis", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        code, written = stop.value.code, capsys.readouterr().err
        return (1, written + code) if isinstance(code, str) else (code, written)

    return invoke


def in_new_process(*arguments, code="from napari_ttis.cli import main; main()", **environment):
    """Give the finished process, and the top-level packages that it imported."""
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    process = subprocess.run(
        [sys.executable, "-c", listing + code, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=300,
    )
    return process, set(process.stdout.splitlines()[-1].split())


def table(folder):
    with (folder / "predictions.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_shows_the_evidence(screenshot):
    pixels = np.asarray(Image.open(screenshot)).astype(int)
    canvas = pixels[120:-250, : pixels.shape[1] // 2]  # without the strip and the legend
    contours = np.array(class_colours("abc")) // 2  # around the strongest patches
    assert (canvas[..., None, :] == contours).all(axis=3).sum() > 300


def test_check_reports_the_machine_and_compares_every_model(monkeypatch, capsys):
    monkeypatch.setattr(device_check, "PATCHES", 300)
    check("cpu")
    said = capsys.readouterr().out
    assert f"numpy {np.__version__}" in said
    assert re.search(r"OpenGL: \d.* textures of up to \d+ px", said)
    assert tuple(re.findall(r"^(\S+) .*\d s .*\d s ", said, re.MULTILINE)) == device_check.MODELS
    assert said.endswith("They agree.\n")
    monkeypatch.setitem(device_check.LIMITS, "patches", -1)
    monkeypatch.setattr(device_check, "MODELS", ["ABMIL"])
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(typer.Exit):
        check("cpu")
    assert "They DIFFER: ABMIL (patches)" in capsys.readouterr().out


def test_run_saves_the_librarys_result_and_a_table(command, case, tmp_path):
    names = ["--class", "=a", "--class", "b, é", "--class", "c"]
    settings = [
        "--clusters",
        3,
        "--ratio",
        0.5,
        "--seed",
        2,
        "--view",
        "class",
        "--view",
        "centroid",
    ]
    inputs = [case.embeddings, "--model", case.model, "--slides", case.slide.parent]
    assert command("run", *inputs, "--out", tmp_path / "out", *names, *settings) == (0, "")
    expected = ttis.run(
        case.bag,
        ttis.load_model(case.model),
        ttis.Settings(clusters=3, ratio=0.5, seed=2, views=["centroid", "class"]),
    )
    saved = ttis.load_result(tmp_path / "out" / "case.1.ttis")
    np.testing.assert_array_equal(saved.probabilities, expected.probabilities)
    assert saved.slide.size == (2100, 1700)
    (row,) = table(tmp_path / "out")
    assert next(iter(row.items())) == ("slide_id", "case.1")
    assert float(row["p(b, é)"]) == expected.probabilities[1]
    assert float(row["p_all_patches(c)"]) == expected.baseline.probabilities[2]
    assert row["prediction"] == ["'=a", "b, é", "c"][expected.probabilities.argmax()]


def test_a_bad_slide_fails_by_name_and_the_rest_finish(command, case, tmp_path):
    for name in ("007.h5", "=x.h5"):
        shutil.copy(case.embeddings, tmp_path / name)
    write_embeddings(tmp_path / "1.h5", np.zeros((0, 16)))
    status, message = command("run", tmp_path, "--out", tmp_path / "out")
    assert status == 1
    assert re.fullmatch(r"Error: 1: .*empty.*\n", message)
    assert command("run", case.embeddings, "--out", tmp_path / "out")[0] == 0
    assert [row["slide_id"] for row in table(tmp_path / "out")] == ["007", "'=x", "case.1"]


def test_another_models_result_is_replaced_only_when_told(command, case, tmp_path):
    save_model(make_model(seed=1), other := tmp_path / "other.safetensors")
    start = ["run", case.embeddings, "--out", tmp_path, "--model"]
    assert command(*start, case.model) == command(*start, case.model) == (0, "")
    status, message = command(*start, other)
    assert (status, "--overwrite" in message) == (1, True)
    assert ttis.load_result(tmp_path / "case.1.ttis").model.name == "model.safetensors"
    assert command(*start, other, "--overwrite") == (0, "")
    assert ttis.load_result(tmp_path / "case.1.ttis").model.name == "other.safetensors"


def test_bad_arguments_give_one_line(command, case, tmp_path, monkeypatch):
    twin = shutil.copy(case.embeddings, tmp_path)
    run = ["run", case.embeddings, "--out", tmp_path / "out"]
    monkeypatch.setattr(sys, "platform", "linux")
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    for arguments, words in [
        ([*run, "--ratio", 30], "at most 1"),
        ([*run, "--device", "abacus"], "abacus"),
        ([*run, "--model", case.slide], "case.1.tiff"),
        ([*run, "--class", "a"], "--model"),
        ([*run, "--model", case.model, "--option", "act"], "NAME=VALUE"),
        ([*run, "--model", case.model, "--option", "colour=red"], "colour"),
        ([*run, "--slides", tmp_path / "absent"], "not a folder"),
        ([*run, twin], "are both the slide"),
        (["run", case.embeddings, "--out", twin], "Cannot write"),
        (["view", tmp_path / "absent.svs"], "does not exist"),
        (["view", "--run"], "--embeddings"),
        (["view", case.slide, "--fix-coords", "rotate"], "cannot be read"),
        (["demo"], "no display"),
    ]:
        status, message = command(*arguments)
        assert status == 1
        assert words in message
        assert len(message.splitlines()) == 1


def test_nothing_heavy_loads_before_it_is_needed(case, tmp_path):
    process, imported = in_new_process("--help")
    assert "Test-Time Instance Selection" in process.stdout
    assert imported & HEAVY == set()
    _, imported = in_new_process("run", case.embeddings, "--out", tmp_path)
    assert imported & HEAVY == {"torch", "numba", "numpy"}
    code = "import napari_ttis as t, napari_ttis.gui.hooks; t.load_result(sys.argv[1])"
    process, imported = in_new_process(tmp_path / "case.1.ttis", code=code)
    assert (process.returncode, imported & HEAVY) == (0, {"numpy"})
    process, imported = in_new_process(code="import napari; napari.Viewer(show=False).close()")
    assert (process.returncode, "torch" in imported) == (0, False)


def test_view_runs_and_saves_a_screenshot(case, tmp_path):
    rest = ["--model", case.model, "--run", "--screenshot", tmp_path / "a.png"]
    cut = truncated(case.embeddings, tmp_path)
    process, _ = in_new_process("view", case.slide, "--embeddings", cut, *rest)
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    assert "cut.h5" in process.stderr.splitlines()[-1]
    assert not (tmp_path / "a.png").exists()
    process, _ = in_new_process("view", case.slide, "--embeddings", case.embeddings, *rest)
    assert process.returncode == 0, process.stderr
    assert_shows_the_evidence(tmp_path / "a.png")


@pytest.fixture(scope="module")
def user_cache(tmp_path_factory):
    return str(tmp_path_factory.mktemp("cache"))


def test_the_demo_builds_itself_and_shows_a_result(user_cache, demo_cache, tmp_path):
    process, _ = in_new_process(
        "demo", "--screenshot", tmp_path / "a.png", XDG_CACHE_HOME=user_cache
    )
    assert process.returncode == 0, process.stderr
    assert_shows_the_evidence(tmp_path / "a.png")
    # The demo's own tests then need not build it again.
    if (built := Path(user_cache, "napari-ttis")).is_dir() and not any(demo_cache.iterdir()):
        shutil.copytree(built, demo_cache, dirs_exist_ok=True)


def test_the_python_page_runs_as_a_script(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, name in [(case.slide, "a.tiff"), (case.embeddings, "a.h5")]:
        shutil.copy(source, name)
    save_model(make_model(classes=2), "s_0_checkpoint.pt")
    page = (DOCS / "python.md").read_text(encoding="utf-8")
    script = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    process, _ = in_new_process(code=script + "print(second.model.architecture)")
    assert process.returncode == 0, process.stderr
    assert "MyModel" in process.stdout.splitlines()
    assert ttis.load_result("a.ttis").class_names == ("LUAD", "LSCC")
    assert Image.open("two.png").width > 2000


def test_the_notebook_runs_in_a_kernel_and_shows_a_card_and_a_figure(user_cache, tmp_path):
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"XDG_CACHE_HOME": user_cache, "PATH": programs}
    cells, shown = json.loads((DOCS / "example.ipynb").read_bytes())["cells"], []
    with run_kernel(cwd=tmp_path, env=environment) as kernel:
        for cell in cells:
            if cell["cell_type"] == "code":
                reply = kernel.execute_interactive(
                    "".join(cell["source"]), output_hook=shown.append
                )
                assert reply["content"]["status"] == "ok", reply["content"]
    outputs = [each["content"]["data"] for each in shown if each["msg_type"] == "execute_result"]
    card, _, what_if, figure = outputs
    assert "<big>Tumour" in card["text/html"]
    assert "<big>Normal" in what_if["text/html"]
    assert "image/png" in figure
    assert (tmp_path / "figure.pdf").exists()
