import gc
import io
import re
import shutil
import weakref
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import napari_ttis as ttis
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.figures import report
from napari_ttis.figures.report import write_report
from napari_ttis.wording.names import HIDDEN_NOTE
from tests.cases import OrderedModel, make_bag, make_model, seeded
from tests.figures.figure_cases import OLDER_RESULT
from tests.files import MARK, write_embeddings, write_marked_slide

SIDE, MPP = 256, 0.25
TEXT = "<img src=x> $x^2$ =1+1 {{ 7 }} é病 &amp;"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if program is None:
        pytest.skip("Neither chromium nor google-chrome is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page asks for anything else, or is refused something."""
    page, files, requests, errors = browser.new_page(), [], [], []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))

    def open_file(path):
        files.append(path.as_uri())
        page.goto(files[-1])
        return page

    yield open_file
    page.close()
    assert [url for url in requests if not url.startswith("data:")] == files
    assert not errors


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Marked squares far from the slide's corner and off any grid, of which five are excluded."""
    folder = tmp_path_factory.mktemp("patient_folder")
    bag = make_bag(120, patch_size=SIDE)
    coords = bag.coords * (1.5, 1) + (40_037, 21_011)
    slide = ttis.open_slide(
        write_marked_slide(folder / "tumor_001.tiff", (46_000, 25_000), coords, SIDE, MPP)
    )
    file = write_embeddings(folder / "tumor_001.h5", bag.features, coords, patch_size_level0=SIDE)
    result = ttis.run(ttis.read_bag(file, slide=slide), make_model(), keep=np.arange(120) >= 5)
    return result.with_class_names(("benign", TEXT, "other")), slide


@pytest.fixture(scope="module")
def single(sample, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "a.html"
    write_report([sample], path)
    return path


def pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def shown(page, title):
    page.get_by_label(title, exact=True).and_(page.locator("input")).check()
    return pixels(page.locator(".layer:visible .picture"))


def placement(tissue, result):
    """Level-0 points → screen pixels, worked out from where the marked tissue appears."""
    rows, columns = np.nonzero(tissue[..., 1] < 128)
    near, far = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()]) + 1
    low, high = result.coords.min(axis=0), result.coords.max(axis=0) + SIDE
    scale = (far - near) / (high - low)
    assert scale[0] == pytest.approx(scale[1], rel=0.01)
    return lambda points: near + (points - low) * scale


def test_overlays_switch_and_lie_on_their_patches(visit, single, sample):
    result, page = sample[0], visit(single)
    heading = f"Evidence for benign in the blend (benign {100 * result.probabilities[0]:.0f}\xa0%)"
    assert page.locator(".layer:visible figcaption").inner_text().startswith(heading)
    page.get_by_label("Number the hotspots").uncheck()
    tissue = shown(page, "Tissue alone")
    to_screen = placement(tissue, result)
    for name, view in result.views.items():
        picture = shown(page, f"Kept by the {name} view")
        # Two and a half screen pixels inside each corner.
        for corner in np.array([(0, 0), (1, 0), (0, 1), (1, 1)]):
            x, y = (to_screen(result.coords + SIDE * corner) + 2.5 - 5 * corner).astype(int).T
            in_true_colour = np.abs(picture[y, x] - tissue[y, x]).max(axis=1) < 12
            assert np.flatnonzero(in_true_colour).tolist() == view.indices.tolist()
        legend = page.locator(".layer:visible figcaption").inner_text()
        assert f"Kept by the {name} view" in legend
        assert "5 patches" in legend


def test_every_overlay_is_its_own_picture_without_scripts(browser, single):
    page = browser.new_page(java_script_enabled=False)
    page.goto(single.as_uri())
    titles = page.locator("[type=radio] + label").all_inner_texts()
    assert [title.removeprefix("Evidence for ") for title in titles if "Evidence" in title] == [
        *(f"{name} in the blend" for name in ("benign", TEXT, "other")),
        "benign in all patches",
        *(f"benign in the {view} view" for view in ("centroid", "attention", "class")),
    ]
    assert titles[-4:] == [
        "Views that agree",
        *(f"Kept by the {view} view" for view in ("centroid", "attention", "class")),
    ]
    pictures = set()
    for title in titles:
        page.get_by_label(title, exact=True).and_(page.locator("input")).check()
        layer = page.locator(".layer:visible")
        assert layer.locator("figcaption").inner_text().startswith(title)
        pictures.add(tuple(re.findall('href="data:[^"]*', layer.locator("svg").inner_html())))
    assert len(pictures) == len(titles) == 16
    page.close()


def assert_marks_the_hotspots(page, result, to_screen, within=2):
    rows = result.hotspots()["row"][:6]
    assert len(rows)
    frame = page.locator(".layer:visible .picture").bounding_box()

    def middle(locator):
        box = locator.bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]) - corner

    corner = np.array([frame["x"], frame["y"]])
    rings, numbers = (page.locator(f".layer:visible {part}") for part in ("circle.ink", "a.marker"))
    assert numbers.all_inner_texts() == [str(number + 1) for number in range(len(rows))]
    for row, ring, number in zip(rows, rings.all(), numbers.all(), strict=True):
        near, far = to_screen(result.coords[row] + np.array([[0], [SIDE]]))
        assert middle(ring) == pytest.approx((near + far) / 2, abs=within)
        clearance = np.abs(middle(number) - middle(ring)) - (far - near) / 2
        assert clearance.max() > number.bounding_box()["width"] / 2


def microns(bar):
    number, unit = bar.inner_text().split()
    return float(number) * {"µm": 1, "mm": 1000}[unit]


def test_scale_bars_and_markers_are_true(visit, single, sample):
    result, page = sample[0], visit(single)
    page.get_by_label("Number the hotspots").uncheck()
    to_screen = placement(shown(page, "Tissue alone"), result)
    page.get_by_label("Number the hotspots").check()
    bar = page.locator(".layer:visible .scale")
    length = (to_screen(np.array([microns(bar) / MPP, 0])) - to_screen(np.zeros(2)))[0]
    assert bar.bounding_box()["width"] == pytest.approx(length, abs=1)
    assert_marks_the_hotspots(page, result, to_screen)

    field = page.locator(".fields figure").first
    square, bar = field.locator(".square").last.bounding_box(), field.locator(".scale")
    assert bar.bounding_box()["width"] == pytest.approx(
        square["width"] * microns(bar) / (SIDE * MPP), abs=1
    )
    # The patches stand half a patch apart, so there is glass on either side of each square.
    picture, frame = pixels(field.locator(".picture")), field.locator(".picture").bounding_box()
    squares = [each.bounding_box() for each in field.locator(".square").all()]
    assert len(squares) == len(result.hotspot_rows()[0]) > 1
    for square in squares:
        row = picture[round(square["y"] - frame["y"] + square["height"] / 3)]
        left, width = round(square["x"] - frame["x"]), round(square["width"])
        assert np.abs(row[left + 5 : left + width - 5] - MARK).max() < 30
        assert row[[left - 6, left + width + 6]].min() > 225


def test_the_numbers_and_selections_are_the_results(visit, single, sample):
    result, page = sample[0], visit(single)
    assert page.locator(".predictions tbody th").all_inner_texts() == list(result.class_names)
    cells = page.locator(".predictions tbody td").all_text_contents()
    numbers = np.array([float(cell.strip("<>\xa0%")) for cell in cells]).reshape(3, -1).T
    predictors = (result, result.baseline, *result.views.values())
    assert numbers == pytest.approx(100 * np.array([p.probabilities for p in predictors]), abs=0.1)

    for section in page.locator(".hotspots").all()[:2]:  # those of the two tested classes
        name = section.locator("h3").inner_text().removeprefix("Hotspots for ")
        spots = result.hotspots(name.removesuffix(", the prediction"))
        captions = section.locator("figcaption").all_text_contents()
        assert captions
        for number, (caption, spot) in enumerate(
            zip(captions, spots.itertuples(), strict=False), 1
        ):
            assert f"{number} {100 * spot.share:.0f}\xa0% of the evidence" in caption
            assert f"patch {spot.row} " in caption
            assert f"Kept by {', '.join(result.kept_by(spot.row))}\n" in caption
            assert "From it alone, " in caption
    without = f"Without it, benign {100 * result.hotspots()['without'][0]:.0f}\xa0%"
    assert page.locator(".effect").first.inner_text().startswith(without)
    assert "share of the logit" not in single.read_text("utf-8").partition("Provenance")[0]

    top = np.argsort(-result.attention)[:8].tolist()
    first, *_, last = page.locator(".gallery").all()
    assert list(map(int, first.locator("small").all_text_contents())) == top
    assert last.locator("small").all_text_contents() == list("01234")
    text = page.locator("article").text_content()
    assert "5 of 120 patches were excluded" in text
    assert f"tumor_001.tiff · fingerprint {result.slide.source.fingerprint[:12]}" in text
    assert "patient_folder" not in single.read_text(encoding="utf-8")


def test_typed_text_stays_text(visit, sample, tmp_path):
    result = replace(sample[0], slide_id=f"</title>{TEXT}", notes=(f"note {TEXT}",), encoder=TEXT)
    tables = {TEXT: (["slide_id", TEXT, "κ", "Empty"], [[TEXT, TEXT, 2 / 3, None]])}
    write_report([(result, None)] * 2, tmp_path / "a.html", review_tables=tables)
    page = visit(tmp_path / "a.html")
    assert page.locator("article h2").all_text_contents() == [result.slide_id] * 2
    assert page.locator("#review td").all_inner_texts() == [TEXT, TEXT, "0.667"]
    assert page.locator("#review :is(h3, th)").all_inner_texts() == [TEXT, "Slide", TEXT, "κ"]
    assert page.locator("img:not([src^='data:'])").count() == 0
    page.locator("nav").get_by_text(result.slide_id).last.click()
    assert page.locator("article:target").get_attribute("id") == "slide-2"
    assert page.locator("article:target li").first.inner_text() == f"note {TEXT}"

    page.locator("#slide-2").get_by_text("Tissue alone").first.click()
    assert page.locator("[type=radio]:checked + label").all_text_contents() == [
        "Evidence for benign in the blend",
        "Tissue alone",
    ]
    write_report([(result, None)], tmp_path / "b.html")
    assert visit(tmp_path / "b.html").title() == f"TTIS report: {result.slide_id}"


def test_hidden_names_are_nowhere_in_the_file(visit, sample, tmp_path):
    result = replace(
        sample[0], notes=("Misplaced on tumor_001.tiff.",), class_source="examples in tumor_001"
    )
    headings = ["slide_id", "Diagnosis", "Note", "Blinded name"]
    tables = {
        "Findings": (["slide_id", "Comment"], [["tumor_001", "as on Normal_7, not normal_70"]]),
        "Answers": (headings, [["normal_7", "1", None, "Slide 9"], ["1", "Benign", "Roe?", None]]),
    }
    path = tmp_path / "a.html"
    write_report([(result, sample[1]), (result, None)], path, hide_names=True, review_tables=tables)
    assert "tumor_001" not in path.read_text(encoding="utf-8").lower()
    page = visit(path)
    assert page.locator("article h2").all_text_contents() == ["Slide 1"] * 2
    assert page.locator("article li").first.text_content() == HIDDEN_NOTE
    assert page.locator("#review td").all_inner_texts() == [
        "Slide 1",
        *("Slide 2", "Label 1"),
        *("Slide 3", "benign"),
    ]


def test_on_paper_the_chosen_overlay_is_large_and_none_is_lost(visit, single):
    page = visit(single)
    shown(page, "Sub-clusters")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
    layers = sorted(page.locator(".layer:visible").all(), key=lambda at: at.bounding_box()["y"])
    widths = [layer.locator(".picture").bounding_box()["width"] for layer in layers]
    assert len(layers) == 16
    assert layers[0].locator("figcaption").inner_text().startswith("Sub-clusters")
    assert widths[0] > 3 * max(widths[1:])
    assert page.locator("input:visible").count() == 0
    assert page.locator("html").evaluate("html => html.scrollWidth") == 688
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def test_long_names_do_not_widen_the_page(visit, sample, tmp_path):
    long = "Unbroken_" * 12
    result = replace(sample[0].with_class_names(tuple(long + end for end in "abc")), slide_id=long)
    write_report([(result, None)] * 2, tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})
    assert page.locator("html").evaluate("html => html.scrollWidth") == 688


def test_a_thumbnail_stands_in_for_the_slide(visit, sample, tmp_path):
    result = replace(sample[0], slide=replace(sample[0].slide, mpp=None))
    write_report([(result, None)], tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    remarks = page.locator(".remarks").inner_text()
    assert "the tissue is a thumbnail" in remarks
    assert "no scale bars" in remarks
    assert page.locator(".scale, .fields img, .gallery").count() == 0
    assert page.locator(".fields figure").count() > 0
    page.get_by_label("Number the hotspots").uncheck()
    to_screen = placement(shown(page, "Tissue alone"), result)
    page.get_by_label("Number the hotspots").check()
    pixel = np.ptp(to_screen(np.array([[0, 0], [result.slide.thumbnail_downsample, 0]]))[:, 0])
    assert_marks_the_hotspots(page, result, to_screen, within=pixel / 3)


def test_an_older_result_is_shown_beside_the_number_that_it_explains(visit, tmp_path):
    result = ttis.load_result(OLDER_RESULT)
    notes = (NoteKind.SIZE_INFERRED(size=64, unit="px"), "A doubt.")
    write_report([(replace(result, notes=notes), None)], tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    heading = "Evidence for Class 2 in all patches (Class 2 at 41\xa0%)"
    assert page.locator(".layer:visible figcaption b").first.inner_text() == heading
    assert page.locator(".hotspots p").first.text_content().startswith(heading)
    assert set(page.locator(".effect").all_text_contents()) == {"Not tested."}
    titles = page.locator("[type=radio] + label").all_inner_texts()
    assert len(set(titles)) == len(titles)
    assert "A doubt." in page.locator(".callout.warning").inner_text()
    assert "inferred" not in page.locator(".callout.warning").inner_text()
    assert "inferred" in page.locator(".remarks").inner_text()


def test_lesser_results_say_what_they_lack(visit, tmp_path):
    bag = make_bag(30)
    results = {
        "no model, so no prediction": ttis.run(bag, None),
        "there are no pictures.": ttis.run(ttis.Bag(bag.features), make_model()),
        "there are no hotspots": ttis.run(
            bag, seeded(lambda: OrderedModel(outputs=2)), evidence=False
        ),
        "no tissue is shown": ttis.run(make_bag(1), make_model()),
    }
    write_report(((result, None) for result in results.values()), tmp_path / "a.html")
    articles = visit(tmp_path / "a.html").locator("article").all()
    for lack, article in zip(results, articles, strict=True):
        assert lack in article.text_content()
    assert [article.locator(".overview").count() for article in articles] == [1, 0, 1, 1]
    boxes = [article.bounding_box() for article in articles]
    assert all(one["y"] + one["height"] <= two["y"] for one, two in pairwise(boxes))


def test_another_slide_is_refused(sample, case, tmp_path):
    with pytest.raises(ttis.InputError, match="was run on a slide of 46,000 × 25,000"):
        write_report([(sample[0], ttis.open_slide(case.slide))], tmp_path / "a.html")


@pytest.fixture(scope="module")
def unplaced():
    return ttis.run(ttis.Bag(make_bag(30).features), None)


def test_results_are_let_go_one_by_one(unplaced, tmp_path, request):
    given, alive = [], []
    gc.freeze()  # or each collection would walk all of torch
    request.addfinalizer(gc.unfreeze)

    def cases():
        for _ in range(5):
            gc.collect()
            alive.append(sum(reference() is not None for reference in given))
            result = replace(unplaced)
            given.append(weakref.ref(result))
            yield result, None

    write_report(cases(), tmp_path / "a.html")
    assert alive == [0, 1, 1, 1, 1]


def test_a_failed_report_leaves_the_earlier_one(unplaced, tmp_path):
    def broken():
        yield unplaced, None
        raise ttis.InputError("damaged")

    (tmp_path / "a.html").write_text("earlier")
    for cases, name, message in [
        (broken(), "a.html", "damaged"),
        ([], "a.html", "no result"),
        ([(unplaced, None)] * (report.MAX_SLIDES + 1), "a.html", "at most 200"),
        ([(unplaced, None)], "a.pdf", r"End it in \.html"),
        ([(unplaced, None)], "missing/a.html", "Cannot write"),
    ]:
        with pytest.raises(ttis.InputError, match=message):
            write_report(cases, tmp_path / name)
        assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_real_slide_shows_its_known_answer(visit, real_data, tmp_path):
    slide = ttis.open_slide(real_data / "slides/C3L-01663-21.tiff")
    bag = ttis.read_bag(real_data / "embeddings/clam/C3L-01663-21.h5", slide=slide)
    checkpoint = real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt"
    result = ttis.run(bag, ttis.load_model(checkpoint, class_names=["LUAD", "LSCC"]))
    write_report([(result, slide)], tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    assert page.locator("tr:has(th:text-is('LSCC')) td").nth(1).inner_text() == "71.1\xa0%"
    page.get_by_label("Number the hotspots").uncheck()
    tissue = shown(page, "Tissue alone")
    covered = np.abs(shown(page, "Spatial clusters") - tissue).max(axis=2) > 10
    assert (tissue[covered, 1] < 215).mean() > 0.9
