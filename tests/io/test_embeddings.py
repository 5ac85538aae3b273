import h5py
import numpy as np
import pytest

import napari_ttis as ttis
from tests.files import truncated, write_embeddings

FEATURES = np.arange(24.0).reshape(6, 4)
GRID = np.array([[2, 1], [0, 0], [1, 0], [2, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize("dtype", [np.float16, ">f4", np.float64])
@pytest.mark.parametrize("leading_axis", [(), (None,)])
def test_rows_keep_their_order(tmp_path, dtype, leading_axis):
    path = write_embeddings(
        tmp_path / "a.1.b.H5", FEATURES.astype(dtype)[leading_axis], 256 * GRID[leading_axis]
    )
    bag = ttis.read_bag(path)
    np.testing.assert_array_equal(bag.features, FEATURES)
    np.testing.assert_array_equal(bag.coords, 256 * GRID)
    assert (bag.slide_id, bag.patch_size) == ("a.1.b", 256)
    assert "inferred" in bag.notes[0]


@pytest.mark.parametrize(
    ("attrs", "size", "notes"),
    [
        ({"patch_size": 256, "patch_size_level0": 512.0}, 512, []),
        ({"patch_size": 256, "patch_level": 1, "downsample": [4.0003, 4.0001]}, 1024, []),
        ({"patch_size": 256, "patch_level": 1}, 1024, []),
        (
            {"patch_size": 256, "patch_level": 7},
            512,
            ["level 7, whose scale is not known", "inferred"],
        ),
        ({"patch_size": np.nan}, 512, ["inferred"]),
        ({"patch_size": "512"}, 512, []),
        ({"patch_size": 256, "level0_magnification": 40, "target_magnification": 20}, 512, []),
        ({"patch_size": 256}, 256, ["cover only", "512 px apart"]),
    ],
)
def test_patch_size_is_in_level_0_pixels(tmp_path, case, attrs, size, notes):
    path = write_embeddings(tmp_path / "a.h5", FEATURES, 512 * GRID, **attrs)
    bag = ttis.read_bag(path, slide=case.slide)
    assert bag.patch_size == size
    for words, note in zip(notes, bag.notes, strict=True):
        assert words in note
    assert ttis.read_bag(path, patch_size=100).patch_size == 100


def test_a_bag_without_positions_is_one_spatial_cluster(tmp_path):
    result = ttis.run(
        ttis.read_bag(write_embeddings(tmp_path / "a.h5", FEATURES)),
        None,
        ttis.Settings(clusters=2),
    )
    assert (result.clusters.max(), result.subclusters.max()) == (0, 1)
    assert "cannot be overlaid" in result.notes[0]


def test_bad_files_are_named(tmp_path, case):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("features", (3_000_000, 1024), "f4")
    with h5py.File(tmp_path / "heavy.h5", "w") as file:
        file.create_dataset("features", (2_000_000, 16_384), "f4")
    with h5py.File(tmp_path / "patches.h5", "w") as file:
        file["coords"] = GRID
    for path, message in [
        (tmp_path / "absent.h5", "does not exist"),
        (truncated(case.embeddings, tmp_path), "truncated"),
        (case.slide, "another kind of file"),
        (tmp_path / "patches.h5", "no 'features' dataset; it holds coords"),
        (tmp_path / "huge.h5", "limits"),
        (tmp_path / "heavy.h5", "GB of memory"),
        (write_embeddings(tmp_path / "empty.h5", FEATURES[:0], GRID[:0]), "empty"),
        (write_embeddings(tmp_path / "pooled.h5", FEATURES[0]), "slide-level"),
        (write_embeddings(tmp_path / "nan.h5", FEATURES * np.nan, GRID), "non-finite"),
        (write_embeddings(tmp_path / "short.h5", FEATURES, GRID[:5]), r"\(6, 2\)"),
        (write_embeddings(tmp_path / "far.h5", FEATURES, GRID * 2048), "2,100 × 1,700"),
    ]:
        with pytest.raises(ttis.InputError, match=f"{path.name}.*{message}"):
            ttis.read_bag(path, slide=case.slide)


def test_the_real_clam_case_gives_clams_numbers(real_data):
    folder = real_data / "embeddings" / "clam"
    bag = ttis.read_bag(
        folder / "C3L-01663-21.h5", slide=real_data / "slides" / "C3L-01663-21.tiff"
    )
    result = ttis.run(
        bag, ttis.load_model(real_data / "checkpoints" / "clam_sb_official_demo_luad_lscc.pt")
    )
    assert result.baseline.probabilities[1] == pytest.approx(0.711103, abs=1e-6)
    assert [len(view.indices) for view in result.views.values()] == [89] * 3
    with h5py.File(folder / "C3L-01663-21_blockmap.h5") as saved:
        np.testing.assert_array_equal(saved["coords"], bag.coords)
        np.testing.assert_allclose(result.attention, saved["attention_scores"][:, 0], atol=1e-4)


def test_the_real_pancreas_bag_has_the_papers_clusters(real_data):
    result = ttis.run(ttis.read_bag(real_data / "embeddings" / "pancreas.h5"))
    assert (result.clusters.max() + 1, result.subclusters.max() + 1, result.patch_size) == (
        16,
        256,
        128,
    )
