"""Keep what an unfinished evaluation has done, so that the same command can go on from there."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.cohort.evaluation.annotated import FocusOutcome
from napari_ttis.cohort.evaluation.conditions import Condition
from napari_ttis.cohort.evaluation.faithfulness import MapTests
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.journal import Journal
from napari_ttis.core.errors import InputError
from napari_ttis.io.files import check_writable

_NAME = ".napari-ttis-unfinished"


def check_folder(out: Path) -> None:
    """Refuse a folder that holds anything but an unfinished evaluation."""
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / _NAME).exists()):
        raise InputError(f"{out} is not an empty folder. Choose a new --out.")


class SavedScores:
    """Hold each tested slide's scores, in memory and in the journal of the folder `out`.

    `key` identifies the inputs and settings. A folder with the work of another key is refused.
    """

    def __init__(self, out: Path, key: str) -> None:
        self._journal = Journal(check_writable(out) / _NAME, key)
        if not self._journal.exists():
            if any(out.glob("[!.]*")):
                raise InputError(
                    f"{out} holds an unfinished evaluation of other inputs or settings. Give that "
                    "command again to finish it, or choose a new --out."
                )
            # Training writes into the folder before any slide is scored, so claim it now.
            self._journal.rewrite([])
        self.scores: dict[str, list[Score]] = {}
        """Each slide has one score for each model that tested it."""
        self.joined: dict[tuple[str, int], Score] = {}
        """These are by patient and trial, where that trial tested several of their slides."""
        for patient, slides, joined in self._journal.read():
            for slide_id, records in slides.items():
                self.scores[slide_id] = [_score(*record) for record in records]
            self.joined |= {(patient, trial): _score(*record) for trial, record in joined}

    def add(self, patient: str, slides: dict[str, list[Score]], joined: dict[int, Score]) -> None:
        """Keep the scores of a patient's slides, and those from the slides together."""
        self.scores |= slides
        self.joined |= {(patient, trial): score for trial, score in joined.items()}
        records = {slide_id: list(map(_record, scores)) for slide_id, scores in slides.items()}
        self._journal.append([patient, records, [(n, _record(s)) for n, s in joined.items()]])

    def finish(self) -> None:
        """Mark the evaluation as finished, after which its folder cannot be used again."""
        self._journal.delete()


def _record(score: Score) -> list[Any]:
    """Turn a score into plain values, from which `_score` makes it again."""
    # With their dtypes, so that a resumed evaluation writes the same digits.
    outputs = [
        (condition, values.dtype.name, values.tolist())
        for condition, values in score.outputs.items()
    ]
    return [outputs, *score[1:]]


def _score(
    outputs: Any,
    patches: int,
    kept: int,
    foci: Any,
    notes: list[str],
    maps: Any,
    threshold: float | None,
) -> Score:
    focus_outcomes = (FocusOutcome(*focus) for focus in foci)
    return Score(
        {Condition(*c): np.array(values, dtype) for c, dtype, values in outputs},
        patches,
        kept,
        [focus._replace(kept_by=tuple(focus.kept_by)) for focus in focus_outcomes],
        tuple(notes),
        maps and MapTests(*maps),
        threshold,
    )
