"""The letters in an evaluation's plots."""

import numpy as np

from napari_ttis.cohort.evaluation import outcomes
from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.classes.plots import figures
from napari_ttis.cohort.evaluation.conditions import Design
from napari_ttis.cohort.evaluation.plots import write_plots
from napari_ttis.cohort.evaluation.scoring import Score
from napari_ttis.cohort.targets import Classes, LabelledSlide
from napari_ttis.core.records.settings import Settings
from napari_ttis.figures import lettering


def plotted(folder, class_name):
    design, tested = Design(Settings(), draws=1), []
    for label in (0, 1):
        case = LabelledSlide(str(label), f"P{label}", label, None)
        score = Score(dict.fromkeys(design.conditions, np.eye(2)[[label]]), 1, 1, [], ())
        tested.append(outcomes.Tested(case, 0, score))
    outcome = ClassOutcome("M", Classes(("Normal", class_name)), tested, design)
    warnings = write_plots(folder, [outcome], figures)
    return warnings, (folder / "mistakes.png").read_bytes()


def test_letters_that_no_font_has_are_named_once(tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(lettering, "_installed", lambda: ("DejaVu Sans",))
    [warning], _ = plotted(tmp_path, "肿瘤")
    assert "no installed font has the letters 肿瘤," in warning
    assert not [each for each in recwarn if "Glyph" in str(each.message)]


def test_a_later_font_draws_the_letters_that_the_first_lacks(tmp_path, monkeypatch):
    # STIX comes with matplotlib and has these letters, so it stands in for a Chinese font.
    monkeypatch.setattr(lettering, "_installed", lambda: ("DejaVu Sans", "STIXGeneral"))
    warnings, one = plotted(tmp_path, "\N{CIRCLED LATIN CAPITAL LETTER A}")
    _, other = plotted(tmp_path, "\N{CIRCLED LATIN CAPITAL LETTER B}")
    assert warnings == []
    assert one != other  # as two boxes would not
