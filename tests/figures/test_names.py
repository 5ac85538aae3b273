"""What may leave the lab. Each private word here holds "roe"."""

from dataclasses import replace
from pathlib import Path
from string import Formatter

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.notes import NoteKind, recognised
from napari_ttis.core.records.provenance import Source
from napari_ttis.figures.figure import lay_out
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.report import write_report
from napari_ttis.figures.subjects import Subject
from napari_ttis.wording.names import HIDDEN, HIDDEN_NOTE, Names
from napari_ttis.wording.notes import Caveat
from tests.cases import make_bag, make_model
from tests.figures.figure_cases import texts

PRIVATE = {
    "slide": "B7: x",
    "file": "/data/Jo Roe/B7.h5",
    "files": "/Jo Roe and co/B7.h5 and C:\\Jo Roe\\B7.h5",
    "encoder": "C:\\Users\\jroe\\B7",
    "encoders": "/home/jroe/B7 and uni",
    "trained_on": "home/jroe/B7/",
    "letters": "B7",
}


@pytest.fixture(scope="module")
def result():
    return ttis.run(make_bag(60), make_model(classes=2))


def with_model_file(result, name):
    return replace(result, model=replace(result.model, source=Source(Path(name), name[::-1] * 2)))


def written(result, path, hide_names):
    """The caption, and the report's page up to its pictures' data."""
    write_report([(result, None)] * 2, path, hide_names=hide_names)
    page = "".join(part for part in path.read_text("utf-8").split('"') if "base64," not in part)
    return lay_out([Subject(result)], FigureOptions(hide_names=hide_names)).caption, page


@pytest.mark.parametrize("kind", NoteKind)
def test_a_note_loses_its_folders_or_names_and_keeps_its_numbers(kind):
    fields = [name for _, name, *_ in Formatter().parse(kind.value) if name]
    note = kind(**{name: PRIVATE.get(name, 1234) for name in fields})
    for same in (note, recognised(str(note))):
        (shown,), (hidden,) = Names(False).notes([same]), Names(True).notes([same])
        assert "roe" not in (shown + hidden).lower()
        assert "B7" not in hidden
        assert hidden.count("234") == shown.count("234") == note.count("234")


def test_a_value_that_is_on_no_list_is_hidden():
    note = Caveat.of("{patient}, in {place}: {count:,}", patient="123", place="a/b", count=1234)
    assert Names(True).notes([note]) == (f"{HIDDEN}, in {HIDDEN}: 1,234",)
    assert Names(False).notes([note]) == (f"123, in {HIDDEN}: 1,234",)


def test_a_files_name_stays_without_its_folder():
    (note,) = Names(False).notes([NoteKind.POSITIONS_NEARBY(file="C:\\jroe\\B7.h5")])
    assert note == NoteKind.POSITIONS_NEARBY(file="B7.h5")


def test_a_note_from_elsewhere_goes_whole_or_not_at_all():
    notes = ["Mrs Roe, at 0.5 µm/px.", "From jroe/B7.svs", "From D:\\jroe"]
    assert Names(False).notes(notes) == (notes[0], HIDDEN_NOTE)
    assert Names(True).notes(notes) == (HIDDEN_NOTE,)


@pytest.mark.parametrize(
    ("encoder", "shown", "hidden"),
    [
        ("MahmoodLab/UNI2-h", "UNI2-h", "UNI2-h"),
        ("/home/jroe/uni@B7", "uni@B7", "uni"),
        ("/home/jroe/tuned-on-B7", "tuned-on-B7", HIDDEN),
    ],
)
def test_only_a_published_encoder_is_named_among_hidden_names(result, encoder, shown, hidden):
    note = NoteKind.ENCODER_ASSUMED(encoder=f"{encoder}, before projection")
    result = replace(result, encoder=encoder, notes=(note,))
    for names, name in ((Names(False), shown), (Names(True), hidden)):
        assert names.shown(result).encoder == name
        assert f"from {name}, before projection." in names.shown(result).notes[0]


@pytest.mark.parametrize("hide_names", [False, True])
@pytest.mark.usefixtures("small_overviews")
def test_captions_and_reports_name_no_folder(result, tmp_path, hide_names):
    encoder = "/home/jroe/plip"
    source = f"text prompts (A, B), encoded by {encoder}"
    vectors = ClassVectors(vectors=np.eye(2), names=("A", "B"), prompts=("a", "b"), encoder=encoder)
    notes = (NoteKind.POSITIONS_NEARBY(file="/home/jroe/a.npy"), "Cut from /home/jroe/a.svs")
    result = replace(
        with_model_file(result, "/home/jroe/m.pt"),
        slide_id="/home/jroe/a.h5",
        encoder=encoder,
        class_source=source,
        class_vectors=vectors,
        notes=notes,
    )
    for text in written(result, tmp_path / "a.html", hide_names):
        assert "jroe" not in text
        assert "starts from text prompts (A, B), encoded by plip." in text
        assert "matched by name and count" in text
    assert set(result.to_dataframe()["slide_id"]) == {"a"}


@pytest.mark.usefixtures("small_overviews")
def test_hidden_names_leave_out_all_that_was_typed(result, tmp_path):
    result = replace(
        with_model_file(result, "for-roe.pt"),
        encoder="roe-vit",
        class_source="example patches of Mrs Roe's first biopsy",
        class_vectors=ClassVectors(vectors=np.eye(2), names=("A", "B")),
        notes=("Mrs Roe, born 1950.",),
    )
    for text in written(result, tmp_path / "a.html", False):
        assert all(word in text for word in ("for-roe.pt", "roe-vit", "biopsy", "born 1950"))
    for text in written(result, tmp_path / "a.html", True):
        assert "roe" not in text.lower().replace("roes", "")
        assert "starts from example patches (A, B)." in text


def test_two_compared_models_are_numbered_in_a_report(result, tmp_path):
    other = with_model_file(ttis.run(make_bag(60), make_model(classes=2, seed=1)), "jroe-b.pt")
    result = replace(with_model_file(result, "jroe-a.pt"), other=other)
    write_report([(result, None), (other, None)], path := tmp_path / "a.html", hide_names=True)
    page = path.read_text("utf-8")
    assert "jroe-" not in page
    assert all(words in page for words in ("only Model 1", "only Model 2", "<td>Model 2</td>"))


def test_two_compared_models_are_numbered_in_a_figure(result):
    other = ttis.run(make_bag(60), make_model(classes=2, seed=1))
    results = with_model_file(result, "jroe-a.pt"), with_model_file(other, "jroe-b.pt")
    figure = lay_out([Subject(each) for each in results], FigureOptions(hide_names=True))
    drawn = " ".join(texts(figure.page))
    assert "jroe-" not in drawn + figure.caption
    assert all(words in drawn for words in ("Model 1:", "Model 2:", "only Model 1"))
    assert "Model 2: Evidence for" in figure.caption
    assert "(Model 2" in figure.caption


@pytest.mark.parametrize(
    "slide_id", ["H123/24", "12/345/A.1", "TCGA-2Y.897C", "a.svs", "<b>a</b>", "A:1"]
)
def test_an_id_that_is_no_path_stays_whole(slide_id):
    assert Names(False).title_of(slide_id) == slide_id
