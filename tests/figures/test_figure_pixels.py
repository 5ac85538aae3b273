"""What lands where, measured in the saved picture."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage

import napari_ttis as ttis
from napari_ttis.analysis import galleries
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import Picture
from napari_ttis.figures.subjects import Subject
from napari_ttis.io.annotations import Annotations, Region
from napari_ttis.palettes import ANNOTATION, EXCLUDED, VIEW_COLOURS
from tests.cases import make_bag
from tests.figures.figure_cases import SIDE, make_subject, texts
from tests.files import MARK, write_marked_slide


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    return make_subject(tmp_path_factory.mktemp("pixels"), (60, 44))


@pytest.fixture
def drawn(tmp_path):
    def draw(subject, **options):
        """The figure, and the pixels of each of its pictures, cut from the file."""
        figure = lay_out([subject], FigureOptions(**options))
        figure.save(tmp_path / "figure.png")
        pixels = np.asarray(Image.open(tmp_path / "figure.png")).astype(int)
        boxes = [mark.box for mark in figure.page.marks if isinstance(mark, Picture)]
        corners = np.round(np.array(boxes) * figure.dpi / 25.4).astype(int)
        return figure, [pixels[y : y + h, x : x + w] for x, y, w, h in corners]

    return draw


def near(pixels, colour, within=60):
    return np.abs(pixels - colour).max(axis=2) < within


def bounds(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.fixture(scope="module")
def marked_where_kept(subject, tmp_path_factory):
    result, file = subject.result, tmp_path_factory.mktemp("kept") / "kept.tiff"
    coords = result.coords[result.views["class"].indices]
    write_marked_slide(file, result.slide.size, coords, SIDE, 0.5, (1, 4))
    return replace(subject, slide=ttis.open_slide(file))


@pytest.mark.parametrize("dpi", [150, 300, 437])
def test_kept_patches_lie_on_their_own_tissue(marked_where_kept, drawn, dpi):
    """The slide is marked at the kept patches alone, so no mark may be dimmed, and all else is."""
    subject, square = marked_where_kept, np.ones((3, 3))
    _, (slide, view) = drawn(subject, panels=("slide", "class-view"), dpi=dpi)
    tissue, dimmed = near(slide, MARK, 127), (slide - view).max(axis=2) > 55
    dimmed &= (view - slide)[..., 1] < 50  # unlike the veil, a starting patch's dot adds green
    assert not (dimmed & ndimage.binary_erosion(tissue, square)).any()
    assert (tissue & ~dimmed).sum() > 0.88 * tissue.sum()
    assert dimmed.sum() / tissue.sum() == pytest.approx(7 / 3, rel=0.05)
    assert np.ptp(bounds(tissue)[::2]) > 0.85 * slide.shape[1]  # the slide itself has 19 % glass


@pytest.mark.parametrize("region", [None, (900, 700, 1000, 600)])
def test_the_scale_bar_is_true(subject, drawn, region):
    figure, (panel, *_) = drawn(subject, panels=("slide",), region=region)
    number, unit = next(t for t in texts(figure.page) if t.endswith((" µm", " mm"))).split()
    tissue = np.ptp(subject.result.coords[:, 0]) + SIDE
    pixels_per_micron = 2 * (
        panel.shape[1] / region[2] if region else np.ptp(bounds(near(panel, MARK))[::2]) / tissue
    )
    bar = ndimage.binary_opening(near(panel, 0), np.ones((4, 60)))
    expected = float(number) * (1000 if unit == "mm" else 1) * pixels_per_micron
    assert np.ptp(bounds(bar)[::2]) == pytest.approx(expected, abs=1.5)


def test_without_a_scale_there_is_no_bar(tmp_path):
    figure = lay_out([make_subject(tmp_path, mpp=None)], FigureOptions())
    assert not [text for text in texts(figure.page) if "µm" in text or " mm" in text]
    assert "no scale bar" in figure.caption


def test_a_region_at_full_resolution_and_its_locator(subject, drawn):
    x, y, width, height = region = (700, 500, 2900, 1500)
    figure, (panel, inset) = drawn(subject, panels=("slide",), region=region, full_resolution=True)
    assert figure.dpi > 300
    assert width <= panel.shape[1] <= width * 1.005
    shown = np.asarray(Image.fromarray(panel.astype(np.uint8)).resize((width, height)))
    clear = np.s_[5:-5, 5 : width // 2]
    same = near(shown, MARK, 127) == near(subject.slide.read(*region).astype(int), MARK, 127)
    assert same[clear].mean() > 0.99

    coords = subject.result.coords
    low, high = coords.min(axis=0), coords.max(axis=0) + SIDE
    left, top, right, _ = bounds(near(inset, MARK))
    corners = (np.array([x, y, x + width, y + height]) - np.tile(low, 2)) / (high - low)[0]
    expected = corners * (right - left) + [left, top, left, top]
    assert bounds(near(inset, 0, 40)) == pytest.approx(expected, abs=4)


def test_panels_read_only_the_level_that_the_dpi_needs(subject, drawn, monkeypatch):
    levels, read = [], subject.slide._read_level
    monkeypatch.setattr(subject.slide, "_read_level", lambda i, *a: levels.append(i) or read(i, *a))
    for dpi, level in ((100, 1), (600, 0)):
        levels.clear()
        drawn(subject, panels=("slide", "views"), dpi=dpi)
        assert set(levels) == {level}


def test_annotations_lie_on_what_they_outline(subject, drawn):
    coords = subject.result.coords
    around = shapely.box(*coords.min(axis=0), *(coords.max(axis=0) + SIDE))
    regions = (Region("Tumour <1 $", around), Region("Far", shapely.box(9e4, 0, 1e5, 10)))
    annotated = replace(subject, annotations=Annotations(subject.slide.path, regions))
    figure, (slide, outlined) = drawn(annotated, panels=("slide", "annotations"))
    assert bounds(near(outlined, ANNOTATION)) == pytest.approx(bounds(near(slide, MARK)), abs=3)
    assert "Tumour <1 $" in texts(figure.page)
    assert "Far" not in texts(figure.page)


def test_many_annotations_are_all_drawn_and_not_joined(subject, drawn):
    corners = np.indices((30, 20)).reshape(2, -1).T * 100 + (700, 500)
    regions = tuple(Region("Gland", shapely.box(x, y, x + 50, y + 50)) for x, y in corners)
    annotated = replace(subject, annotations=Annotations(subject.slide.path, regions))
    _, (panel,) = drawn(annotated, panels=("annotations",))
    assert ndimage.label(near(panel, ANNOTATION), np.ones((3, 3)))[1] == 600


def test_excluded_patches_are_hatched(tmp_path, drawn):
    whole = make_subject(tmp_path, (40, 30)).result
    keep = np.flatnonzero(whole.coords[:, 0] >= 333 + 10 * SIDE)
    _, (panel,) = drawn(
        make_subject(tmp_path, (40, 30), keep=keep), panels=("centroid-view",), width=85
    )
    stripes = near(panel, EXCLUDED, 8)[: -panel.shape[0] // 6]
    assert stripes[:, : panel.shape[1] // 4].mean() > 0.1
    assert not stripes[:, panel.shape[1] // 3 :].any()


@pytest.mark.parametrize("options", [{}, {"sheet": "view"}, {"sheet": "cluster"}])
def test_sheets_show_the_right_patches(tmp_path, drawn, options):
    """Each patch is painted with its own row number."""
    bag = make_bag(200)
    picture = np.full((*(bag.coords.max(axis=0)[::-1] + SIDE), 3), 255, np.uint8)
    for row, (x, y) in enumerate(bag.coords):
        picture[y : y + SIDE, x : x + SIDE] = row, 0, 100
    Image.fromarray(picture).save(tmp_path / "numbered.png")
    result = ttis.run(bag, keep=np.arange(20, 200))
    subject = Subject(result, slide=ttis.open_slide(tmp_path / "numbered.png"))
    _, tiles = drawn(subject, panels=("patches",), dpi=100, **options)
    rows = [tile[len(tile) // 2, len(tile) // 2, 0] for tile in tiles]
    assert len(set(rows)) == len(rows) > 10
    if options.get("sheet") == "cluster":
        assert (np.diff(result.clusters[rows]) >= 0).all()
        assert set(result.clusters[rows]) == set(range(result.k))
    elif options:
        assert rows == galleries.kept(result, "centroid")[: len(rows)].tolist()
    else:
        assert set(rows) <= set(result.views["centroid"].starts)


def test_a_strip_has_one_subcluster_a_column_and_starts_with_the_most_attended(
    subject, monkeypatch
):
    asked = []
    monkeypatch.setattr(galleries, "patch_image", lambda _, __, row, side: asked.append(row))
    for mark in lay_out([subject], FigureOptions(panels=("patches",))).page.marks:
        if isinstance(mark, Picture):
            mark.pixels(8, 8, 50)
    result, rows = subject.result, np.reshape(asked, (3, -1))
    assert (result.subclusters[rows] == result.subclusters[rows[0]]).all()
    assert len(set(result.subclusters[rows[0]])) == rows.shape[1] > 10
    assert rows[1, 0] == result.attention.argmax()
    assert all(
        set(own) <= set(v.indices) for own, v in zip(rows, result.views.values(), strict=True)
    )


def test_clusters_are_numbered_on_themselves(subject):
    page = lay_out([subject], FigureOptions(panels=("clusters",))).page
    result, panel = subject.result, next(m for m in page.marks if isinstance(m, Picture))
    numbers = [mark for mark in page.marks if getattr(mark, "text", "").isdigit()]
    assert len(numbers) == result.k
    tissue = near(
        panel.pixels(round(panel.box.width * 10), round(panel.box.height * 10), 254).astype(int),
        255,
        30,
    )
    corner = bounds(~tissue)[:2] / 10 + panel.box[:2]
    for mark in numbers:
        point = (np.array([mark.x, mark.baseline]) - corner) * panel.scale + result.coords.min(
            axis=0
        )
        nearest = np.abs(result.coords + SIDE / 2 - point).sum(axis=1).argmin()
        assert result.clusters[nearest] == int(mark.text)


def test_a_real_slide(real_data, drawn):
    slide = ttis.open_slide(real_data / "slides/C3L-01663-21.tiff")
    bag = ttis.read_bag(real_data / "embeddings/clam/C3L-01663-21.h5", slide=slide)
    checkpoint = real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt"
    result = ttis.run(bag, ttis.load_model(checkpoint, class_names=["LUAD", "LSCC"]))
    figure, (tissue, view, *_) = drawn(
        Subject(result, slide=slide), panels=("slide", "class-view", "predictions")
    )
    assert texts(figure.page)[-3:] == ["All patches", "29\xa0%", "71\xa0%"]
    assert (np.ptp(tissue, axis=2)[near(view, VIEW_COLOURS["class"], 10)] > 15).mean() > 0.9
