"""Synthetic slides, embeddings and checkpoints on disk."""

import json
from types import SimpleNamespace

import h5py
import numpy as np
import tifffile

from napari_ttis.io.checkpoints import save_model
from tests.cases import make_bag, make_model

MARK = (150, 0, 60)
TILE = 256
OWN_CODE = """
from pathlib import Path

import torch

Path(__file__).with_suffix(".ran").touch()


class Mean(torch.nn.Module):
    class_names = ("First", "Second")

    def forward(self, features):
        return 20 * features[:, :2].mean(dim=0)


class Spotter(torch.nn.Module):
    def forward(self, features):
        return features[..., :2].sum(dim=-1).max() - 6


def build():
    return Mean()


def spotter():
    return Spotter()


def broken():
    return {}["weights"]


def text():
    return "a model"
"""


def write_marked_slide(path, size, corners, side, mpp=0.5, downsamples=(1, 4, 16, 64)):
    """A lossless pyramid, white but for squares at the given level-0 corners.

    Level sizes are rounded down, as scanners do, and empty tiles are left out.
    """

    def tiles(downsample, height, width):
        near = np.asarray(corners) / downsample
        far = near + side / downsample
        for top in range(0, height, TILE):
            in_row = (near[:, 1] < top + TILE) & (far[:, 1] > top)
            is_bare = top > 0 and not in_row.any()
            for left in range(0, width, TILE):
                yield None if is_bare else tile(near[in_row], far[in_row], left, top)

    def tile(near, far, left, top):
        touching = (near[:, 0] < left + TILE) & (far[:, 0] > left)
        if not touching.any() and (left or top):
            return None
        low, high = (ends[touching, :, None] - [[left], [top]] for ends in (near, far))
        cells = np.arange(TILE)
        shares = np.clip(np.minimum(cells + 1, high) - np.maximum(cells, low), 0, 1)
        cover = (shares[:, 1].T @ shares[:, 0]).clip(0, 1)
        return np.dstack([np.round(255 - cover * (255 - own)).astype(np.uint8) for own in MARK])

    with tifffile.TiffWriter(path) as tiff:
        for downsample in downsamples:
            height, width = size[1] // downsample, size[0] // downsample
            per_centimetre = 1e4 / (mpp or 1) / downsample
            tiff.write(
                tiles(downsample, height, width),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="zlib",
                compressionargs={"level": 1},
                subfiletype=int(downsample > 1),
                resolution=(per_centimetre, per_centimetre) if mpp else None,
                resolutionunit="centimeter" if mpp else None,
                metadata=None,
            )
    return path


def write_embeddings(path, features, coords=None, **attrs):
    with h5py.File(path, "w") as file:
        file["features"] = features
        if coords is not None:
            file["coords"] = coords
            file["coords"].attrs.update(attrs)
    return path


def write_case(folder, name="case.1", seed=0, mpp=0.5):
    bag = make_bag(seed=seed)
    save_model(make_model(), folder / "model.safetensors")
    return SimpleNamespace(
        bag=bag,
        slide=write_marked_slide(
            folder / f"{name}.tiff", (2100 + seed, 1700), bag.coords, 64, mpp, (1, 4)
        ),
        embeddings=write_embeddings(folder / f"{name}.h5", bag.features, bag.coords),
        model=folder / "model.safetensors",
    )


def truncated(path, folder, share=0.6):
    copy = folder / f"cut{path.suffix}"
    data = path.read_bytes()
    copy.write_bytes(data[: int(len(data) * share)])
    return copy


def garble_text(path):
    """Damage an HDF5 file's text attributes so that HDF5 would read them for ever."""
    data = bytearray(path.read_bytes())
    size = data.index(b"GCOL") + 24  # of the heap's first object, which now ends in free space
    data[size : size + 2] = (4000).to_bytes(2, "little")
    path.write_bytes(data)


def write_geojson(path, left, top, side):
    ring = [
        [left, top],
        [left + side, top],
        [left + side, top + side],
        [left, top + side],
        [left, top],
    ]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    path.write_text(json.dumps(feature | {"properties": {"classification": {"name": "Tumour"}}}))
    return path


def write_in_microns(path, features, coords, size=64, mpp=0.5):
    """Write embeddings as STAMP does, whose positions depend on the slide's scale."""
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["feats"], file["coords"] = features, coords * mpp
        file.attrs.update(unit="um", tile_size_um=size * mpp, tile_size_px=224)
    return path
