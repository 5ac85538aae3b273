"""The one pickle reader, against torch's own."""

import tracemalloc

import numpy as np
import pytest
import torch

from napari_ttis.io.embeddings import read_embeddings
from napari_ttis.io.torch_files import numpy_array, open_torch_file, peek
from napari_ttis.io.weight_files import read_weights
from tests.io.embedding_layouts import pt

NUMBERS = torch.arange(-30, 30).reshape(3, 4, 5)
FLOATS = torch.double, torch.float, torch.half, torch.bfloat16, torch.cdouble, torch.cfloat
INTEGERS = torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool
both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


@both_formats
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS], ids=str)
def test_tensors_and_views_of_them_are_read_as_saved(tmp_path, dtype, zipped):
    whole = NUMBERS.to(dtype)
    views = [whole, whole.permute(2, 0, 1), whole[1:, ::2, 3], whole[2, 3, 4], whole[:0]]
    state = {f"{index}.weight": view for index, view in enumerate(views)}
    state["repeated.weight"] = whole[0, 0].expand(2, 5)
    found, _ = read_weights(pt(tmp_path / "a.pt", state, _use_new_zipfile_serialization=zipped))
    torch.testing.assert_close(found, state, rtol=0, atol=0)


@both_formats
@pytest.mark.parametrize("protocol", [2, 4])
def test_numpy_values_are_read_as_saved(tmp_path, zipped, protocol):
    grid = NUMBERS[0].numpy()
    values = [grid, np.asfortranarray(grid), grid.astype(">f4"), grid[:0], np.float16(0.5)]
    options = {"_use_new_zipfile_serialization": zipped, "pickle_protocol": protocol}
    with open_torch_file(pt(tmp_path / "a.pt", values, **options)) as saved:
        for found, value in zip(saved.content, values, strict=True):
            np.testing.assert_array_equal(numpy_array(found), value)
    path = pt(tmp_path / "b.pt", grid.astype("f4"), **options)
    np.testing.assert_array_equal(read_embeddings(path).features, grid)


@pytest.mark.parametrize(
    "damage", [{"offset": 1}, {"offset": -1}, {"stride": (20, 5, -1)}, {"stride": (20, 5, 2**60)}]
)
def test_a_tensor_never_reaches_outside_its_data(tmp_path, damage):
    path = pt(tmp_path / "a.pt", NUMBERS)
    with open_torch_file(path) as saved, pytest.raises(ValueError, match="larger than its data"):
        saved.read(saved.content._replace(**damage))


def test_a_damaged_memo_index_takes_no_memory(tmp_path):
    path = pt(tmp_path / "a.pt", {}, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"}q\0.", b"}r\0\0\0\x01."))
    tracemalloc.start()
    try:
        with open_torch_file(path) as saved:
            assert saved.content == peek(path) == {}
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
