"""One person with two packs, and two people of one name."""

import csv
import shlex
import shutil
import sys
from dataclasses import replace
from itertools import count, permutations

import pytest

from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.review.log import Entry, Log, ReviewStep
from napari_ttis.review.pack import pack
from napari_ttis.review.summary import summarise
from napari_ttis.review.worklist import open_worklist
from tests.cohort.labelled import command

ALONE, PREDICTION, EXPLANATION = ReviewStep
NAME, CLASSES = "Zoë Lee", {"N": "Normal", "T": "Tumour"}
_ticks = count()


@pytest.fixture
def worklist(folder):
    (folder / "worklist.csv").write_text("slide_id,label\nnormal_001,Normal\ntumor_001,Tumour\n")
    return open_worklist(folder)


def write(home, *entries, name=NAME):
    """Append the entries, each later than any before, and give the file."""
    home.mkdir(exist_ok=True)
    log = Log(home / "reviews", name)
    log.append(replace(each, time=f"2026-01-01T00:00:00.{next(_ticks):06}") for each in entries)
    return log.path


def reading(item, answers):
    """Yield a blinded reading with a letter for each step, of ten seconds each."""
    about = {"slide_id": item.slide_id, "fingerprint": item.digest.fingerprint}
    for step, letter in zip(ReviewStep, answers, strict=False):
        if step is not ALONE:
            yield Entry(kind="reveal", step=step, **about)
        data = {"value": CLASSES[letter], "prediction": item.digest.prediction}
        yield Entry(kind="diagnosis", step=step, data=data, **about)
        yield Entry(kind="time", step=step, data={"seconds": 10}, **about)


def blinding(is_on):
    return Entry(kind="settings", data={"blind": is_on})


def steps(summary):
    """Give the reviewers, answers, right answers and seconds of each step, for all together."""
    outcomes = summary.assistance.of(None)
    return [(each.reviewers, each.answers, each.right, each.median_seconds) for each in outcomes]


def test_one_person_with_two_packs_is_asked_about_once_and_counts_once(
    worklist, tmp_path, monkeypatch
):
    line = ["summary", str(worklist.home), "--out", str(tmp_path / "s.csv")]
    for slide_id, answers in (("normal_001", "TNN"), ("tumor_001", "TTN")):
        (table := worklist.home / f"{slide_id}.csv").write_text(f"slide_id\n{slide_id}\n")
        pack(open_worklist(table), tmp_path / slide_id, blind=True)
        (item,) = open_worklist(tmp_path / slide_id).items
        file = write(tmp_path / slide_id, blinding(True), *reading(item, answers))
        line += ["--reviews", str(file.parent)]
    monkeypatch.setattr(sys, "argv", ["napari-ttis", *line])
    asked = command(*line)
    assert (asked.status, (tmp_path / "s.csv").exists()) == (1, False)
    assert f"{file}: 1 slide diagnosed, last used on 2026-01-01" in asked.err

    (offered,) = (each for each in asked.err.splitlines() if "--one-person" in each)
    assert command(*shlex.split(offered)[1:]).status == 0
    with (tmp_path / "s-assistance.csv").open(encoding="utf-8-sig") as table:
        rows = [(row["Reviewer"], row["Answers"], row["Right"]) for row in csv.DictReader(table)]
    assert rows == [(who, "2", right) for who in (NAME, "All reviewers") for right in "121"]
    assert summarise(worklist, line[5::2]).reviewers == (NAME,)


def test_a_slide_in_two_rounds_counts_once_and_nobody_agrees_with_themselves(worklist, tmp_path):
    normal, tumour = worklist.items
    files = [
        write(tmp_path / "z", *reading(normal, "TTN")),
        write(tmp_path / "a", *reading(normal, "NNT"), *reading(tumour, "NTT"), name="zoë lee"),
        write(tmp_path / "b", *reading(normal, "TNN"), name="Bo"),
    ]
    for order in permutations(files):
        summary = summarise(worklist, order, one_person=["ZOE\u0308  Lee"])
        assert steps(summary) == [(2, 3, 0, 10), (2, 3, 2, 10), (2, 3, 3, 10)]
        rows = summary.tables["Agreement"][1]
        between = [row[2:5] for row in rows if row[1] in summary.reviewers]
        assert between == [["blinded", 1, 1], ["final", 1, 0]]
        assert "diagnosed in several files: 1." in " ".join(summary.notes)


def test_ending_the_blinding_of_one_pack_leaves_the_other_blinded(worklist, tmp_path):
    normal, tumour = worklist.items
    second = write(tmp_path / "b", blinding(True))
    first = write(tmp_path / "a", blinding(True), *reading(normal, "NNN"), blinding(False))
    write(tmp_path / "b", *reading(tumour, "NTT"))
    summary = summarise(worklist, [first, second], one_person=[NAME])
    assert steps(summary) == [(1, 2, 1, 10), (1, 2, 2, 10), (1, 2, 2, 10)]


def test_what_two_files_share_counts_once(worklist, tmp_path):
    normal, tumour = worklist.items
    first = write(tmp_path / "a", *reading(normal, "N"))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    write(tmp_path / "a", *reading(tumour, "T"))
    second = write(tmp_path / "b", *reading(tumour, "T"))
    summary = summarise(worklist, [first, second], one_person=[NAME])
    columns, rows = summary.tables["Answers"]
    assert [row[columns.index("Seconds alone")] for row in rows] == [10, 20]
    assert "diagnosed in several files: 1." in " ".join(summary.notes)


def test_an_answer_holds_for_those_files_alone_until_another_is_given(worklist, tmp_path):
    normal, tumour = worklist.items
    a, b, c = (write(tmp_path / home, *reading(normal, "N")) for home in "abc")
    with pytest.raises(QuestionError):
        summarise(worklist, [a, b], one_person=["somebody else"])
    with pytest.raises(InputError, match="both one person and several"):
        summarise(worklist, [a, b], one_person=[NAME], several_people=[NAME.lower()])
    summarise(worklist, [a, b], one_person=[NAME])
    write(tmp_path / "b", *reading(tumour, "T"))
    b = b.rename(tmp_path / "moved.sqlite")
    assert summarise(worklist, [a, b]).reviewers == (NAME,)
    for others in ([a, c], [a, b, c]):
        with pytest.raises(QuestionError):
            summarise(worklist, others)
    summarise(worklist, [a, b], several_people=[NAME])
    assert len(summarise(worklist, [a, b]).reviewers) == 2
