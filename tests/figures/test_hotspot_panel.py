"""The hotspots' panel and the numbers on evidence, on a slide whose hotspots are planted."""

from itertools import combinations

import numpy as np
import pytest
import shapely
from scipy import ndimage

import napari_ttis as ttis
from napari_ttis.figures import callouts
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.framing import Box
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import BLACK, Area, Block, Outline, Picture, Text
from napari_ttis.figures.subjects import Subject
from napari_ttis.palettes import WHITE, class_colours
from tests.cases import make_bag, make_model
from tests.figures.figure_cases import OLDER_RESULT, SIDE, pictures, texts, with_evidence
from tests.files import MARK, write_marked_slide

CELLS = {1: (27, 6), 2: (4, 22), 3: (25, 21), 4: (6, 5)}
"""Where each hotspot starts. Number n is a row of 5 − n patches."""


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The slide is marked at the hotspots' patches alone."""
    grid = np.indices((34, 28)).reshape(2, -1).T
    values = np.zeros(len(grid))
    for number, (x, y) in CELLS.items():
        values[(grid[:, 1] == y) & (grid[:, 0] >= x) & (grid[:, 0] < x + 5 - number)] = 1
    coords, file = grid * SIDE + (333, 205), tmp_path_factory.mktemp("planted") / "a.tiff"
    slide = ttis.open_slide(write_marked_slide(file, (2900, 2300), coords[values > 0], SIDE))
    features = np.random.default_rng(0).normal(size=(len(grid), 16)).astype(np.float32)
    bag = ttis.Bag(features, coords, SIDE, slide=slide.info)
    result = ttis.run(bag, make_model(classes=2), device="cpu").with_class_names(("A", "B"))
    return with_evidence(Subject(result, slide=slide), values)


def page_of(subject, *panels, **options):
    return lay_out([subject], FigureOptions(panels=panels or ("hotspots:B",), **options)).page


def marks(page, kind):
    return [mark for mark in page.marks if isinstance(mark, kind)]


def numbered(page):
    """Give each number's ring's middle and its disc's, by following the leader that ends there."""
    rings, leaders = (mark.lines for mark in marks(page, Outline) if mark.colour == BLACK)
    middles, found = np.array([ring[:-1].mean(axis=0) for ring in rings]), {}
    for text in (mark for mark in marks(page, Text) if mark.text.isdigit()):
        start, end = min(leaders, key=lambda line: np.hypot(*(line[1] - text[:2])))
        assert np.hypot(*(end - text[:2])) < 1.5
        found[int(text.text)] = middles[np.hypot(*(middles - start).T).argmin()], end
    return found


@pytest.mark.parametrize(("width", "cards"), [(180, 4), (85, 3)])
def test_each_number_joins_its_own_spot_to_its_own_untinted_crop(planted, width, cards):
    page = page_of(planted, width=width)
    panel, *crops = [mark for mark in marks(page, Picture) if mark.scale]
    pixels = dict(zip(marks(page, Picture), pictures(page), strict=True))
    bare = panel.pixels(*(round(10 * side) for side in panel.box[2:]), 254).astype(int)
    blobs, _ = ndimage.label(np.ptp(bare, axis=2) > 60)
    assert len(crops) == cards
    for number, (ring, disc) in numbered(page).items():
        x, y = np.round(10 * (ring - panel.box[:2])).astype(int)
        patches = (blobs == blobs[y, x]).sum() / (10 * SIDE / panel.scale) ** 2
        assert patches == pytest.approx(5 - number, abs=0.3)
        if number > cards:
            continue
        (crop,) = (each for each in crops if each.box.grown(2).holds(disc))
        squares = [
            mark.box
            for mark in marks(page, Block)
            if mark.edge == class_colours("AB")[1] and crop.box.overlaps(mark.box)
        ]
        assert len(squares) == 5 - number
        for square in squares:
            within = square.moved(-crop.box.left, -crop.box.top)
            left, top, side, _ = (round(10 * mm) for mm in within)
            inside = pixels[crop][top + 6 : top + side - 6, left + 6 : left + side - 6]
            assert (inside == MARK).all()
            assert (pixels[crop][top - 6, left + side // 2] == WHITE).all()
        heading = next(t for t in marks(page, Text) if t.text.startswith(f"Hotspot {number}:"))
        assert heading.text.startswith(f"Hotspot {number}: {10 * (5 - number)}\xa0%")
        assert crop.box.grown(3).holds(np.array([heading.x + 12, heading.baseline]))


def test_a_crops_scale_bar_is_true(planted):
    page = page_of(planted)
    bars = [mark.box for mark in marks(page, Block) if (mark.name or "").startswith("scale-bar")]
    labels = [mark.text for mark in marks(page, Text) if mark.text.endswith(" µm")]
    squares = [mark.box for mark in marks(page, Block) if mark.edge == class_colours("AB")[1]]
    crops = [mark.box for mark in marks(page, Picture) if mark.scale][1:]
    for crop, bar, label in zip(crops, bars[1:], labels[1:], strict=True):
        patch = next(filter(crop.overlaps, squares))
        assert bar.width / patch.width == pytest.approx(float(label.split()[0]) / (SIDE * 0.5))


def test_numbers_are_white_and_hide_no_evidence(planted):
    page = page_of(planted, "evidence:B", width=85)
    panel = marks(page, Picture)[0]
    bare = panel.pixels(*(round(10 * side) for side in panel.box[2:]), 254)
    assert sorted(numbered(page)) == [1, 2, 3, 4]
    for disc in marks(page, Area):
        assert disc.fill == WHITE
        x, y = (10 * (disc.points - panel.box[:2])).astype(int).T
        assert (bare[y, x] == WHITE).all()


def test_the_effects_are_those_of_the_result_after_a_what_if():
    bag, model = make_bag(), make_model(classes=2)
    result = ttis.run(bag, model)
    result = ttis.what_if(bag, model, result, exclude=result.hotspot_rows()[0])
    name, words = result.blend.class_name, " ".join(texts(page_of(Subject(result), "hotspots")))
    spots = result.hotspots()[:4]
    assert len(spots) > 1
    for number, spot in enumerate(spots.itertuples(), 1):
        card = words.partition(f"Hotspot {number}: ")[2].partition("Hotspot")[0]
        assert card.startswith(f"{100 * spot.share:.0f}\xa0% of the evidence")
        assert f"Without it, {name} at {100 * spot.without:.0f}\xa0%" in card
        assert f"From it alone, {name} at {100 * spot.alone:.0f}\xa0%" in card


def test_an_older_result_has_the_number_of_all_patches_and_no_tests():
    figure = lay_out([Subject(ttis.load_result(OLDER_RESULT))], FigureOptions())
    cards = [text for text in texts(figure.page) if text.startswith("Hotspot ")]
    assert "Evidence for Class 2 in all patches (Class 2 at 41\xa0%)" in texts(figure.page)
    assert texts(figure.page).count("Not tested.") == len(cards) > 0
    assert "was not tested" in figure.caption


def test_no_hotspot_one_and_those_in_a_region(planted):
    assert "No hotspot lies here." in texts(page_of(planted, "hotspots:A"))
    lone = with_evidence(planted, 1.0 * (np.arange(planted.result.patches) == 500))
    assert list(numbered(page_of(lone))) == [1]
    assert sorted(numbered(page_of(planted, region=(300, 1200, 2300, 800)))) == [2, 3]


@pytest.mark.parametrize("seed", range(20))
def test_leaders_never_cross(seed):
    random = np.random.default_rng(seed)
    middles = 50 + random.uniform(-1, 1, (10, 2)) * random.uniform(8, 45)
    spots = [(str(number), middle) for number, middle in enumerate(middles)]
    places = np.array([(-3, 20), (-3, 70), (103, 20), (103, 70)])
    joined = list(callouts.joined(dict(spots[:4]), places, 1.1, middles).values())
    frame = Box(0, 0, 100, 100)
    near = callouts.beside(dict(spots[4:]), frame, middles, patch=1, radius=1.5, taken=joined)
    assert len(joined) == 4
    assert near
    for one, other in combinations([*joined, *near], 2):
        assert not shapely.LineString(one.leader).crosses(shapely.LineString(other.leader))
        assert np.hypot(*(one.place - other.place)) > 3
