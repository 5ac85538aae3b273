"""Layouts, judged by where matplotlib really puts the ink."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import napari_ttis as ttis
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.figures import bars, lettering
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.framing import Box
from napari_ttis.figures.options import FigureOptions, panel_help
from napari_ttis.figures.page import Page, Picture, Text
from napari_ttis.figures.panels import Layers, layers_of, panel_for, panel_titles, why_not
from napari_ttis.figures.rendering import as_matplotlib, matplotlib_context
from napari_ttis.figures.report import write_report
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay import colourings
from napari_ttis.overlay.maps import MAP_KINDS, MapKind, maps_of
from tests.cases import make_bag, make_model
from tests.figures.figure_cases import FIVE_CLASSES, LONG_NAME, make_subject, texts

SHAPES = {"square": (24, 20), "tall": (3, 70), "wide": (90, 4), "tiny": (2, 1)}
LAYOUTS = {
    "overview": {},
    "maps": {"panels": ("attention", "evidence:her2+", "agreement", "subclusters+views")},
    "region": {"region": (300, 200, 400, 90), "panels": ("clusters", "views")},
    "by cluster": {"sheet": "cluster"},
    "by view": {"sheet": "view"},
}


@pytest.fixture(scope="module")
def shaped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    return cache(lambda s: make_subject(folder, SHAPES[s], name=LONG_NAME, classes=FIVE_CLASSES))


@pytest.fixture(params=["the machine's fonts", "matplotlib's own font"])
def any_font(request, monkeypatch):
    """DejaVu Sans is all that a bare machine has, and is an eighth wider than Arial."""
    if request.param == "matplotlib's own font":
        monkeypatch.setattr(lettering, "_installed", lambda: ("DejaVu Sans",))
    forget_measures()
    yield
    forget_measures()


def forget_measures():
    lettering.width_of.cache_clear()
    lettering.wrapped.cache_clear()


def inked_boxes(page):
    words = replace(page, marks=[mark for mark in page.marks if isinstance(mark, Text)])
    figure = as_matplotlib(words, 254, (page.width / 25.4, page.height / 25.4))
    with matplotlib_context():
        renderer = FigureCanvasAgg(figure).get_renderer()
        extents = [text.get_window_extent(renderer) for text in figure.artists]
    assert min(text.get_fontsize() for text in figure.artists) >= 6
    return [
        (mark.text, Box(e.x0 / 10, page.height - e.y1 / 10, e.width / 10, e.height / 10))
        for mark, e in zip(words.marks, extents, strict=True)
    ]


def assert_tidy(page, options):
    assert page.width == options.width
    assert page.height <= options.max_height
    words = [(text, box.grown(-0.05)) for text, box in inked_boxes(page)]
    pictures = [mark for mark in page.marks if isinstance(mark, Picture)]
    for what, box in words + [("picture", picture.box) for picture in pictures]:
        assert min(box.left, box.top, page.width - box.right, page.height - box.bottom) >= 0, what
    for (one, box), (other, other_box) in combinations(words, 2):
        assert not box.overlaps(other_box), (one, other)
    for picture in pictures:
        for text, box in words:
            is_label = picture.scale and (text.isdigit() or text.endswith(("µm", "mm")))
            assert is_label or not box.overlaps(picture.box), text
    for one, other in combinations(pictures, 2):
        is_locator = options.region and one.scale and not other.scale
        assert is_locator or not one.box.overlaps(other.box)


@pytest.mark.parametrize("width", [85, 180])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_nothing_overlaps_or_leaves_the_page(shaped, shape, layout, width):
    options = FigureOptions(width=width, **LAYOUTS[layout])
    page = lay_out([shaped(shape)], options).page
    assert_tidy(page, options)
    assert LONG_NAME.replace(" ", "") in "".join(texts(page)).replace(" ", "")


@pytest.mark.parametrize("width", [85, 180])
def test_rows_of_unlike_results(shaped, tmp_path, width):
    plain = make_subject(tmp_path, classes=(), mpp=None)
    options = FigureOptions(width=width, max_height=400)
    figure = lay_out([*map(shaped, SHAPES), plain], options)
    assert_tidy(figure.page, options)
    assert list(figure.page.descriptions) == list("abcde")
    assert " ".join(texts(figure.page)).count("Not shown: it was run without a model.") == 3
    assert "(e) case. One view of 30\xa0% of the patches; no model" in figure.caption


@pytest.mark.usefixtures("any_font")
@pytest.mark.parametrize("width", [85, 180])
def test_rows_of_hotspots_shrink_to_fit(shaped, width):
    tallest = {85: 260, 180: 170}[width]
    options = FigureOptions(width=width, panels=("hotspots",), max_height=tallest)
    page = lay_out([shaped("square"), shaped("wide")], options).page
    assert_tidy(page, options)
    assert sum(text.startswith("Hotspot 1:") for text in texts(page)) == 2


@pytest.mark.usefixtures("any_font")
def test_rows_fit_one_column_in_any_font(shaped, tmp_path):
    test_rows_of_unlike_results(shaped, tmp_path, 85)


@pytest.mark.usefixtures("any_font")
@pytest.mark.parametrize(("width", "is_beside"), [(26, True), (20, False)])
def test_a_label_goes_above_its_bar_only_for_lack_of_room(shaped, width, is_beside):
    bars.predictions(shaped("square").result, width, is_brief=True).draw(page := Page(width), 0, 0)
    label, share = [mark for mark in page.marks if isinstance(mark, Text)][-2:]
    assert label.text == "All patches"
    assert (label.baseline == share.baseline) == is_beside


def test_a_tall_region_has_its_locator_beside_it(shaped):
    options = FigureOptions(region=(600, 200, 300, 1200))
    page = lay_out([shaped("square")], options).page
    assert_tidy(page, options)
    panel, locator = (mark.box for mark in page.marks if isinstance(mark, Picture))
    assert locator.left > panel.right


def test_rows_state_shared_titles_and_settings_once(shaped):
    figure = lay_out([shaped("tall"), shaped("wide")], FigureOptions(hide_names=True))
    assert texts(figure.page).count("Sub-clusters") == 1
    assert texts(figure.page).count("Slide 1") == 2  # both have one name
    assert figure.caption.count("The class view starts from") == 1


def test_the_overview_and_its_caption(tmp_path):
    subject = make_subject(tmp_path, settings=ttis.Settings(clusters=3, ratio=0.25, seed=7))
    figure, result = lay_out([subject], FigureOptions()), subject.result
    words = texts(figure.page)
    assert [words[words.index(letter) + 1] for letter in figure.page.descriptions] == [
        f"Evidence for B in the blend (B {100 * result.probabilities[1]:.0f}\xa0%)",
        *("Spatial clusters", "Sub-clusters", "Views that agree", "Attention, percentile"),
        *("Weights", "Predictions"),
    ]
    for label, shares in {
        "Blend": result.probabilities,
        "All patches": result.baseline.probabilities,
    }.items():
        assert words[words.index(label) + 1 :][:2] == [f"{100 * p:.0f}\xa0%" for p in shares]
    assert words[words.index("Share of the blend") + 1 :][:6] == [
        word
        for name, view in result.views.items()
        for word in (name.capitalize(), f"{100 * view.weight:.0f}\xa0%")
    ]
    for fact in (
        "K = 3, ratio 0.25, temperature 1, seed 7",
        "Model: ABMIL",
        "0 = A, 1 = B",
        "The class view starts from the patches' own logits.",
        "patches of 64 px (32 µm)",
        "(a) Evidence for B in the blend",
        "(d) The number of views that kept each patch.",
    ):
        assert fact in figure.caption


def test_exclusions_are_marked(tmp_path):
    subject = make_subject(tmp_path, keep=np.arange(100, 300))
    original = Prediction(subject.result.task, np.array([0.123, 0.877]))
    result = replace(subject.result, original=original)
    figure = lay_out([replace(subject, result=result)], FigureOptions())
    words = texts(figure.page)
    assert words.count("excluded") == 5
    assert words[words.index("Before excluding") + 1 :][:2] == ["12\xa0%", "88\xa0%"]
    assert "All patches" not in words
    assert f"after excluding {len(result.excluded)}" in figure.caption


def test_many_classes_and_clusters(tmp_path):
    names = tuple(f"Type {index}" for index in range(30))
    subject = make_subject(tmp_path, classes=names, settings=ttis.Settings(clusters=70))
    for options in (FigureOptions(), FigureOptions(sheet="cluster", max_height=300)):
        assert_tidy(lay_out([subject], options).page, options)
    words = texts(lay_out([subject], FigureOptions(panels=("predictions",))).page)
    assert "the 12 likeliest of 30 classes" in words
    assert names[subject.result.probabilities.argmax()] in words


def test_a_budget_below_the_number_of_subclusters(tmp_path):
    subject = make_subject(tmp_path, settings=ttis.Settings(ratio=0.01))
    figure = lay_out([subject], FigureOptions(panels=("patches",)))
    assert sum(isinstance(mark, Picture) for mark in figure.page.marks) == 3 * subject.result.budget
    assert f"starting patch in {subject.result.budget} sub-clusters" in figure.caption


def test_hiding_a_short_name_spares_the_numbers_in_notes(shaped):
    note = NoteKind.SIZE_INFERRED(size=64, unit="px")
    result = replace(shaped("tiny").result, slide_id="64", notes=(note,))
    figure = lay_out([Subject(result)], FigureOptions(hide_names=True))
    assert figure.caption.startswith("Test-Time Instance Selection (TTIS) on one slide.")
    assert figure.caption.endswith(note)


def test_a_hidden_name_is_not_in_the_class_views_source(shaped):
    result = replace(shaped("tiny").result, slide_id="B7", class_source="examples in B7")
    figure = lay_out([Subject(result)], FigureOptions(hide_names=True))
    assert "The class view starts from class vectors." in figure.caption
    assert "B7" not in figure.caption


def test_results_that_lack_something_show_the_rest(tmp_path):
    def titles(subject):
        page = lay_out([subject], FigureOptions()).page
        return [texts(page)[texts(page).index(letter) + 1] for letter in page.descriptions]

    maps = ["Spatial clusters", "Sub-clusters", "Centroid view"]
    assert titles(make_subject(tmp_path, classes=())) == ["Slide", *maps, "Patches of each view"]
    unplaced = ttis.Bag(make_bag().features)
    assert titles(Subject(ttis.run(unplaced, make_model()))) == ["Weights", "Predictions"]
    one_view = Subject(ttis.run(make_bag(), make_model(), ttis.Settings(views=("centroid",))))
    share = 100 * one_view.result.probabilities[0]
    assert titles(one_view) == [
        f"Evidence for Class 0 in the blend (Class 0 at {share:.0f}\xa0%)",
        *maps[:2],
        "Views that agree",
        "Attention, percentile",
        "Weights",
        "Predictions",
    ]
    assert "The slide is not known" in lay_out([one_view], FigureOptions()).notes[-1]
    with pytest.raises(ttis.InputError, match=r"nothing to draw.*no positions"):
        lay_out([Subject(ttis.run(unplaced))], FigureOptions())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"panels": ("heatmap",)}, "no panel called 'heatmap'. Choose hotspots, patches"),
        ({"panels": ("evidence:C",)}, "no class 'C'. Choose one of Invasive"),
        ({"panels": ("clusters+attention",)}, "two maps"),
        ({"panels": ("annotations",)}, "--annotations FILE"),
        ({"panels": ("hotspots:C",)}, "no 'hotspots:C' panel .* no class 'C'"),
        ({"panels": ("deletion",)}, "Trust page or 'run --deletion-curve'.*deletion_curve=True"),
        ({"panels": ("views",), "smoothing": 1}, "maps of values, and this figure has none"),
        ({"value_range": (1, 2)}, "for evidence must include 0"),
        ({"region": (9000, 0, 10, 10)}, "lies outside"),
        ({"max_height": 60}, r"needs a height of \d+ mm"),
        ({"dpi": 2400}, "limit is 100 million pixels. Lower the dpi"),
    ],
)
def test_refusals_say_why(shaped, options, message):
    with pytest.raises(ttis.InputError, match=message):
        lay_out([shaped("square")], FigureOptions(**options))


def test_panel_names_round_trip(shaped):
    subject = shaped("square")
    for name in FIVE_CLASSES:
        layers = Layers(f"evidence:{name}", ("centroid", "class"))
        assert layers_of(panel_for(subject.result, layers), subject) == layers
    refused = [name for name in panel_titles(subject.result) if why_not(name, subject)]
    assert refused == ["annotations", "deletion"]


def test_one_entry_in_the_registry_is_a_map_everywhere(shaped, monkeypatch, tmp_path):
    subject = shaped("tiny")
    values = np.arange(len(subject.result.clusters)) + 0.5
    kind = MapKind(
        name="order",
        title="Row order",
        colouring=lambda shown: colourings.linear(shown.result, values, [values]),
    )
    monkeypatch.setitem(MAP_KINDS, kind.name, kind)
    assert maps_of(subject.result)["order"].title == panel_titles(subject.result)["order"]
    assert "order" in panel_help()
    figure = lay_out([subject], FigureOptions(panels=("views+order",)))
    assert "(a) Row order, with patches kept by" in figure.caption
    write_report([(subject.result, None)], tmp_path / "a.html")
    assert "<b>Row order</b>" in (tmp_path / "a.html").read_text(encoding="utf-8")
