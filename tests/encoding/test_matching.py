"""Class vectors against stored features: projection, the aligned file, and what is warned of."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis import palettes
from napari_ttis.case.aligned import with_aligned
from napari_ttis.core.method.class_scores import class_similarity
from napari_ttis.core.model.encoder_names import are_different
from napari_ttis.core.model.mismatch import model_mismatches
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.provenance import ModelInfo, Source
from napari_ttis.io.class_vectors import save_class_vectors
from napari_ttis.overlay.maps import patch_map
from tests.cases import make_bag, make_model
from tests.driven import Driven
from tests.encoding.encoders import unit
from tests.files import write_embeddings

RANDOM = np.random.default_rng(0)
TEXT = ClassVectors(
    vectors=RANDOM.normal(size=(2, 8)), names=("A", "B"), encoder="musk", prompts=("a", "b")
)
PROJECTED = replace(TEXT, projection=RANDOM.normal(size=(8, 8)).astype(np.float16))


def cosines(features):
    return unit(features) @ unit(TEXT.vectors).T


def second_of(bag, **changes):
    """Its rows are shuffled, a pixel off, and five more than the bag's."""
    features = np.random.default_rng(1).normal(size=(len(bag) + 5, 8))
    coords = np.concatenate([bag.coords + 1, -1000 * np.arange(1, 11).reshape(5, 2)])
    order = np.random.default_rng(2).permutation(len(coords))
    second = ttis.Bag(features[order], coords[order], bag.patch_size, encoder="musk")
    return replace(second, **changes), cosines(features[: len(bag)])


@pytest.mark.parametrize(
    ("encoder", "file", "width", "is_projected", "warning"),
    [
        ("musk", "a.h5", 8, True, None),
        ("MUSK-0a1b2c3d", "a.h5", 16, True, None),
        ("musk", "a.zarr/tables/musk_tiles", 8, False, None),
        ("musk", "a.zarr.zip", 8, False, None),
        ("uni_v1", "a.h5", 8, False, "different encoders (musk and uni_v1)"),
        (None, "a.h5", 8, True, "taken to be from musk, before projection"),
    ],
)
def test_features_are_projected_where_their_writer_did_not(
    encoder, file, width, is_projected, warning
):
    bag = make_bag(width=width, encoder=encoder, source=Source(Path("/", file), ""))
    found, notes = class_similarity(bag, PROJECTED)
    features = bag.features[:, :8] @ PROJECTED.projection if is_projected else bag.features
    np.testing.assert_allclose(found, cosines(features), atol=1e-5)
    assert [warning in note for note in notes] == [True] * bool(warning)


def test_the_class_view_starts_at_the_best_match_in_the_aligned_file():
    bag = make_bag(encoder="uni_v1")
    second, expected = second_of(bag)
    result = ttis.run(bag, guidance=with_aligned(TEXT, bag, second), keep=np.arange(30, 400))
    np.testing.assert_allclose(result.class_similarity, expected, atol=1e-6)
    for subcluster, start in enumerate(result.views["class"].starts):
        rows = np.flatnonzero(result.subclusters == subcluster)
        assert start == rows[expected[rows].max(axis=1).argmax()]
    assert result.class_source.endswith("aligned embeddings")
    assert not any("encoder" in note for note in result.notes)

    shown = patch_map(result, "similarity:B")
    assert shown.legend.title == "Similarity to B (cosine)"
    assert shown.rows.tolist() == (30 + np.argsort(expected[30:, 1])).tolist()
    np.testing.assert_array_equal(shown.colours[[0, -1]], palettes.heat(np.array([0.0, 1.0])))


def test_files_of_other_patches_are_refused():
    bag = make_bag(tiled_size=(9, 9))
    second, _ = second_of(bag)
    for changes, message in [
        ({"coords": second.coords + 32}, "400 of the 400 patches"),
        ({"patch_size": 128}, "64 px wide"),
        ({"coords": None}, "no positions"),
        ({"unit": "µm"}, "Give the slide"),
        ({"tiled_size": (9, 10)}, "9 × 10 px"),
        ({"features": second.features[:, :4]}, "one row of 4 values"),
    ]:
        with pytest.raises(ttis.InputError, match=message):
            with_aligned(TEXT, bag, replace(second, **changes))
    renamed = with_aligned(TEXT, bag, replace(second, slide_id="other"))
    assert "another name" in renamed.aligned.notes[0]
    with pytest.raises(ttis.InputError, match="matched with other patches"):
        ttis.run(make_bag(seed=1), guidance=renamed)


def test_a_saved_result_runs_again_without_the_aligned_file(tmp_path, case):
    second, _ = second_of(case.bag)
    aligned = write_embeddings(tmp_path / "case.1.h5", second.features, second.coords)
    save_class_vectors(PROJECTED, tmp_path / "a.vectors")
    first, later = Driven(), Driven()
    first.open(embeddings=case.embeddings, vectors=tmp_path / "a.vectors", pair=False)
    first.settle()
    assert "--aligned" in first.errors.pop()
    first.open(vectors=tmp_path / "a.vectors", aligned=aligned, run=True)
    first.save_result(tmp_path / "a.ttis")
    first.set_ratio(0.5)
    expected = first.settle()
    aligned.unlink()

    later.open(tmp_path / "a.ttis")
    np.testing.assert_array_equal(later.settle().class_vectors.projection, PROJECTED.projection)
    later.set_ratio(0.5)
    result = later.settle()
    np.testing.assert_array_equal(result.views["class"].indices, expected.views["class"].indices)
    assert (result.notes, result.class_source) == (expected.notes, expected.class_source)

    other = write_embeddings(tmp_path / "b.h5", make_bag(seed=1).features, case.bag.coords)
    later.open(embeddings=other, run=True)
    assert "class" not in later.settle().views
    assert first.errors == later.errors == []


@pytest.mark.parametrize(
    ("trained_on", "encoder", "is_warned"),
    [
        ("uni_v1", "resnet50", True),
        ("uni_v1", "uni2", True),
        ("conch_v1", "conch1_5", True),
        ("resnet50", "timm/resnet50.a1_in1k", True),
        ("uni_v1", "mahmood-uni-02627079", False),
        ("hoptimus0", "h-optimus-0", False),
        ("uni_v1", None, False),
    ],
)
def test_a_model_of_another_encoder_is_refused_or_marked(trained_on, encoder, is_warned):
    model = make_model()
    model.info = replace(model.info, encoder=trained_on)
    bag = make_bag(40, encoder=encoder)
    if is_warned:
        with pytest.raises(ttis.InputError, match="allow_mismatch=True"):
            ttis.run(bag, model)
    notes = ttis.run(bag, model, allow_mismatch=is_warned).notes
    assert any(f"trained on {trained_on} features" in note for note in notes) == is_warned


def test_encoders_are_told_apart_however_each_tool_spells_them():
    encoders = [
        "uni_v1 uni hf-hub:MahmoodLab/uni@77ffbca1 mahmood-uni-02627079-0a1b2c3d mahmood-uni-model",
        "uni_v2 uni2 uni2h MahmoodLab/UNI2-h",
        "conch_v1 conch mahmood-conch STAMP-extract-1.1.1_mahmood-conch",
        "conch_v15 conch1_5 conch_v1_5 conch_v1.5 mahmood-conch1_5 MahmoodLab/conchv1_5 titan",
        "virchow virchow-full virchow_full paige-ai/Virchow",
        "virchow2 paige-ai/Virchow2",
        "gigapath prov-gigapath/prov-gigapath",
        "gigapath-flash",
        "midnight12k midnight kaiko-ai/midnight",
        "openmidnight open-midnight SophontAI/OpenMidnight",
        "ctranspath xiyuewang-ctranspath-7c998680",
        "hoptimus0 h_optimus_0 optimus bioptimus/H-optimus-0",
        "hoptimus1 h-optimus-1",
        "phikon owkin/phikon",
        "phikon_v2 phikonv2 owkin/phikon-v2",
        "resnet50 resnet50_trunc timm/resnet50.tv_in1k",
        "resnet50_256",
        "microsoft/resnet-50",
        "lunit-vits8 lunit-dino-s8 1aurent/vit_small_patch8_224.lunit_dino",
        "kaiko-vits8 1aurent/vit_small_patch8_224.kaiko_ai_towards_large_pathology_fms",
    ]
    named = [(name, line) for line in encoders for name in line.split()]
    for (one, first), (other, second) in combinations(named, 2):
        assert are_different(one, other) == (first != second), (one, other)
    assert not are_different("ctranspath", "chief-ctranspath")  # TRIDENT's is CHIEF's file
    assert are_different("xiyuewang-ctranspath-7c998680", "chief-ctranspath")


def test_a_name_that_is_not_known_is_not_said_to_be_another_encoder():
    model = ModelInfo(architecture="ABMIL", encoder="uni_v1")
    assert "Unless both names mean one encoder" in model_mismatches(model, "our_uni", None)[0]
    assert "Unless" not in model_mismatches(model, "uni2", None)[0]
