"""HDF5 files of CLAM, TRIDENT, STAMP, Mussel, TITAN and the UNI2-h release."""

from collections import ChainMap
from pathlib import Path

import h5py

from napari_ttis.io.embeddings.arrays import check_features, chunk_count, incomplete
from napari_ttis.io.embeddings.named import Contents, features_among, read_named
from napari_ttis.io.embeddings.positions import Attributes
from napari_ttis.io.embeddings.row_chunks import with_direct_rows
from napari_ttis.io.hdf5 import check_filters, check_text
from napari_ttis.io.kinds import COORDINATE_NAMES, FEATURE_NAMES
from napari_ttis.io.slides.base import Slide


def read_hdf5(file: Path, slide: Slide | None) -> Contents:
    with h5py.File(file, "r") as h5:
        datasets = datasets_in(h5)
        features = features_among(file, datasets)
        _check_written(file, features)
        arrays = {
            name: with_direct_rows(dataset) if dataset is features else dataset
            for name, dataset in datasets.items()
        }
        return read_named(file, arrays, attributes_in(h5), slide)


def datasets_in(h5: h5py.File) -> dict[str, h5py.Dataset]:
    # `h5.items()` would hide a damaged dataset, and the bag would lose its positions.
    datasets = {name: item for name in h5 if isinstance(item := h5[name], h5py.Dataset)}
    for name in datasets.keys() & {*FEATURE_NAMES, *COORDINATE_NAMES}:
        check_filters(datasets[name])
    return datasets


def attributes_in(h5: h5py.File) -> Attributes:
    # What `patch_size` means on the UNI2-h release's `coords_patching` is not known.
    holders = [name for name in COORDINATE_NAMES + FEATURE_NAMES if name != "coords_patching"]
    attributes = [*(h5[name].attrs for name in holders if name in h5), h5.attrs]
    check_text(h5, attributes)
    return ChainMap(*attributes)


def _check_written(file: Path, features: h5py.Dataset) -> None:
    """Refuse features that were never written, for which HDF5 would give zeros."""
    check_features(file, features)
    if features.chunks:
        present, expected = (
            features.id.get_num_chunks(),
            chunk_count(features.shape, features.chunks),
        )
    else:
        present, expected = int(features.is_virtual or features.id.get_storage_size() > 0), 1
    if present < expected:
        raise incomplete(file, present, expected)
