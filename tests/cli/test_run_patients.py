from types import SimpleNamespace

import pytest

import napari_ttis as ttis
from napari_ttis.cohort.batch.folder import INDEX
from napari_ttis.io.checkpoints import save_model
from tests.cases import make_bag, make_model
from tests.cohort.labelled import command, rows_of
from tests.files import write_case, write_embeddings

A, B, LONE = "TCGA-AA-0001-01Z-00-DX1", "TCGA-AA-0001-01Z-00-DX2", "TCGA-AA-0002-01Z-00-DX1"


@pytest.fixture
def lab(tmp_path):
    features, out, model = tmp_path / "features", tmp_path / "out", tmp_path / "m.safetensors"
    features.mkdir()
    save_model(make_model(), model)

    def write(name, seed):
        bag = make_bag(60, seed=seed)
        return write_embeddings(features / f"{name}.h5", bag.features, bag.coords)

    def run(*flags, given=features):
        return command("run", given, "--model", model, "--out", out, *flags)

    def expected(*names):
        return ttis.run_patient([features / f"{name}.h5" for name in names], model)

    def patients():
        return {row["case_id"]: row for row in rows_of(out / "patients.csv")}

    for seed, name in enumerate((A, B, LONE)):
        write(name, seed)
    return SimpleNamespace(**locals())


def numbers(row, prefix="p"):
    return [float(row[f"{prefix}(Class {index})"]) for index in range(3)]


def test_barcodes_give_a_row_for_each_patient_with_the_columns_of_the_slides(lab):
    done = lab.run()
    assert done.out.count("Patient TCGA-AA-0001: Class") == done.out.count("Patient") == 1
    slides, (both, lone) = rows_of(lab.out / "predictions.csv"), lab.patients().values()
    assert list(both) == list(slides[0])
    assert lone == slides[2]
    expected = lab.expected(A, B)
    assert numbers(both) == pytest.approx(expected.probabilities)
    assert numbers(both, "p_all_patches") == pytest.approx(expected.baseline.probabilities)
    assert float(both["weight_class"]) == pytest.approx(expected.views["class"].weight)
    assert (both["slide_id"], both["patches"]) == (f"{A}; {B}", "120")
    saved = ttis.load_result(lab.out / f"{B}.ttis")
    assert saved.patient.evidence(saved.task, 0) == pytest.approx(expected.evidence_by_slide(0))
    assert saved.patient.slides[0].embeddings == lab.features / f"{A}.h5"

    table = (lab.out / "patients.csv").read_bytes()
    assert "0 run, 3 up to date" in lab.run().out
    (lab.out / INDEX).unlink()
    assert "0 run, 3 up to date" in lab.run().out
    assert (lab.out / "patients.csv").read_bytes() == table


def test_a_table_names_the_patients_and_without_it_their_rows_go(lab, tmp_path):
    for seed, name in enumerate((A, B, LONE)):
        (lab.features / f"{name}.h5").rename(lab.features / f"s{seed}.h5")
    labels = tmp_path / "slides.csv"
    labels.write_text("FILENAME,PATIENT\ns0.h5,Anna\ns1.h5,Bo\ns2.h5,anna\n")
    assert lab.run("--labels", labels).status == 0
    assert numbers(lab.patients()["Anna"]) == pytest.approx(lab.expected("s0", "s2").probabilities)
    assert "0 run" in lab.run().out
    assert not (lab.out / "patients.csv").exists()
    assert ttis.load_result(lab.out / "s0.ttis").patient is None
    labels.write_text("FILENAME,PATIENT\nother.h5,Anna\n")
    assert "names the patient of none of these slides" in lab.run("--labels", labels).err


@pytest.mark.parametrize("is_given_alone", [False, True])
def test_a_changed_or_new_slide_renews_the_patient_in_every_result(lab, is_given_alone):
    lab.run()
    for name, names in ((B, (A, B)), (third := A.replace("DX1", "DX3"), (A, B, third))):
        file = lab.write(name, seed=len(names) + 5)
        assert "1 run" in lab.run(given=file if is_given_alone else lab.features).out
        expected = lab.expected(*names).probabilities
        assert numbers(lab.patients()["TCGA-AA-0001"]) == pytest.approx(expected)
        assert ttis.load_result(lab.out / f"{A}.ttis").patient.output == pytest.approx(expected)


@pytest.mark.parametrize("fault", ["cut", "gone"])
def test_a_patient_who_lacks_a_slide_has_no_prediction_until_it_is_back(lab, fault):
    lab.run()
    file = lab.features / f"{B}.h5"
    file.write_text("cut") if fault == "cut" else file.unlink()
    lab.write(A, seed=9)
    assert "Patient TCGA-AA-0001: no prediction." in lab.run().out
    row = lab.patients()["TCGA-AA-0001"]
    assert (row["prediction"], row["p(Class 0)"]) == ("", "")
    assert row["notes"].startswith("There is no prediction for this patient.")
    assert ttis.load_result(lab.out / f"{A}.ttis").patient is None
    lab.write(B, seed=1)
    assert lab.run().status == 0
    assert numbers(lab.patients()[row["case_id"]]) == pytest.approx(
        lab.expected(A, B).probabilities
    )


def test_an_edited_table_of_patients_is_not_replaced(lab):
    lab.run()
    with (lab.out / "patients.csv").open("a") as file:
        file.write("my remark\n")
    assert "patients.csv exists, and is not as 'run' left it" in lab.run().err
    assert lab.run("--overwrite").status == 0
    assert len(lab.patients()) == 2


def test_slides_of_different_folds_are_not_joined(lab, tmp_path):
    for fold, (trained, tested) in enumerate([(A, B), (B, A)]):
        save_model(make_model(seed=fold), tmp_path / f"s_{fold}_checkpoint.safetensors")
        (tmp_path / f"splits_{fold}.csv").write_text(f"train,val,test\n{trained},,{tested}\n")
    flags = ("--model", tmp_path, "--splits", tmp_path, "--out", lab.out)
    assert "slides in different folds" in command("run", lab.features, *flags).out
    row = lab.patients()["TCGA-AA-0001"]
    assert (row["prediction"], row["split_status"]) == ("", "trained on")


def test_a_patient_who_is_named_after_their_first_slide_keeps_that_slide(lab, tmp_path):
    for name, new in ((A, "s1"), (B, "s2"), (LONE, "s3")):
        (lab.features / f"{name}.h5").rename(lab.features / f"{new}.h5")
    (labels := tmp_path / "slides.csv").write_text("slide_id,case_id\ns1,s1\ns2,s1\ns3,s3\n")
    assert lab.run("--labels", labels).status == 0
    patients = lab.patients()
    assert [row["slide_id"] for row in patients.values()] == ["s1; s2", "s3"]
    assert numbers(patients["s1"]) == pytest.approx(lab.expected("s1", "s2").probabilities)


@pytest.mark.parametrize("patient", ["Anna", "s1"])
@pytest.mark.parametrize("given", [["s2", "s3"], ["s1", "s2", "s3"]])
def test_a_slide_whose_patient_was_trained_on_is_not_held_out(lab, tmp_path, given, patient):
    (split := tmp_path / "split.csv").write_text("train,val,test\ns1,,s2\n,,s3\n")
    labels = tmp_path / "slides.csv"
    labels.write_text(f"slide_id,case_id\ns1.svs,{patient}\ns2.svs,{patient}\ns3.svs,Bo\n")
    files = [lab.write(name, seed) for seed, name in enumerate(given)]
    assert lab.run(*files[1:], "--splits", split, "--labels", labels, given=files[0]).status == 0
    statuses = [row["split_status"] for row in rows_of(lab.out / "predictions.csv")]
    assert statuses[-2:] == ["trained on", "held out"]


def test_a_pack_holds_the_patients_prediction_only_with_all_their_slides(tmp_path):
    cases = [write_case(tmp_path, name, seed) for seed, name in enumerate("xy")]
    (tmp_path / "t.csv").write_text("slide_id,case_id\nx,Anna Berg\ny,Anna Berg\n")
    flags = ("--labels", tmp_path / "t.csv", "--slides", tmp_path, "--out", out := tmp_path / "out")
    command("run", *(case.embeddings for case in cases), "--model", cases[0].model, *flags)
    (out / "one.csv").write_text("slide_id\nx\n")

    def packed(name, *given):
        assert command("pack", *given, "--out", tmp_path / name).status == 0
        return ttis.load_result(min((tmp_path / name).glob("*/*.ttis"))).patient

    whole = packed("whole", out)
    assert whole.output == pytest.approx(ttis.load_result(out / "x.ttis").patient.output)
    assert (whole.name, [slide.embeddings for slide in whole.slides]) == ("", [None, None])
    assert packed("part", out / "one.csv") is None
    assert packed("blind", out, "--blind") is None


@pytest.fixture
def two_scales(tmp_path):
    """One patient, whose slides were scanned at 20× and 40×, but tiled alike in pixels."""
    (scans := tmp_path / "scans").mkdir()
    files = [write_case(scans, A, 0, mpp=0.5), write_case(scans, B, 1, mpp=0.25)]
    flags = ("--model", files[0].model, "--slides", scans, "--out", tmp_path / "out")
    return [case.embeddings for case in files], flags


def test_two_magnifications_are_joined_only_on_request_and_then_marked(two_scales, tmp_path):
    files, flags = two_scales
    refused = command("run", *files, *flags).out
    assert "no prediction" in refused
    assert "--allow-mismatch" in refused

    assert "no prediction" not in command("run", *files, *flags, "--allow-mismatch").out
    (row,) = rows_of(tmp_path / "out/patients.csv")
    assert sum(numbers(row)) == pytest.approx(1, abs=1e-4)
    assert "µm" in row["notes"]
    for name in (A, B):
        assert any(
            "µm" in note for note in ttis.load_result(tmp_path / f"out/{name}.ttis").warnings
        )


def test_two_magnifications_are_not_joined_across_commands(two_scales, tmp_path):
    files, flags = two_scales
    command("run", files[0], *flags)
    assert "no prediction" in command("run", files[1], *flags).out
    assert ttis.load_result(tmp_path / f"out/{A}.ttis").patient is None
