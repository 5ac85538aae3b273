import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.core.engine import Engine
from napari_ttis.core.method.batched.backend import BatchedBackend
from tests.cases import OrderedModel, make_bag, make_model, seeded
from tests.core import reference

BAG, MODEL = make_bag(), make_model()
MODELS = pytest.mark.parametrize("model", [MODEL, seeded(OrderedModel)], ids=["abmil", "custom"])
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


def assert_identical(a, b):
    np.testing.assert_array_equal(a.subclusters, b.subclusters)
    np.testing.assert_array_equal(a.probabilities, b.probabilities)
    assert list(a.views) == list(b.views)
    for name in a.views:
        np.testing.assert_array_equal(a.views[name].indices, b.views[name].indices)
        assert a.views[name].weight == b.views[name].weight


@MODELS
@pytest.mark.parametrize("temperature", [1, 0.01])
def test_blend_equals_the_reference(run, model, temperature):
    result = run(BAG, model, ttis.Settings(ratio=0.1, temperature=temperature))
    views = result.views.values()
    each, weights, blend = reference.blend(
        model, BAG.features, [v.indices for v in views], temperature
    )
    np.testing.assert_allclose([view.probabilities for view in views], each, atol=1e-5)
    np.testing.assert_allclose([view.weight for view in views], weights, atol=1e-4)
    np.testing.assert_allclose(result.probabilities, blend, atol=1e-5)
    everything = reference.blend(model, BAG.features, [np.arange(len(BAG))], 1)[2]
    np.testing.assert_allclose(result.baseline.probabilities, everything, atol=1e-5)
    assert abs(result.probabilities - everything).max() > 1e-3


@MODELS
@pytest.mark.parametrize(("count", "ratio"), [(400, 1), (1, 0.3), (2, 0.6), (3, 0.7)])
def test_keeping_every_patch_is_exactly_the_baseline(run, model, count, ratio):
    result = run(make_bag(count), model, ttis.Settings(ratio=ratio, clusters=16))
    for prediction in (result, *result.views.values()):
        np.testing.assert_array_equal(prediction.probabilities, result.baseline.probabilities)
    assert [view.weight for view in result.views.values()] == pytest.approx([1 / 3] * 3)


def test_a_single_logit_is_two_classes(run):
    model = seeded(lambda: OrderedModel(classes=1))
    result = run(BAG, model)
    positive = model.classify(model.pool(torch.tensor(BAG.features))[0]).sigmoid().item()
    assert result.baseline.probabilities == pytest.approx([1 - positive, positive], abs=1e-6)
    assert result.class_names == ("Class 0", "Class 1")
    assert len(result.views) == 3


def test_saturated_predictions_give_finite_weights(run):
    model = seeded(OrderedModel)
    model.head.weight.data *= 1e6
    assert [view.weight for view in run(BAG, model).views.values()] == pytest.approx([1 / 3] * 3)


def test_results_repeat_exactly_whatever_the_thread_count(run):
    bag = ttis.Bag(np.round(make_bag(3000, 100).features), make_bag(3000).coords)
    model = make_model(100)
    first, threads = run(bag, model), torch.get_num_threads()
    assert_identical(first, run(bag, model))
    torch.set_num_threads(1 if threads > 1 else 2)
    try:
        np.testing.assert_array_equal(run(bag, model).subclusters, first.subclusters)
    finally:
        torch.set_num_threads(threads)
    assert (run(bag, model, ttis.Settings(seed=1)).subclusters != first.subclusters).any()


def test_inputs_are_left_unchanged(run):
    class InPlace(OrderedModel):
        def pool(self, features):
            return super().pool(features.mul_(2))

    model = seeded(InPlace).train()
    weights, features, coords = (
        copy.deepcopy(model.state_dict()),
        BAG.features.copy(),
        BAG.coords.copy(),
    )
    features.flags.writeable = False
    random_state = torch.get_rng_state()
    first = run(ttis.Bag(features, coords), model)
    np.testing.assert_array_equal(features, BAG.features)
    np.testing.assert_array_equal(coords, BAG.coords)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert model.training
    assert model.dropout.training
    assert torch.equal(torch.get_rng_state(), random_state)
    assert_identical(first, run(BAG, model.eval()))


@pytest.mark.parametrize(("outputs", "views"), [(1, ["centroid"]), (2, ["centroid", "attention"])])
def test_a_model_without_scores_or_evidence_loses_views_with_a_note(run, outputs, views):
    result = run(BAG, seeded(lambda: OrderedModel(outputs=outputs)))
    assert list(result.views) == views
    assert sum(note.startswith("No ") for note in result.notes) == 3 - len(views)


def test_without_a_model_there_is_no_prediction(run):
    result = run(BAG)
    assert list(result.views) == ["centroid"]
    assert result.probabilities is result.baseline is result.views["centroid"].weight is None


@pytest.mark.parametrize("as_mask", [False, True])
def test_keep_equals_a_run_on_the_smaller_bag(run, as_mask):
    mask = BAG.coords[:, 0] > 500
    rows = np.flatnonzero(mask)
    kept = run(BAG, MODEL, keep=mask if as_mask else rows[::-1])
    smaller = run(ttis.Bag(BAG.features[rows], BAG.coords[rows]), MODEL)
    np.testing.assert_array_equal(kept.probabilities, smaller.probabilities)
    np.testing.assert_array_equal(kept.subclusters[rows], smaller.subclusters)
    np.testing.assert_array_equal(kept.clusters < 0, ~mask)
    for name, view in kept.views.items():
        np.testing.assert_array_equal(view.indices, rows[smaller.views[name].indices])
        np.testing.assert_array_equal(view.starts, rows[smaller.views[name].starts])


def test_kept_rows_that_end_in_a_repeated_patch_are_no_padding(run):
    rows = np.insert(np.arange(len(BAG)), 50, 49)
    bag = ttis.Bag(BAG.features[rows], BAG.coords[rows], BAG.patch_size)
    result = run(bag, MODEL, keep=np.arange(51))
    assert result.patches == 51
    assert result.attention[50] == pytest.approx(result.attention[49])


def test_a_copy_of_a_padded_bag_keeps_its_rows():
    rows = np.append(np.arange(len(BAG)), len(BAG) - 1)
    bag = ttis.Bag(np.pad(BAG.features[rows], ((0, 2), (0, 0))), BAG.coords[rows], BAG.patch_size)
    # Laying a bag on its slide makes such copies.
    copied = replace(bag, slide_id="other")
    assert (len(copied), copied.notes) == (len(rows), bag.notes)


@pytest.mark.parametrize(
    ("change", "clusters_again"),
    [
        ({"settings": ttis.Settings(ratio=0.7, temperature=0.5)}, False),
        ({"settings": ttis.Settings(views=["class"])}, False),
        ({"model": make_model(seed=1)}, False),
        ({"guidance": np.eye(16)[:2]}, False),
        ({"settings": ttis.Settings(seed=1)}, True),
        ({"settings": ttis.Settings(clusters=3)}, True),
        ({"settings": ttis.Settings(n_init=1)}, True),
        ({"keep": np.arange(1, 400)}, True),
        ({"bag": replace(BAG, features=BAG.features[::-1])}, True),
        ({"bag": replace(BAG, coords=BAG.coords[::-1])}, True),
    ],
)
def test_reuse_saves_only_the_work_that_still_applies(run, change, clusters_again):
    arguments, stages = {"bag": BAG, "model": MODEL, **change}, set()
    reused = run(**arguments, reuse=run(BAG, MODEL), progress=lambda name, _: stages.add(name))
    assert_identical(reused, run(**arguments))
    assert ("Clustering embeddings" in stages) == clusters_again


STAGES = [
    "Clustering positions",
    "Scoring all patches",
    "Clustering embeddings",
    "Sampling",
    "Blending",
]


@pytest.mark.parametrize("last", STAGES)
def test_progress_names_the_stages_and_cancels(run, last):
    seen = []

    def progress(name, done):
        assert 0 <= done <= 1
        seen.append(name)
        if seen.count(last) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(BAG, MODEL, progress=progress)
    assert list(dict.fromkeys(seen)) == STAGES[: STAGES.index(last) + 1]


def test_running_out_of_memory_finishes_on_the_cpu(monkeypatch):
    class Full(BatchedBackend):
        def sample(self, *args):
            raise torch.OutOfMemoryError("CUDA out of memory")

    expected = ttis.run(BAG, MODEL, device="cpu")
    backends = iter([Full, Engine.backend_for])
    monkeypatch.setattr(Engine, "backend_for", lambda _, features: next(backends)(features))
    result = ttis.run(BAG, MODEL)
    assert_identical(result, expected)
    assert result.device == "cpu"
    assert "ran out of memory" in " ".join(result.notes)


@needs_cuda
def test_a_really_full_gpu_finishes_on_the_cpu_and_recovers():
    bag, model = make_bag(20_000, 512), make_model(512)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 100e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        result = ttis.run(bag, model)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in " ".join(result.notes)
    assert_identical(result, ttis.run(bag, model, device="cpu"))
    assert ttis.run(bag, model).device == "cuda:0"


@needs_cuda
def test_a_large_bag_repeats_on_cuda_and_samples_as_the_cpu_does():
    bag, vectors = make_bag(30_000, 256), np.eye(256)[:2]
    first, second = (ttis.run(bag, make_model(256), guidance=vectors) for _ in range(2))
    assert_identical(first, second)
    on_cpu = ttis.run(bag, guidance=vectors, device="cpu", reuse=replace(first, views={}))
    for name, view in on_cpu.views.items():
        np.testing.assert_array_equal(view.order, first.views[name].order)


def test_auto_says_why_it_is_not_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = ttis.run(BAG)
    assert result.device == "cpu"
    assert "CUDA" in result.device_description
