import os
import queue
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import napari_ttis as ttis
from napari_ttis.demo.worklist import demo_worklist
from napari_ttis.review.log import Entry
from napari_ttis.review.pack import pack
from napari_ttis.review.worklist import open_worklist, result_of
from napari_ttis.workspace.review import stopwatch
from napari_ttis.workspace.review.journal import Journal
from napari_ttis.workspace.review.session import Review, open_review
from tests.review.cases import make_result

pytestmark = pytest.mark.usefixtures("data_folder")


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


class Driven(Review):
    def __init__(self, folder, blind=None):
        self.posted = queue.Queue()
        super().__init__(open_review(folder, "Reviewer A", blind), None, self.posted.put)
        self.settle()

    def settle(self):
        while not self.is_idle:
            self.posted.get(timeout=60)()


def test_the_next_slide_is_ready_and_a_distant_one_takes_no_keys_until_it_is(folder):
    review = Driven(folder)
    review.step(1)
    assert review.slide_review.result.slide_id == "normal_002"
    review.go_to("007")
    assert review.slide_review is None
    review.settle()
    assert review.slide_review.result.slide_id == "007"
    review.step(1)
    assert (review.current, review.notice) == (
        "007",
        "This is the last slide. Not yet reviewed: 5.",
    )


def test_a_long_list_opens_before_it_is_read_and_still_resumes(folder, monkeypatch):
    first = Driven(folder)
    first.go_to("007")
    first.settle()
    first.slide_review.diagnose("Normal")
    first.close()
    (folder / "tumor_002.ttis").write_bytes(b"damaged")
    monkeypatch.setattr("napari_ttis.review.worklist._READ_AT_ONCE", 1)
    posted = queue.Queue()
    review = Review(open_review(folder, "Reviewer A", None), None, posted.put)
    assert [bool(item.digest) for item in review.worklist.items] == [True, *[False] * 3, True]
    assert (review.is_whole, review.progress(), review.current) == (False, (1, 5), "007")
    while not review.is_idle:
        posted.get(timeout=60)()
    assert review.is_whole
    assert review.worklist == open_worklist(folder)
    assert review.line("tumor_002").status == "cannot be opened"
    review.arrange("baseline-differs", None)
    assert review.order == ["tumor_001"]
    assert open_review(folder, "Reviewer A", None).worklist.is_whole  # its filter needs them all


def test_a_result_recomputed_meanwhile_gets_the_entries_made_on_it(folder):
    review = Driven(folder)
    ttis.save_result(make_result("007", seed=1), folder / "007.ttis")
    review.worklist.home.joinpath("slides").symlink_to(folder.parent / "scans")
    review.go_to("007")
    review.settle()
    review.slide_review.diagnose("Normal")
    now, then = (w.items[-1].digest for w in (open_worklist(folder), review.worklist))
    entry = review.journal.log.entries()[-1]
    assert (entry.fingerprint, entry.data["prediction"]) == (now.fingerprint, "Tumour")
    assert then.prediction == "Normal"


def test_blinding_drops_telling_filters_and_messages(folder):
    Driven(folder).arrange("label-differs", "low-confidence")
    review = Driven(folder, blind=True)
    review.arrange("views-differ", "label-differs")
    assert [review.name_of(slide) for slide in review.order] == [f"Slide {n}" for n in range(1, 6)]
    assert not Driven(folder, blind=False).blind
    (folder / "worklist.csv").write_text("slide_id,label\ntumor_001,a\ntumor_001,b\n")
    with pytest.raises(ttis.InputError, match="could give an answer away") as refusal:
        open_review(folder, "Reviewer A", True)
    assert "tumor" not in str(refusal.value)


def test_each_step_gets_its_own_time_without_pauses(folder, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(monotonic=lambda: now[0]))
    review = Driven(folder, blind=True)
    first = review.slide_review

    def work(*gaps):
        for gap in gaps:
            now[0] += gap
            review.slide_review.stopwatch.note_activity()

    work(5, 60, 61, 2)  # the third is a pause
    first.diagnose("Normal")
    work(1)
    review.reveal()
    work(3)
    first.stopwatch.pause()  # for another program
    work(20, 4)
    review.reveal()
    work(9)
    review.step(1)
    review.settle()
    work(30)
    review.step(-1)
    review.settle()
    work(2)
    review.close()
    record = Journal(folder, "Reviewer A").record
    seconds = [
        list(work.seconds.values()) for s in review.order[:2] for work in record.slides[s].values()
    ]
    assert seconds == [[68, 7, 11], [30]]


def test_a_blinded_slide_is_reviewed_after_its_last_step(folder):
    review = Driven(folder, blind=True)
    review.reveal()  # not before there is an answer
    assert review.slide_review.prediction is None
    review.slide_review.diagnose(None)
    for status in ("unsure, step 1 of 3", "unsure, step 2 of 3"):
        assert (review.line(review.current).status, review.progress()) == (status, (0, 5))
        assert review.slide_review.result is review.slide_review.request is None
        review.reveal()
    assert (review.line(review.current).status, review.progress()) == ("unsure", (1, 5))


def test_a_file_that_is_taken_away_comes_back_whole(tmp_path):
    journal, entries = Journal(tmp_path, "Reviewer A"), [Entry(kind="open") for _ in range(2)]
    journal.add(entries[0])
    journal.log.path.rename(tmp_path / "sent.sqlite")
    journal.add(entries[1])
    assert journal.log.entries() == entries


READ_ONLY = """
import os, sys
from pathlib import Path
from napari_ttis.review.log import Entry
from napari_ttis.workspace.review.journal import Journal
import platformdirs; platformdirs.user_data_path("")
if os.getuid() == 0:
    os.setuid(65534)  # permissions do not bind root
journal = Journal(Path(sys.argv[1]), "Reviewer A")
journal.add(Entry(kind="open", slide_id="007"))
print(journal.trouble, Journal(Path(sys.argv[1]), "Reviewer A").record.last_opened)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's permissions and data folder")
@pytest.mark.parametrize(
    ("locked", "reason"), [(".", "Permission denied"), ("reviews", "read-only")]
)
def test_a_read_only_folder_is_reported_at_once(locked, reason):
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(0o777)
        (home := Path(top, "worklist")).mkdir()
        (home / locked).mkdir(exist_ok=True)
        (home / locked).chmod(0o555)
        environment = os.environ | {"XDG_DATA_HOME": f"{top}/data"}
        command = [sys.executable, "-c", READ_ONLY, home]
        said = subprocess.check_output(command, env=environment, text=True)
    assert reason in said
    assert f"kept in {top}/data" in said
    assert said.endswith(" 007\n")


@pytest.mark.slow
def test_the_demo_worklist_is_made_once_and_its_model_finds_the_tumours(tmp_path):
    # The demo's own tests may have built its section already, which is slow.
    cache = next(tmp_path.parent.glob("demo-cache[0-9]*"), tmp_path)
    home = demo_worklist(folder=cache)
    worklist = open_worklist(home)
    assert [item.label for item in worklist.items] == ["Normal"] * 3 + ["Tumour"] * 3
    for item in worklist.items:
        result, _ = worklist.slide_of(item, result_of(item), None)
        assert item.digest.prediction == item.label
        assert [note[:14] for note in result.notes] == ["Synthetic demo"]
    made = worklist.path.stat().st_mtime_ns
    assert (demo_worklist(folder=cache), worklist.path.stat().st_mtime_ns) == (home, made)


@pytest.mark.parametrize("removed", ["BLINDED.txt", "Review on Linux.sh"])
def test_a_blinded_pack_opens_blinded_until_a_reviewer_ends_that(folder, tmp_path, removed):
    pack(open_worklist(folder), out := tmp_path / "pack", blind=True)
    (out / removed).unlink()
    for path in (out, out / "worklist.csv", out / "results"):
        assert open_review(path, "Reviewer B", None).blind
    assert not Driven(out, blind=False).blind
    assert not Driven(out).blind
    assert open_review(out, "Reviewer B", None).blind
