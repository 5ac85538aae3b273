import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.records.digest import fingerprint_of
from napari_ttis.review import worklist as worklists
from napari_ttis.review.ordering import aliases, arranged
from napari_ttis.review.record import Record
from napari_ttis.review.worklist import Item, open_worklist, result_of
from tests.review.cases import SLIDES, make_result


def ids(items):
    return [item.slide_id for item in items]


def test_a_folder_stands_for_its_table_or_else_its_results(folder):
    assert ids(open_worklist(folder).items) == list(SLIDES)
    (folder / "worklist.csv").unlink()
    (folder / "._007.ttis").write_bytes(b"macOS")
    items = open_worklist(folder).items
    assert ids(items) == sorted(SLIDES)
    assert {(item.label, item.problem) for item in items} == {(None, None)}


def test_slides_are_found_as_people_name_them(folder):
    table = folder.parent / "mine.csv"
    rows = ["TUMOR_001;Tumour", r"D:\scans\normal_001.svs;n/a", "007;", "7;", "007;", "gone;Normal"]
    table.write_text("\n".join(["Slide;Diagnosis", *rows]))
    items = open_worklist(table).items
    assert ids(items) == ["tumor_001", "normal_001", "007", "7", "gone"]
    assert [item.label for item in items] == ["Tumour", None, None, None, "Normal"]
    assert [item.digest is None for item in items] == [False, False, False, True, True]
    assert "dropped the zeros of 007" in items[3].problem


def test_a_broken_or_ambiguous_result_is_marked(folder):
    shutil.copy(folder / "007.ttis", folder.parent / "scans")
    (folder / "tumor_001.ttis").write_bytes(b"cut")
    table = shutil.copy(folder / "worklist.csv", folder.parent)
    problems = {item.slide_id: item.problem for item in open_worklist(table).items if item.problem}
    assert list(problems) == ["tumor_001", "007"]
    assert "damaged" in problems["tumor_001"]
    assert "Both" in problems["007"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("007,Normal\n007,Tumour", "Rows 2 and 3 .* both list 007"),
        ("007,Normal\n,Tumour", "Row 3 .* names no slide"),
        ("other,Normal", "None of the 1 slides"),
        ("\n".join(map(str, range(worklists.MAX_SLIDES + 1))), "may have 5,000"),
    ],
    ids=["conflict", "nameless", "no result", "too long"],
)
def test_a_table_that_makes_no_worklist_is_refused(folder, rows, message):
    (folder / "worklist.csv").write_text(f"slide_id,label\n{rows}")
    with pytest.raises(ttis.InputError, match=message):
        open_worklist(folder)


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        ("baseline-differs", ["tumor_001"]),
        ("views-differ", ["tumor_002"]),
        ("low-confidence", ["007", "normal_002"]),
        ("label-differs", ["normal_002"]),
    ],
)
def test_filtering_and_sorting(folder, criterion, expected):
    items = open_worklist(folder).items
    assert sorted(ids(arranged(items, Record(), criterion, None))) == expected
    led = ids(arranged(items, Record(), None, criterion))
    assert led[: len(expected)] == expected
    assert sorted(led) == sorted(SLIDES)


def test_the_blinded_order_says_nothing_of_names_or_the_table():
    names = [f"{kind}_{number:03}" for kind in ("normal", "tumor") for number in range(200)]
    items = [Item(slide_id=name, result_path=None) for name in names]
    order = aliases(items)
    assert list(order.items()) == list(aliases(items[::-1]).items())
    assert list(order.values()) == [f"Slide {number}" for number in range(1, 401)]
    is_tumour = np.array([name.startswith("tumor") for name in order])
    assert abs(np.corrcoef(is_tumour, np.arange(400))[0, 1]) < 0.15
    assert 0.4 < np.mean(is_tumour[1:] == is_tumour[:-1]) < 0.6


def test_slides_that_moved_are_found_in_a_given_folder(folder):
    worklist = open_worklist(folder)
    item, moved = worklist.items[0], (folder.parent / "scans").rename(folder.parent / "moved")
    with pytest.raises(ttis.InputError, match="no longer at"):
        worklist.slide_of(item, result_of(item), None)
    assert worklist.slide_of(item, result_of(item), moved)[1].path == moved / "normal_001.tiff"


def test_a_fingerprint_follows_what_is_seen_and_nothing_else(tmp_path):
    result = make_result("a")
    ttis.save_result(replace(result, device="cuda", version="9"), tmp_path / "b.ttis")
    assert fingerprint_of(ttis.load_result(tmp_path / "b.ttis")) == fingerprint_of(result)
    fewer = replace(result.views["class"], indices=result.views["class"].indices[1:])
    changed = [
        replace(result, coords=result.coords[::-1]),
        replace(result, subclusters=result.subclusters[::-1]),
        replace(result, views=result.views | {"class": fewer}),
        make_result("a", blend=0.2),
    ]
    assert len({fingerprint_of(other) for other in (result, *changed)}) == 5


def test_the_fingerprint_of_a_stored_result_never_changes():
    stored = ttis.load_result(Path(__file__).parents[1] / "fixtures" / "result-v1.ttis")
    assert fingerprint_of(stored) == "a2772fab482bb8b49440e299509676c1"


@pytest.mark.parametrize(
    ("classes", "cells", "expected"),
    [
        (("-", "+"), ["-", "+", "n/a"], ["-", "+", None]),
        (("-", "+"), ["-", "–", ""], ["-", "-", None]),
        (("0", "1"), ["1.0", "0.0", "-"], ["1", "0", None]),
    ],
)
def test_labels_are_read_as_for_training(tmp_path, classes, cells, expected):
    for name in "abc":
        ttis.save_result(make_result(name).with_class_names(classes), tmp_path / f"{name}.ttis")
    (tmp_path / "worklist.csv").write_text("slide,label\na,{}\nb,{}\nc,{}".format(*cells), "utf-8")
    assert [item.label_class for item in open_worklist(tmp_path).items] == expected
