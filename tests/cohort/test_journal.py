import math

import pytest

from napari_ttis.cohort.journal import Journal
from napari_ttis.core.errors import OutputError


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / ".log", "key 1")


def test_records_come_back_in_order_and_unchanged(journal):
    records = [["病理\né\u2028", {"p": 0.1 + 0.2}], ["\udcff", None, math.inf], []]
    assert (journal.exists(), journal.read()) == (False, [])
    for record in records:
        journal.append(record)
    assert Journal(journal.path, "key 1").read() == records


def test_a_kill_at_any_byte_of_a_record_loses_only_that_record(journal):
    journal.append(["a", 1])
    start = journal.path.stat().st_size
    journal.append(["b", [12, 34], {"x": "]"}])
    whole = journal.path.read_bytes()
    for end in range(start, len(whole)):
        journal.path.write_bytes(whole[:end])
        assert journal.read() == [["a", 1]]
        journal.append(["c", 3])
        assert journal.read() == [["a", 1], ["c", 3]]


def test_a_line_that_is_not_text_is_skipped(journal):
    journal.append(["a"])
    with journal.path.open("ab") as file:
        file.write(b"\n\xff\xfe\xfd\n\0\0\0\0")
    journal.append(["b"])
    assert journal.read() == [["a"], ["b"]]


@pytest.mark.parametrize("key", ["key 2", "key", "key 10"])
def test_a_file_with_another_key_is_empty_until_a_write_replaces_it(journal, key):
    journal.append(["a"])
    other = Journal(journal.path, key)
    assert (other.exists(), other.read()) == (False, [])
    assert journal.read() == [["a"]]
    other.append(["b"])
    assert (journal.read(), other.read()) == ([], [["b"]])


def test_a_rewrite_replaces_all_records_or_none(journal):
    def interrupted():
        yield ["b"]
        raise KeyboardInterrupt

    journal.append(["a"])
    with pytest.raises(KeyboardInterrupt):
        journal.rewrite(interrupted())
    assert journal.read() == [["a"]]
    journal.rewrite([])
    assert (journal.exists(), journal.read()) == (True, [])
    journal.delete()
    assert not list(journal.path.parent.iterdir())


def test_a_folder_that_is_gone_is_named(tmp_path):
    with pytest.raises(OutputError, match=r"Cannot write .*gone"):
        Journal(tmp_path / "gone" / ".log", "key").append(["a"])
