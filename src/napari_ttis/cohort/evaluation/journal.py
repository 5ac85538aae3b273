"""What an unfinished evaluation has done, so that the same command can go on from there."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.cohort.evaluation.annotated import FocusOutcome
from napari_ttis.cohort.evaluation.conditions import Condition
from napari_ttis.cohort.evaluation.faithfulness import MapTests
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.core.errors import InputError
from napari_ttis.io.files import check_writable, writing, written_atomically

_NAME = ".napari-ttis-unfinished"


def check_folder(out: Path) -> None:
    """Refuse a folder that holds anything but an unfinished evaluation."""
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / _NAME).exists()):
        raise InputError(f"{out} is not an empty folder. Choose a new --out.")


class ScoreJournal:
    """A line with the `key` of the inputs and settings, and then one for each tested slide."""

    def __init__(self, out: Path, key: str) -> None:
        self._file = check_writable(out) / _NAME
        self.scores: dict[str, list[Score]] = {}
        first, *lines = self._file.read_bytes().split(b"\n") if self._file.exists() else [b""]
        if first.strip() != key.encode():
            if any(out.glob("[!.]*")):
                raise InputError(
                    f"{out} holds an unfinished evaluation of other inputs or settings. Give that "
                    "command again to finish it, or choose a new --out."
                )
            with written_atomically(self._file) as scratch:
                scratch.write_text(key)
            return
        for line in lines:
            with suppress(ValueError):  # a kill can cut a line short
                slide_id, scores = json.loads(line)
                self.scores[slide_id] = [_score(*score) for score in scores]

    def add(self, slide_id: str, scores: list[Score]) -> None:
        self.scores[slide_id] = scores
        records = [
            ([(c, p.dtype.name, p.tolist()) for c, p in score.probabilities.items()], *score[1:])
            for score in scores
        ]
        with writing(self._file.parent), self._file.open("a") as file:
            file.write("\n" + json.dumps([slide_id, records]))

    def finish(self) -> None:
        self._file.unlink(missing_ok=True)


def _score(
    probabilities: Any,
    patches: int,
    kept: int,
    foci: Any,
    notes: list[str],
    maps: Any,
    threshold: float | None = None,
) -> Score:
    focus_outcomes = (FocusOutcome(*focus) for focus in foci)
    return Score(
        {Condition(*c): np.array(values, dtype) for c, dtype, values in probabilities},
        patches,
        kept,
        [focus._replace(kept_by=tuple(focus.kept_by)) for focus in focus_outcomes],
        tuple(notes),
        maps and MapTests(*maps),
        threshold,
    )
