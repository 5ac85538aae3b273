"""Write what an evaluation found, with the words, tables and plots for its kind of label."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from napari_ttis import __version__
from napari_ttis.cohort.evaluation import summary
from napari_ttis.cohort.evaluation.assembling import StudyResults
from napari_ttis.cohort.evaluation.classes import plots as class_plots
from napari_ttis.cohort.evaluation.classes import summary as class_summary
from napari_ttis.cohort.evaluation.classes import tables as class_tables
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.outcomes import Outcome
from napari_ttis.cohort.evaluation.plots import write_plots
from napari_ttis.cohort.evaluation.quantities import plots, tables
from napari_ttis.cohort.evaluation.quantities import summary as quantity_summary
from napari_ttis.cohort.evaluation.quantities.outcome import RiskOutcome, ValueOutcome
from napari_ttis.cohort.evaluation.scoring import Scorer
from napari_ttis.cohort.evaluation.summary import Words
from napari_ttis.cohort.targets import Classes, Target, Times, Values
from napari_ttis.core.patients import MOST_SLIDES
from napari_ttis.core.words import count_and_first
from napari_ttis.io.files import written_atomically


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
    Times: Report(
        RiskOutcome, quantity_summary.OF_RISKS, tables.write_tables, plots.survival_curves
    ),
    Values: Report(
        ValueOutcome, quantity_summary.OF_VALUES, tables.write_tables, plots.against_labels
    ),
}


def write_findings(
    findings: StudyResults[Any],
    scorer: Scorer,
    facts: Sequence[str],
    out: Path,
    *,
    trained: bool,
    shortcuts: Sequence[str],
) -> list[str]:
    """Write the tables, the plots and the summary, and return the summary's leading lines."""
    outcomes, failed = findings.scored, list(findings.failed)
    report = REPORTS[type(outcomes[0].target)]
    alerts = [
        *(summary.not_learnt_warning(outcome) for outcome in outcomes if outcome.not_learnt),
        *shortcuts,
        *(line for outcome in outcomes for line in report.words.warnings(outcome, not trained)),
    ]
    if failed:
        alerts.append(
            f"Warning: slides that failed, and are in no figure {count_and_first(failed)}."
        )
    facts = [*facts, _settings_of(scorer), *summary.slide_notes(findings.outcomes)]
    if unscored := list(findings.unscored_patients):
        facts.append(
            f"Patients whose slides differ in their labels, failed or number over {MOST_SLIDES}, "
            f"left out of the scores by patient {count_and_first(unscored)}."
        )
    report.write_tables(out, findings)
    of_plots = write_plots(out, outcomes, report.figures)
    with written_atomically(out / "summary.md") as scratch:
        text = summary.markdown(findings, report.words, alerts, [*facts, *of_plots])
        scratch.write_text(text, encoding="utf-8", errors="replace")
    return alerts + summary.headlines(findings, report.words) + of_plots


def _settings_of(scorer: Scorer) -> str:
    settings = scorer.design.settings
    clusters = "by the bag's size" if settings.clusters is None else f"= {settings.clusters}"
    source = scorer.guidance.source if scorer.guidance else "the patches' own logits"
    if scorer.finder.has_aligned:
        source += ", matched with aligned embeddings"
    return (
        f"napari-ttis {__version__}: ratio {settings.ratio:g}, K {clusters}, seed {settings.seed}, "
        f"{scorer.design.draws} random draws. The class view starts from {source}."
    )
