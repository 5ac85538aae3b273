"""Tissue types in figures, reports, layers and exports, on a cohort whose census is planted."""

import csv
import json
import shutil
from dataclasses import replace
from html import escape
from itertools import combinations

import numpy as np
import pytest
from typer.testing import CliRunner

import napari_ttis as ttis
from napari_ttis.cli import app
from napari_ttis.core.records.digest import fingerprint_of
from napari_ttis.core.records.tissue_types import Removal, TypeCensus, TypeCentres, TypeNames
from napari_ttis.figures.exports import export_result
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.framing import Box
from napari_ttis.figures.lettering import width_of
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import Block, Picture, Text
from napari_ttis.figures.subjects import Subject
from napari_ttis.figures.type_figure import type_figure
from napari_ttis.figures.type_table import TypeTable
from napari_ttis.io.tissue_types import TYPES_FILE, SavedTypes, save_names, save_types
from napari_ttis.palettes import class_colours, type_colours
from napari_ttis.review.tissue_types import open_tissue_types
from napari_ttis.review.worklist import open_worklist
from tests.figures.figure_cases import FIVE_CLASSES, make_subject, texts, with_evidence
from tests.files import MARK

NAME = "=<b>$x^2$ & glands"
SLIDES = ("Smith", "Jones", "Brown")
# For B, by slide and type. Every slide is called B, and the last one wrongly.
EVIDENCE = np.array([[4, -1, 0.5], [2, -1, 0.5], [0, -4, 0.5]])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The patches are of types 1, 2 and 3 in turn. Row 3 has all evidence, and 0 is excluded."""
    folder = tmp_path_factory.mktemp("types")
    count = len(make_subject(folder, (4, 4), classes=()).result.clusters)
    subject = make_subject(folder, (4, 4), keep=np.arange(count) > 0)
    result = with_evidence(
        subject, np.where(np.arange(count), np.arange(count) == 3, np.nan)
    ).result
    result = replace(result, blend=replace(result.blend, output=np.array([0.1, 0.9])))
    for name in SLIDES:
        ttis.save_result(replace(result, slide_id=name), folder / f"{name}.ttis")
    rows = [f"{name},{label},patient {name}" for name, label in zip(SLIDES, "BBA", strict=True)]
    (folder / "worklist.csv").write_text("\n".join(["slide_id,label,case_id", *rows]))
    centres = TypeCentres(
        centres=np.eye(3, 16, dtype="f4"),
        encoder=None,
        patch_microns=None,
        seed=0,
        agreement=0.9,
        stability=np.array([0.9, 0.8, 0.2]),
    )
    census = TypeCensus(
        class_names=("A", "B"),
        slide_ids=SLIDES,
        fingerprints=(fingerprint_of(result),) * 3,
        bag_fingerprints=(result.bag_fingerprint,) * 3,
        shares=np.tile([0.5, 0.3, 0.2], (3, 1)),
        kept=np.tile([0.2, 0.03, 0.05], (3, 1)),
        evidence=np.stack([-EVIDENCE, EVIDENCE], axis=2),
        typical_rows=np.tile([3, 1, 2], (3, 1)),
        typical_distances=np.ones((3, 3)),
    )
    removals = {(number,): Removal(1, 3, -1.5 / number, 0.25, 2, 0) for number in (1, 2, 3)}
    saved = SavedTypes(centres=centres, census=census, removals=removals, worklist=folder)
    save_types(folder, saved, [np.arange(count) % 3 + 1] * 3)
    save_names(folder, centres, TypeNames((NAME, "stroma", "")))
    return folder


@pytest.fixture(scope="module")
def types(folder):
    return open_tissue_types(open_worklist(folder))


@pytest.fixture(scope="module")
def result(folder):
    return ttis.load_result(folder / "Smith.ttis")


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def varied(types, count, classes, has_labels):
    """Give the cohort other types and classes, with a long name, and no typical patches."""
    random, ones = np.random.default_rng(0), np.ones((3, count))
    census = replace(
        types.saved.census,
        class_names=classes,
        shares=ones / count,
        kept=ones / count,
        evidence=random.normal(size=(3, count, len(classes))) ** 3,
        typical_rows=-ones.astype(int),
        typical_distances=ones,
    )
    items = [
        replace(
            item,
            label=classes[item.label == "B"] if has_labels else None,
            digest=replace(item.digest, class_names=classes, prediction=classes[1]),
        )
        for item in types.worklist.items
    ]
    centres = replace(types.saved.centres, stability=random.random(count))
    return replace(
        types,
        worklist=replace(types.worklist, items=tuple(items)),
        saved=replace(types.saved, census=census, centres=centres),
        names=TypeNames(
            ("moderately differentiated adenocarcinoma with necrosis", *[""] * (count - 1))
        ),
    )


def test_each_class_keeps_its_side_and_wrong_calls_stand_beside_right_ones(types):
    assert [row.number for row in types.rows] == [1, 2, 3]
    every, called_a, called_b = TypeTable(types).charts
    assert every.series["all"].tolist() == [2, -2, 0.5]
    assert (called_b.heading, called_b.slides) == ("Called B", "2\xa0right, 1\xa0wrong")
    assert called_b.series["right"].tolist() == [3, -1, 0.5]
    assert called_b.series["wrong"].tolist() == [0, -4, 0.5]
    assert np.isnan(list(called_a.series.values())).all()
    items = [replace(i, digest=replace(i.digest, prediction="A")) for i in types.worklist.items]
    turned = replace(types, worklist=replace(types.worklist, items=tuple(items)))
    assert TypeTable(turned).charts[1].series["wrong"].tolist() == [3, -1, 0.5]


def test_the_figure_shows_the_census_to_scale(types):
    drawn = type_figure(types, FigureOptions())
    page, (for_a, for_b) = drawn.page, class_colours(("A", "B"))
    written = " ".join(texts(page))
    for words in (
        f"{NAME} (1)",
        "Type 3",
        "depends on the seed",
        "50\xa0% 40\xa0%",
        "−1.50 (+0.25)",
    ):
        assert words in written
    blocks = [mark for mark in page.marks if isinstance(mark, Block)]
    # After the key, the bars come row by row: all slides, and then the right and the wrong calls.
    _, *to_a = (block.box for block in blocks if block.fill == for_a)
    _, *to_b = (block.box for block in blocks if block.fill == for_b)
    unit = to_b[0].width / 2
    assert [bar.width / unit for bar in to_a] == pytest.approx([2, 1, 4])
    assert [bar.width / unit for bar in to_b] == pytest.approx([2, 3, 0, 0.5, 0.5, 0.5])
    assert to_a[0].right == pytest.approx(to_b[0].left)

    pictures = [mark for mark in page.marks if isinstance(mark, Picture)]
    assert len(pictures) == 9
    assert (pictures[0].pixels(40, 40, 300)[14:26, 14:26] == MARK).all()
    side = pictures[0].box.width
    assert pictures[0].box.grown(-side / 4) in [block.box for block in blocks]
    (bar,) = (block.box for block in blocks if block.name)
    assert (texts(page)[-1], bar.width) == ("50 µm", pytest.approx(side * 50 / 64))
    assert "Each is 32 µm wide." in drawn.caption
    assert "adjusted Rand index 0.90" in drawn.caption
    assert not any(name in drawn.caption + written for name in SLIDES)
    assert (page.width, drawn.notes) == (180, [])


def test_patches_of_unlike_sizes_get_no_scale_bar(types):
    (patch,) = types.typical_patches(1, 1, 8)
    for microns in (64, None):
        table = TypeTable(types, {1: [patch, patch._replace(microns=microns)]})
        assert table.patch_microns is None
        assert "no scale bar" in " ".join(table.caption())


@pytest.mark.parametrize(
    ("count", "classes", "has_labels"),
    [(30, FIVE_CLASSES[:2], True), (4, FIVE_CLASSES, True), (4, tuple("ABCDEFG"), False)],
)
@pytest.mark.parametrize("has_pictures", [True, False])
def test_no_words_collide_or_leave_the_page(
    types, monkeypatch, count, classes, has_labels, has_pictures
):
    patches = types.typical_patches(1, 1, 8) * has_pictures
    monkeypatch.setattr(type(types), "typical_patches", lambda _, __, most, *___: patches * most)
    drawn = type_figure(varied(types, count, classes, has_labels), FigureOptions())
    boxes = [mark.box for mark in drawn.page.marks if isinstance(mark, Picture)]
    assert len(boxes) >= 3 * count if has_pictures else "no pictures" in drawn.notes[0]
    for mark in drawn.page.marks:
        if isinstance(mark, Text):
            width, height = width_of(mark.text, mark.style), 0.6 * mark.style.line
            left = mark.x - width * {"left": 0, "center": 0.5, "right": 1}[mark.align]
            boxes.append(Box(left, mark.baseline - height, width, height))
    whole = Box(0, 0, 180, drawn.page.height)
    assert all(whole.holds(np.array([box[:2], (box.right, box.bottom)])).all() for box in boxes)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert ("wrong" in texts(drawn.page)) == has_labels
    assert ("Of the 7 classes, the 5" in drawn.caption) == (len(classes) == 7)


def test_a_figure_that_cannot_be_short_enough_keeps_its_types_and_says_so(types):
    drawn = type_figure(varied(types, 8, ("A", "B"), True), FigureOptions(max_height=40))
    assert "more than 40" in drawn.notes[-1]
    assert "Type 8" in texts(drawn.page)


def test_python_draws_the_types_and_refuses_what_they_have_no_use_for(types, tmp_path):
    ttis.figure(types, dpi=50).savefig(tmp_path / "a.svg")
    assert escape(NAME) in (tmp_path / "a.svg").read_text("utf-8")
    for options in ({"panels": "slide"}, {"scores": {}}, {"width": "single"}, {"slide": 3}):
        with pytest.raises(ttis.InputError):
            ttis.figure(types, **options)


def test_the_command_refuses_a_bad_figure_before_any_work(folder, tmp_path, monkeypatch):
    monkeypatch.delattr("napari_ttis.cohort.tissue_types.updating.update_types")
    (tmp_path / "mine.png").write_text("work")
    (tmp_path / "folder.png").mkdir()
    for arguments, words in (
        (["--figure", tmp_path / "a.txt"], "names no figure format"),
        (["--figure", tmp_path / "mine.png"], "is not as 'figure' left it"),
        (["--figure", tmp_path / "folder.png"], "Cannot write"),
        (["--figure", tmp_path / "lost/a.png"], "Cannot write"),
        (["--figure", tmp_path / "a.png", "--slides", tmp_path / "lost"], "lost"),
        (["--slides", tmp_path], "Add --figure"),
    ):
        outcome = command("types", folder, *arguments)
        assert outcome.exit_code
        assert words in outcome.output + str(outcome.exception)
    assert (tmp_path / "mine.png").read_text() == "work"


def test_the_command_saves_the_figure_again_but_never_over_a_slide(folder, tmp_path):
    for _ in range(2):
        outcome = command("types", folder, "--figure", tmp_path / "a.pdf")
        assert "The 3 tissue types of 3 slides" in outcome.stdout
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    (slide,) = folder.glob("*.tiff")
    types = open_tissue_types(open_worklist(folder))
    with pytest.raises(ttis.InputError, match="is an input"):
        ttis.figure(types, dpi=50).savefig(slide, overwrite=True)


@pytest.mark.parametrize(
    ("flags", "pictures", "names"),
    [(["--overview", "--hide-names"], 9, 0), ([], 9, 3), (["--no-slides"], 0, 0)],
)
def test_a_folders_report_has_the_section(folder, tmp_path, monkeypatch, flags, pictures, names):
    monkeypatch.setattr("napari_ttis.figures.report._section", lambda *_: b"")
    assert command("report", folder, "--out", tmp_path / "a.html", *flags).exit_code == 0
    page = (tmp_path / "a.html").read_text("utf-8")
    section = page.partition('<section id="types"')[2].partition("</section>")[0]
    assert escape(NAME) in section
    assert NAME not in page
    assert "the log-odds of B change by −1.50, and 2 of 3 slides" in section
    assert (section.count("<img"), section.count("Smith")) == (pictures, names)
    assert "patient Smith" not in page


def test_a_report_does_without_damaged_types(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_ttis.figures.report._section", lambda *_: b"")
    shutil.copy(folder / "Smith.ttis", tmp_path)
    (tmp_path / TYPES_FILE).write_text("damaged")
    outcome = command("report", tmp_path, "--no-slides", "--out", tmp_path / "a.html")
    assert (outcome.exit_code, "The tissue types are left out" in outcome.stderr) == (0, True)
    assert 'id="types"' not in (tmp_path / "a.html").read_text("utf-8")


def test_one_slide_is_described_by_its_types(folder, result, tmp_path, monkeypatch):
    line = f"The evidence for B is mostly from {NAME}."
    assert escape(line) in result._repr_html_()
    options = FigureOptions(panels=("hotspots", "types"), hide_names=True)
    drawn = lay_out([Subject(result)], options)
    assert line in drawn.caption
    assert {NAME, "stroma", "type 3"} <= set(texts(drawn.page))
    assert f"Tissue: {NAME}." in " ".join(texts(drawn.page))

    monkeypatch.setattr("napari_ttis.figures.report.overview._PIXELS", 100)
    assert command("report", folder / "Smith.ttis", "--out", tmp_path / "a.html").exit_code == 0
    page = (tmp_path / "a.html").read_text("utf-8")
    for words in (line, f"Tissue: {NAME}."):
        assert escape(words) in page
    assert ">Tissue types</label>" in page
    assert '<small class="tissue quiet">stroma' in page
    assert 'id="types"' not in page


def test_exports_and_layers_hold_each_patchs_type(result, tmp_path):
    frame = result.to_dataframe()
    assert frame.loc[0, ["type", "type_name"]].isna().all()
    assert frame.loc[1:3, "type"].tolist() == [2, 3, 1]
    assert frame.loc[1:3, "type_name"].tolist() == ["stroma", "type 3", NAME]

    export_result(result, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = [(row["type"], row["type_name"]) for row in csv.DictReader(file)]
    assert rows[:4] == [("", ""), ("2", "stroma"), ("3", "type 3"), ("1", f"'{NAME}")]

    export_result(result, tmp_path / "a.geojson")
    features = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    tiles = [f["properties"] for f in features if f["properties"]["objectType"] == "tile"]
    assert tiles[0]["classification"]["name"] == "Excluded"
    assert tiles[1]["classification"] == {"name": "stroma", "color": list(type_colours(3)[2])}
    assert tiles[1]["measurements"]["type"] == 2

    levels, options, kind = ttis.layers(result)[-2]
    assert (options["name"], kind) == ("Tissue types", "labels")
    assert [levels[0][y, x] for x, y in result.coords[:4]] == [0, 2, 3, 1]
    assert options["features"]["type_name"].tolist() == ["", NAME, "stroma", "type 3"]


def test_without_types_nothing_new_appears(result):
    plain = replace(result, tissue_types=None)
    assert not {"type", "type_name"} & set(plain.to_dataframe())
    assert len(ttis.layers(plain)) == len(ttis.layers(result)) - 1
    assert "mostly from" not in plain._repr_html_()
