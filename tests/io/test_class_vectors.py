from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import napari_ttis as ttis
from napari_ttis.io.class_vectors import FORMAT
from tests.files import truncated

FIXTURE = Path(__file__).parents[1] / "fixtures" / "class-vectors-v1.vectors"


def test_version_1_opens():
    loaded = ttis.load_class_vectors(FIXTURE)
    np.testing.assert_array_equal(loaded.vectors, [[1, 2, 3], [4, 5, 6.5]])
    assert (loaded.names, loaded.encoder) == (("Normal", "Tumeur é"), "uni")
    assert loaded.source == "example patches (Normal: 2, Tumeur é: 3)"


def test_other_files_are_refused_by_name(tmp_path, case):
    save_file({"vectors": np.eye(2)}, tmp_path / "new", {"format": FORMAT, "format_version": "2"})
    for path, words in [
        (tmp_path / "new", "Upgrade"),
        (case.model, "holds no class vectors"),
        (truncated(FIXTURE, tmp_path), "damaged"),
    ]:
        with pytest.raises(ttis.InputError, match=f"{path.name}.*{words}"):
            ttis.load_class_vectors(path)
