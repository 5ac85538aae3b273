from dataclasses import replace

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.words import percent
from napari_ttis.overlay.legends import scale_bar
from napari_ttis.overlay.maps import maps_of, patch_map, renamed_map
from tests.cases import make_bag, make_model


@pytest.fixture(scope="module")
def result():
    run = ttis.run(make_bag(60), make_model(classes=2), device="cpu")
    return replace(
        run.with_class_names(("{score}", "HER2+: x")),
        class_vectors=ClassVectors(vectors=np.eye(2), names=("fat", "fat")),
        class_similarity=np.stack([np.arange(60.0), -np.arange(60.0)], axis=1),
    )


def test_maps_are_named_by_kind_and_class_as_typed(result):
    assert {name: each.title for name, each in maps_of(result).items()} == {
        "clusters": "Spatial clusters",
        "subclusters": "Sub-clusters",
        "attention": "Attention, percentile",
        "raw-attention": "Attention, raw",
        **{
            f"{kind}:{name}": f"Evidence for {name} in {whose}"
            for name in ("{score}", "HER2+: x")
            for kind, whose in {
                "evidence": "the blend",
                "all-patches-evidence": "all patches",
                "centroid-evidence": "the centroid view",
                "attention-evidence": "the attention view",
                "class-evidence": "the class view",
            }.items()
        },
        "similarity:fat": "Similarity to fat",
        "similarity:fat (1)": "Similarity to fat (1)",
        "agreement": "Views that agree",
        "differences": "Kept by one view only",
    }
    assert list(maps_of(ttis.run(make_bag(60), None))) == ["clusters", "subclusters", "agreement"]


def test_classes_of_one_name_keep_their_own_maps(result):
    assert patch_map(result, "similarity:fat").rows[-1] == 59
    assert patch_map(result, "similarity:fat (1)").rows[-1] == 0


def test_a_map_follows_its_class_through_a_renaming(result):
    renamed = result.with_class_names(("A", "B"))
    assert renamed_map("evidence:HER2+: x", result, renamed) == "evidence:B"
    assert renamed_map("attention", result, renamed) == "attention"
    assert renamed_map("similarity:fat", result, replace(result, class_vectors=None)) == (
        "similarity:fat"
    )


@pytest.mark.parametrize(
    ("share", "options", "number"),
    [
        (0.7111, {}, "71"),
        (0.7111, {"decimals": 1}, "71.1"),
        (0.996, {}, ">99"),
        (0.996, {"decimals": 1}, "99.6"),
        (1.0, {"decimals": 1}, ">99.9"),
        (0.0, {}, "<1"),
        (0.0004, {"decimals": 1}, "<0.1"),
        (1.0, {"is_exact": True}, "100"),
        (0.999, {"is_exact": True}, ">99"),
    ],
)
def test_rounding_never_claims_certainty(share, options, number):
    assert percent(share, **options) == f"{number}\xa0%"


def test_a_scale_bar_is_the_longest_round_one():
    assert scale_bar(25, 100) == (20, "2 mm")
    assert scale_bar(0.3, 250) == (0.2, "50 µm")
