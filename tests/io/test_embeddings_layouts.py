import h5py
import numpy as np
import pytest
import torch
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis.case.bag_files import embedding_files
from napari_ttis.case.pairing import embeddings_for, slides_for
from napari_ttis.core.errors import InputError
from napari_ttis.io.embeddings import embedding_files_in, read_embeddings
from tests.files import write_marked_slide
from tests.io import embedding_layouts as layouts
from tests.io.embedding_layouts import ID, h5, make_tiling, pt

T = make_tiling()


@pytest.fixture
def folder(tmp_path):
    """Deep enough that the search for patch files cannot reach another test's."""
    (path := tmp_path / "a" / "b" / "c").mkdir(parents=True)
    return path


@pytest.mark.parametrize("write", layouts.LAYOUTS)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 2**16),
    size=st.sampled_from([224, 256, 512]),
    overlap=st.sampled_from([0, 64]),
    dtype=st.sampled_from([np.float16, np.float32, np.float64]),
)
def test_a_known_geometry_comes_back(tmp_path_factory, write, seed, size, overlap, dtype):
    (folder := tmp_path_factory.mktemp("病理 é") / "a" / "b" / "c").mkdir(parents=True)
    tiling = make_tiling(seed, size, size - overlap, dtype)
    bag = read_embeddings(write(folder, tiling))
    scale = layouts.MPP if write in layouts.IN_MICRONS else 1
    np.testing.assert_array_equal(bag.features, tiling.features)
    np.testing.assert_array_equal(bag.coords, tiling.coords * scale)
    assert (bag.slide_id, bag.unit) == (ID, "px" if scale == 1 else "µm")
    inferred = write in layouts.STATE_NO_SIZE
    assert bag.patch_size == (tiling.stride if inferred else size) * scale
    assert bag.stride == tiling.stride * scale
    assert ("inferred" in bag.size_source) == ("inferred" in " ".join(bag.notes)) == inferred
    assert bag.tiled_size == (layouts.SLIDE_SIZE if write in layouts.STATE_THE_SLIDE else None)


@pytest.mark.parametrize(
    ("write", "encoder"),
    [
        (layouts.trident, "uni_v1"),
        (layouts.stamp, "uni"),
        (layouts.lazyslide, "uni"),
        (layouts.slide2vec, "virchow2"),
        (layouts.clam_tensor, None),
    ],
)
def test_the_encoder_is_named_and_a_clean_file_raises_no_doubt(folder, write, encoder):
    bag = read_embeddings(write(folder, T))
    assert bag.encoder == encoder
    assert [note for note in bag.notes if "in µm" not in note] == []


def test_microns_land_on_the_slides_tissue(folder):
    corners = 224 * np.array([[1, 1], [2, 1], [3, 1], [3, 2]])
    slide = write_marked_slide(folder / "a.tiff", (1500, 900), corners, 224, 0.5, (1,))
    root = {"unit": "um", "tile_size_um": 112.0}
    path = h5(folder / "a.h5", root, feats=T.features[:4], coords=corners * 0.5)
    bag = ttis.read_bag(path, slide=slide)
    np.testing.assert_allclose(bag.coords, corners)
    assert (bag.patch_size, bag.unit, bag.notes) == (224, "px", ())
    assert ttis.read_bag(path, slide=slide, patch_size=200).patch_size == 200


def test_stamp_1_is_rescaled_and_loses_its_augmented_rows(folder):
    cells = np.argwhere(np.ones((4, 3)))
    path = h5(
        folder / "a.h5",
        {"extractor": "STAMP-extract-1.1.1_xiyuewang-ctranspath"},
        feats=T.features,
        coords=(224 * cells).astype(np.int16),
        augmented=np.repeat([False, True], 12),
    )
    bag = read_embeddings(path)
    np.testing.assert_array_equal(bag.coords, 256 * cells)
    np.testing.assert_array_equal(bag.features, T.features[:12])
    assert (bag.patch_size, bag.unit, bag.encoder) == (256, "µm", "xiyuewang-ctranspath")
    assert "axis order" in " ".join(bag.notes)


def test_a_patch_file_of_another_tiling_is_not_believed(folder):
    path = layouts.clam(folder, make_tiling(size=512, stride=256))
    layouts.clam_patches(folder / "coarser", make_tiling(size=1024, stride=1024))
    assert read_embeddings(path).patch_size == 512
    layouts.clam_patches(folder / "same step", make_tiling(size=1024, stride=256))
    bag = read_embeddings(path)
    assert (bag.patch_size, bag.size_source) == (256, "inferred from the spacing")
    assert "state different sizes" in bag.notes[0]
    assert read_embeddings(path, patch_size=512).notes == ()


def test_a_tensor_takes_positions_only_from_a_file_that_fits(folder):
    path = pt(folder / "pt_files" / f"{ID}.pt", torch.from_numpy(T.features))
    twin = folder / "h5_files" / f"{ID}.h5"
    assert "cannot be overlaid" in read_embeddings(path).notes[0]
    h5(twin, features=T.features[:20], coords=T.coords[:20])
    bag = read_embeddings(path)
    assert bag.coords is None
    assert "lists 20 patches, but there are 24" in bag.notes[0]
    h5(twin, features=T.features + 1, coords=T.coords)
    assert "matched by name and count" in read_embeddings(path).notes[0]
    twin.unlink()
    layouts.clam_patches(folder / "one", T)
    np.testing.assert_array_equal(read_embeddings(path).coords, T.coords)
    layouts.clam_patches(folder / "two", make_tiling(seed=1))
    assert read_embeddings(path).coords is None


def test_several_encoders_in_a_store_are_a_question(folder):
    store = layouts.lazyslide(folder, T, encoders=("uni", "virchow"))
    with pytest.raises(ttis.InputError, match=r"several sets.*uni_tiles, virchow_tiles"):
        read_embeddings(store)
    bag = read_embeddings(store / "tables" / "virchow_tiles")
    np.testing.assert_array_equal(bag.features, T.features + 1)
    assert (bag.slide_id, bag.encoder) == (ID, "virchow")


def test_oblong_tiles_are_noted(folder):
    bag = read_embeddings(layouts.lazyslide(folder, T, height=256))
    assert bag.patch_size == 256
    assert "512 × 256" in bag.notes[0]


def test_bare_arrays_are_bags_without_positions(folder):
    np.save(folder / "a.npy", T.features)
    np.savez(folder / "b.npz", T.features)
    zarr.create_array(folder / "c.zarr", data=T.features, zarr_format=2, chunks=(5, 2))
    pt(folder / "d.pt", torch.from_numpy(T.features)[None])
    paths = embedding_files_in(folder)
    assert [path.stem for path in paths] == list("abcd")
    for bag in map(read_embeddings, paths):
        np.testing.assert_array_equal(bag.features, T.features)
        assert "cannot be overlaid" in bag.notes[0]


@pytest.mark.parametrize(
    ("features", "coords", "note"),
    [
        (T.features * (np.arange(24) < 21)[:, None], T.coords, "left out (3)"),
        (T.features, T.coords[np.arange(24) // 2], "12 of 24 patches have the same position"),
        (T.features, T.coords.astype(np.float16), "float16"),
        (T.features, np.argwhere(np.ones((6, 4))), "count patches"),
    ],
)
def test_what_would_mislead_is_noted(folder, features, coords, note):
    bag = read_embeddings(h5(folder / "a.h5", features=features, coords=coords))
    assert note in " ".join(bag.notes)


def test_a_batch_gets_one_file_a_slide(folder):
    layouts.clam_tensor(folder, T)
    top = folder / "features"
    alone = pt(top / "pt_files" / "alone.pt", torch.ones(3, 4))
    empty = h5(top / "h5_files" / "empty.h5", features=T.features[:0], coords=T.coords[:0])
    (damaged := top / "h5_files" / "damaged.h5").write_bytes(b"\x89HDF")
    (top / "h5_files" / f"._{ID}.h5").write_bytes(b"\0")
    h5(top / "a_blockmap.h5", attention_scores=T.features[:, :1], coords=T.coords)
    h5(top / "pooled.h5", features=T.features[:1], coords=T.coords)
    pt(top / "model.pt", torch.nn.Linear(2, 2).state_dict())
    np.save(top / "alone_coords.npy", T.coords)
    assert embedding_files_in(top) == [top / "h5_files" / f"{ID}.h5", damaged, empty, alone]
    assert len(embedding_files_in(top / "pt_files")) == 2


def test_the_real_lazyslide_store_lies_on_its_slide(real_data):
    bag = ttis.read_bag(
        real_data / "embeddings" / "other" / "wsidata_sample.zarr.zip",
        slide=real_data / "slides" / "CMU-1-Small-Region.svs",
    )
    assert bag.features.shape == (52, 2048)
    assert (bag.patch_size, bag.stride, bag.tiled_size) == (256, 256, (2220, 2967))
    assert (bag.encoder, bag.notes) == ("resnet50", ())


def test_the_real_tensor_equals_its_twin(real_data):
    tensor, twin = (
        ttis.read_bag(real_data / "embeddings" / "clam" / f"C3L-03262-22.{suffix}")
        for suffix in ("pt", "h5")
    )
    assert (tensor.fingerprint(), tensor.notes) == (twin.fingerprint(), twin.notes)


def test_a_real_patch_file_gives_the_footprint(real_data, folder):
    (source,) = (real_data / "embeddings" / "clam_patches").glob("TCGA-2Y-*")
    with pytest.raises(ttis.InputError, match=r"patch file.*26,714 patches"):
        read_embeddings(source)
    (folder / "patches").symlink_to(source.parent)
    with h5py.File(source) as file:
        coords = file["coords"][()]
    path = h5(folder / "h5_files" / source.name, features=np.ones((26_714, 4)), coords=coords)
    bag = read_embeddings(path)
    assert (bag.patch_size, bag.tiled_size, bag.notes) == (512, (120_926, 91_757), ())


def test_slideflows_centres_become_corners_by_the_true_size(folder):
    tiling = make_tiling(size=512, stride=256)
    file = pt(folder / "a.pt", torch.from_numpy(tiling.features))
    np.savez(folder / "a.index.npz", tiling.coords + 256)
    (folder / "bags_config.json").write_text('{"tile_px": 224, "tile_um": 128}')
    write_marked_slide(folder / "a.tiff", (256, 256), np.zeros((1, 2), int), 64, 0.25, (1,))
    for how in ({"slide": folder / "a.tiff"}, {"patch_size": 512}):
        bag = read_embeddings(file, **how)
        np.testing.assert_array_equal(bag.coords, tiling.coords)
        assert (bag.patch_size, bag.stride) == (512, 256)
    (folder / "a.tfrecords").touch()
    assert read_embeddings(file).coords is None


@pytest.mark.parametrize("write", [layouts.slideflow, layouts.tiatoolbox])
def test_positions_beside_a_bag_are_not_listed_as_one(folder, write):
    assert [write(folder, T)] == embedding_files_in(folder)


def test_a_folder_names_the_slide_only_among_its_like(folder):
    first = h5(folder / "features" / "a" / "features.h5", features=T.features, coords=T.coords)
    assert read_embeddings(first).slide_id == "features"
    second = h5(folder / "features" / "b" / "features.h5", features=T.features, coords=T.coords)
    assert embedding_files([folder / "features"]) == {"a": first, "b": second}
    assert read_embeddings(second).slide_id == "b"
    (slide := folder / "b.svs").touch()
    assert (embeddings_for(slide), slides_for(second)) == ([second], [slide])


def test_four_columns_are_boxes_only_if_they_have_one_size(folder):
    sizes = np.full_like(T.coords, T.size)
    file = h5(folder / "a.h5", features=T.features, coordinates=np.hstack([T.coords, sizes]))
    with pytest.raises(InputError, match="not boxes of one size"):
        read_embeddings(file)


def test_a_missing_chunk_of_boxes_is_not_read_as_the_origin(folder):
    store = layouts.tiatoolbox_2(folder, T)
    (store / "coordinates" / "1.0").unlink()
    with pytest.raises(InputError, match="not boxes of one size"):
        read_embeddings(store)


def test_tiatoolboxs_loose_patches_have_no_positions(folder):
    boxes = np.tile([0, 0, 224, 224], (len(T.features), 1))
    file = h5(folder / "a.h5", features=T.features, coordinates=boxes)
    assert read_embeddings(file).coords is None
