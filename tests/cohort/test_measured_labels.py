"""Tables of survival times and of numbers."""

import pytest

from napari_ttis import InputError
from napari_ttis.cohort.labels import read_cohort
from napari_ttis.core.errors import QuestionError
from napari_ttis.io.labels import LabelTable

IDS = "abcdefgh"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "bags").mkdir()
    for name in IDS:
        (tmp_path / "bags" / f"{name}.h5").touch()

    def read_columns(columns, patients=IDS, **flags):
        lines = zip(patients, IDS, *(cells.split("|") for cells in columns.values()), strict=False)
        rows = [("case_id", "slide_id", *columns), *lines]
        (path := tmp_path / "labels.csv").write_text("\n".join(map(";".join, rows)), "utf-8")
        return read_cohort(tmp_path / "bags", LabelTable(path=path, **flags))

    return read_columns


def survival(read, title, statuses, flag, times="10|20|30", **more):
    columns = {"days": times, title: statuses}
    return read(columns, time_column="days", **{f"{flag}_column": title}, **more)


@pytest.mark.parametrize(
    ("title", "statuses", "flag"),
    [
        ("status", "1|0|1", "event"),
        ("status", "0|1|0", "censored"),
        ("os_censorship", "0.0|1.0|0.0", "censored"),
        ("death_censor", "0|1|0", "censored"),
        ("uncensored", "TRUE|false|Yes", "event"),
        ("vital_status", "Dead|ALIVE|deceased", "event"),
        ("OS_STATUS", "1:DECEASED|0:LIVING|1:DECEASED", "event"),
        ("censoring", "event|censored|event", "censored"),
        ("Status (0=censored)", "1|0|1", "event"),
        ("Status (1 = alive, 0 = dead)", "0|1|0", "censored"),
    ],
)
def test_each_way_to_write_a_status_gives_the_same_events(read, title, statuses, flag):
    cases = survival(read, title, statuses, flag).cases
    assert [(case.number, case.label) for case in cases] == [(10, 1), (20, 0), (30, 1)]


@pytest.mark.parametrize(
    ("title", "statuses", "flag", "message"),
    [
        ("os_censorship", "0|1|0", "event", "Give --censored-column os_censorship"),
        ("progression_censor", "0|1|0", "event", "heading says the opposite"),
        ("Status (dead=0, alive=1)", "0|1|0", "event", "heading says the opposite"),
        ("OS_event", "1|0|1", "censored", "Give --event-column OS_event"),
        ("vital_status", "Dead|Alive|Dead", "censored", "Line 2 .* contradicts"),
        ("OS_STATUS", "1:DECEASED|0:LIVING|0:LIVING", "censored", "contradicts"),
        ("status", "1|2|1", "event", "Line 3 .* “2” under status, which is no status"),
        ("status", "0|0|0", "event", "No patient .* had the event"),
        ("status", "1||1", "event", "blank beside 1 time, first on line 3"),
    ],
)
def test_a_status_that_could_mislead_is_refused(read, title, statuses, flag, message):
    with pytest.raises(InputError, match=message):
        survival(read, title, statuses, flag)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("10|-2|30", r"negative days \(1\): b"),
        ("10|2 years|30", "Line 3 .* “2 years” under days, where a number is expected"),
        ("10|2020-01-03|30", "where a number is expected"),
        ("10|1,024|30", "decimals or thousands"),
        ("10|1.024|30", "decimals or thousands"),
        ("7|7|7", "nothing to predict"),
    ],
)
def test_a_time_that_could_mislead_is_refused(read, times, message):
    with pytest.raises(InputError, match=message):
        survival(read, "status", "1|0|1", "event", times)


def test_a_row_with_a_gap_is_named_and_never_counts_as_censored(read):
    cohort = survival(read, "status", "1|0||[Not Available]|1", "event", "1,5|0|3|4|'--")
    assert [(case.slide_id, case.number) for case in cohort.cases] == [("a", 1.5), ("b", 0)]
    assert "Slides without a time or a status, left out (6): c, d, e" in cohort.notes[0]


def test_times_of_the_dead_alone_are_refused(read):
    with pytest.raises(InputError, match="blank in 3 of the 3 rows that are censored"):
        survival(read, "vital", "Dead|Alive|Alive|Dead|Alive", "event", "5|'--|'--|9|'--")


@pytest.mark.parametrize(("times", "statuses"), [("10|20|30", "1|1|0"), ("10|10|30", "1|0|1")])
def test_a_patients_rows_must_agree(read, times, statuses):
    with pytest.raises(InputError, match=r"different times or statuses \(1\): P \(10 "):
        survival(read, "status", statuses, "event", times, patients="PPQ")


def test_without_a_flag_both_meanings_of_a_1_are_offered(read):
    with pytest.raises(QuestionError) as asked:
        read({"days": "10|20|30", "status": "1|0|1", "age": "50|60|70"}, time_column="days")
    offered = [answer.keywords for answer in asked.value.answers]
    assert offered == [{"event_column": "status"}, {"censored_column": "status"}]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"time_column": "t", "event_column": "e", "censored_column": "c"}, "one of them"),
        ({"event_column": "e"}, "Give --time-column"),
        ({"task": "survival"}, "Give --time-column"),
        ({"task": "regression", "time_column": "t"}, "Drop one"),
        ({"time_column": "t", "event_column": "T"}, "Name two columns"),
        ({"task": "ranking"}, "Give one of"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        LabelTable(path=tmp_path / "labels.csv", **flags)


def test_a_table_of_patients_gives_their_slides_the_follow_up(read, tmp_path):
    (clinical := tmp_path / "clini.csv").write_text("PATIENT,day,status\nP,5,dead\nQ,9,alive\n")
    (slides := tmp_path / "slide.csv").write_text("PATIENT,FILENAME\nP,a.h5\nQ,b.h5\nP,c.h5\n")
    table = LabelTable(path=clinical, slide_table=slides, time_column="day", event_column="status")
    cases = read_cohort(tmp_path / "bags", table).cases
    assert [(c.patient, c.number, c.label) for c in cases] == [
        ("P", 5, 1),
        ("Q", 9, 0),
        ("P", 5, 1),
    ]


@pytest.mark.parametrize(("second", "are_joined"), [("−1,5", True), ("2", False)])
def test_a_patients_slides_are_joined_only_if_they_share_their_number(read, second, are_joined):
    columns = {"Score": f"−1,5|{second}|7|NA"}
    cohort = read(columns, patients="PPQR", task="regression", label_column="score")
    assert [case.number for case in cohort.cases] == [-1.5, -1.5 if are_joined else 2, 7]
    assert (cohort.target.task.target, cohort.target.is_of_patients) == ("Score", are_joined)
