"""The manual's links, and the commands that it shows."""

import doctest
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer

import napari_ttis as ttis
from napari_ttis.cli import app
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.io.class_vectors import save_class_vectors
from tests.cohort.labelled import write_cohort
from tests.files import write_case

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_WINDOW = ("view", "picked", "current_result")
COMMANDS = typer.main.get_command(app).commands


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_command_is_shown_and_its_examples_parse():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", " ")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    shown = set()
    for line in re.findall(r"^ *napari-ttis ([^>|&\n]*)", blocks, re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        COMMANDS[name].make_context(name, arguments)  # raises on an unknown or missing option
        shown.add(name)
    assert shown == set(COMMANDS)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in WITH_WINDOW)) for n in ttis.__all__]
)
def test_each_public_name_has_an_example_that_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cohort(tmp_path)
    case = write_case(tmp_path, "a")
    ttis.save_result(ttis.run(ttis.read_bag(case.embeddings)), "a.ttis")
    save_class_vectors(ClassVectors(vectors=np.eye(2, 16), names=("A", "B")), "a.vectors")
    Path("results").mkdir()
    names = {"ttis": ttis, "np": np}
    test = doctest.DocTestParser().get_doctest(getattr(ttis, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted > failed == 0
