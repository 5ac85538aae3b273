import json
import shutil
from xml.etree import ElementTree

import pytest
from PIL import Image

import napari_ttis as ttis
from tests.cli.test_commands import command, in_new_process  # noqa: F401
from tests.figures.figure_cases import make_subject


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figure")
    subject = make_subject(folder, name="24x20-0.5", classes=("Normal", "HER2+"))
    ttis.save_result(subject.result, folder / "a.ttis")
    return folder


@pytest.fixture
def figure(original, command, tmp_path):  # noqa: F811
    """Run the command; give its status, its messages, and the words of the figure."""

    def draw(*flags, results=(original / "a.ttis",)):
        out = tmp_path / "figure.svg"
        out.unlink(missing_ok=True)
        status, messages = command("figure", *results, "--out", out, "--dpi", 50, *flags)
        if status:
            assert not out.exists()
            return status, messages, []
        return status, messages, [t.text for t in ElementTree.parse(out).iterfind(".//{*}text")]

    return draw


def test_it_prints_a_caption_and_needs_no_torch_or_display(original, tmp_path):
    out = tmp_path / "a.png"
    process, modules = in_new_process("figure", original / "a.ttis", "--out", out, DISPLAY="")
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("Test-Time Instance Selection (TTIS) on 24x20-0.5. (a)")
    assert not modules & {"torch", "qtpy", "napari", "matplotlib.pyplot"}
    with Image.open(out) as image:
        assert image.width == 2126


def test_flags_as_people_type_them(figure):
    status, messages, words = figure(
        *("--panel", "Evidence:her2+ + Views", "--panel", " WEIGHTS"),
        *("--width", "120,5 mm", "--region", "(-50, 0, 900, 700)"),
    )
    assert status == 0
    assert "120.5 × " in messages
    assert "Evidence for HER2+ in the blend (HER2+ 74\xa0%), with kept patches" in " ".join(words)
    assert "Weights" in words
    assert "Patches by cluster" in figure("--sheet", "Cluster", "--width", "Single")[2]


def test_several_results_become_rows(figure, original):
    _, _, words = figure("--hide-names", results=[original / "a.ttis"] * 2)
    assert words.count("Slide 1") == 2


def test_a_slide_that_has_moved(figure, tmp_path):
    subject = make_subject(tmp_path)
    ttis.save_result(subject.result, result := tmp_path / "case.ttis")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    moved = shutil.move(subject.slide.path, elsewhere)
    status, messages, _ = figure(results=[result])
    assert status == 1
    assert "is no longer at" in messages
    assert "--slides DIR" in messages
    assert "Predictions" in figure("--panel", "predictions", results=[result])[2]
    assert "Slide" in figure("--slides", elsewhere, "--panel", "slide", results=[result])[2]
    renamed = shutil.move(moved, tmp_path / "renamed.tiff")
    assert "Slide" in figure("--slide", renamed, "--panel", "slide", results=[result])[2]


def test_annotations_are_found_beside_the_slide_or_given(figure, tmp_path):
    def annotate(path, label):
        ring = [[400, 400], [900, 400], [900, 900], [400, 400]]
        feature = {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {"classification": {"name": label}},
        }
        path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
        return path

    subject = make_subject(tmp_path)
    ttis.save_result(subject.result, result := tmp_path / "case.ttis")
    annotate(subject.slide.path.with_suffix(".geojson"), "Stroma")
    given = annotate(tmp_path / "other.geojson", "Necrosis")
    panel = ("--panel", "views+annotations")
    assert "Stroma" in figure(*panel, results=[result])[2]
    assert "Necrosis" in figure(*panel, "--annotations", given, results=[result])[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--out", "a.jpg"), "End it in .png"),
        (("--out", "no/such/folder/a.png"), "Cannot write"),
        (("--width", "wide"), "Give single, double or a number"),
        (("--width", "nan"), "must be from 60 to 600 mm"),
        (("--dpi", "5"), "must be from 50"),
        (("--region", "1,2,3"), "Give four numbers"),
        (("--region", "1,2,0,4"), "at least 1 px"),
        (("--sheet", "slide"), "Choose cluster or view"),
        (("--sheet", "clusters"), "Choose cluster or view"),
        (("--sheet", "view", "--region", "1,2,3,4"), "either a patch sheet or a region"),
        (("--smoothing", "-1"), "0 for none, or 0.25 to 10 patch widths"),
        (("--smoothing", "nan"), "0 for none, or 0.25 to 10 patch widths"),
        (("--colour-map", "Viridis"), "such as viridis"),
        (("--range", "1"), "Give two numbers"),
        (("--range", "1,-1"), "the lower one first"),
        (("--range", "0,inf"), "two finite numbers"),
        (("--full-resolution",), "is for a region"),
        (("--annotations", "a.geojson"), "no panel shows them"),
        (("--slide", "a.svs", "--slide", "b.svs"), "at most once for each result"),
    ],
)
def test_bad_input_gets_one_message(figure, flags, message):
    status, messages, _ = figure(*flags)
    assert status == 1
    assert message in messages
    assert messages.count("\n") == 0


def test_too_many_results_are_refused_before_any_is_read(figure):
    assert "at most 50" in figure(results=["missing.ttis"] * 51)[1]
