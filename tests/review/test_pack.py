import shutil
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.calibration import Calibration
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.digest import digest_of
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.prediction import Attribution, Prediction
from napari_ttis.core.records.provenance import SlideInfo, Source
from napari_ttis.core.records.result import DecisiveSet, HeldClusters, SplitStatus, View
from napari_ttis.review import pack as packing
from napari_ttis.review.blinding import WITHHELD_NOTE, blinded
from napari_ttis.review.log import ReviewStep, read_log
from napari_ttis.review.ordering import aliases
from napari_ttis.review.pack import pack
from napari_ttis.review.plain_result import without_folders
from napari_ttis.review.summary import summarise
from napari_ttis.review.wheel import WHEEL_NAME, write_wheel
from napari_ttis.review.worklist import open_worklist, result_of
from napari_ttis.workspace.review.journal import Journal
from tests.cases import make_bag
from tests.cohort.labelled import command, rows_of
from tests.io import slide_files
from tests.review.cases import enter, make_result

NAME = "DOE^JANE"


def content_of(file):
    """Give all that a file holds. A result's datasets are compressed."""
    parts = [file.read_bytes()]
    if file.suffix == ".ttis":
        with h5py.File(file) as h5:
            h5.visititems(lambda _, part: parts.append(bytes(getattr(part, "__array__", bytes)())))
    return b"".join(parts)


def holding(folder, *words):
    files = (file for file in folder.rglob("*.*") if file.is_file() and file.suffix != ".whl")
    contents = {file: content_of(file) for file in files}
    return [
        (file, word)
        for file, content in contents.items()
        for word in words
        if word.encode() in content or word in str(file.relative_to(folder))
    ]


def telling_result():
    """Make a result with the patient's name wherever text can stand."""
    result, source = make_result(NAME), Source(Path("/home", NAME, NAME), NAME, NAME)
    model = replace(
        result.model,
        **dict.fromkeys(("architecture", "encoder", "weights_digest", "code_digest"), NAME),
        options={NAME: NAME},
        option_choices={NAME: (NAME,)},
        notes=(NAME,),
        source=source,
    )
    calibration = Calibration(offsets=(0, 1), slides=9, model=NAME, settings=NAME)
    thumbnail = np.zeros((4, 4, 3), np.uint8)
    return replace(
        result,
        **dict.fromkeys(("encoder", "size_source", "bag_fingerprint", "device_description"), NAME),
        model=model,
        embeddings=source,
        slide=SlideInfo(
            size=(8, 8), mpp=0.5, thumbnail=thumbnail, thumbnail_downsample=2, source=source
        ),
        settings=replace(result.settings, calibration=calibration),
        class_vectors=ClassVectors(vectors=np.ones((2, 4)), names=("a", "b"), source=NAME),
        class_source=f"example patches of {NAME}",
        scores={NAME: np.ones(len(result.clusters))},
        split_status=SplitStatus(status="trained on", fold=0, note=NoteKind.TRAINED_ON(fold=0)),
        notes=(
            NoteKind.TRAINED_ON(fold=0),
            NoteKind.OTHER_SLIDE_NAME(file=NAME, slide=NAME),
            NoteKind.SCALE_TYPED(mpp=0.5),
            NoteKind.UNFAMILIAR(),
            f"Ask {NAME}.",
        ),
        other=result,
    )


def test_a_blinded_result_keeps_its_explanation_and_nothing_that_names_anybody(tmp_path):
    result = telling_result()
    ttis.save_result(result, tmp_path / "plain.ttis")
    assert NAME.encode() in content_of(tmp_path / "plain.ttis")

    ttis.save_result(hidden := blinded(result, "code"), tmp_path / "code.ttis")
    assert NAME.encode() not in content_of(tmp_path / "code.ttis")
    assert (hidden.other, hidden.mean_embedding, hidden.split_status) == (None, None, None)
    assert not hidden.class_vectors.vectors.any()
    saved = ttis.load_result(tmp_path / "code.ttis")
    assert digest_of(saved) == digest_of(result)
    np.testing.assert_array_equal(saved.evidence(), result.evidence())
    assert saved.class_source == "example patches (a, b)"
    assert saved.notes == (
        NoteKind.OTHER_SLIDE_NAME(file="(name hidden)", slide="(name hidden)"),
        "The scale, 0.5 µm/px, was typed in, not read from the slide.",
        NoteKind.UNFAMILIAR(),
        WITHHELD_NOTE,
    )


def test_the_records_that_go_whole_have_no_new_field():
    """Check that a new field names nobody, and gives no label away, before you list it here."""
    whole = (View, Prediction, Attribution, HeldClusters, DecisiveSet, DeletionCurve)
    assert {field.name for record in whole for field in fields(record)} == {
        *("indices", "order", "starts", "prediction", "weight", "task", "output", "patch_logits"),
        *("logit_shares", "attribution", "needs_attribution", "shares", "start", "clusters"),
        *("subclusters", "rows", "probabilities", "fractions", "removed", "attention", "random"),
        *("class_index", "is_of_blend"),
    }


def test_a_plain_result_names_its_files_but_no_folder(tmp_path):
    result, path = telling_result(), "/home/jdoe/uni"
    result = replace(
        result,
        **dict.fromkeys(("encoder", "size_source", "class_source"), path),
        model=replace(result.model, encoder=path, notes=(path,)),
        class_vectors=replace(result.class_vectors, source=path, encoder=path),
        notes=(NoteKind.POSITIONS_NEARBY(file=path), f"See {path}.", "Stained late."),
    )
    ttis.save_result(without_folders(result), tmp_path / "a.ttis")
    assert not holding(tmp_path, "/home", "jdoe", tmp_path.name)
    saved = ttis.load_result(tmp_path / "a.ttis")
    assert saved.notes == (NoteKind.POSITIONS_NEARBY(file="uni"), WITHHELD_NOTE, "Stained late.")
    assert saved.embeddings == Source(Path(NAME), NAME, NAME)
    assert saved.model.is_same_model(result.model)
    assert (saved.settings, saved.split_status) == (result.settings, result.split_status)
    assert list(saved.scores) == [NAME]


@pytest.fixture
def server(tmp_path):
    """Write a worklist of three results without positions, so that their slides can be tiny."""
    (folder := tmp_path / "jdoe" / "results").mkdir(parents=True)
    for index, name in enumerate(("doe_1", "doe_2", "=doe 3")):
        (scans := folder.parent / f"scans-{index}").mkdir()
        slide = slide_files.svs(scans, slide_files.pyramid(200, 160, index), **slide_files.JPEG)
        result = make_result(name, 0.6 + index / 8, slide=slide)
        ttis.save_result(replace(result, coords=None), folder / f"{name}.ttis")
    rows = "doe_1,Tumour,1950-01-02\ndoe_2,Normal,1951-01-02\n=doe 3,benign,1952-01-02\n"
    (folder / "worklist.csv").write_text(f"slide_id,label,born\n{rows}")
    return folder


def answer(folder, reviewer="A"):
    """Diagnose each slide of a pack, as a blinded review records it."""
    packed = open_worklist(folder)
    for code, alias in aliases(packed.items).items():
        given = {"step": ReviewStep.ALONE, "value": "Tumour", "shown_as": alias}
        enter(packed, reviewer, code, "diagnosis", **given)
    return folder / "reviews"


def answers_in(summary, *titles):
    columns, rows = summary.tables["Answers"]
    return [tuple(row[columns.index(title)] for title in titles) for row in rows]


def test_a_blinded_pack_names_nobody_and_its_key_puts_the_ids_back(server, tmp_path):
    done = command("pack", server, "--out", server / "round-1", "--blind")
    (key,) = (server / "pack-keys").iterdir()
    assert (done.status, str(key) in done.out, "scanned area stays" in done.out) == (0, True, True)
    laptop = (server / "round-1").rename(tmp_path / "laptop")
    assert not holding(laptop, "doe_", "doe 3", "jdoe", "benign", "1950-", "Aperio", "label 9x9")
    packed = open_worklist(laptop)
    codes = [item.slide_id for item in packed.items]
    assert (codes, {item.label for item in packed.items}) == (sorted(codes), {None})
    result, slide = packed.slide_of(packed.items[0], result_of(packed.items[0]), None)
    assert (slide.path.parent, slide.mpp, result.slide_id) == (laptop / "slides", 0.25, codes[0])

    moved, reviews = server.rename(server.with_name("moved")), answer(laptop)
    names = [row["blinded_name"] for row in rows_of(moved / "pack-keys" / key.name)]
    assert answers_in(summarise(moved, [reviews]), "slide_id", "Label", "Result") == [
        ("doe_1", "Tumour", "current"),
        ("doe_2", "Normal", "current"),
        ("=doe 3", "benign", "current"),
    ]
    assert answers_in(summarise(moved, [reviews]), "Blinded name") == [(name,) for name in names]
    within = summarise(laptop)
    assert answers_in(within, "slide_id") == [(code,) for code in codes]
    assert "its ids are codes" in within.notes[0]


def test_several_packs_each_have_a_key_and_a_lost_one_stops_only_the_summary(
    server, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    (table := server.parent / "some.csv").write_text("slide_id\ndoe_2\n")
    lost = pack(open_worklist(server), tmp_path / "a", blind=True).key
    pack(open_worklist(table), tmp_path / "b", blind=True)
    for name in "ab":
        shutil.copytree(answer(tmp_path / name, name), server / "reviews", dirs_exist_ok=True)
    found = answers_in(summarise(server), "slide_id", "Reviewer")
    assert found == [("doe_1", "a"), ("doe_2", "a"), ("doe_2", "b"), ("=doe 3", "a")]

    journal = Journal(server, "b")
    journal.sync()
    assert list(journal.record.slides) == ["doe_2"]
    assert read_log(journal.log.path)[1][0].slide_id.startswith("pack-")

    lost.write_text("code,slide_id\n")
    with pytest.raises(InputError, match="lacks the code"):
        summarise(server)
    lost.unlink()
    with pytest.raises(InputError, match=f"{lost.name} is missing.*backup"):
        summarise(server)
    assert all(code.startswith(lost.stem) for code in Journal(server, "a").record.slides)


def test_a_pack_that_is_refused_or_fails_leaves_no_key(server, tmp_path, monkeypatch):
    worklist, before = open_worklist(server), set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="is for the keys"):
        pack(worklist, server / "pack-keys" / "a", blind=True)
    (server / "pack-keys").touch()
    with pytest.raises(InputError, match="key to this pack's codes cannot be written"):
        pack(worklist, tmp_path / "a", blind=True)
    (server / "pack-keys").unlink()

    def write_key_and_stop(file, ids):
        file.touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(packing, "write_key", write_key_and_stop)
    with pytest.raises(KeyboardInterrupt):
        pack(worklist, tmp_path / "a", blind=True)
    assert set(tmp_path.rglob("*")) == before


def test_a_blinded_pack_without_a_model_still_offers_the_diagnoses(tmp_path):
    slide = slide_files.picture(tmp_path, slide_files.pyramid(64, 64))
    result = replace(ttis.run(make_bag()), coords=None, slide=ttis.open_slide(slide, mpp=40).info)
    ttis.save_result(result, tmp_path / "a.ttis")
    (tmp_path / "worklist.csv").write_text("slide_id,label\na,Tumour\nlost,Normal\n")
    done = command("pack", tmp_path, "--out", tmp_path / "pack", "--blind")
    assert (done.status, "a: encoded again, without loss" in done.out) == (1, True)
    (item,) = (packed := open_worklist(tmp_path / "pack")).items
    assert (item.label, packed.classes_for(item)) == (None, ("Normal", "Tumour"))
    assert packed.slide_of(item, result_of(item), None)[1].mpp == 40


def test_a_plain_pack_names_no_folder_even_in_an_id(server, tmp_path):
    path = "/home/jdoe/doe_1.svs"
    (server / "worklist.csv").write_text(f"slide_id,result_path\n{path},doe_1.ttis\ndoe_2,\n")
    pack(open_worklist(server), out := server / "pack")
    assert not holding(out, "jdoe", tmp_path.name)
    copy = out / "slides" / "doe_2.svs"
    assert copy.read_bytes() == (server.parent / "scans-1" / "a.svs").read_bytes()
    assert ttis.load_result(out / "results" / "doe_2.ttis").slide.source.path == copy
    assert answers_in(summarise(server, [answer(out)]), "slide_id") == [("doe_1",), ("doe_2",)]


@pytest.mark.parametrize("chosen", ["", "1.2.3.VOLUME0.dcm"])
def test_a_plain_pack_holds_only_the_slides_own_dicom_series(tmp_path, chosen):
    levels = slide_files.pyramid(64, 64, count=1)
    slide = slide_files.dicom(tmp_path, levels, chosen=chosen)
    (others := tmp_path if chosen else slide / "others").mkdir(exist_ok=True)
    slide_files.dicom(others, levels, series="9.9.9")
    ttis.save_result(replace(make_result("a", slide=slide), coords=None), tmp_path / "a.ttis")
    pack(open_worklist(tmp_path), tmp_path / "pack")
    files = sorted(file.name for file in (tmp_path / "pack").rglob("*.dcm"))
    assert files == ["1.2.3.LABEL1.dcm", "1.2.3.VOLUME0.dcm"]
    assert result_of(open_worklist(tmp_path / "pack").items[0]).slide.source.path.exists()


def test_the_wheel_holds_every_kind_of_file_that_the_package_needs(tmp_path):
    write_wheel(tmp_path)
    with zipfile.ZipFile(tmp_path / WHEEL_NAME) as wheel:
        held = {Path(name).suffix for name in wheel.namelist()}
    files = Path(ttis.__file__).parent.rglob("[!.]*.*")
    assert {file.suffix for file in files if "__pycache__" not in file.parts} <= held
