"""Read the labels that are no classes: a time with its status, or a number."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.words import counted
from napari_ttis.io.gaps import is_gap
from napari_ttis.io.numbers import read_numbers
from napari_ttis.io.statuses import Polarity, read_events
from napari_ttis.io.tables import Row

_LIKE_THOUSANDS = re.compile(r"[-−+]?[1-9]\d{0,2}\.\d{3}")
_FEW_GAPS = 2


class Measure(NamedTuple):
    """Hold a regression's number, or how long a patient was followed and how that ended."""

    number: float
    has_event: bool | None = None

    def __str__(self) -> str:
        ending = {None: "", True: " with the event", False: " censored"}[self.has_event]
        return f"{self.number:.12g}{ending}"


def read_values(file: Path, rows: Sequence[Row], title: str) -> list[Measure | None]:
    """Give the number in each row's cell "label", or None for a gap."""
    values = _numbers(file, title, {row.line: row.cells["label"] for row in rows})
    return [Measure(values[row.line]) if row.line in values else None for row in rows]


def read_follow_ups(
    file: Path, rows: Sequence[Row], time_title: str, status_title: str, polarity: Polarity
) -> list[Measure | None]:
    """Give each row's time and status, or None if either is a gap. A gap is never censoring."""
    events = read_events(file, status_title, polarity, {r.line: r.cells[polarity] for r in rows})
    times = _numbers(file, time_title, {row.line: row.cells["time"] for row in rows})
    _check_blanks(file, time_title, status_title, times, events)
    known = {line: Measure(times[line], events[line]) for line in times.keys() & events.keys()}
    return [known.get(row.line) for row in rows]


def _check_blanks(
    file: Path, time_title: str, status_title: str, times: dict[int, float], events: dict[int, bool]
) -> None:
    """Refuse gaps that follow the outcome, since leaving those rows out would bias every score."""
    blank = sorted(times.keys() - events.keys())
    if blank and len(set(events.values())) == 1:
        raise InputError(
            f"{status_title} in {file} is blank beside {counted(len(blank), 'time')}, first on "
            f"line {blank[0]}, and the same everywhere else. If a blank stands for the other "
            "status, write that in. Otherwise delete those rows."
        )
    timed = Counter(has_event for line, has_event in events.items() if line in times)
    untimed = Counter(has_event for line, has_event in events.items() if line not in times)
    for has_event, who in ((True, "with the event"), (False, "that are censored")):
        is_lost = untimed[has_event] > max(timed[has_event], _FEW_GAPS)
        if is_lost and timed[not has_event] > untimed[not has_event]:
            raise InputError(
                f"{time_title} in {file} is blank in {untimed[has_event]:,} of the "
                f"{untimed[has_event] + timed[has_event]:,} rows {who}. Give one column that has "
                "the time of the event, or else that of the last follow-up."
            )


def _numbers(file: Path, title: str, cells: dict[int, str]) -> dict[int, float]:
    filled = {line: cell for line, cell in cells.items() if not is_gap(cell)}
    values = read_numbers(file, title, filled)
    # Beside 385 and 912 days, 1.024 is more likely a thousand than about one.
    pointed = [line for line, cell in filled.items() if "." in cell]
    if pointed and all(_LIKE_THOUSANDS.fullmatch(filled[line]) for line in pointed):
        sizes = {line: abs(value) for line, value in values.items()}
        if max(sizes.values()) > max(sizes[line] for line in pointed):
            raise InputError(
                f"Line {pointed[0]} of {file} has “{filled[pointed[0]]}” under {title}, whose "
                "point may mark decimals or thousands. Save the numbers without separators of "
                "thousands, or all with the same number of decimals."
            )
    return values
