"""The manual's command lines, run as they are written, page by page, in a synthetic lab."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from napari_ttis.cli import app
from napari_ttis.cohort.recipes import RECIPES, recipe_for
from tests.encoding.encoders import keep_prompts_in
from tests.manual.lab import PREPARATIONS, return_reviews, tiny_network, write_lab
from tests.manual.pages import PAGES, command_lines_of
from tests.manual.shell import is_run, run_line

LINES = {page.name: list(filter(is_run, command_lines_of(page))) for page in PAGES}


@pytest.fixture(scope="module")
def original_lab(tmp_path_factory):
    write_lab(folder := tmp_path_factory.mktemp("lab"))
    return folder


@pytest.fixture
def lab(original_lab, demo_cache, tmp_path, monkeypatch, on_one_thread, small_overviews):
    """Work in a copy of the lab, with no download and none of the user's caches."""
    monkeypatch.chdir(shutil.copytree(original_lab, tmp_path / "lab"))
    monkeypatch.setattr("napari_ttis.encoding.encoder._load", tiny_network)
    monkeypatch.setattr("napari_ttis.analysis.device_check.PATCHES", 100)
    # As published, the other architectures train for minutes even on six slides.
    for name in RECIPES.keys() - {"abmil"}:
        monkeypatch.setitem(RECIPES, name, recipe_for(name, epochs=1, width=16))
    caches = SimpleNamespace(user_cache_path=lambda _: demo_cache)
    monkeypatch.setattr("napari_ttis.demo.case.platformdirs", caches)
    keep_prompts_in(tmp_path / "cache", monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page, lines in LINES.items() if lines])
def test_a_pages_lines_work_in_their_order(page, lab):
    if page in PREPARATIONS:
        PREPARATIONS[page]()
    for line in LINES[page]:
        if "from-a/" in line and not Path("from-a").exists():
            return_reviews()
        run_line(line)


def test_every_command_is_shown():
    words = [line.split() for lines in LINES.values() for line in lines]
    shown = {second for first, second, *_ in words if first == "napari-ttis"}
    assert shown == set(typer.main.get_command(app).commands)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("napari-ttis run features --model features/a.h5 --out results", "Error: .*a.h5"),
        ("napari-ttis view slides/a.svs --embeddings labels.csv", "Error: .*labels.csv"),
        ("napari-ttis run features --out results --help", "did not write results"),
        ("rsync -a features/ copy/", "list it in NOT_RUN"),
    ],
)
def test_a_wrong_line_fails_although_it_parses(line, fault, lab):
    assert is_run(line)
    with pytest.raises(AssertionError, match=fault):
        run_line(line)
