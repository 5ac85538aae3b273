"""A checkpoint carries what it was trained on, and input that contradicts it is refused."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.io.calibrations import load_calibrations
from napari_ttis.io.checkpoints import save_model
from napari_ttis.io.splits import read_split
from napari_ttis.io.training_slides import HashedSlides
from tests.cases import make_bag, make_model
from tests.cohort.labelled import WIDTH, command, one_thread, rows_of, write_cohort
from tests.files import write_embeddings, write_marked_slide
from tests.models.layouts import LAYOUTS, features

QUICK = "--width", 8, "--epochs", 1, "--no-evidence"
FIXTURES = Path(__file__).parents[1] / "fixtures"


def retile(file, magnification=20, encoder="uni_v1"):
    with h5py.File(file, "a") as h5:
        h5["features"].attrs["encoder"] = encoder
        h5["coords"].attrs.update(patch_size=256, target_magnification=magnification)
    return file


def new_slide(path, **how):
    random = np.random.default_rng(7)
    coords = 256 * np.stack(np.divmod(np.arange(64), 8), axis=1)
    return retile(write_embeddings(path, random.normal(size=(64, WIDTH)), coords), **how)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    cohort = write_cohort(home := tmp_path_factory.mktemp("study"), patients=33)
    for file in cohort.bags.iterdir():
        retile(file)
    with one_thread():
        assert (
            command("evaluate", *cohort.flags, *QUICK, "--calibrate", "--out", home / "s").status
            == 0
        )
    models, splits = home / "s/models/abmil", home / "s/splits"
    first = shutil.copy(models / "s_0_checkpoint.safetensors", home / "alone.safetensors")
    split = read_split(splits / "splits_0.csv")
    return SimpleNamespace(
        **vars(cohort), out=home / "s", models=models, splits=splits, first=first, split=split
    )


def test_one_file_holds_it_all_and_lists_nobody(study, tmp_path):
    model = ttis.load_model(study.first)
    assert (model.info.encoder, model.info.patch_microns) == ("uni_v1", 128)
    assert not list(study.models.glob("*.domain"))
    far = ttis.Bag(np.random.default_rng(0).normal(30, size=(64, WIDTH)))
    assert any("unlike" in note for note in ttis.run(far, model).notes)
    content = study.first.read_bytes()
    header = content[8 : 8 + int.from_bytes(content[:8], "little")].decode().lower()
    assert not [r for r in study.rows if r["slide_id"] in header or r["case_id"].lower() in header]
    ttis.save_model(model, tmp_path / "again.safetensors")
    assert (tmp_path / "again.safetensors").read_bytes() == content


@pytest.mark.parametrize(
    ("how", "found"),
    [
        ({"encoder": "resnet50"}, "these are from resnet50"),
        ({"magnification": 10}, "these are 256 µm"),
    ],
)
def test_other_features_are_refused_or_else_marked(study, tmp_path, how, found):
    slide = new_slide(tmp_path / "new.h5", **how)
    for call in (ttis.run, lambda *given: ttis.deletion_curve(*given, np.ones(64))):
        with pytest.raises(ttis.InputError, match=found):
            call(slide, study.first)
    marked = ttis.run(slide, study.first, allow_mismatch=True)
    assert found in " ".join(ttis.what_if(slide, study.first, marked, exclude=[0]).warnings)

    run = "run", slide, "--model", study.first, "--out", tmp_path / "out"
    done = command(*run)
    assert (done.status, "--allow-mismatch" in done.err, (tmp_path / "out").exists()) == (
        1,
        True,
        False,
    )
    assert command(*run, "--allow-mismatch").status == 0
    assert found in rows_of(tmp_path / "out/predictions.csv")[0]["notes"]


@pytest.mark.parametrize(("mpp", "is_refused"), [(0.46, False), (0.55, False), (0.25, True)])
def test_the_slides_scale_tells_the_magnification_where_the_file_does_not(study, mpp, is_refused):
    rows = np.random.default_rng(1).normal(size=(2, WIDTH))
    bag = ttis.Bag(rows, [(0, 0), (500, 0)], 256 * mpp, unit="µm")
    if is_refused:
        with pytest.raises(ttis.InputError, match="patches of 128 µm, but these are 64 µm"):
            ttis.run(bag, study.first)
    else:
        assert "µm wide" not in " ".join(ttis.run(bag, study.first).notes)


def test_class_vectors_of_another_encoder_are_refused(study, tmp_path):
    vectors = ClassVectors(vectors=np.eye(2, WIDTH), encoder="conch")
    with pytest.raises(ttis.InputError, match="different encoders"):
        ttis.run(new_slide(tmp_path / "new.h5"), study.first, guidance=vectors)


def test_a_cohort_at_two_magnifications_is_refused(study, tmp_path):
    bags = shutil.copytree(study.bags, tmp_path / "bags")
    retile(bags / "004.0.h5", magnification=40)
    flags = "--embeddings", bags, *study.flags[2:]
    for line in (
        ("train", *flags, "--arch", "abmil", "--out", tmp_path / "m.safetensors"),
        ("evaluate", *flags, *QUICK, "--out", tmp_path / "s"),
        ("domain", bags, "--model", study.first),
    ):
        assert "the patches of 004.0 are 64 µm wide" in command(*line).err
    assert [path.name for path in tmp_path.iterdir()] == ["bags"]
    done = command("evaluate", *flags, *QUICK, "--out", tmp_path / "s", "--allow-mismatch")
    assert "Warning: The slides were tiled at different magnifications" in done.out


def test_a_training_slide_is_known_without_a_split_and_under_another_name(study, tmp_path):
    def status(file):
        standing = ttis.run(file, study.first, evidence=False).split_status
        return standing and standing.status

    for part, expected in (("train", "trained on"), ("val", "trained on"), ("test", None)):
        file = study.bags / f"{min(getattr(study.split, part))}.h5"
        assert (status(file), status(shutil.copy(file, tmp_path / "renamed.h5"))) == (expected,) * 2


def test_no_split_makes_a_training_slide_held_out(study, tmp_path):
    seen, fair = sorted(study.split.train)[:3], sorted(study.split.test)
    bags = shutil.copytree(study.bags, tmp_path / "bags")
    shutil.copy(bags / f"{seen[0]}.h5", bags / "renamed.h5")
    split = tmp_path / "split.csv"
    split.write_text("train,val,test\nx,y,renamed\n" + "".join(f",,{s}\n" for s in seen + fair))
    ready = "--model", study.first, "--splits", split, "--no-evidence"
    for expected in ("45 run", "0 run"):
        assert expected in command("run", bags, *ready, "--out", tmp_path / "r").out
        rows = rows_of(tmp_path / "r/predictions.csv")
        assert [row["slide_id"] for row in rows if row["split_status"] == "held out"] == fair
        (tmp_path / "r/.napari-ttis-index").unlink()

    labels = tmp_path / "labels.csv"
    labels.write_text(study.labels.read_text() + "Other,renamed,Normal\n")
    done = command(
        "evaluate", "--embeddings", bags, "--labels", labels, *ready, "--out", tmp_path / "s"
    )
    assert (done.status, "renamed: Fold 0 was trained on this slide" in done.err) == (1, True)
    assert [row["slide_id"] for row in rows_of(tmp_path / "s/predictions.csv")] == fair
    assert str(study.first.parent) not in (tmp_path / "s/summary.md").read_text()


def test_folds_cannot_share_their_weights(study, tmp_path):
    for fold in range(3):  # the files differ, since torch.save writes their names into them
        torch.save(LAYOUTS["clam_sb"].state_dict(), tmp_path / f"s_{fold}_checkpoint.pt")
    ready = "--model", tmp_path, "--splits", study.splits, "--out", tmp_path / "out"
    for line in (("run", study.bags), ("evaluate", *study.flags)):
        assert "the very same weights" in command(*line, *ready).err


def test_stamps_training_patients_are_read(tmp_path):
    about = {"train_patients": ["TCGA-AB-1234", "P7"], "valid_patients": ["P8"]}
    torch.save(
        {"state_dict": LAYOUTS["vit"].state_dict(), "hyper_parameters": about}, tmp_path / "m.ckpt"
    )
    ttis.save_model(tmp_path / "m.ckpt", tmp_path / "m.safetensors")
    names = "TCGA-AB-1234-01Z-00-DX1", "p7_2", "P7", "P70", "P8-A"
    for file in ("m.ckpt", "m.safetensors"):
        model = ttis.load_model(tmp_path / file)
        bags = (ttis.Bag(features(20).numpy(), slide_id=name) for name in names)
        is_seen = [ttis.run(bag, model, evidence=False).split_status is not None for bag in bags]
        assert is_seen == [True, True, True, False, False]


def test_a_calibration_holds_only_for_what_it_was_learnt_with(study, tmp_path):
    slide, file = new_slide(tmp_path / "new.h5"), study.out / "calibration.json"
    assert "is calibrated" in " ".join(ttis.run(slide, study.first, calibration=file).notes)
    with pytest.raises(ttis.InputError, match="learnt with no class vectors"):
        ttis.run(slide, study.first, calibration=file, guidance=np.eye(2, WIDTH))
    for damage, found in (("NaN,", "not all finite"), ("0,", "has 3 offsets")):
        (tmp_path / "c.json").write_text(
            file.read_text().replace('"offsets": [', f'"offsets": [{damage}')
        )
        with pytest.raises(ttis.InputError, match=found):
            ttis.run(slide, study.first, calibration=tmp_path / "c.json")


def test_the_stored_versions_with_a_training_record_still_open():
    model = ttis.load_model(FIXTURES / "checkpoint_v2.safetensors")
    assert (model.info.encoder, model.info.patch_microns) == ("example", 128)
    assert [model.training_slides.lists(name) for name in ("000.0", "other")] == [True, False]
    assert model.training_slides.lists("other", "P1")
    assert model.training_domain.centres.shape[1] == WIDTH
    logits = model(torch.linspace(-1, 1, 3 * WIDTH).reshape(3, WIDTH))
    assert logits.tolist() == pytest.approx([-0.241759, -0.182761], abs=1e-5)

    (calibration,) = load_calibrations(FIXTURES / "calibration-v2.json")
    assert (calibration.offsets, calibration.class_vectors) == ((0.25, -0.25), "")
    assert calibration.is_of_model(model.info)

    result = ttis.load_result(FIXTURES / "result-v3.ttis")
    assert (result.split_status.status, result.split_status.fold) == ("trained on", None)
    assert (result.model.patch_microns, result.settings.calibration) == (128, calibration)
    assert result.probabilities == pytest.approx([0.6446765, 0.3553235], abs=1e-6)


def test_a_run_holds_its_slides_to_the_first_where_the_model_records_nothing(tmp_path):
    (bags := tmp_path / "bags").mkdir()
    for name, how in {
        "a": {},
        "b": {"magnification": 40},
        "c": {"encoder": "conch"},
        "d": {},
    }.items():
        new_slide(bags / f"{name}.h5", **how)
    save_model(make_model(WIDTH), tmp_path / "m.safetensors")
    run = "run", bags, "--model", tmp_path / "m.safetensors", "--out", tmp_path / "r"
    assert "Failed: b, c" in command(*run).out
    assert command(*run, "--allow-mismatch").status == 0
    notes = [row["notes"] for row in rows_of(tmp_path / "r/predictions.csv")]
    assert ["different" in note for note in notes] == [False, True, True, False]


def test_the_slides_tell_a_cohorts_magnifications_where_the_files_do_not(tmp_path):
    cohort = write_cohort(tmp_path)
    (slides := tmp_path / "slides").mkdir()

    def evaluated(finest):
        for row in cohort.rows:
            mpp = finest if row["case_id"] == "P1" else 0.5
            write_marked_slide(
                slides / f"{row['slide_id']}.tiff", (800, 800), [(0, 0)], 800, mpp, [1]
            )
        return command(
            "evaluate", *cohort.flags, *QUICK, "--slides", slides, "--out", tmp_path / "s"
        )

    assert "the patches of 001.0 are 25 µm wide" in evaluated(0.25).err
    assert evaluated(0.5).status == 0
    assert (
        ttis.load_model(tmp_path / "s/models/abmil/s_0_checkpoint.safetensors").info.patch_microns
        == 50
    )


def test_a_patients_other_slide_is_known_where_ids_start_with_the_patient():
    told = HashedSlides.of_slides({"P1_1": "P1", "P2_1": "P2"}, [])
    untold = HashedSlides.of_slides({"1_1": "2", "3_1": "1"}, [])
    assert (told.lists("P1_2"), told.lists("P3_1"), untold.lists("1_2")) == (True, False, False)


def test_a_checkpoint_names_no_folder(tmp_path):
    model = make_model()
    model.info = replace(model.info, encoder="/home/jdoe/encoders/mine.bin")
    save_model(model, tmp_path / "m.safetensors")
    assert b"jdoe" not in (tmp_path / "m.safetensors").read_bytes()
    assert ttis.run(make_bag(encoder=model.info.encoder), tmp_path / "m.safetensors").warnings == ()
