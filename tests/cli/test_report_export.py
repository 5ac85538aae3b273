import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import napari_ttis as ttis
from napari_ttis.core.records.correction import Correction
from napari_ttis.review.worklist import open_worklist
from tests.cases import make_bag
from tests.cli.test_commands import command, in_new_process  # noqa: F401
from tests.review.cases import enter, write_worklist

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("small_overviews")


@pytest.fixture(scope="module")
def result(case):
    bag = ttis.read_bag(case.embeddings, slide=case.slide)
    return ttis.run(bag, ttis.load_model(case.model))


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(result, name="a.ttis"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        ttis.save_result(result, name)
        return name

    return save


def moved(result, folder):
    source = replace(result.slide.source, path=folder / "gone" / result.slide.source.path.name)
    return replace(result, slide=replace(result.slide, source=source))


def first_corner(path):
    features = json.loads(path.read_bytes())["features"]
    tile = next(f for f in features if f["properties"]["objectType"] == "tile")
    return tile["geometry"]["coordinates"][0][0]


@pytest.mark.parametrize(("verb", "name"), [("report", "a.html"), ("export", "a.geojson")])
def test_neither_torch_nor_qt_is_imported(saved, result, tmp_path, verb, name):
    process, imported = in_new_process(verb, saved(result), "--out", name)
    assert process.returncode == 0, process.stderr
    assert (tmp_path / name).stat().st_size > 100_000
    assert not imported & {"torch", "napari", "qtpy"}


def test_a_moved_slide_gets_a_request_for_its_place(command, saved, result, case, tmp_path):
    report = ("report", saved(moved(result, tmp_path)), "--out", "a.html")
    status, message = command(*report)
    assert status == 1
    assert "no longer at" in message
    assert "--slides DIR" in message
    assert not (tmp_path / "a.html").exists()
    assert command(*report, "--no-slides") == (0, "")
    assert b"the tissue is a thumbnail" in (tmp_path / "a.html").read_bytes()
    assert command(*report, "--slides", case.slide.parent) == (0, "")
    assert command(*report, "--slide", shutil.copy(case.slide, "renamed.tiff")) == (0, "")
    assert b"Galleries" in (tmp_path / "a.html").read_bytes()


def test_a_folder_of_results_with_hidden_names(command, saved, result, tmp_path):
    saved(result, "run/a.ttis")
    saved(replace(result, slide_id="other", slide=None), "run/b.TTIS")
    (tmp_path / "run/._a.ttis").write_text("left by macOS")
    status, message = command("report", "run", "run/a.ttis", "--out", "a.html", "--hide-names")
    assert status == 0
    assert "No tissue is shown for other" in message
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert page.count("<article") == 2
    assert "Slide 2" in page
    assert "case.1" not in page


def test_the_review_summary_comes_first(command, tmp_path):
    folder = write_worklist(tmp_path)
    for kind, value in [("diagnosis", "Tumour"), ("note", "<b>like tumor_001</b>")]:
        enter(open_worklist(folder), "Reviewer A", "tumor_001", kind, value=value)
    enter(open_worklist(folder), "Reviewer B", "tumor_001", "diagnosis", value="Tumour")
    out = tmp_path / "a.html"
    report = ("report", folder, "--out", out, "--review", folder, "--no-slides", "--hide-names")
    assert command(*report) == (0, "")
    page = out.read_text(encoding="utf-8")
    front = page.split("<article")[0]
    assert re.search(r"Cohen’s κ.*>Reviewer 1</td><td[^>]*>Reviewer 2<", front, re.DOTALL)
    assert re.search(r">Slide 4</td><td[^>]*>Reviewer 1</td><td[^>]*>Tumour<", front)
    assert "like " not in front
    assert "tumor_001" not in page


def test_export_takes_the_bounds_from_the_result(command, saved, result, tmp_path):
    bounded = moved(replace(result, slide=replace(result.slide, origin=(10, 20))), tmp_path)
    export = ("export", saved(bounded), "--out", "a.geojson")
    status, message = command(*export)
    assert status == 0
    assert "Note: Patch size 64 px is inferred" in message
    assert first_corner(tmp_path / "a.geojson") == (result.coords[0] - (10, 20)).tolist()
    assert command(*export, "--origin", "Canvas")[0] == 0
    assert first_corner(tmp_path / "a.geojson") == result.coords[0].tolist()


def test_export_says_when_it_needs_the_slide(command, saved, result, case, tmp_path):
    status, message = command("export", saved(replace(result, slide=None)), "--out", "a.geojson")
    assert status == 0
    assert "positions count from its canvas" in message

    coords = Correction(scale=0.5).apply(result.coords)
    in_microns = replace(result, slide=None, unit="µm", coords=coords, patch_size=32)
    export = ("export", saved(in_microns), "--out", "b.geojson")
    status, message = command(*export)
    assert status == 1
    assert "--slides DIR" in message
    assert command(*export, "--slides", case.slide.parent)[0] == 0
    assert first_corner(tmp_path / "b.geojson") == result.coords[0].tolist()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("export a.csv --out ./a.csv", "is an input"),
        ("report a.html --out a.html", "is an input"),
        ("export a.ttis --out a.ttis", "is an input"),
        ("report a.ttis --out a.ttis", "End it in .html"),
        ("report a.ttis missing.ttis --out a.html", "does not exist"),
        ("report empty --out a.html", "holds no .ttis result"),
        ("report a.ttis --out a.html --slides empty --no-slides", "contradict"),
        ("report a.ttis --out a.html --review .", "Nobody has reviewed"),
        ("report --out a.html", "Give results, or --review"),
        ("report a.ttis --out a.html --reviews empty", "--review WORKLIST"),
        ("report a.ttis --out a.html --column site", "Add --overview"),
        ("report . --out a.html --overview --column site", "none of your own"),
        ("report . --out a.html --overview --column site --hide-names", "Give one of them"),
    ],
)
def test_a_refusal_changes_no_file(command, saved, result, tmp_path, arguments, expected):
    saved(result)
    for name in ("a.csv", "a.html"):
        shutil.copy("a.ttis", name)
    (tmp_path / "empty").mkdir()
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    status, message = command(*arguments.split())
    assert status == 1
    assert expected in message
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("stored_as_words", [False, True])
def test_hidden_names_leave_short_ids_and_paths_out_of_notes(command, tmp_path, stored_as_words):
    (features := tmp_path / "Jo Roe").mkdir()
    np.save(features / "Qz7.npy", (bag := make_bag(60)).features)
    np.save(features / "Qz7_coords.npy", bag.coords)
    command("run", features, "--slides", features, "--out", tmp_path)
    result = ttis.load_result(file := tmp_path / "Qz7.ttis")
    assert sum("Qz7" in note for note in result.notes) == 2
    if stored_as_words:
        ttis.save_result(replace(result, notes=tuple(map(str, result.notes))), file)
    command("report", file, "--hide-names", "--out", tmp_path / "a.html")
    command("figure", file, "--hide-names", "--out", tmp_path / "a.png")
    page = re.sub("base64,[^\"')]+", "", (tmp_path / "a.html").read_text("utf-8"))
    for text in (page, str(Image.open(tmp_path / "a.png").info)):
        assert "the coordinates are unchecked" in text
        assert not any(word in text for word in ("Qz7", "Roe", tmp_path.name))
