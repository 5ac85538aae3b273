"""The manual's links, and its examples in Python."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.io.class_vectors import save_class_vectors
from tests.cases import make_bag
from tests.cohort.labelled import write_cohort
from tests.files import write_case
from tests.manual.pages import PAGES, ROOT, blocks_of

WITH_WINDOW = ("view", "picked", "current_result")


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_hides_from_the_tests_under_another_language(page):
    fences = re.findall(r"^ *```(.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    assert set(fences[::2]) <= {"sh", "python", "text", "json"}


def test_embeddings_saved_as_the_manual_shows_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bag = make_bag(patch_size=512)
    (example,) = blocks_of(ROOT / "docs" / "inputs.md", "python")
    exec(example, {"np": np, "features": bag.features, "coords": bag.coords})
    read = ttis.read_bag(*tmp_path.glob("*.npz"))
    assert np.array_equal(read.features, bag.features)
    assert np.array_equal(read.coords, bag.coords)
    assert read.patch_size == 512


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
