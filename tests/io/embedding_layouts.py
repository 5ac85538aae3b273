"""One known geometry, written as each tool would write it."""

import json
import shutil
from dataclasses import dataclass

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
import torch
import zarr

ID = "TCGA-01.0a-1f"
MPP = 0.25
SLIDE_SIZE = (40_001, 30_003)


@dataclass
class Tiling:
    features: np.ndarray
    coords: np.ndarray
    size: int
    stride: int


def make_tiling(seed=0, size=512, stride=512, dtype=np.float32):
    """Two pieces of tissue on unrelated grids, shuffled. Every float type holds the features."""
    random = np.random.default_rng(seed)
    grid = stride * np.argwhere(np.ones((4, 3)))
    origins = 4 * random.integers(0, 1000, (2, 2)) + [[0, 0], [12_000, 9_000]]
    coords = random.permutation(np.concatenate([grid + origin for origin in origins]))
    return Tiling((random.integers(1, 128, (24, 5)) / 8).astype(dtype), coords, size, stride)


def h5(path, root=None, **datasets):
    """A dataset is an array, or a pair of an array and its attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(root or {})
        for name, data in datasets.items():
            data, attrs = data if isinstance(data, tuple) else (data, {})
            file.create_dataset(name, data=data).attrs.update(attrs)
    return path


def pt(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path, **options)
    return path


def clam_patches(folder, t):
    level = np.array(SLIDE_SIZE) // 4
    attrs = {"patch_size": t.size // 4, "patch_level": 1, "level_dim": level}
    attrs["downsample"] = np.array(SLIDE_SIZE) / level
    return h5(folder / "patches" / f"{ID}.h5", coords=(t.coords, attrs))


def clam(folder, t):
    clam_patches(folder / "tiling", t)
    path = folder / "features" / "h5_files" / f"{ID}.h5"
    return h5(path, features=t.features, coords=t.coords.astype(np.int32))


def clam_tensor(folder, t):
    clam(folder, t)
    return pt(folder / "features" / "pt_files" / f"{ID}.pt", torch.from_numpy(t.features))


def clam_2020(folder, t):
    attrs = {"downsample": [2.0, 2.0], "level_dim": [800, 600], "downsampled_level_dim": [400, 300]}
    images = np.zeros((len(t.coords), t.size // 4, t.size // 4, 3), np.uint8)
    h5(folder / "patches" / f"{ID}.h5", imgs=(images, attrs), coords=t.coords // 4)
    h5(folder / "features" / f"{ID}.h5", features=t.features, coords=t.coords // 4)
    tensor = torch.from_numpy(t.features)
    return pt(folder / "features" / f"{ID}.pt", tensor, _use_new_zipfile_serialization=False)


def trident(folder, t):
    job = folder / "job" / "20x_256px_0px_overlap"
    attrs = {
        "patch_size": t.size // 2,
        "patch_size_level0": float(t.size),
        "level0_magnification": 40,
        "target_magnification": 20,
        "overlap": (t.size - t.stride) // 2,
        "level0_width": SLIDE_SIZE[0],
        "level0_height": SLIDE_SIZE[1],
    }
    coords = (t.coords, attrs)
    h5(job / "patches" / f"{ID}_patches.h5", coords=coords)
    h5(job / "slide_features_titan" / f"{ID}.h5", features=t.features[0], coords=coords)
    features = (t.features, {"encoder": "None"})
    return h5(job / "features_uni_v1" / f"{ID}.h5", features=features, coords=coords)


def trident_pickled(folder, t):
    path = trident(folder, t)
    path.unlink()
    return pt(path.with_suffix(".pt"), t.features)


def stamp(folder, t, size_name="tile_size_um"):
    root = {"unit": "um", size_name: t.size * MPP, "extractor": "uni", "tile_size_px": 224}
    path = folder / "out" / "uni-0a1b2c3d" / f"{ID}.h5"
    return h5(path, root, feats=t.features, coords=(t.coords * MPP).astype(np.float32))


def stamp_2_0(folder, t):
    return stamp(folder, t, "tile_size")


def uni2(folder, t):
    return h5(
        folder / "TCGA-LUAD" / f"{ID}.h5",
        features=t.features[None],
        coords=t.coords[None],
        coords_patching=(t.coords, {"patch_size": 256}),
        annots=np.zeros((1, len(t.coords), 1), int),
    )


def titan(folder, t):
    coords = (t.coords[None], {"patch_size_level0": t.size})
    return h5(folder / "TCGA_demo_features" / f"{ID}.h5", features=t.features[None], coords=coords)


def mussel(folder, t):
    attrs = {"patch_size": t.size, "step_size": t.stride, "patch_level": 0, "level_dim": SLIDE_SIZE}
    upper_halves = (t.features.astype(np.float32).view(np.uint32) >> 16).astype("<u2").view("V2")
    return h5(folder / "h5" / f"{ID}.features.h5", features=upper_halves, coords=(t.coords, attrs))


def mussel_tensor(folder, t):
    """After aggregation, only the patch file has attributes, and it lists a skipped tile too."""
    attrs = {"patch_size": t.size, "step_size": t.stride, "patch_level": 0, "level_dim": SLIDE_SIZE}
    h5(folder / "tile_h5" / f"{ID}.patch.h5", coords=(np.vstack([[1, 1], t.coords]), attrs))
    h5(folder / "h5" / f"{ID}.features.h5", features=t.features, coords=t.coords)
    return pt(folder / "pt" / f"{ID}.features.pt", torch.from_numpy(t.features).bfloat16())


def lazyslide(folder, t, zarr_format=3, encoders=("uni",), height=None):
    path = folder / "slides" / f"{ID}.zarr"
    spec = {"width": t.size // 2, "stride_width": t.stride // 2, "base_downsample": 2.0}
    attrs = {"tile_spec": {"tiles": spec}, "slide_properties": {"shape": SLIDE_SIZE[::-1]}}
    root = zarr.create_group(path, zarr_format=zarr_format, attributes=attrs)
    ids = 3 * np.arange(len(t.coords))
    for name in [f"{encoder}_tiles" for encoder in encoders] + ["uni_tiles_text_similarity"]:
        table = root.create_group(
            f"tables/{name}", attributes={"region": "tiles", "instance_key": "tile_id"}
        )
        table.create_array("X", data=t.features + (name != "uni_tiles"), chunks=(16, 4))
        table.create_array("obs/tile_id", data=ids)
    root.create_group("shapes/tiles")
    boxes = shapely.box(*t.coords.T, *(t.coords + np.array([t.size, height or t.size])).T)
    outlines = pa.table(
        {
            "id" if zarr_format == 2 else "tile_id": ids[::-1],
            "geometry": shapely.to_wkb(boxes[::-1]),
        }
    )
    pq.write_table(outlines, path / "shapes" / "tiles" / "shapes.parquet")
    return path


def zipped(store, with_folder=True):
    top, inside = (store.parent, store.name) if with_folder else (store, ".")
    shutil.make_archive(store, "zip", top, inside)
    shutil.rmtree(store)
    return store.with_name(f"{store.name}.zip")


def lazyslide_zipped(folder, t):
    return zipped(lazyslide(folder, t, zarr_format=2))


def npz(folder, t):
    np.savez_compressed(folder / f"{ID}.npz", feats=t.features, coords=t.coords, patch_size=t.size)
    return folder / f"{ID}.npz"


def npy(folder, t):
    np.save(folder / f"{ID}.npy", np.asfortranarray(t.features))
    np.save(folder / f"{ID}_coords.npy", t.coords)
    return folder / f"{ID}.npy"


def slideflow(folder, t):
    np.savez(folder / f"{ID}.index.npz", t.coords + t.stride // 2)
    return pt(folder / f"{ID}.pt", torch.from_numpy(t.features))


def slide2vec(folder, t):
    file = pt(folder / "tile_embeddings" / "tumour" / f"{ID}.pt", torch.from_numpy(t.features))
    file.with_suffix(".meta.json").write_text(json.dumps({"encoder_name": "virchow2"}))
    (tiles := folder / "tiles" / "tumour").mkdir(parents=True)
    np.savez_compressed(tiles / f"{ID}.coordinates.npz", x=t.coords[:, 0], y=t.coords[:, 1])
    tiling = {"tile_size_lv0": t.size, "step_px_lv0": t.stride}
    stated = {"tiling": tiling, "slide": {"dimensions": SLIDE_SIZE}}
    (tiles / f"{ID}.coordinates.meta.json").write_text(json.dumps(stated))
    return file


def tiatoolbox(folder, t):
    np.save(folder / f"{ID}.features.0.npy", t.features)
    np.save(folder / f"{ID}.position.npy", np.hstack([t.coords, t.coords + t.size]))
    return folder / f"{ID}.features.0.npy"


def tiatoolbox_2(folder, t):
    root = zarr.create_group(folder / f"{ID}.zarr", zarr_format=2)
    root.create_array("features", data=t.features, chunks=(8, t.features.shape[1]))
    root.create_array("coordinates", data=np.hstack([t.coords, t.coords + t.size]), chunks=(8, 4))
    return folder / f"{ID}.zarr"


def tensor_dict(folder, t):
    content = {"coords": t.coords, "features": torch.from_numpy(t.features.T.copy()).T}
    return pt(folder / f"{ID}.pt", content | {"patch_size": np.int64(t.size)})


def zarr_group(folder, t):
    root = zarr.create_group(folder / f"{ID}.zarr", attributes={"patch_size": t.size})
    root.create_array("features", data=t.features, chunks=(4, 5), shards=(16, 5))
    root.create_array("coords", data=t.coords)
    return folder / f"{ID}.zarr"


def zarr_group_zipped(folder, t):
    return zipped(zarr_group(folder, t), with_folder=False)


STATE_THE_SLIDE = [clam, clam_tensor, trident, trident_pickled, mussel, mussel_tensor]
STATE_THE_SLIDE += [lazyslide, lazyslide_zipped, slide2vec]
IN_MICRONS = [stamp, stamp_2_0]
STATE_NO_SIZE = [uni2, npy, slideflow]
LAYOUTS = [*STATE_THE_SLIDE, *IN_MICRONS, *STATE_NO_SIZE]
LAYOUTS += [tiatoolbox, tiatoolbox_2]
LAYOUTS += [clam_2020, titan, npz, tensor_dict, zarr_group, zarr_group_zipped]
