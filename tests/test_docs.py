"""The manual's links, and the commands that it shows."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from napari_ttis.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
