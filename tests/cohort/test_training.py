from dataclasses import replace

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.cohort import features
from napari_ttis.cohort.labels import read_cohort
from napari_ttis.cohort.recipes import RECIPES, recipe_for
from napari_ttis.cohort.training import instance_loss, train
from napari_ttis.io.checkpoints import save_model
from napari_ttis.io.labels import LabelTable
from tests.cohort.labelled import CLASSES, one_thread, write_cohort
from tests.files import write_embeddings

QUICK = recipe_for("abmil", epochs=2, width=16, learning_rate=0.01)


@pytest.fixture(scope="module", autouse=True)
def _quickly():
    with one_thread():
        yield


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    made = write_cohort(tmp_path_factory.mktemp("cohort"), tumour=32)
    return read_cohort(made.bags, LabelTable(path=made.labels)).cases


def trained_on(cases, recipe=QUICK, **options):
    return train(recipe, cases[:16], cases[16:], CLASSES, device="cpu", **options)


def weights_of(trained):
    return torch.cat([weight.flatten() for weight in trained.model.parameters()])


def logits_of(model, cases):
    with torch.no_grad():
        return torch.stack([model(torch.from_numpy(ttis.read_bag(c.file).features)) for c in cases])


@pytest.mark.parametrize("name", RECIPES)
def test_each_model_learns_and_its_checkpoint_predicts_the_same(name, cases, tmp_path):
    recipe = recipe_for(
        name, epochs=4, width=16, learning_rate=0.03 if name == "transmil" else 0.01
    )
    trained = trained_on(cases, recipe)
    save_model(trained.model, tmp_path / "model.safetensors")
    model = ttis.load_model(tmp_path / "model.safetensors")
    assert (model.architecture, model.class_names) == (recipe.architecture, CLASSES)
    assert not model.info.assumed
    logits, labels = logits_of(model, cases[16:]), torch.tensor([c.label for c in cases[16:]])
    assert logits.argmax(dim=1).tolist() == labels.tolist()
    loss = torch.nn.functional.cross_entropy(logits, labels).item()
    assert loss == pytest.approx(trained.best.validation_loss, abs=1e-6)


def test_training_stops_when_validation_worsens_and_keeps_the_best_epoch(cases):
    contrary = [*cases[:16], *(case._replace(label=1 - case.label) for case in cases[16:])]
    recipe = replace(QUICK, epochs=30, patience=2)
    trained = trained_on(contrary, recipe)
    assert len(trained.history) == trained.best.number + 2
    until_best = trained_on(contrary, replace(recipe, epochs=trained.best.number))
    assert torch.equal(weights_of(trained), weights_of(until_best))
    assert len(trained_on(contrary, replace(recipe, least_epochs=9)).history) == 9


def test_the_seed_decides_the_weights_and_leaves_the_global_one_alone(cases):
    recipe = recipe_for("clam-sb", epochs=1, width=16)
    before = torch.get_rng_state()
    first, again, other = (weights_of(trained_on(cases, recipe, seed=s)) for s in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    "change",
    [
        {"lookahead": True},
        {"rectified": True},
        {"cosine": True},
        {"slides_per_step": 2},
        {"instance_weight": 0.3},
        {"weight_decay": 0.1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_each_part_of_a_recipe_reaches_the_training(cases, change):
    plain, changed = (trained_on(cases, r).history[-1] for r in (QUICK, replace(QUICK, **change)))
    assert plain.validation_loss != changed.validation_loss


def test_a_cohort_too_large_for_memory_trains_alike(cases, monkeypatch):
    expected = weights_of(trained_on(cases))
    monkeypatch.setattr(features, "_SHARE_OF_MEMORY", -1)
    assert not features.Features(cases)._kept
    assert torch.equal(weights_of(trained_on(cases)), expected)


@pytest.mark.parametrize(("count", "used"), [(1, 0), (5, 2), (40, 8)])
def test_the_instance_loss_sets_the_most_attended_against_the_least(count, used):
    random = np.random.default_rng(0)
    logits, attention = random.normal(size=(count, 2)), random.normal(size=count)
    ranked = torch.tensor(logits[np.argsort(attention)]).log_softmax(dim=1)
    terms = [-ranked[i, 0] - ranked[-1 - i, 1] for i in range(used)]
    loss = instance_loss(
        torch.tensor(logits), torch.tensor(attention[:, None]), torch.nn.Identity()
    )
    assert float(loss) == pytest.approx(float(sum(terms)) / max(1, 2 * used))


def test_bad_bags_are_named_before_training(cases, tmp_path):
    def with_files(*files):
        return [*(case._replace(file=f) for case, f in zip(cases, files, strict=False)), *cases[2:]]

    (tmp_path / "empty.h5").touch()
    infinite = write_embeddings(tmp_path / "inf.h5", np.full((4, 8), np.inf))
    with pytest.raises(ttis.InputError, match=r"(?s)2 of 24 slides.*empty\.h5.*inf\.h5"):
        trained_on(with_files(tmp_path / "empty.h5", infinite))
    with pytest.raises(ttis.InputError, match=r"wide\.h5 has 9 features per patch, but .* has 8"):
        trained_on(with_files(write_embeddings(tmp_path / "wide.h5", np.ones((4, 9)))))


def test_divergence_is_an_error_and_no_checkpoint(cases):
    with pytest.raises(ttis.InputError, match="diverged in epoch 1"):
        trained_on(cases, replace(QUICK, learning_rate=1e30))


@pytest.mark.parametrize("name", ["R²T-MIL", "r2t_mil", "RRTMIL"])
def test_an_architecture_is_known_however_it_is_spelt(name):
    assert recipe_for(name) == RECIPES["rrt-mil"]
