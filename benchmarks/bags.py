"""The bags that the benchmarks run on."""

import os
from pathlib import Path

import h5py
import numpy as np
from scipy.ndimage import gaussian_filter

import napari_ttis as ttis

TISSUE_TYPES = 12
FACTORS = 48


def real_bag() -> ttis.Bag | None:
    """The pancreas bag (13,180 × 1024) in the folder that TTIS_TEST_DATA names, if it is there."""
    path = Path(os.environ.get("TTIS_TEST_DATA", ""), "embeddings", "pancreas.h5")
    if not path.is_file():
        return None
    with h5py.File(path) as file:
        return ttis.Bag(file["features"][:], file["coords"][:])


def synthetic_bag(count: int, width: int = 1024, seed: int = 0) -> ttis.Bag:
    """Tissue types that overlap and are spatially correlated, on an irregular piece of tissue.

    Well-separated blobs would converge at once, and flatter every implementation.
    """
    random = np.random.default_rng(seed)
    side = int(np.sqrt(count / 0.55)) + 1

    def smooth_field(reach: float) -> np.ndarray:
        field = gaussian_filter(random.standard_normal((side, side)), reach)
        return (field / field.std()).ravel()

    cells = np.sort(np.argsort(smooth_field(side / 10))[:count])
    presence = np.exp(
        2 * np.stack([smooth_field(side / 40)[cells] for _ in range(TISSUE_TYPES)], 1)
    )
    latent = (presence / presence.sum(axis=1, keepdims=True)) @ random.normal(
        scale=1.5, size=(TISSUE_TYPES, FACTORS)
    )
    latent += random.standard_normal(latent.shape)
    loadings = random.standard_normal((FACTORS, width)) / np.arange(1, FACTORS + 1)[:, None] ** 0.5
    features = np.empty((count, width), np.float32)
    for low in range(0, count, 4096):
        block = latent[low : low + 4096] @ loadings
        features[low : low + 4096] = 0.2 * (block + random.standard_normal(block.shape)) + 1
    return ttis.Bag(features, np.stack([cells % side, cells // side], axis=1) * 256, 256)


def inertia(points: np.ndarray, labels: np.ndarray) -> float:
    members = (points[labels == label].astype(np.float64) for label in np.unique(labels))
    return sum(((own - own.mean(axis=0)) ** 2).sum() for own in members)
