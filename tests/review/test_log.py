import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ttis.core.errors import InputError
from napari_ttis.review.findings import title_of
from napari_ttis.review.log import Entry, Log, ReviewStep, read_log
from napari_ttis.review.record import Record, answer_of
from tests.review.cases import AWKWARD

ALONE, PREDICTION, EXPLANATION = ReviewStep
WRITER = """
import sys
from pathlib import Path
from napari_ttis.review.log import Entry, Log
log, name, count = Log(Path(sys.argv[1]), "Reviewer A"), sys.argv[2], int(sys.argv[3])
for number in range(count):
    log.append([Entry(kind="note", slide_id=name, data={"value": f"{number} " * 2000})])
    print(number, flush=True)
"""


def start_writer(folder, name, count, before=""):
    command = [sys.executable, "-c", before + WRITER, folder, name, str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def numbers(folder, name):
    notes = [e.data["value"] for e in Log(folder, "Reviewer A").entries() if e.slide_id == name]
    assert all(note == f"{note.split()[0]} " * 2000 for note in notes)
    return [int(note.split()[0]) for note in notes]


def test_every_acknowledged_entry_survives_a_kill(tmp_path):
    delays = random.Random(0)
    for name in "abcdefgh":
        writer = start_writer(tmp_path, name, 10**6)
        first = writer.stdout.readline()
        time.sleep(delays.uniform(0, 0.05))
        writer.kill()
        acknowledged = len((first + writer.stdout.read()).split())
        writer.communicate()
        assert acknowledged
        assert numbers(tmp_path, name) in (list(range(acknowledged + extra)) for extra in (0, 1))


def test_two_processes_share_a_file_from_its_creation(tmp_path):
    writers = [start_writer(tmp_path / "reviews", name, 40) for name in "ab"]
    assert [writer.communicate()[1] for writer in writers] == ["", ""]
    assert numbers(tmp_path / "reviews", "a") == numbers(tmp_path / "reviews", "b") == [*range(40)]


@pytest.mark.skipif(sys.platform == "win32", reason="limits a process's file size")
def test_a_full_disk_is_reported_and_loses_nothing(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    written, error = start_writer(tmp_path, "a", 1000, limit).communicate()
    assert "Cannot save to review-reviewer-a.sqlite: the disk is full" in error
    assert numbers(tmp_path, "a") == [*map(int, written.split())] != []


@given(st.text() | st.just(AWKWARD + "\0\ud83d"), st.text(st.characters(codec="utf-8")))
def test_text_is_kept_exactly(tmp_path_factory, note, slide_id):
    log = Log(tmp_path_factory.getbasetemp() / "texts", "Reviewer A")
    log.append([entry := Entry(kind="note", slide_id=slide_id, data={"value": note})])
    assert log.entries()[-1] == entry


def test_entries_are_neither_repeated_nor_changed(tmp_path):
    log, entry = Log(tmp_path, "Reviewer A"), Entry(kind="open")
    log.append([entry])
    log.append([entry])
    with closing(sqlite3.connect(log.path)) as database:
        for statement in ("DELETE FROM entries", "UPDATE entries SET kind = ''"):
            with pytest.raises(sqlite3.IntegrityError, match="only ever appended"):
                database.execute(statement)
    assert log.entries() == [entry]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 2", "schema version 2.*Upgrade"),
        ("PRAGMA application_id = 5", "not a napari-ttis review"),
        (None, "not a review file"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_untouched(tmp_path, change, message):
    (log := Log(tmp_path, "Reviewer A")).append([Entry(kind="open")])
    if change is None:
        log.path.write_text("Some other file. " * 20)
    else:
        with closing(sqlite3.connect(log.path)) as database:
            database.execute(change)
    before = log.path.read_bytes()
    for use in (log.entries, lambda: log.append([Entry(kind="open")])):
        with pytest.raises(InputError, match=message):
            use()
    assert log.path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [log.path]


def test_a_version_1_file_still_reads(tmp_path):
    stored = shutil.copy(Path(__file__).parents[1] / "fixtures" / "review-v1.sqlite", tmp_path)
    name, entries = read_log(Path(stored))
    record = Record(entries)
    (work,) = record.slides["007"].values()
    assert (name, record.last_opened, record.tags) == ("Reviewer A", "007", ("fold", "diagnostic"))
    assert answers(work) == {ALONE: "unsure", EXPLANATION: "Tumour"}
    assert (answer_of(work.diagnosis), work.revealed) == ("Tumour", EXPLANATION)
    assert (work.confidence, work.note, work.missed) == ("high", AWKWARD, True)
    assert [(title_of(e), e.data.get("tag")) for e in work.findings.values()] == [
        ("Patch 9", "fold"),
        ("Region", None),
        ("Length 250 µm", None),
        ("Starred field", None),
    ]


def test_a_stored_review_of_three_steps_still_reads(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures" / "review-v1-three-steps.sqlite"
    work = Record(read_log(Path(shutil.copy(stored, tmp_path)))[1]).of("007", "f")
    assert answers(work) == {ALONE: "Normal", PREDICTION: "unsure", EXPLANATION: "Tumour"}
    assert work.seconds == {ALONE: 12.5, PREDICTION: 3, EXPLANATION: 8}


def test_any_name_gets_a_file_of_its_own_in_the_folder(tmp_path):
    names = ["Reviewer A", "Reviewer B", "../x", "a/b", "a:b", "CON", "Zoë 病理", "a?b#c%"]
    for name in names:
        Log(tmp_path, name).append([Entry(kind="open")])
    assert sorted(read_log(file)[0] for file in tmp_path.iterdir()) == sorted(names)
    assert Log(tmp_path, " reviewer  a").path == Log(tmp_path, "Reviewer A").path
    with pytest.raises(InputError, match="reviewer's name"):
        Log(tmp_path, " ")


def entry(kind, step, value=None, fingerprint="new", **data):
    about = {"slide_id": "a", "fingerprint": fingerprint, "step": step}
    return Entry(kind=kind, data={"value": value, **data}, **about)


def answers(work):
    return {step: answer_of(diagnosis) for step, diagnosis in work.diagnoses.items()}


def test_an_answer_and_its_confidence_stand_until_they_are_changed(tmp_path):
    entries = [
        entry("diagnosis", ALONE, "slip"),
        entry("confidence", ALONE, "low"),
        entry("diagnosis", ALONE, "Normal"),
        entry("time", ALONE, seconds=4),
        entry("time", ALONE, seconds=1.5),
        entry("reveal", PREDICTION),
        entry("confidence", PREDICTION, "medium"),
        entry("time", PREDICTION, seconds=2),
        entry("reveal", EXPLANATION),
        entry("diagnosis", EXPLANATION, "Tumour"),
    ]
    (log := Log(tmp_path, "A")).append(entries)
    assert log.entries() == entries
    work = Record(entries).of("a", "new")
    assert answers(work) == {ALONE: "Normal", PREDICTION: "Normal", EXPLANATION: "Tumour"}
    assert work.confidences == {ALONE: "low", PREDICTION: "medium", EXPLANATION: "medium"}
    assert work.seconds == {ALONE: 5.5, PREDICTION: 2}


FIRST, LAST = entry("diagnosis", ALONE, "Normal"), entry("diagnosis", EXPLANATION, "Tumour")
SHOWN, EXPLAINED = entry("reveal", PREDICTION), entry("reveal", EXPLANATION)
ENDED = Entry(kind="settings", data={"blind": False})


@pytest.mark.parametrize(
    ("entries", "counted"),
    [
        ([LAST], []),
        ([entry("open", EXPLANATION, fingerprint="old"), FIRST, SHOWN, EXPLAINED, LAST], []),
        ([entry("reveal", PREDICTION, fingerprint="old"), FIRST, SHOWN, EXPLAINED, LAST], []),
        ([FIRST, LAST], [ALONE]),
        ([FIRST, SHOWN, LAST], [ALONE, PREDICTION]),
        ([FIRST, SHOWN, EXPLAINED] * 2 + [LAST], [ALONE, PREDICTION, EXPLANATION]),
        ([FIRST, SHOWN, EXPLAINED, ENDED, LAST], [ALONE, PREDICTION, EXPLANATION]),
    ],
)
def test_an_answer_counts_only_if_no_more_was_seen_than_its_step_shows(entries, counted):
    work = Record(entries).of("a", "new")
    assert answers(work) == dict.fromkeys(counted, "Normal")
    assert answer_of(work.diagnosis) == "Tumour"
