"""Read a survival table's column of statuses. The user says whether its 1 is the event."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from napari_ttis.core.errors import Answer, InputError, QuestionError
from napari_ttis.io.gaps import is_gap
from napari_ttis.io.ids import folded, without_decimals
from napari_ttis.io.tables import plain_heading

Polarity = Literal["event", "censored"]
"""This is what a 1 in the column stands for. The flags are named after it."""
MEANINGS: dict[Polarity, str] = {"event": "the event", "censored": "censored"}

_CODES = {
    **dict.fromkeys(("1", "yes", "y", "true", "t"), True),
    **dict.fromkeys(("0", "no", "n", "false", "f"), False),
}
# By plain spelling, and true for the event. Some are cBioPortal's, which follow a code and a colon.
_WORDS = {
    **dict.fromkeys(("dead", "deceased", "died", "death", "deadwithtumor"), True),
    **dict.fromkeys(("event", "uncensored", "notcensored", "relapse", "relapsed"), True),
    **dict.fromkeys(("progressed", "progression", "recurred", "recurrence"), True),
    "recurredprogressed": True,
    **dict.fromkeys(("alive", "living", "censored", "noevent", "aliveordeadtumorfree"), False),
    **dict.fromkeys(("diseasefree", "progressionfree", "notrecurred"), False),
}
_HEADINGS: dict[Polarity, re.Pattern[str]] = {
    "event": re.compile(
        "(event|relapse|recurrence|progression|dead|death|died|deceased)(?!free|censor)"
        "|(un|not|non)censor|^(os|dss|pfi|dfi|pfs|dfs)$"
    ),
    "censored": re.compile("(?<!un)(?<!not)(?<!non)censor|alive|living"),
}
_LEGEND = re.compile(r"(?<!\d)([01])\s*[=:]\s*([a-z]+)|([a-z]+)\s*=\s*([01])(?!\d)")
_ENDPOINT = re.compile(r"(?<![a-z])(os|dss|pfi|dfi|pfs|dfs|rfs)(?![a-z])")
_MOST_ANSWERS = 6


def read_events(
    file: Path, title: str, polarity: Polarity, cells: Mapping[int, str]
) -> dict[int, bool]:
    """Tell for each line whether the event happened. Lines with a gap are left out."""
    other: Polarity = "censored" if polarity == "event" else "event"
    named = _polarity_of_heading(title)
    if named == other:
        raise InputError(
            f"--{polarity}-column says that a 1 under {title} is {MEANINGS[polarity]}, but that "
            f"heading says the opposite. Give --{other}-column {title}. If the heading misleads, "
            f"change it in {file}."
        )
    filled = {line: cell for line, cell in cells.items() if not is_gap(cell)}
    parts = {line: _code_and_word(cell) for line, cell in filled.items()}
    tells_of_censoring = named == "censored" or "censored" in map(plain_heading, filled.values())
    events = {}
    for line, (code, word) in parts.items():
        place = f"Line {line} of {file} has “{cells[line]}” under {title}"
        if code is None and word is None:
            raise InputError(
                f"{place}, which is no status. Write 1 for {MEANINGS[polarity]} and 0 for "
                f"{MEANINGS[other]}, or leave the cell blank if it is not known."
            )
        if code is None:
            is_contrary = polarity == "censored" and not tells_of_censoring
            events[line] = bool(word)
        else:
            events[line] = code == (polarity == "event")
            is_contrary = word not in (None, events[line])
        if is_contrary:
            raise InputError(
                f"{place}, which contradicts --{polarity}-column. Give --{other}-column {title}."
            )
    return events


def question_about_status(
    file: Path, time_title: str, columns: Mapping[str, Sequence[str]]
) -> QuestionError:
    """Ask which of these columns has the statuses, and offer each way in which one can be read."""
    readable: list[tuple[str, Polarity]] = []
    for title, cells in columns.items():
        for polarity in MEANINGS:
            with suppress(InputError):
                if any(read_events(file, title, polarity, dict(enumerate(cells))).values()):
                    readable.append((title, polarity))
    endpoint = _ENDPOINT.findall(folded(time_title))
    alike = [pair for pair in readable if _ENDPOINT.findall(folded(pair[0])) == endpoint]
    offered = alike or readable or [("NAME", polarity) for polarity in MEANINGS]
    return QuestionError(
        f"Which column of {file.name} tells whether {time_title} ended with the event, and what "
        "does its 1 mean? Tables differ in that, and the wrong one turns every risk round.",
        [
            Answer(f"1 or yes under {title} is {MEANINGS[polarity]}", {f"{polarity}_column": title})
            for title, polarity in offered[:_MOST_ANSWERS]
        ],
    )


def _polarity_of_heading(title: str) -> Polarity | None:
    """Tell what a heading says of its 1, by a legend such as "0 = alive" or else by its words."""
    for match in _LEGEND.finditer(folded(title)):
        code, word = match[1] or match[4], match[2] or match[3]
        if word in _WORDS:
            return "event" if _WORDS[word] == _CODES[code] else "censored"
    found = [name for name, words in _HEADINGS.items() if words.search(plain_heading(title))]
    return found[0] if len(found) == 1 else None


def _code_and_word(cell: str) -> tuple[bool | None, bool | None]:
    """Read 1, Dead or 1:DECEASED. A cell with any part that is unknown gives neither."""
    first, colon, second = folded(cell).partition(":")
    code = _CODES.get(without_decimals(first.strip()))
    word = _WORDS.get(plain_heading(second if colon else first))
    return (None, None) if colon and None in (code, word) else (code, word)
