import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pytest
import torch
import zarr

from napari_ttis.io.kinds import kind_of, saved_tensor_shape
from tests.files import truncated
from tests.io import embedding_layouts as layouts


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (torch.ones(300, 70), "embeddings"),
        (torch.ones(300, 70).bfloat16(), "embeddings"),
        (np.ones((300, 70)), "embeddings"),
        ({"coords": torch.ones(300, 2), "features": torch.ones(300, 70)}, "embeddings"),
        ({"name": "a", "size": np.int64(256), "feats": np.ones((300, 70))}, "embeddings"),
        (OrderedDict(coords=np.ones((3, 2)), features=np.ones((300, 70))), "embeddings"),
        ({"coords": np.ones((5000, 2)), "features": torch.ones(5000, 7)}, "embeddings"),
        (torch.nn.Linear(300, 70).state_dict(), "model"),
        ({"features.weight": torch.ones(300, 70), "features": "uni"}, "model"),
        ({"features": {"weight": torch.ones(300, 70)}}, "model"),
        (torch.nn.Linear(300, 70), "model"),
    ],
)
def test_features_are_told_from_checkpoints(tmp_path, content, kind, zipped, protocol):
    options = {"_use_new_zipfile_serialization": zipped, "pickle_protocol": protocol}
    path = layouts.pt(tmp_path / "a.1.PT", content, **options)
    assert kind_of(path) == kind_of(truncated(path, tmp_path)) == kind
    assert saved_tensor_shape(path) == ((300, 70) if torch.is_tensor(content) else None)


def test_folders(tmp_path):
    zarr.create_group(tmp_path / "v2.zarr", zarr_format=2, attributes={"multiscales": []})
    zarr.create_group(tmp_path / "v3", attributes={"ome": {"multiscales": []}})
    zarr.create_array(tmp_path / "plain.zarr", data=np.ones((3, 4)))
    for name in ("dicom/a.DCM", "bare/1.2.840.7", "mixed/a.dcm", "mixed/b.svs", "other/a.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytes(128) + b"DICM")
    assert kind_of(layouts.lazyslide(tmp_path, layouts.make_tiling())) == "embeddings"
    assert kind_of(tmp_path / "plain.zarr") == "embeddings"
    assert {kind_of(tmp_path / name) for name in ("v2.zarr", "v3", "dicom", "bare")} == {"slide"}
    assert {kind_of(tmp_path / name) for name in ("mixed", "other", "slides")} == {None}


def test_a_missing_file_goes_by_its_suffix(tmp_path):
    names = ("a.SVS", "a.zarr.zip", "a.pt", "a.ttis", "a.geojson", "a.vectors", "a.txt")
    kinds = ["slide", "embeddings", "model", "result", "annotations", "vectors", None]
    assert [kind_of(tmp_path / name) for name in names] == kinds


def test_torch_is_not_imported(tmp_path):
    (folder := tmp_path / "study").mkdir()  # away from other tests' files of this name
    path = layouts.pt(folder / "a.pt", torch.ones(3, 4))
    code = (
        "import pathlib, sys; from napari_ttis.io import embeddings, kinds; "
        "from napari_ttis.case import pairing; "
        "path = pathlib.Path(sys.argv[1]); "
        "print(kinds.kind_of(path), len(pairing.embeddings_for(path.with_suffix('.svs'))), "
        "len(embeddings.read_embeddings(path)), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert output.split() == ["embeddings", "1", "3", "False"]


def test_real_files(real_data):
    assert {kind_of(path) for path in (real_data / "checkpoints").iterdir()} == {"model"}
    assert kind_of(real_data / "embeddings" / "clam" / "C3L-03262-22.pt") == "embeddings"
    assert kind_of(real_data / "slides" / "CMU-1-Small-Region_dicom") == "slide"
