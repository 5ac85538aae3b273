"""Cut a section into patches, and describe each by its colour and texture."""

from pathlib import Path

import h5py
import numpy as np

from napari_ttis.core.progress import report
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.demo.anatomy import Anatomy
from napari_ttis.demo.geometry import CELL, Array

PATCH_SIZE = 64
ENCODER = "Colour and texture (demo)"

_BLOCK = 64


def tissue_patches(anatomy: Anatomy) -> Array:
    """(N, 2) top-left x, y of the grid's patches that are mostly tissue."""
    side, tissue = PATCH_SIZE // CELL, anatomy.tissue
    share = tissue.reshape(-1, side, tissue.shape[1] // side, side).mean(axis=(1, 3))
    return PATCH_SIZE * np.argwhere(share > 0.6)[:, ::-1].astype(np.int64)


def embed(pixels: Array, coords: Array) -> Array:
    """(N, D) float32 features of the patches whose top-left corners are `coords`."""
    blocks = []
    for start in range(0, len(coords), _BLOCK):
        report(start / len(coords))
        corners = coords[start : start + _BLOCK]
        patches = [pixels[y : y + PATCH_SIZE, x : x + PATCH_SIZE] for x, y in corners]
        blocks.append(_describe(np.stack(patches).transpose(3, 0, 1, 2)))
    return np.concatenate(blocks)


def _describe(patches: Array) -> Array:
    """Measure (3, N, side, side) patches. The factors give all measures a like spread."""
    colours = np.ascontiguousarray(patches, np.float32) / 255
    red, green, blue = colours
    # Haematoxylin absorbs red light; eosin passes it and absorbs green.
    haematoxylin, eosin = 1 - red, red - green
    measures = [*(3 * _mean(colours)), 6 * _mean(blue - green)]
    darkness = (9 * haematoxylin).clip(0, 4).astype(np.uint8)
    pinkness = (11 * eosin).clip(0, 3).astype(np.uint8)
    shades = (4 * darkness + pinkness).reshape(len(red), -1)
    histograms = np.array([np.bincount(patch, minlength=20) for patch in shades], np.float32)
    measures += list(2 * np.sqrt(histograms.T) / PATCH_SIZE)
    for image in (haematoxylin, green):
        for _ in range(4):
            down, right = np.diff(image, axis=1)[:, :, 1:], np.diff(image, axis=2)[:, 1:]
            vertical, horizontal = _mean(down * down), _mean(right * right)
            aligned = np.hypot(vertical - horizontal, 2 * _mean(down * right))
            measures += [5 * np.sqrt(vertical + horizontal), 3 * np.sqrt(aligned)]
            image = image[:, ::2] + image[:, 1::2]
            image = (image[:, :, ::2] + image[:, :, 1::2]) / 4
            measures += [5 * image.std(axis=(1, 2))]
    return np.stack(measures, axis=1)


def _mean(images: Array) -> Array:
    return images.mean(axis=(-2, -1), dtype=np.float32)


def write_embeddings(features: Array, coords: Array, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.attrs["note"] = NoteKind.SYNTHETIC.value
        file.create_dataset("features", data=features).attrs["encoder"] = ENCODER
        file.create_dataset("coords", data=coords).attrs["patch_size_level0"] = PATCH_SIZE
