import h5py
import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.io import hdf5
from napari_ttis.io.embeddings import arrays, read_embeddings
from napari_ttis.io.embeddings.row_chunks import with_direct_rows

FEATURES = np.random.default_rng(0).normal(size=(300, 7))


def write(path, dtype="<f4", file_options=None, **options):
    """Write the rows in a shuffled order, with other data between them."""
    with h5py.File(path, "w", rdcc_nbytes=0, **file_options or {}) as file:
        shape = {"shape": FEATURES.shape, "maxshape": (None, 7), "chunks": (1, 7)}
        features = file.create_dataset("features", dtype=dtype, **shape | options)
        for row in np.random.default_rng(1).permutation(len(FEATURES)):
            features[row] = FEATURES[row].astype(dtype)
            if row % 50 == 0:
                file[f"other{row}"] = np.ones(row + 1, np.uint8)
    return path


@pytest.mark.parametrize(
    ("how", "is_direct"),
    [
        ({}, True),
        ({"dtype": "<f2"}, True),
        ({"file_options": {"libver": "latest"}}, True),
        ({"file_options": {"libver": "latest"}, "maxshape": None}, True),
        ({"dtype": ">f4"}, False),
        ({"shuffle": True}, False),
        ({"chunks": (1, 4)}, False),
        ({"chunks": (2, 7)}, False),
        ({"file_options": {"userblock_size": 512}}, False),
    ],
    ids=str,
)
def test_rows_are_those_that_hdf5_reads(tmp_path, monkeypatch, how, is_direct):
    monkeypatch.setattr(arrays, "_BLOCK_NUMBERS", 500)
    with h5py.File(path := write(tmp_path / "a.h5", **how)) as file:
        dataset = file["features"]
        assert (with_direct_rows(dataset) is not dataset) == is_direct
        np.testing.assert_array_equal(read_embeddings(path).features, dataset[...])


def test_a_row_that_lies_beyond_the_file_is_refused(tmp_path):
    with h5py.File(path := write(tmp_path / "a.h5")) as file:
        offset = file["features"].id.get_chunk_info(9).byte_offset
    content = path.read_bytes()
    for wrong in (len(content) - 8, 2**63 + 8):
        path.write_bytes(content.replace(offset.to_bytes(8, "little"), wrong.to_bytes(8, "little")))
        with pytest.raises(ttis.InputError, match="damaged"):
            read_embeddings(path)


@pytest.mark.parametrize("start", range(10))
def test_a_heap_is_found_at_any_offset(monkeypatch, start):
    monkeypatch.setattr(hdf5, "_SEARCHED_PAIRS", 2)
    content = b"C" * start + b"GCOL\x01\0\0\0" + b"GCOL\x02\0\0\0?" + b"GCOL\x01\0\0\0"
    assert hdf5._heap_signatures(np.frombuffer(content, np.uint8)) == [start, start + 17]
