import csv
import json
import math
import shutil
import warnings
from dataclasses import replace
from itertools import permutations

import numpy as np
import openpyxl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

import napari_ttis as ttis
from napari_ttis.core.errors import QuestionError
from napari_ttis.review.agreement import agreement
from napari_ttis.review.findings import patches_mark, region_mark, ruler
from napari_ttis.review.log import Entry, Log, ReviewStep
from napari_ttis.review.summary import summarise
from napari_ttis.review.summary_files import write_summary
from napari_ttis.review.worklist import open_worklist
from tests.review.cases import AWKWARD, SLIDES, enter, make_result

TRIANGLE = np.array([(100, 50), (900, 50), (100, 700)])


def rows_of(summary, title):
    columns, rows = summary.tables[title]
    return [dict(zip(columns, row, strict=True)) for row in rows]


def agreements(summary):
    return {tuple(row[:3]): row[3:] for row in summary.tables["Agreement"][1]}


@given(st.lists(st.tuples(*[st.sampled_from(["a", "b", "c", None])] * 2), min_size=1))
def test_kappa_is_scikit_learns(pairs):
    found = agreement(*(dict(enumerate(side)) for side in zip(*pairs, strict=True)))
    sure = [pair for pair in pairs if None not in pair]
    with warnings.catch_warnings(action="ignore"):
        expected = cohen_kappa_score(*zip(*sure, strict=True)) if sure else math.nan
    assert found.kappa == (None if math.isnan(expected) else pytest.approx(expected))
    assert (found.slides, found.unsure) == (len(sure), len(pairs) - len(sure))


def test_agreement_with_the_model_the_labels_and_each_other(folder):
    worklist = open_worklist(folder)
    normal, tumour = "Normal", "Tumour"
    for slide, value in zip(SLIDES, (normal, normal, tumour, tumour, None), strict=True):
        enter(worklist, "Reviewer A", slide, "diagnosis", value=value, step=ReviewStep.ALONE)
        enter(worklist, "Reviewer B", slide, "diagnosis", value=tumour)
    enter(worklist, "Reviewer A", "normal_002", "reveal")
    enter(worklist, "Reviewer A", "normal_002", "diagnosis", value=tumour)
    enter(worklist, "Only looked", "007", "open")
    summary = summarise(folder)
    assert summary.reviewers == ("Reviewer A", "Reviewer B")
    assert agreements(summary) == {
        ("Reviewer A", "TTIS", "blinded"): [4, 3, 0.75, 0.5, 1],
        ("Reviewer A", "all patches", "blinded"): [4, 2, 0.5, 0.0, 1],
        ("Reviewer A", "labels", "blinded"): [4, 4, 1.0, 1.0, 0],
        ("Reviewer A", "TTIS", "final"): [4, 4, 1.0, 1.0, 1],
        ("Reviewer A", "all patches", "final"): [4, 3, 0.75, 0.5, 1],
        ("Reviewer A", "labels", "final"): [4, 3, 0.75, 0.5, 0],
        ("Reviewer B", "TTIS", "final"): [5, 3, 0.6, 0.0, 0],
        ("Reviewer B", "all patches", "final"): [5, 2, 0.4, 0.0, 0],
        ("Reviewer B", "labels", "final"): [4, 2, 0.5, 0.0, 0],
        ("Reviewer A", "Reviewer B", "final"): [4, 3, 0.75, 0.0, 1],
    }
    changed = rows_of(summary, "Answers")[2]
    assert (changed["Blinded diagnosis"], changed["Diagnosis"]) == (normal, tumour)


def test_three_answers_reach_the_files_with_the_worklists_patients(folder, tmp_path):
    table = "slide_id,label,case_id\ntumor_001,Tumour,P1\ntumor_002,tumour,p1\n"
    (folder / "worklist.csv").write_text(table)
    worklist = open_worklist(folder)
    for slide in ("tumor_001", "tumor_002"):
        for step, value in zip(ReviewStep, ("Normal", None, "Tumour"), strict=True):
            if step is not ReviewStep.ALONE:
                enter(worklist, "A", slide, "reveal", step=step)
            enter(worklist, "A", slide, "diagnosis", step=step, value=value)
            enter(worklist, "A", slide, "time", step=step, seconds=step + 0.5)
        enter(worklist, "A", slide, "confidence", value="high")
    summary = summarise(worklist)
    expected = {
        "Blinded diagnosis": "Normal",
        "Diagnosis after prediction": "unsure",
        "Diagnosis after explanation": "Tumour",
        "Confidence after prediction": None,
        "Confidence after explanation": "high",
        "Seconds alone": 1.5,
        "Seconds with explanation": 3.5,
        "Label": "Tumour",
    }
    assert rows_of(summary, "Answers")[0].items() >= expected.items()
    write_summary(summary, tmp_path / "s.csv", worklist=worklist.path)
    with (tmp_path / "s-assistance.csv").open(encoding="utf-8-sig", newline="") as file:
        last = list(csv.DictReader(file))[-1]
    headings = "Reviewer", "Patients", "Helped", "Harmed", "p McNemar", "p by patient"
    assert [last[each] for each in headings] == ["All reviewers", "1", "2", "0", "0.5", "1.0"]


def test_copies_of_a_file_count_once_and_the_later_word_wins(folder, tmp_path):
    worklist = open_worklist(folder)
    enter(worklist, "Reviewer A", "007", "diagnosis", value="Normal")
    older = shutil.copy(next((folder / "reviews").iterdir()), tmp_path / "a (1).sqlite")
    enter(worklist, "Reviewer A", "007", "diagnosis", value="Tumour")
    (answer,) = rows_of(summarise(folder, [older, folder / "reviews"]), "Answers")
    assert answer["Diagnosis"] == "Tumour"


def test_marks_count_the_patches_that_each_view_kept():
    result = make_result("a")
    inside = [
        row
        for row, (x, y) in enumerate(result.coords)
        if x + 64 > 100 and y + 64 > 50 and max(x - 100, 0) / 800 + max(y - 50, 0) / 650 < 1
    ]
    cluster = [row for row in range(400) if result.subclusters[row] == result.subclusters[9]]
    for mark, rows in (
        (region_mark(result, shapely.Polygon(TRIANGLE)), inside),
        (patches_mark(result, "sub-cluster", 9), cluster),
        (patches_mark(result, "patch", 9), [9]),
    ):
        keepers = [result.kept_by(row) or ("no view",) for row in rows]
        assert mark["patches"] == len(rows)
        assert mark["kept"] == {
            view: sum(view in kept for kept in keepers) for view in (*result.views, "no view")
        }
    assert ruler(np.array([(0, 0), (300, 400)]), 0.5)["length"] == 250


def test_entries_stay_with_the_result_that_was_on_screen(folder):
    before = open_worklist(folder)
    mark = patches_mark(make_result("007"), "patch", 9)
    enter(before, "Reviewer A", "007", "mark", subject="m", tag="artefact", **mark)
    enter(before, "Reviewer A", "007", "diagnosis", value="Normal")
    ttis.save_result(make_result("007", blend=0.99, seed=1), folder / "007.ttis")
    summary = summarise(folder)
    (answer,), (finding,) = rows_of(summary, "Answers"), rows_of(summary, "Findings")
    assert (answer["Result"], answer["TTIS"], finding["Result"]) == ("earlier", "Normal", "earlier")
    assert [finding["Left"], finding["Top"]] == make_result("007").coords[9].tolist()
    assert summary.tables["Tags by view"][1] == [
        ["artefact", "earlier", 1, 1, *mark["kept"].values()]
    ]
    assert agreements(summary)["Reviewer A", "TTIS", "final"][:2] == [1, 1]
    assert "recomputed" in summary.notes[0]


def test_a_label_that_is_no_class_is_named_and_not_counted(folder):
    (folder / "worklist.csv").write_text("slide_id,label\n007,1\n")
    enter(open_worklist(folder), "Reviewer A", "007", "diagnosis", value="Tumour")
    summary = summarise(folder)
    assert ("Reviewer A", "labels", "final") not in agreements(summary)
    assert summary.notes == ("Labels that are not among the model's classes are left out: 1.",)


def test_text_stays_text_in_every_format(folder, tmp_path):
    worklist, note = open_worklist(folder), f"=1+1 {AWKWARD}"
    region = region_mark(make_result("a"), shapely.Polygon(TRIANGLE)) | {"origin": [100, 50]}
    for slide in ("007", "tumor_001"):
        enter(worklist, "@B", slide, "mark", subject="m", tag="+x", comment=note, **region)
    enter(worklist, "@B", "007", "note", value=note + "\a")
    summary = summarise(worklist)
    for suffix in ("xlsx", "csv", "geojson"):
        write_summary(summary, tmp_path / f"s.{suffix}", worklist=worklist.path)

    book = openpyxl.load_workbook(tmp_path / "s.xlsx")
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    answer = dict(zip(*list(book["Answers"].values)[::2], strict=True))
    assert (answer["slide_id"], answer["Reviewer"], answer["Note"]) == ("007", "@B", note + "�")

    with (tmp_path / "s-findings.csv").open(encoding="utf-8-sig", newline="") as file:
        finding = list(csv.DictReader(file))[-1]
    assert (finding["slide_id"], finding["Tag"], finding["Comment"]) == ("007", "'+x", f"'{note}")

    assert len(json.loads((tmp_path / "s.geojson").read_text())["features"]) == 2
    (feature,) = json.loads((tmp_path / "s-007.geojson").read_text())["features"]
    assert feature["properties"]["comment"] == note
    assert shapely.geometry.shape(feature["geometry"]).equals(shapely.Polygon(TRIANGLE - (100, 50)))


def test_a_review_file_without_answers_is_named(folder):
    worklist = open_worklist(folder)
    enter(worklist, "Reviewer A", "007", "diagnosis", value="Normal")
    enter(worklist, "Reviewer B", "007", "open")
    (folder / "reviews" / "review-c.sqlite").touch()
    notes = summarise(worklist).notes
    assert notes[0].startswith("review-c.sqlite is empty")
    assert notes[1:] == ("review-reviewer-b.sqlite holds no answers.",)


def returned(folder, *entries, start=None):
    """The file of someone called admin, who began with `start` and sent back `folder`."""
    log = Log(folder / "reviews", "admin")
    log.path.parent.mkdir(parents=True)
    if start:
        shutil.copy(start, log.path)
    log.append(entries)
    return log.path


def said(worklist, slide, value=None, *, kind="diagnosis", step=ReviewStep.EXPLANATION):
    digest = next(item.digest for item in worklist.items if item.slide_id == slide)
    about = {"slide_id": slide, "fingerprint": digest.fingerprint, "step": step}
    return Entry(kind=kind, data={"value": value}, **about)


def diagnoses(summary):
    rows = rows_of(summary, "Answers")
    return sorted((row["Reviewer"], row["slide_id"], row["Diagnosis"]) for row in rows)


@pytest.mark.parametrize("second_slide", ["007", "tumor_001"])
def test_files_of_one_name_that_share_no_entry_may_be_two_people(folder, tmp_path, second_slide):
    worklist = open_worklist(folder)
    files = [
        returned(tmp_path / "from-a", said(worklist, "007", "Normal")),
        returned(tmp_path / "from-b", said(worklist, second_slide, "Tumour")),
    ]
    with pytest.raises(QuestionError, match="2 review files have the name admin"):
        summarise(worklist, files)
    assert diagnoses(summarise(worklist, files, several_people=["admin"])) == [
        ("admin (from-a)", "007", "Normal"),
        ("admin (from-b)", second_slide, "Tumour"),
    ]


def test_two_who_began_from_one_file_stay_apart_in_any_order(folder, tmp_path):
    worklist = open_worklist(folder)
    start = returned(tmp_path / "sent", Entry(kind="settings", data={"blind": True}))
    answers = [said(worklist, slide, "Normal") for slide in ("007", "normal_001", "normal_002")]
    first = returned(tmp_path / "from-a", *answers, start=start)
    early = returned(tmp_path / "early", said(worklist, "tumor_001", "Tumour"), start=start)
    second = returned(tmp_path / "from-b", said(worklist, "007", "Tumour"), start=early)
    for files in permutations([start, first, early, second]):
        summary = summarise(worklist, files, several_people=["admin"])
        assert diagnoses(summary) == [
            ("admin (from-a)", "007", "Normal"),
            ("admin (from-a)", "normal_001", "Normal"),
            ("admin (from-a)", "normal_002", "Normal"),
            ("admin (from-b)", "007", "Tumour"),
            ("admin (from-b)", "tumor_001", "Tumour"),
        ]
        assert agreements(summary)["admin (from-a)", "admin (from-b)", "final"][:2] == [1, 0]


def test_copies_that_went_on_with_other_slides_are_one_reviewer(folder, tmp_path):
    worklist = open_worklist(folder)
    start = returned(tmp_path / "start", said(worklist, "007", "Normal"))
    files = [
        returned(tmp_path / slide, said(worklist, slide, "Tumour"), start=start)
        for slide in ("tumor_001", "tumor_002")
    ]
    summary = summarise(worklist, files)
    assert (summary.reviewers, len(diagnoses(summary))) == (("admin",), 3)


def test_a_look_in_one_copy_does_not_unblind_the_answer_in_another(folder, tmp_path):
    worklist = open_worklist(folder)
    start = returned(tmp_path / "sent", Entry(kind="settings", data={"blind": True}))
    look = replace(said(worklist, "007", kind="open"), time="2020-01-01T00:00:00.000+00:00")
    answer = said(worklist, "007", "Normal", step=ReviewStep.ALONE)
    files = [
        returned(tmp_path / "organiser", look, start=start),
        returned(tmp_path / "from-a", answer, start=start),
    ]
    (row,) = rows_of(summarise(worklist, files), "Answers")
    assert (row["Reviewer"], row["Blinded diagnosis"]) == ("admin", "Normal")


def test_namesakes_in_one_folder_go_by_their_files_or_by_number(folder, tmp_path):
    worklist = open_worklist(folder)
    a, b, c = (returned(tmp_path / n, said(worklist, "007", "Normal")) for n in "abc")
    b = b.rename(a.with_name("second.sqlite"))
    summary = summarise(worklist, [a, b], several_people=["admin"])
    assert summary.reviewers == ("admin (review-admin)", "admin (second)")
    enter(worklist, "admin (2)", "007", "diagnosis", value="Tumour")
    summary = summarise(worklist, [a, b, c], several_people=["admin"])
    assert summary.reviewers == ("admin (1)", "admin (2)", "admin (2)*", "admin (3)")
