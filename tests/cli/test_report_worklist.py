"""`report` of a worklist: its overview, its reviews, and what of them may leave the lab."""

import re
import shutil

import pytest

from napari_ttis.review.findings import patches_mark
from napari_ttis.review.summary import summarise
from napari_ttis.review.worklist import open_worklist
from tests.review.cases import SLIDES, copy_of_worklist, enter, make_result

pytestmark = pytest.mark.usefixtures("small_overviews")

TABLE = """slide_id,label,Patient name,DOB,Site,slide_path
normal_001,Normal,Jane Roe,1950-01-02,Leeds,
normal_002,Normal,Jane Roe,1950-01-02,Leeds,
tumor_001,tumour,Jane Roe,1950-01-02,Leeds,/home/jdoe/tumor_001.tiff
tumor_002,as Mrs Poe's,John Roe,1950-01-02,York,
007,Normal,John Roe,1950-01-02,York,
/home/jdoe/lost.svs,as Mrs Poe's,John Roe,1950-01-02,York,
"""


@pytest.fixture
def folder(tmp_path_factory, tmp_path):
    return copy_of_worklist(tmp_path_factory, tmp_path / "home" / "jdoe")


@pytest.fixture
def report(command, tmp_path):
    """Write a report, and give its page without the pictures' data."""

    def page(*arguments):
        status, message = command("report", *arguments, "--out", tmp_path / "a.html")
        assert status == 0, message
        return re.sub(r'"data:[^"]*"', "", (tmp_path / "a.html").read_text("utf-8"))

    return page


def test_the_overview_has_only_the_columns_that_were_asked_for(report, command, folder):
    (folder / "worklist.csv").write_text(TABLE)
    page = report(folder, "--overview", "--no-slides")
    assert not re.findall("Roe|1950-|Leeds|DOB|jdoe", page)
    assert "<td>lost</td><td>as Mrs Poe" in page

    page = report(folder, "--overview", "--no-slides", "--column", "site")
    assert not re.findall("Roe|1950-|jdoe", page)
    assert "<td>Leeds</td>" in page
    assert "<b>Site</b>" in page

    status, message = command("report", folder, "--overview", "--column", "x", "--out", "a.html")
    assert status == 1
    assert "no column 'x' to add. Choose among Patient name, DOB, Site." in message


def test_hidden_names_number_the_labels_that_are_no_class(report, folder):
    (folder / "worklist.csv").write_text(TABLE)
    page = report(folder, "--overview", "--no-slides", "--hide-names")
    assert not re.findall("Roe|Poe|1950-|Leeds|jdoe|lost", page)
    assert "Its label is Label 1." in page
    assert "Its label is Tumour." in page
    assert "</i>Label 1</span>" in page


def test_hidden_names_leave_out_all_that_reviewers_typed(report, folder, tmp_path):
    (folder / "worklist.csv").write_text(TABLE)
    worklist, mark = open_worklist(folder), patches_mark(make_result("007"), "patch", 9)
    enter(worklist, "Ann Moe", "tumor_002", "diagnosis", value="Tumour")
    enter(worklist, "Ann Moe", "tumor_002", "note", value="Mrs Zoe, 3/10 HPF")
    enter(worklist, "Bob Moe", "tumor_002", "diagnosis", value=None)
    enter(worklist, "Bob Moe", "007", "mark", subject="a", tag="for Dr Noe", **mark)
    enter(worklist, "Bob Moe", "007", "mark", subject="b", tag="artefact", comment="Coe", **mark)
    enter(worklist, "Cy Loe", "007", "open")
    (empty := tmp_path / "from-Hoe").mkdir()
    flags = "--review", folder, "--reviews", empty, "--no-slides"
    private = {"Moe", "Zoe", "Noe", "Coe", "loe", "Hoe", "Poe"}

    def found(page):
        return {word for word in (*private, "jdoe") if word in page}

    assert found(report(*flags)) == private
    page = report(*flags, "--hide-names")
    assert not found(page)
    for cell in ("Reviewer 1", "Reviewer 2", "Tag 1", "artefact", "unsure", "Label 1", "TTIS"):
        assert f">{cell}</td>" in page.partition("<nav")[0]
    assert "(name hidden) holds no answers." in page


def test_review_alone_shows_the_worklists_results_and_slides(report, folder):
    (folder / "worklist.csv").write_text("slide_id,label\ntumor_002,Tumour\nlost,\n007,\n")
    shutil.move(folder.parent / "scans", folder / "slides")
    enter(open_worklist(folder), "Ann", "007", "diagnosis", value="Normal")
    page = report("--review", folder)
    assert "Review summary" in page
    assert re.findall('<h2 class="typed">(.*?)<', page) == ["tumor_002", "007"]
    assert page.count("<h3>Galleries") == 2
    assert "Its label is Tumour." in page


def test_a_worklist_too_long_to_show_in_full_gets_its_overview(report, folder, monkeypatch):
    monkeypatch.setattr("napari_ttis.figures.report.MAX_SLIDES", 3)
    monkeypatch.setattr("napari_ttis.cli.report._IN_FULL", 2)
    enter(open_worklist(folder), "Ann", "007", "diagnosis", value="Normal")
    page = report("--review", folder, "--no-slides")
    assert f"Overview of {len(SLIDES)} slides" in page
    assert page.count("<article") == 2


def test_returned_reviews_of_one_name_are_named_apart(report, folder):
    flags = ["--several-people", "admin"]
    for sender, value in (("from-a", "Normal"), ("from-b", "Tumour")):
        enter(open_worklist(folder), "admin", "007", "diagnosis", value=value)
        flags += ["--reviews", shutil.move(folder / "reviews", folder.parent / sender)]
    page = report(folder / "007.ttis", "--review", folder, *flags, "--no-slides")
    assert re.search(r">admin \(from-a\)</td><td[^>]*>Normal<", page)
    assert re.search(r">admin \(from-b\)</td><td[^>]*>Tumour<", page)
    assert "jdoe" not in page


def test_a_summary_drops_the_folders_of_a_slide_that_is_listed_by_its_path(folder):
    (folder / "worklist.csv").write_text("file,result_path\n/home/jdoe/007.svs,007.ttis\n")
    worklist, mark = open_worklist(folder), patches_mark(make_result("007"), "patch", 9)
    enter(worklist, "Ann", "/home/jdoe/007.svs", "mark", subject="a", **mark)
    tables = summarise(worklist).tables
    assert [tables[title][1][0][0] for title in ("Answers", "Findings")] == ["007", "007"]
