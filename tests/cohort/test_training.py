import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import napari_ttis as ttis
from napari_ttis.cohort import kept_bags, training
from napari_ttis.cohort.evaluation.fold_training import train_folds
from napari_ttis.cohort.features import Features
from napari_ttis.cohort.labels import read_cohort
from napari_ttis.cohort.objectives import objective_for
from napari_ttis.cohort.recipes import RECIPES, recipe_for
from napari_ttis.cohort.splitting import Partition
from napari_ttis.cohort.targets import Classes
from napari_ttis.cohort.training import instance_loss, train
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.devices import CPU
from napari_ttis.io.checkpoints import save_model
from napari_ttis.io.labels import LabelTable
from tests.cohort.labelled import CLASSES, write_cohort
from tests.files import write_embeddings

QUICK = recipe_for("abmil", epochs=2, width=16, learning_rate=0.01)


pytestmark = pytest.mark.usefixtures("on_one_thread")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    made = write_cohort(tmp_path_factory.mktemp("cohort"), tumour=32)
    return read_cohort(made.bags, LabelTable(path=made.labels)).cases


def trained_on(cases, recipe=QUICK, **options):
    return train(recipe, cases[:16], cases[16:], Classes(CLASSES), device="cpu", **options)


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
    contrary = [case._replace(label=1 - case.label) for case in cases[8:]]  # of 12 patients

    def trained_by(recipe):
        return train(recipe, cases[:8], contrary, Classes(CLASSES), device="cpu")

    recipe = replace(QUICK, epochs=30, patience=2)
    trained = trained_by(recipe)
    assert len(trained.history) == trained.best.number + 2
    until_best = trained_by(replace(recipe, epochs=trained.best.number))
    assert torch.equal(weights_of(trained), weights_of(until_best))
    assert len(trained_by(replace(recipe, least_epochs=9)).history) == 9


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
    monkeypatch.setattr(kept_bags, "_SHARE_OF_MEMORY", -1)
    bags = kept_bags.HostBags()
    assert bags.read(cases[0].file) is not bags.read(cases[0].file)
    assert torch.equal(weights_of(trained_on(cases)), expected)


def moves_with_room_for(count, monkeypatch):
    """Let the CPU pose as a device that keeps this many bags, and count each bag's moves."""
    moves, keep = Counter(), kept_bags.DeviceBags._kept_if_room

    def moved(features, device):
        moves[features.tobytes()] += 1
        return torch.tensor(features)

    def with_free_memory(bags, *arguments):
        with monkeypatch.context() as patch:
            free = 10**9 if len(bags._kept) < count else 0
            patch.setattr(kept_bags, "_free_bytes", lambda _: free)
            return keep(bags, *arguments)

    monkeypatch.setattr(kept_bags, "on_device", moved)
    monkeypatch.setattr(kept_bags.DeviceBags, "_kept_if_room", with_free_memory)
    return moves


@pytest.mark.parametrize("room", [24, 10])
def test_a_bag_that_fits_is_moved_once_and_the_weights_stay_the_same(cases, monkeypatch, room):
    expected = weights_of(trained_on(cases))
    moves = moves_with_room_for(room, monkeypatch)
    assert torch.equal(weights_of(trained_on(cases)), expected)
    # The 16 training slides are predicted once more, to check that the model has learnt.
    again = max(0, 16 - room)
    others = [QUICK.epochs] * (24 - room - again) + [QUICK.epochs + 1] * again
    assert sorted(moves.values()) == [1] * room + others


def test_folds_and_architectures_share_their_bags(cases, tmp_path, monkeypatch):
    moves, read, reads = moves_with_room_for(24, monkeypatch), kept_bags.read_embeddings, []
    monkeypatch.setattr(kept_bags, "read_embeddings", lambda file: reads.append(file) or read(file))
    summarised = []
    monkeypatch.setattr(kept_bags, "domain_of", lambda patients, _: summarised.append(patients))
    recipes = [QUICK, recipe_for("clam-sb", epochs=1, width=16)]
    splits = [Partition(cases[a : a + 12], cases[a + 12 : a + 16], ()) for a in (0, 8)]
    options = {"seed": 0, "device": "cpu", "patch_microns": None, "say": print}
    train_folds(recipes, splits, Classes(CLASSES), tmp_path, Workers(), **options)
    assert list(moves.values()) == list(Counter(reads).values()) == [1] * 24
    assert summarised == [[case.patient for case in cases[a : a + 16]] for a in (0, 8)]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_gives_the_same_weights_whether_or_not_it_keeps_the_bags(cases):
    keeping, uploading = kept_bags.DeviceBags(), kept_bags.DeviceBags(may_keep=False)
    first, second = (
        weights_of(train(QUICK, cases[:16], cases[16:], Classes(CLASSES), device="cuda", bags=bags))
        for bags in (keeping, uploading)
    )
    assert (len(keeping._kept), len(uploading._kept)) == (24, 0)
    assert torch.equal(first, second)


@pytest.mark.parametrize(
    ("most_patches", "free", "is_kept"), [(100, 6e8, True), (100, 4e8, False), (7000, 6e8, False)]
)
def test_bags_leave_half_the_device_and_room_for_activations(
    cases, monkeypatch, most_patches, free, is_kept
):
    bags = kept_bags.DeviceBags()
    monkeypatch.setattr(kept_bags, "_free_bytes", lambda _: 1e9)
    bags.leave_room(most_patches, CPU)
    monkeypatch.setattr(kept_bags, "_free_bytes", lambda _: free)
    [first], [second] = (bags.in_order([cases[0].file], CPU) for _ in range(2))
    assert (first is second) == is_kept


def test_a_bag_that_does_not_fit_is_uploaded_during_the_step_before(cases, monkeypatch):
    second, uploaded = ttis.read_bag(cases[1].file).features, threading.Event()

    def moved(features, device):
        if np.array_equal(features, second):
            uploaded.set()

    monkeypatch.setattr(kept_bags, "on_device", moved)
    with closing(kept_bags.DeviceBags().in_order([case.file for case in cases], CPU)) as bags:
        next(bags)
        assert uploaded.wait(10)


@pytest.mark.parametrize("failures", [1, 2, 3])
def test_running_out_of_memory_changes_no_weight_unless_one_bag_is_too_much(
    cases, monkeypatch, failures
):
    recipe = recipe_for("clam-sb", epochs=2, width=16)  # its dropout draws random numbers
    expected, step = weights_of(trained_on(cases, recipe)), training._Learner._step
    moves_with_room_for(24, monkeypatch)
    held = []

    def failing(learner):
        step(learner)
        if learner._steps == 18 and len(held) < failures:
            held.append((len(learner._bags._kept), learner._bags._may_upload_ahead))
            raise torch.OutOfMemoryError

    monkeypatch.setattr(training._Learner, "_step", failing)
    if failures < 3:
        assert torch.equal(weights_of(trained_on(cases, recipe)), expected)
    else:
        with pytest.raises(ttis.InputError, match="ran out of memory while training CLAM-SB"):
            trained_on(cases, recipe)
        assert held == [(24, True), (0, True), (0, False)]


class Waits(TorchDispatchMode):
    """Count what would make the host wait for a GPU, for which the meta device stands."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if operation is torch.ops.aten._local_scalar_dense.default and arguments[0].is_meta:
            self.count += 1
            return 0.0
        outcome = operation(*arguments, **keywords or {})
        if operation is torch.ops.aten._to_copy.default:
            self.count += outcome.device != arguments[0].device
        return outcome

    def tensor(self, *arguments, make=torch.tensor, **keywords):
        """Stand in for `torch.tensor`, whose copy to a device is not dispatched."""
        made = make(*arguments, **keywords)
        self.count += made.is_meta
        return made


@pytest.mark.parametrize("name", RECIPES)
def test_the_host_waits_for_the_device_once_an_epoch(cases, name, monkeypatch):
    # The fused optimiser has no meta kernel.
    recipe = replace(recipe_for(name, width=16), rectified=True)
    meta, samples = torch.device("meta"), [cases[:1], cases[1:3]]
    objective = objective_for(Classes(CLASSES), samples, meta)
    model = training._new_model(recipe, Features(cases[:2]), objective.outputs, None)
    learner = training._Learner(model, recipe, objective, kept_bags.DeviceBags(), meta)
    with Waits() as waits:
        monkeypatch.setattr(torch, "tensor", waits.tensor)
        learner.learn(samples)
    assert waits.count == 1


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
