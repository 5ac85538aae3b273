"""Evidence, what-ifs, deletion curves, decisive patches and seeds, against known answers."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.models.s4mil import S4MIL
from napari_ttis.models.transmil import TransMIL
from tests.cases import OrderedModel, Planted, make_bag, make_model, planted_bag, seeded


def logits_of(model, features):
    with torch.no_grad():
        pooled = model.pool(torch.as_tensor(features))
        return model.classify(pooled if torch.is_tensor(pooled) else pooled[0]).double().numpy()


def margin(logits, index):
    return logits[index] - np.delete(logits, index).mean()


def direct_blend(model, features, subsets, temperature=1):
    with torch.no_grad():
        embeddings = [model.pool(torch.as_tensor(features[rows]))[0] for rows in subsets]
        each = torch.stack([model.classify(e).softmax(0) for e in embeddings])
        weights = (-torch.special.entr(each).sum(1) / temperature).softmax(0)
        blend = sum(weight * e for weight, e in zip(weights, embeddings, strict=True))
        return model.classify(blend).softmax(0).numpy(), weights.numpy()


def small(architecture, classes=3):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return architecture(16, classes, hidden_width=16).eval()


class Squares(torch.nn.Module):
    """Its one logit is a sum over the patches, so each one's part is known."""

    def pool(self, features):
        return features[:, 0].square().sum()[None] / 100

    def classify(self, embedding):
        return embedding


def test_evidence_of_a_sum_is_each_terms_change_from_the_mean(run):
    bag = make_bag(50)
    result, first = run(bag, Squares()), bag.features[:, 0]
    assert result.evidence_method == "integrated gradients"
    terms = (first**2 - first.mean() ** 2) / 100
    np.testing.assert_allclose(result.baseline.evidence(), terms, atol=1e-6)
    blend = np.zeros(50)
    for view in result.views.values():
        own, terms = first[view.indices], np.zeros(50)
        terms[view.indices] = (own**2 - own.mean() ** 2) / 100
        np.testing.assert_allclose(view.evidence(), terms, atol=1e-6)
        blend += view.weight * terms
    np.testing.assert_allclose(result.evidence(), blend, atol=1e-6)
    np.testing.assert_array_equal(result.evidence("Class 0"), -result.evidence(1))


@pytest.mark.parametrize(
    ("build", "error"),
    # A maximum over the patches makes the gradient jump along the path.
    [
        (lambda: seeded(OrderedModel), 0.02),
        (lambda: small(TransMIL), 0.05),
        (lambda: small(S4MIL), 0.2),
    ],
)
def test_evidence_matches_a_fine_integral_and_adds_up_to_the_change(run, build, error):
    bag, model = make_bag(40), build()
    model.attribution_steps = None
    features = torch.tensor(bag.features)
    mean, fine = features.mean(0).expand_as(features), 0
    for place in (np.arange(100) + 0.5) / 100:
        between = (mean + place * (features - mean)).requires_grad_()
        logits = model.classify(model.pool(between)[0])
        slope = torch.autograd.grad(logits[2] - logits[:2].mean(), between)[0]
        fine += (slope * (features - mean)).sum(1).numpy() / 100
    result = run(bag, model)
    assert np.abs(result.baseline.evidence(2) - fine).sum() < error * np.abs(fine).sum()
    for index in range(3):
        change = margin(logits_of(model, features) - logits_of(model, mean.clone()), index)
        assert result.baseline.evidence(index).sum() == pytest.approx(change, abs=1e-4)
    assert all(weight.grad is None for weight in model.parameters())


@pytest.mark.parametrize(("architecture", "steps"), [(TransMIL, 2), (S4MIL, 4)])
def test_few_steps_are_the_midpoint_rule_with_the_remainder_shared_out(architecture, steps):
    bag, model = make_bag(40), small(architecture, classes=2)
    features, edges = torch.tensor(bag.features), np.linspace(0, 1, steps + 1) ** 1.5
    mean, each = features.mean(0).expand_as(features), []
    for start, end in pairwise(edges):
        between = (mean + (start + end) / 2 * (features - mean)).requires_grad_()
        slope = torch.autograd.grad(model(between).diff()[0], between)[0]
        each.append((end - start) * (slope * (features - mean)).sum(1).numpy())
    shares, sizes = np.sum(each, axis=0), np.abs(each).sum(axis=0)
    change = margin(logits_of(model, features) - logits_of(model, mean.clone()), 1)
    expected = shares + (change - shares.sum()) * sizes / sizes.sum()
    np.testing.assert_allclose(ttis.run(bag, model).baseline.evidence(1), expected, atol=1e-5)


@pytest.mark.parametrize("crop", ["last", "first"])
@pytest.mark.parametrize("count", [1, 40, 300])
def test_transmils_quick_embedding_is_that_of_its_whole_pass(crop, count):
    model = seeded(lambda: TransMIL(16, 2, hidden_width=16, crop=crop))
    features = torch.tensor(make_bag(count).features)
    with torch.no_grad():
        quick = model.slide_embedding(model.project(features))
        torch.testing.assert_close(quick, model.pool(features).embedding)


def test_exact_shares_stay_and_add_up_to_the_margin(run):
    bag, model = make_bag(), make_model()
    result = run(bag, model)
    assert (result.evidence_method, result.baseline.attribution) == (
        "exact share of the logit",
        None,
    )
    whole = margin(logits_of(model, bag.features), result.baseline.class_index)
    assert result.baseline.evidence().sum() == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize("planted", [[17], [5, 120, 121, 290]])
def test_planted_patches_hold_the_evidence_and_decide(run, planted):
    bag = planted_bag(planted)
    result = run(bag, Planted(), ttis.Settings(ratio=0.5))
    evidence = result.evidence("Tumour")
    assert result.class_names[result.probabilities.argmax()] == "Tumour"
    assert sorted(np.argsort(-evidence)[: len(planted)]) == planted
    assert evidence[planted].sum() > 0.9 * evidence.clip(0).sum()
    assert result.decisive.rows.tolist() == planted
    after = ttis.what_if(bag, Planted(), result, exclude=planted, device="cpu")
    np.testing.assert_allclose(after.probabilities, result.decisive.probabilities, atol=1e-5)
    assert after.probabilities.argmax() == after.baseline.probabilities.argmax() == 0
    assert len(after.decisive.rows) == 0  # nothing that is taken away makes a tumour


@given(seed=st.integers(0, 30))
def test_a_decisive_set_really_changes_the_class(seed):
    bag, model = make_bag(60, seed=seed), make_model(seed=seed)
    result = ttis.run(bag, model, ttis.Settings(clusters=0))
    rest = [np.setdiff1d(view.indices, result.decisive.rows) for view in result.views.values()]
    after = direct_blend(model, bag.features, [rows for rows in rest if len(rows)])[0]
    np.testing.assert_allclose(result.decisive.probabilities, after, atol=1e-5)
    assert (after.argmax() != result.probabilities.argmax()) == bool(len(result.decisive.rows))


def test_leaving_evidence_out_changes_nothing_else_and_shows_no_stand_in_for_it():
    bag, model = make_bag(), seeded(OrderedModel)
    full, bare = ttis.run(bag, model), ttis.run(bag, model, evidence=False)
    np.testing.assert_array_equal(full.probabilities, bare.probabilities)
    np.testing.assert_array_equal(full.votes, bare.votes)
    assert (bare.evidence_method, bare.decisive) == (None, None)
    with pytest.raises(ttis.InputError, match="it was left out"):
        bare.evidence()


def test_evidence_is_reused_only_while_the_weights_are_the_same():
    bag, model, stages = make_bag(), seeded(OrderedModel), set()
    first = ttis.run(bag, model)
    again = ttis.run(bag, model, reuse=first, progress=lambda name, _: stages.add(name))
    assert not any(name.startswith("Weighing the evidence") for name in stages)
    np.testing.assert_array_equal(again.evidence(0), first.evidence(0))
    model.head.weight.data *= 2
    changed = ttis.run(bag, model, reuse=first)
    for name in ("centroid", "all patches"):
        before, after = (each.predictions[name].evidence(0) for each in (first, changed))
        np.testing.assert_allclose(after, 2 * before, atol=1e-6)


def test_a_what_ifs_evidence_is_not_reused_for_the_whole_bag():
    class Strongest(Squares):
        def pool(self, features):
            return features[:, 0].amax()[None]

    bag = make_bag(50)
    whole = ttis.run(bag, Strongest())
    after = ttis.what_if(bag, Strongest(), whole, exclude=[bag.features[:, 0].argmin()])
    assert np.array_equal(after.baseline.probabilities, whole.baseline.probabilities)
    again = ttis.run(bag, Strongest(), reuse=after)
    np.testing.assert_array_equal(again.baseline.evidence(), whole.baseline.evidence())


def test_evidence_works_in_inference_mode_and_says_when_there_are_no_gradients():
    class Detached(OrderedModel):
        def pool(self, features):
            return super().pool(features.detach())

    bag, model = make_bag(), seeded(OrderedModel)
    with torch.inference_mode():
        inside = ttis.run(bag, model)
    np.testing.assert_array_equal(inside.evidence(), ttis.run(bag, model).evidence())
    result = ttis.run(bag, seeded(Detached))
    assert result.evidence_method == "each patch's own logit"
    assert result.notes == (NoteKind.NO_GRADIENTS(),)


def test_evidence_can_be_cancelled_by_any_error_and_its_progress_never_goes_back():
    shares = []

    def stop(name, done):
        if name == "Weighing the evidence":
            shares.append(done)
            if done > 0.15:
                raise RuntimeError("stop")

    with pytest.raises(RuntimeError, match="stop"):
        ttis.run(make_bag(40), small(TransMIL), progress=stop)
    assert shares == sorted(shares)


@pytest.mark.parametrize("wrong", ["class 7", 3, -1, True, 1.0])
def test_an_unknown_class_is_refused(wrong):
    with pytest.raises(ttis.InputError, match="Give one of Class 0, Class 1, Class 2, or a num"):
        ttis.run(make_bag(20), make_model()).evidence(wrong)


@pytest.mark.parametrize("model", [make_model(), seeded(OrderedModel)])
@pytest.mark.parametrize("sampled_from", [None, np.arange(50, 400)])
def test_a_what_if_equals_direct_computation_and_holds_the_rest(model, sampled_from):
    bag = make_bag()
    result = ttis.run(bag, model, ttis.Settings(temperature=0.3), keep=sampled_from)
    last = np.flatnonzero(result.subclusters == result.subclusters.max())
    gone = np.union1d(last, np.arange(100, 180))
    first = ttis.what_if(bag, model, result, exclude=gone[::2])
    after = ttis.what_if(bag, model, first, keep=np.setdiff1d(np.arange(400), gone[1::2]))

    left = np.setdiff1d(result.rows, gone)
    subsets = [np.setdiff1d(view.indices, gone) for view in result.views.values()]
    blend, weights = direct_blend(model, bag.features, subsets, 0.3)
    np.testing.assert_allclose(after.probabilities, blend, atol=1e-5)
    np.testing.assert_allclose([view.weight for view in after.views.values()], weights, atol=1e-5)
    for view, rows in zip(after.views.values(), subsets, strict=True):
        np.testing.assert_array_equal(view.indices, rows)
    np.testing.assert_array_equal(after.rows, left)
    np.testing.assert_array_equal(after.subclusters[left], result.subclusters[left])
    np.testing.assert_array_equal(after.original.probabilities, result.probabilities)
    np.testing.assert_array_equal(
        after.original_baseline.probabilities, result.baseline.probabilities
    )
    assert (after.k, after.budget) == (result.k, result.budget)

    afresh = ttis.run(bag, model, keep=left, reuse=after)
    np.testing.assert_array_equal(afresh.subclusters, ttis.run(bag, model, keep=left).subclusters)
    np.testing.assert_allclose(
        after.baseline.probabilities, afresh.baseline.probabilities, atol=1e-6
    )
    np.testing.assert_allclose(after.attention, afresh.attention, atol=1e-5)
    np.testing.assert_allclose(after.baseline.evidence(0), afresh.baseline.evidence(0), atol=1e-5)


def test_a_view_left_empty_drops_out_and_says_so():
    bag, model = make_bag(), make_model()
    result = ttis.run(bag, model)
    after = ttis.what_if(bag, model, result, exclude=result.views["attention"].indices)
    assert list(after.views) == ["centroid", "class"]
    assert sum(view.weight for view in after.views.values()) == pytest.approx(1)
    assert "The attention view drops out of the blend" in after.notes[-1]


def test_a_what_if_refuses_what_it_cannot_answer():
    bag, model = make_bag(), make_model()
    result = ttis.run(bag, model)
    for given_bag, given_model, rows, words in [
        (bag, model, {}, "either 'exclude' or 'keep'"),
        (bag, model, {"exclude": [1], "keep": [2]}, "either"),
        (bag, model, {"exclude": [400]}, "'exclude' must be row numbers from 0 to 399"),
        (bag, model, {"keep": []}, "would leave no patch"),
        (bag, model, {"keep": result.votes == 0}, "No view kept any"),
        (make_bag(seed=1), model, {"exclude": [1]}, "Give the bag that made it"),
        (bag, make_model(seed=1), {"exclude": [1]}, "Give the same model"),
        (bag, None, {"exclude": [1]}, "Give the same model"),
    ]:
        with pytest.raises(ttis.InputError, match=words):
            ttis.what_if(given_bag, given_model, result, **rows)
    assert ttis.what_if(bag, None, ttis.run(bag), exclude=[1]).excluded.tolist() == [1]


def test_a_deletion_curve_is_the_prediction_from_what_is_left():
    bag, model = make_bag(200), seeded(OrderedModel)
    scores = np.random.default_rng(0).normal(size=200)
    curve = ttis.deletion_curve(bag, model, scores, for_class="Class 1")
    assert curve.removed.tolist() == [0, 2, 4, 10, 20, 40, 60, 100, 140, 180]
    attention = ttis.run(bag, model, evidence=False).attention
    for name, order, found in [
        ("scores", scores, curve.probabilities),
        ("attention", attention, curve.attention),
    ]:
        left = [np.sort(np.argsort(-order)[count:]) for count in curve.removed]
        direct = torch.tensor(np.array([logits_of(model, bag.features[r]) for r in left]))
        np.testing.assert_allclose(found, direct.softmax(1), atol=1e-6)
        odds = direct.softmax(1)[:, 1].logit()
        assert curve.fall[name] == pytest.approx(float(odds[0] - odds[4:8].mean()), abs=1e-5)
    with pytest.raises(ttis.InputError, match=r"shape \(199,\), but .* 200 patches"):
        ttis.deletion_curve(bag, model, scores[1:])


def test_a_deletion_curve_tells_a_true_map_from_a_false_one():
    bag = planted_bag([5, 120, 121, 290])
    evidence = ttis.run(bag, Planted()).baseline.evidence()
    true, false = (ttis.deletion_curve(bag, Planted(), m).fall for m in (evidence, -evidence))
    assert true["scores"] > 5 * abs(true["random"]) > 0
    assert abs(false["scores"]) < 0.05 * true["scores"]
    one = ttis.Bag(bag.features[:1])
    assert ttis.deletion_curve(one, Planted(), [1.0]).fall["scores"] == 0


def test_seeds_are_the_runs_that_they_name():
    bag, model = make_bag(), make_model()
    result = ttis.run(bag, model, ttis.Settings(seed=2**32 - 1), seeds=3)
    assert list(result.seeds) == [2**32 - 1, 0, 1]
    for seed, blend in result.seeds.items():
        own = ttis.run(bag, model, ttis.Settings(seed=seed))
        np.testing.assert_array_equal(blend, own.probabilities)
    assert own.seeds is None
    with pytest.raises(ttis.InputError, match="'seeds' is 0"):
        ttis.run(bag, model, seeds=0)


def test_patches_without_attention_hardly_move_the_lung_case(real_data):
    bag = ttis.read_bag(real_data / "embeddings/clam/C3L-01663-21.h5")
    model = ttis.load_model(real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt")
    result = ttis.run(bag, model)
    for row in np.argsort(result.attention)[:20]:
        after = ttis.what_if(bag, model, result, exclude=[row], evidence=False)
        assert abs(after.probabilities - result.probabilities).max() < 0.005
        assert abs(after.baseline.probabilities - result.baseline.probabilities).max() < 0.005


def test_recomputing_transmils_heads_to_save_memory_changes_no_evidence(monkeypatch):
    bag, model = make_bag(40), small(TransMIL)
    kept = ttis.run(bag, model).evidence()
    monkeypatch.setattr("napari_ttis.models.transmil._MOST_KEPT_TOKENS", 0)
    np.testing.assert_allclose(ttis.run(bag, model).evidence(), kept, atol=1e-6)
