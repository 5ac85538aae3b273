"""The public calls, but for those that open a window."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from matplotlib.text import Text

import napari_ttis as ttis
from napari_ttis.case.loading import Case, load_case
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.words import percent
from tests.cases import make_model
from tests.cohort.labelled import command, rows_of, write_cohort
from tests.driven import Driven
from tests.files import OWN_CODE, write_in_microns


@pytest.fixture(scope="module")
def result(case):
    return ttis.run(ttis.read_bag(case.embeddings, slide=case.slide), case.model)


@pytest.fixture
def code(tmp_path):
    (tmp_path / "mine.py").write_text(OWN_CODE)
    return tmp_path / "mine.py"


def texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_importing_loads_no_library():
    check = "import sys, napari_ttis; assert not {'numpy', 'torch', 'typer'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_paths_do_for_objects(case, result, tmp_path):
    assert np.array_equal(ttis.run(case.embeddings, str(case.model)).evidence(), result.evidence())
    ttis.save_result(result, saved := tmp_path / "a.ttis")
    assert ttis.what_if(case.embeddings, case.model, saved, exclude=[3]).patches == 399


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ttis.run(torch.ones(5, 16), make_model()),
            r"Tensor, of shape \(5, 16\).*ttis.Bag",
        ),
        (lambda: ttis.run(make_model(), None), "The bag is of type ABMIL"),
        (lambda: ttis.run(ttis.Bag(np.eye(3)), {}), "a torch module is expected"),
        (lambda: ttis.run(ttis.Bag(np.eye(3)), None, {"ratio": 0.3}), "ttis.Settings"),
        (lambda: ttis.figure(ttis.Bag(np.eye(3))), "what ttis.run returned"),
        (lambda: ttis.save_result(ttis.run(ttis.Bag(np.eye(3))), None), "a path"),
        (lambda: ttis.save_model(torch.nn.Linear(2, 2), "m"), "not a built-in architecture"),
        (lambda: ttis.load_model(make_model()), "a path"),
        (lambda: ttis.read_bag(np.eye(3)), "a path"),
        (lambda: ttis.open_slide(None), "a path"),
        (lambda: ttis.load_result(3), "a path"),
        (lambda: ttis.view(np.eye(3)), "the path of a slide"),
        (lambda: ttis.train(np.eye(3), "l.csv", "abmil", "m"), "'embeddings'.*Give a path"),
        (lambda: ttis.train("b", "l.csv", "abmil", "m", epochs="3"), "a whole number"),
        (lambda: ttis.evaluate("b", "l.csv", "s", arch="abmil", folds=1), "'folds' is 1"),
    ],
)
def test_a_wrong_type_is_told_what_is_accepted(call, message):
    with pytest.raises(ttis.InputError, match=message):
        call()


def test_the_dataframe_is_the_csv_export(result, tmp_path):
    ttis.save_result(result, tmp_path / "a.ttis")
    assert command("export", tmp_path / "a.ttis", "--out", tmp_path / "a.csv").status == 0
    frame, exported = result.to_dataframe(), pd.read_csv(tmp_path / "a.csv")
    pd.testing.assert_frame_equal(frame, exported, check_dtype=False, atol=1e-4, rtol=1e-3)
    assert np.array_equal(frame[["x", "y"]], result.coords)
    assert np.allclose(frame["evidence(Class 1)"], result.evidence(1), rtol=1e-8, atol=0)


def test_the_line_and_the_card_give_the_prediction_as_text(result):
    named = result.with_class_names(("<b>A", "<b>B", "<b>C"))
    share = percent(result.probabilities.max())
    assert f"{named.class_names[result.class_index()]} {share}".replace("\xa0", " ") in repr(named)
    card = named._repr_html_()
    assert share in card
    assert "&lt;b&gt;" in card
    assert not any(name in card for name in named.class_names)
    assert all(f"{view.weight:.3f}" in card for view in result.views.values())


def test_a_figure_is_matplotlibs_own_and_takes_scores(case, result, tmp_path):
    drawn = ttis.figure(result, case.slide, ["evidence", "$Ki$"], {"$Ki$": np.arange(400)})
    assert isinstance(drawn, Figure)
    assert "Evidence for Class" in texts(drawn)
    assert "$Ki$" in texts(drawn)
    assert "399" in texts(drawn)
    drawn.savefig(tmp_path / "a.pdf")
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert (
        "matplotlib.pyplot" not in sys.modules or not sys.modules["matplotlib.pyplot"].get_fignums()
    )


def test_a_figure_of_two_models_compares_them(case, result):
    other = ttis.run(ttis.read_bag(case.embeddings, slide=case.slide), make_model(seed=1))
    drawn = ttis.figure([result, other], case.slide)
    assert "only ABMIL B" in texts(drawn)
    assert "matched by order" in drawn.caption
    assert "both for" not in texts(ttis.figure([result, result], case.slide))


def test_train_and_evaluate_are_the_commands(tmp_path):
    cohort, small = write_cohort(tmp_path), {"width": 8, "epochs": 2}
    model = ttis.train(cohort.bags, cohort.labels, "abmil", tmp_path / "a.safetensors", **small)
    flags = "--arch", "abmil", "--width", 8, "--epochs", 2
    assert command("train", *cohort.flags, *flags, "--out", tmp_path / "b.safetensors").status == 0
    theirs = ttis.load_model(tmp_path / "b.safetensors").state_dict()
    assert all(torch.equal(value, theirs[key]) for key, value in model.state_dict().items())
    study = ttis.evaluate(cohort.bags, cohort.labels, tmp_path / "s", arch="abmil", **small)
    assert sorted(study.predictions["slide_id"]) == [row["slide_id"] for row in cohort.rows]
    assert len(study.metrics) == len(rows_of(tmp_path / "s" / "metrics.csv"))


def test_a_command_runs_the_code_that_it_is_given(case, code, tmp_path):
    ran = command("run", case.embeddings, "--model", f"{code}:build", "--out", tmp_path / "out")
    assert ran.status == 0, ran.err
    saved = ttis.load_result(tmp_path / "out" / "case.1.ttis")
    means = torch.tensor(case.bag.features[:, :2]).mean(dim=0)
    assert np.allclose(saved.baseline.probabilities, (20 * means).softmax(0), atol=1e-5)
    assert saved.class_names == ("First", "Second")


def test_workers_get_a_model_from_code(code, case):
    import cloudpickle

    from napari_ttis.api.arguments import as_model

    model = pickle.loads(cloudpickle.dumps(as_model(f"{code}:build")))
    assert ttis.run(case.bag, model).class_names == ("First", "Second")


def test_code_runs_from_no_result_drop_or_checkpoint(case, code, tmp_path):
    ttis.save_result(ttis.run(case.embeddings, f"{code}:build"), saved := tmp_path / "a.ttis")
    code.with_suffix(".ran").unlink()
    workspace = Driven()
    workspace.open(saved)
    assert workspace.settle().class_names == ("First", "Second")
    assert (workspace.errors, workspace.inputs.model) == ([], None)
    for path in (code, code.with_name("mine.py:build")):
        workspace.open(path)
        workspace.open(model=path)
        workspace.settle()
        with pytest.raises(ttis.InputError):
            ttis.load_model(path)
    assert workspace.errors
    assert command("report", saved, "--out", tmp_path / "a.html").status == 0
    packing = "--slides", case.slide.parent, "--out", tmp_path.with_name("pack")
    assert command("pack", saved.parent, *packing).status == 0
    assert not code.with_suffix(".ran").exists()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("absent", "has no function absent"),
        ("broken", "failed: KeyError"),
        ("text", "torch module"),
    ],
)
def test_code_that_gives_no_model_is_named(case, code, function, message):
    with pytest.raises(ttis.InputError, match=message):
        ttis.run(case.bag, f"{code}:{function}")


def test_evaluate_takes_code(code, tmp_path):
    cohort = write_cohort(tmp_path)
    (tmp_path / "split.csv").write_text("train,test\n000.0,001.0\n000.1,002.0\n,005.0")
    study = ttis.evaluate(
        cohort.bags,
        cohort.labels,
        tmp_path / "s",
        model=f"{code}:spotter",
        splits=tmp_path / "split.csv",
        class_names=["Normal", "Tumour"],
    )
    assert list(study.predictions["prediction_all_patches"]) == ["Tumour", "Normal", "Tumour"]


def test_a_result_is_questioned_with_the_file_whose_patches_its_slide_placed(case, tmp_path):
    file = write_in_microns(tmp_path / "case.1.h5", case.bag.features, case.bag.coords)
    bag = ttis.read_bag(file, slide=case.slide)
    result = ttis.run(bag, case.model)
    from_file, from_bag = (
        ttis.what_if(given, case.model, result, exclude=np.arange(50)) for given in (file, bag)
    )
    np.testing.assert_array_equal(from_file.probabilities, from_bag.probabilities)
    np.testing.assert_array_equal(from_file.coords, case.bag.coords)
    curve = ttis.deletion_curve(file, case.model, result.evidence(), result=result)
    assert curve.fall["scores"] > curve.fall["random"]

    other = write_in_microns(tmp_path / "b.h5", case.bag.features + 1, case.bag.coords)
    with pytest.raises(ttis.InputError, match="was not run on"):
        ttis.what_if(other, case.model, result, exclude=[0])


def test_a_patch_size_that_is_set_ends_the_note_that_it_is_unknown():
    random = np.random.default_rng(0)
    bag = ttis.Bag(random.normal(size=(50, 16)), random.integers(0, 9000, (50, 2)))
    assert bag.notes == (NoteKind.SIZE_UNKNOWN(),)
    sized = load_case(Case(), embeddings=bag, patch_size=256).bag
    assert (sized.patch_size, sized.size_source, sized.notes) == (256, "set by you", ())
