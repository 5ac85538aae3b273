"""Two models' evidence, on results whose evidence is set by hand."""

from dataclasses import replace

import numpy as np

import napari_ttis as ttis
from napari_ttis.analysis.comparison import Agreement, agreements, why_no_comparison
from napari_ttis.overlay.raster import Window
from napari_ttis.palettes import class_colours
from napari_ttis.workspace.display import Display
from tests.cases import make_model, planted


def with_evidence(values, coords, size, names=("A", "B"), seed=0):
    """Its evidence for the second class is `values`."""
    features = np.random.default_rng(seed).normal(size=(len(values), 16))
    result = ttis.run(ttis.Bag(features, coords, size), make_model(classes=2), evidence=False)
    shares = np.stack([np.zeros(len(values)), values], axis=1)
    return planted(result, logit_shares=shares).with_class_names(names)


def in_a_row(values, **named):
    values = np.pad(values, (0, 300))  # only the strongest few of a slide stand out
    return with_evidence(values, [(20 * i, 0) for i in range(len(values))], 10, **named)


def test_each_strong_patch_is_of_one_kind_and_each_model_has_its_own_scale():
    first = in_a_row([1, -1, 1, 0, 1, 0.01, 0.9])
    second = in_a_row(100 * np.array([1, -1, 0, 1, -1, 0.01, 0.5]))
    found = agreements(replace(first, other=second), 1)
    assert {kind: rows.tolist() for kind, rows in found.items()} == {
        Agreement.BOTH_FOR: [0, 6],
        Agreement.BOTH_AGAINST: [1],
        Agreement.ONLY_FIRST: [2],
        Agreement.ONLY_SECOND: [3],
        Agreement.OPPOSED: [4],
    }


def test_classes_are_matched_by_name_and_not_by_place():
    result = replace(in_a_row([1, 2, 3]), other=in_a_row([1, 2, 3], names=("b", "a")))
    assert agreements(result, 1)[Agreement.OPPOSED].tolist() == [2, 1, 0]
    strange = replace(result, other=in_a_row([1, 2, 3], names=("A", "C")))
    assert why_no_comparison(strange) == "the two models have different classes"


def test_other_tilings_are_matched_by_place():
    far = [(1000 + 20 * i, 0) for i in range(200)]
    small = [(10, 10), (0, 0), (20, 0), (90, 90), *far]
    small = with_evidence(np.pad([-4, 6, -5, 7], (0, 200)), small, 10)
    large = [(20, 0), (0, 0), (40, 40), *far]
    large = with_evidence(np.pad([8, 9, 4], (0, 200)), large, 20, seed=1)

    def kinds(one, other):
        found = agreements(replace(one, other=other), 1).items()
        return {kind: sorted(rows.tolist()) for kind, rows in found if len(rows)}

    assert kinds(small, large) == {Agreement.BOTH_FOR: [1], Agreement.OPPOSED: [0, 2]}
    assert kinds(large, small) == {Agreement.BOTH_FOR: [1], Agreement.OPPOSED: [0]}


def test_both_panels_outline_exactly_the_patches_that_both_are_for():
    random = np.random.default_rng(0)
    shared = random.normal(size=600) ** 3
    first, second = (in_a_row(scale * (shared + random.normal(size=600))) for scale in (1, 40))
    result = replace(first, other=second)
    outlined = []
    for painter in Display(map="evidence:B", two_models=True).painters(result).values():
        line = painter(Window(0, 0, 18_000, 10, 1))[5, ::20, :3]
        outlined.append(np.flatnonzero((line == np.array(class_colours("AB")[1]) // 2).all(axis=1)))
    both = np.sort(agreements(result, 1)[Agreement.BOTH_FOR])
    assert len(both) > 5
    np.testing.assert_array_equal(np.intersect1d(*outlined), both)
