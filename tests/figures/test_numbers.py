"""A risk or a value in figures, reports and exports."""

import re
from dataclasses import replace
from html import escape

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import napari_ttis as ttis
from napari_ttis.analysis.comparison import is_matched_by_order, why_no_comparison
from napari_ttis.cli import app
from napari_ttis.core.words import decimal
from napari_ttis.figures.exports import export_result
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import Area, Text
from napari_ttis.figures.report import write_report
from napari_ttis.figures.subjects import Subject
from napari_ttis.figures.ticks import round_ticks
from napari_ttis.models.transmil import TransMIL
from napari_ttis.palettes import PREDICTION_COLOURS, class_colours
from napari_ttis.review.worklist import REVIEWED, open_worklist
from tests.cases import make_bag, make_model, make_quantity_model, seeded
from tests.figures.figure_cases import texts
from tests.review.cases import enter

TARGET = "<b>$x^2$ & Ki-67"
REFERENCE = tuple(np.linspace(-2, 1, 31).tolist())
OF_CLASSES = r"(?i)log-odds|probabilities|likeliest|classes|(that|this|predicted|a) class|, the pre"


def run(head="hazards", reference=(), target=None, seed=0, **options):
    model = make_quantity_model(head, reference, seed=seed)
    model.info = replace(model.info, target=target)
    return ttis.run(make_bag(120), model, **options)


def drawn(*results, **options):
    return lay_out(list(map(Subject, results)), FigureOptions(**options))


def words_of(page):
    return " ".join(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page).split())


@pytest.fixture(scope="module")
def risk():
    return run(reference=REFERENCE, deletion_curve=True)


@pytest.mark.parametrize("width", [85, 180])
def test_a_figure_gives_numbers_and_no_class_or_weight(risk, width):
    figure = drawn(risk, width=width)
    shown = texts(figure.page)
    assert {decimal(each.value) for each in risk.predictions.values()} <= set(shown)
    assert not re.search(OF_CLASSES, " ".join([*shown, figure.caption]))
    assert "Weights" not in shown
    for words in ("A higher risk is worse", "views count equally", "a survival model"):
        assert words in figure.caption


@pytest.mark.parametrize("reference", [REFERENCE, (-9.0, -8.0, -7.0)])
def test_the_dots_lie_at_their_numbers_on_the_axis_even_beyond_the_training_patients(reference):
    result = run(reference=reference)
    page = drawn(result, panels=("predictions",)).page
    ticks = [mark for mark in page.marks if isinstance(mark, Text) and mark.align == "center"]
    axis = np.polyfit([t.x for t in ticks], [float(t.text.replace("−", "-")) for t in ticks], 1)
    histogram, *dots = (mark for mark in page.marks if isinstance(mark, Area))
    ends = np.polyval(axis, histogram.points[[0, -1], 0])
    assert ends == pytest.approx([reference[0], reference[-1]])
    assert {dot.fill: np.polyval(axis, dot.points[:, 0].mean()) for dot in dots} == {
        PREDICTION_COLOURS[whose]: pytest.approx(each.value)
        for whose, each in result.predictions.items()
    }


def test_the_caption_says_what_the_evidence_counts_from(risk):
    model = seeded(lambda: TransMIL(16, 4, hidden_width=16))
    model.info = replace(model.info, options={"head": "hazards"}, reference=REFERENCE)
    for result, origin in [
        (risk, "the training patients' median"),
        (run(), "the slide's own risk from all patches"),
        (ttis.run(make_bag(30), model), "the risk of a bag in which every patch is the mean"),
    ]:
        assert f"counts from {origin}" in drawn(result, panels=("predictions",)).caption


@pytest.mark.parametrize("reference", [(0.5,), (0.5, 0.5)])
def test_a_reference_without_spread_is_only_named(reference):
    page = drawn(run("regression:0", reference, TARGET), panels=("predictions",)).page
    assert {f"Predicted {TARGET}", "training patients' median: 0.5000"} <= set(texts(page))


def test_the_deletion_plot_shows_the_number_itself_and_need_not_reach_zero():
    result = run("regression:0", reference=(10.0,), deletion_curve=True)
    curve = result.deletion
    assert curve.class_names[curve.class_index] == "lower value"
    names = ("probabilities", "attention", "random")
    far = replace(curve, **{name: getattr(curve, name) + 61_000.0 for name in names})
    page = drawn(replace(result, deletion=far), panels=("deletion",)).page
    ticks = [float(m.text) for m in page.marks if isinstance(m, Text) and m.align == "right"]
    assert len(set(ticks)) == len(ticks) > 1
    assert ticks == pytest.approx([61_000] * len(ticks), abs=3)
    colour = class_colours(curve.class_names)[0]
    line = next(m.lines[0] for m in page.marks if getattr(m, "colour", None) == colour)
    assert line[-1, 1] < line[0, 1]  # it rises on the page, as the value does


def test_ticks_have_the_digits_that_tell_them_apart():
    assert list(round_ticks(0.0000299, 0.0000321).values()) == ["0.00003", "0.000031", "0.000032"]
    assert list(round_ticks(-0.11, 0.21).values()) == ["−0.1", "0", "0.1", "0.2"]
    assert list(round_ticks(999_999, 1_000_002).values())[:2] == ["999999", "1000000"]


def test_a_panel_takes_a_side_by_its_first_word(risk):
    assert "Evidence for higher risk" in drawn(risk, panels=("evidence:Higher",)).caption
    with pytest.raises(ttis.InputError, match=r"no evidence for 'up'\. Choose one of lower risk"):
        drawn(risk, panels=("evidence:up",))


def test_two_models_are_compared_only_if_they_give_the_same_kind_of_number(risk):
    unnamed = ttis.run(make_bag(120), make_model(classes=2))
    value = run("regression:0", target="age")
    for first, second, reason in [
        (risk, unnamed, "one model gives a risk, and the other a class"),
        (unnamed.with_class_names(risk.class_names), risk, "gives a class, and the other a risk"),
        (risk, value, "one model gives a risk, and the other a value"),
        (value, run("regression:0", target="Ki-67", seed=1), "predicts age, and the other Ki-67"),
    ]:
        pair = replace(first, other=second)
        assert why_no_comparison(pair).endswith(reason)
        assert not is_matched_by_order(pair)
        caption = drawn(first, second).caption
        assert reason in caption
        assert f"B: Evidence for {second.blend.class_name} " in caption
    assert "Two models' evidence for lower risk" in drawn(risk, run("cox:0", seed=1)).caption


@pytest.mark.usefixtures("small_overviews")
def test_a_report_has_no_bar_and_has_both_sides_hotspots(risk, tmp_path):
    results = [risk, run(seed=1), run("regression:0", target=TARGET)]
    write_report([(result, None) for result in results], tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8")
    words = words_of(page)
    assert 'class="bar"' not in page
    assert not re.search(OF_CLASSES, words)
    assert all(f"Hotspots for {name}" in words for result in results for name in result.class_names)
    assert f"risk {decimal(risk.value)} ({' '.join(risk.blend.standing.split())})" in words
    assert "can be compared only within each" in words
    assert f"Predicted {escape(TARGET)}" in page
    assert TARGET not in page
    # The axis spans the reference, from -2 to 1, and 4 % of that on either side.
    place = float(re.search(r'<circle cx="([\d.]+)%"', page)[1]) / 100
    assert -2.12 + 3.24 * place == pytest.approx(risk.value, abs=1e-5)


@pytest.mark.usefixtures("small_overviews")
def test_a_worklists_report_leads_with_the_highest_place_and_shows_its_review(tmp_path):
    # The second has the higher place, though its model's zero makes its number the lower.
    for name, value, reference in [("Smith", 9.0, (8.0, 10.0)), ("Jones", 1.0, (-1.0, 0.0))]:
        result = run("cox:0", reference)
        blend = replace(result.blend, output=np.array([value]))
        ttis.save_result(replace(result, slide_id=name, blend=blend), tmp_path / f"{name}.ttis")
    (tmp_path / "worklist.csv").write_text("slide_id\nSmith\nJones\n")
    enter(open_worklist(tmp_path), "Dr Brown", "Smith", "diagnosis", value=REVIEWED)
    flags = ["--review", tmp_path, "--overview", "--hide-names", "--out", tmp_path / "a.html"]
    assert CliRunner().invoke(app, ["report", *map(str, flags)]).exit_code == 0
    words = words_of((tmp_path / "a.html").read_text("utf-8"))
    assert "Slide 2 Reviewer 1 Reviewed" in words
    assert "Slide 1 risk 1.000 (higher than all" in words
    assert not re.search("Smith|Jones|Brown|mistakes", words)


def test_exports_hold_the_evidence_for_both_sides(risk, tmp_path):
    export_result(risk, tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    np.testing.assert_allclose(table["evidence(higher risk)"], risk.evidence("higher"), 1e-6)
    np.testing.assert_allclose(table["evidence(lower risk)"], risk.evidence("lower"), 1e-6)
    export_result(risk, tmp_path / "a.geojson")
    assert (tmp_path / "a.geojson").read_text().count('"evidence(higher risk)"') == 120
