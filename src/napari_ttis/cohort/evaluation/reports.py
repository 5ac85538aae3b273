"""The parts of an evaluation's output that depend on the kind of label."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.classes import plots as class_plots
from napari_ttis.cohort.evaluation.classes import summary as class_summary
from napari_ttis.cohort.evaluation.classes import tables as class_tables
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.outcomes import Outcome
from napari_ttis.cohort.evaluation.quantities import plots, summary, tables
from napari_ttis.cohort.evaluation.quantities.outcome import RiskOutcome, ValueOutcome
from napari_ttis.cohort.evaluation.summary import Words
from napari_ttis.cohort.targets import Classes, Target, Times, Values


class Report(NamedTuple):
    outcome: type[Outcome]
    words: Words
    write_tables: Callable[[Path, StudyResults[Any]], None]
    figures: Callable[[Sequence[Any]], dict[str, Figure]]
    """This draws the plots that only this kind has, by their files' names."""


REPORTS: dict[type[Target], Report] = {
    Classes: Report(
        ClassOutcome, class_summary.WORDS, class_tables.write_tables, class_plots.figures
    ),
    Times: Report(RiskOutcome, summary.OF_RISKS, tables.write_tables, plots.survival_curves),
    Values: Report(ValueOutcome, summary.OF_VALUES, tables.write_tables, plots.against_labels),
}
