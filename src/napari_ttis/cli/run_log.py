"""What `run` prints: a line for each slide, a bar on a terminal, and a summary."""

import sys
from collections import Counter
from pathlib import Path

import typer
from rich import progress
from rich.console import Console

from napari_ttis.cli.options import in_words
from napari_ttis.cohort.batch import Batch, Done
from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.core.records.result import HELD_OUT, TRAINED_ON, UNKNOWN
from napari_ttis.core.words import counted
from napari_ttis.io.shell import quoted

_MOST_NAMED = 10
_PACE_SECONDS = 600


class RunLog:
    def __init__(self, slides: int, batch: Batch) -> None:
        self._slides, self._batch, self._to_do = slides, batch, len(batch.unfinished)
        self._told = self._ran = 0
        self._notes: Counter[str] = Counter()
        self._asked: set[str] = set()
        self.progress = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "slides,",
            progress.TimeRemainingColumn(),
            "left",
            console=Console(stderr=True),
            transient=True,
            speed_estimate_period=_PACE_SECONDS,
            redirect_stdout=sys.stdout.isatty(),
            disable=not sys.stderr.isatty(),
        )
        self._bar = self.progress.add_task("", total=self._to_do)
        if self._to_do:
            current = f", {slides - self._to_do:,} up to date" if self._to_do < slides else ""
            typer.echo(f"{counted(slides, 'slide')}{current}.")

    def tell(self, slide_id: str, outcome: Done | InputError) -> None:
        self._told += 1
        self.progress.advance(self._bar)
        # Through print, whose streams the bar redirects so as to stay below the text.
        if isinstance(outcome, InputError):
            words = in_words(outcome)
            if isinstance(outcome, QuestionError) and words in self._asked:
                words = outcome.question
            self._asked.add(words)
            print(f"Error: {slide_id}: {words}", file=sys.stderr, flush=True)
        elif outcome.was_run:
            self._ran += 1
            new = [note for note in outcome.notes if note not in self._notes]
            self._notes.update(outcome.notes)
            line = f"[{self._told:,}/{self._to_do:,}] {slide_id}: {outcome.headline}"
            print("\n  ".join([line, *new]), flush=True)

    def tell_patient(self, name: str, answer: str | InputError) -> None:
        words = answer if isinstance(answer, str) else f"no prediction. {in_words(answer)}"
        print(f"Patient {name}: {words}", flush=True)

    def stopped(self) -> None:
        left = counted(len(self._batch.unfinished), "slide")
        typer.echo(f"Stopped with {left} to do. The same command resumes.", err=True)

    def finished(self, out: Path) -> None:
        failed, statuses = sorted(self._batch.unfinished), self._batch.statuses
        current = self._slides - self._ran - len(failed)
        lines = [f"On {counted(n, 'slide')}: {note}" for note, n in self._notes.items() if n > 1]
        lines.append(f"{self._ran:,} run, {current:,} up to date, {len(failed):,} failed.")
        if failed:
            more = f" and {len(failed) - _MOST_NAMED:,} more" if len(failed) > _MOST_NAMED else ""
            lines.append(f"Failed: {', '.join(failed[:_MOST_NAMED])}{more}")
        if statuses:
            counts = (f"{statuses[one]:,} {one}" for one in (HELD_OUT, TRAINED_ON, UNKNOWN))
            lines.append(f"By the split files: {', '.join(counts)}.")
        if statuses[UNKNOWN] == self._slides:
            lines.append("The split files list none of these slides, nor their patients.")
        if len(failed) < self._slides:
            lines.append(
                f"To go through the results: {quoted(['napari-ttis', 'review', str(out)])}"
            )
        typer.echo("\n".join(lines))
