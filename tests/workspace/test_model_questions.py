"""The dock asks about a model with a button for each answer, and goes on from there."""

from dataclasses import replace

import pytest

import napari_ttis as ttis
from napari_ttis.io.checkpoints import save_model
from tests.cases import make_bag, make_model
from tests.driven import Driven, ran
from tests.files import write_case, write_embeddings
from tests.models.layouts import LAYOUTS, WIDTH


@pytest.fixture
def transmil(tmp_path):
    case = write_case(tmp_path)
    write_embeddings(case.embeddings, make_bag(width=WIDTH).features, case.bag.coords)
    case.model = LAYOUTS["transmil"].save(tmp_path)
    return case


def answer(workspace, beginning):
    (words,) = (words for words in workspace.question.answers if words.startswith(beginning))
    workspace.answer(words)
    workspace.settle()
    return words


@pytest.mark.parametrize("order", ["together", "with the slide alone", "model first"])
def test_the_question_shows_the_slides_predictions_and_is_asked_once(transmil, order):
    workspace = Driven()
    if order == "model first":
        workspace.open(model=transmil.model, run=True)
        workspace.settle()
        assert not any("p(" in words for words in workspace.question.answers)
        workspace.open(slide=transmil.slide)
    else:
        embeddings = transmil.embeddings if order == "together" else None
        workspace.open(slide=transmil.slide, embeddings=embeddings, model=transmil.model, run=True)
    assert (workspace.settle(), workspace.inputs.model) == (None, None)
    assert workspace.inputs.slide.path == transmil.slide

    words = answer(workspace, "nystrom-attention 0.0.9")
    result = workspace.result
    assert (result.model.options["crop"], workspace.question) == ("first", None)
    assert f"p(Class 2) = {result.baseline.probabilities[2]:.4f}" in words
    assert ran(transmil).result.model.options["crop"] == "first"
    assert ttis.load_model(transmil.model).info.options["crop"] == "first"


def test_a_model_that_was_declined_is_not_asked_about_again(transmil):
    workspace = Driven()
    workspace.open(model=transmil.model)
    workspace.settle()
    answer(workspace, "Do not open it")
    workspace.open(slide=transmil.slide)
    assert (workspace.settle(), workspace.question) == (None, None)


def test_a_second_model_is_asked_about_too(transmil, tmp_path):
    save_model(make_model(WIDTH), first := tmp_path / "first.safetensors")
    workspace = Driven()
    workspace.open(
        embeddings=transmil.embeddings, model=first, second_model=transmil.model, run=True
    )
    workspace.settle()
    answer(workspace, "nystrom-attention 0.0.10")
    result = workspace.result
    assert result.other.model.options["crop"] == "last"
    assert ttis.what_if(transmil.embeddings, first, result, exclude=[0]).other is None


def test_opening_a_result_does_not_change_the_answer(transmil, tmp_path):
    earlier = ttis.load_model(transmil.model, options={"crop": "last"})
    ttis.save_result(ttis.run(transmil.embeddings, earlier, evidence=False), tmp_path / "a.ttis")
    ttis.load_model(transmil.model, options={"crop": "first"})
    workspace = Driven()
    workspace.open(result=tmp_path / "a.ttis")
    workspace.settle()
    assert workspace.inputs.model.info.options["crop"] == "last"
    assert ttis.load_model(transmil.model).info.options["crop"] == "first"


def test_a_mismatch_runs_only_on_request_and_stays_accepted_with_its_result(tmp_path):
    case, model = write_case(tmp_path), make_model()
    model.info = replace(model.info, patch_microns=128)
    save_model(model, case.model)
    workspace = Driven()
    workspace.open(slide=case.slide, model=case.model, run=True)
    assert workspace.settle() is None
    assert "patches of 128 µm, but these are 32 µm" in workspace.question.text
    answer(workspace, "Go on anyway")
    assert "these are 32 µm" in " ".join(workspace.result.warnings)

    ttis.save_result(workspace.result, tmp_path / "a.ttis")
    reopened = Driven()
    reopened.open(result=tmp_path / "a.ttis")
    reopened.set_ratio(0.5)
    assert (reopened.settle().budget, reopened.errors) == (200, [])
