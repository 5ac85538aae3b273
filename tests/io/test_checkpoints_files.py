"""The containers that weights come in, and files that are no checkpoint."""

import argparse
import collections
import contextlib
import io
import os
import pickle
import re
import sys
import types
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from napari_ttis.core.errors import InputError
from napari_ttis.io.checkpoints import load_model
from tests.models.layouts import LAYOUTS, features

LAYOUT = LAYOUTS["clam_sb_ungated"]
STATE = LAYOUT.state_dict()
both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


class Config(dict):
    """Like the `addict.Dict` in TransMIL's checkpoints."""


class History(list):
    pass


class Tagged(torch.Tensor):
    pass


class Call:
    """Makes whoever unpickles it call a function."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def prefixed(prefix):
    return {prefix + key: tensor for key, tensor in STATE.items()}


def saved_bytes(content, zipped=True, **arguments):
    buffer = io.BytesIO()
    torch.save(content, buffer, _use_new_zipfile_serialization=zipped, **arguments)
    return buffer.getvalue()


@pytest.fixture
def load(tmp_path):
    def load_bytes(content):
        (tmp_path / "model.ckpt").write_bytes(content)
        return load_model(tmp_path / "model.ckpt")

    return load_bytes


def assert_has_weights(model, state=STATE):
    weights = {key: tensor.double().numpy() for key, tensor in state.items()}
    expected = LAYOUT.reference(weights, features(9).double().numpy())[0]
    np.testing.assert_allclose(model(features(9)).detach(), expected, atol=1e-5)


ZEROS = {key: torch.zeros_like(tensor) for key, tensor in STATE.items()}
WRAPPERS = {
    "bare": collections.OrderedDict(STATE),
    "DataParallel": prefixed("module."),
    "compiled": prefixed("_orig_mod.module."),
    "parameters": {key: torch.nn.Parameter(tensor) for key, tensor in STATE.items()},
    "subclass": {key: tensor.as_subclass(Tagged) for key, tensor in STATE.items()},
    "views": {key: torch.stack([-value, value], -1)[..., 1] for key, value in STATE.items()},
    "teacher": {"teacher": ZEROS, "act": "relu", "model": STATE, "best.auc": torch.tensor(0.9)},
    "unusual key": {"weights": STATE, "loss": torch.tensor(0.1), "epoch": 3},
    "config object": Config(model=Config(state_dict=STATE)),
    "resume": {
        "model": STATE,
        "optimizer": {"state": {0: {"exp_avg": torch.zeros(3)}}, "param_groups": [{"lr": 0.1}]},
        "random": {"numpy": np.random.default_rng(0), "torch": torch.get_rng_state()},
        "auc": np.float64(0.9),
        "confusion": np.eye(2),
        "counts": torch.zeros(2, dtype=torch.uint16),
    },
    "Lightning": {
        "state_dict": prefixed("model."),
        "hyper_parameters": Config(data=Config(path=Path("a")), args=argparse.Namespace(k=1)),
        "callbacks": {Config: History([1, 2]), Path("b"): collections.deque([{3}])},
        "counts": collections.defaultdict(int, a=1),
        "device": torch.device("cuda:1"),
    },
}


@both_formats
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers(wrapper, zipped, load):
    assert_has_weights(load(saved_bytes(WRAPPERS[wrapper], zipped)))


def test_the_newest_pickle_protocol(load):
    content = saved_bytes(WRAPPERS["Lightning"], pickle_protocol=pickle.HIGHEST_PROTOCOL)
    assert_has_weights(load(content))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("to_bytes", [saved_bytes, safetensors.torch.save])
def test_other_precisions(to_bytes, dtype, load):
    state = {key: tensor.to(dtype) for key, tensor in STATE.items()}
    assert_has_weights(load(to_bytes(state)), state)


def test_safetensors_of_other_software(load):
    assert_has_weights(load(safetensors.torch.save(prefixed("model."), {"format": "pt"})))


@both_formats
def test_tensors_saved_from_a_gpu(zipped, load, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
    content = saved_bytes(STATE, zipped)
    assert b"cuda:7" in content
    assert_has_weights(load(content))


@both_formats
def test_no_code_in_the_file_runs(zipped, load, tmp_path):
    marker = tmp_path / "ran"
    calls = [
        Call(os.mkdir, str(marker)),
        Call(exec, f"import os; os.mkdir({str(marker)!r})"),
        Call(torch.storage._load_from_bytes, saved_bytes(Call(os.mkdir, str(marker)))),
        Call(torch._tensor._rebuild_from_type_v2, os.mkdir, type(None), (str(marker),), {}),
    ]
    for call in calls:
        content = saved_bytes({"model": STATE, "extra": call}, zipped)
        assert_has_weights(load(content))
        with pytest.raises(InputError):
            load(saved_bytes(call, zipped))
        assert not marker.exists()
        # The same file does run its code in torch's unrestricted loader.
        torch.load(io.BytesIO(content), weights_only=False)
        marker.rmdir()


def test_no_module_that_the_file_names_is_imported(load, tmp_path, monkeypatch):
    (tmp_path / "lab_settings.py").write_text("class Settings: pass")
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("lab_settings")
    module.Settings = type("Settings", (), {"__module__": "lab_settings"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "lab_settings", module)
        content = saved_bytes({"model": STATE, "settings": module.Settings()})
    assert_has_weights(load(content))
    assert "lab_settings" not in sys.modules


def written_by(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def torchscript_archive(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02c__torch__\nNet\n)\x81}b.")
        archive.writestr("model/constants.pkl", pickle.dumps(()))


NO_CHECKPOINTS = {
    "empty": b"",
    "neither a torch nor a safetensors file": b"slide_id,label\n",
    "an HDF5 file": written_by(lambda buffer: h5py.File(buffer, "w").close()),
    "a TIFF image": b"II*\0" + bytes(100),
    "a NumPy array": written_by(lambda buffer: np.save(buffer, np.eye(2))),
    "a zip archive that torch.save did not write": written_by(lambda f: np.savez(f, a=np.eye(2))),
    "a pickle that torch.save did not write": pickle.dumps({"a": 1}),
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "one tensor of shape (9, 10), such as patch embeddings": saved_bytes(features(9)),
    "(features) match no known model": saved_bytes({"features": features(9)}),
    "no state dict": saved_bytes({"epoch": 3}),
    "several sets of weights (student, teacher)": saved_bytes({"student": STATE, "teacher": ZEROS}),
    "a whole Linear object": saved_bytes(torch.nn.Linear(2, 2)),
    "a whole ReLU object": saved_bytes(torch.nn.ReLU(), zipped=False),
    "a whole Net object": written_by(torchscript_archive),
    "larger than its data": saved_bytes({"a.weight": torch.ones(1).expand(10**6, 10**6)}),
}


@pytest.mark.parametrize("found", NO_CHECKPOINTS)
def test_another_kind_of_file_is_named(found, load):
    with pytest.raises(InputError, match=r"model\.ckpt.*" + re.escape(found)):
        load(NO_CHECKPOINTS[found])


@pytest.mark.parametrize(
    "change",
    [
        {"classifiers.weight": STATE["classifiers.weight"].to_sparse()},
        {"classifiers.weight": STATE["classifiers.weight"].to(torch.float8_e4m3fn)},
        {"classifiers._packed_params._packed_params": (torch.ones(1), torch.ones(1))},
    ],
    ids=["sparse", "float8", "quantised"],
)
def test_a_tensor_that_is_there_is_not_called_missing(change, load):
    with pytest.raises(InputError, match=r"classifiers\S* is quantised, sparse or of a rare type"):
        load(saved_bytes(STATE | change))


def test_an_intact_archive_is_not_called_damaged(load):
    with pytest.raises(InputError, match="whole, but not supported"):
        load(NO_CHECKPOINTS["a zip archive that torch.save did not write"])


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(InputError, match=r"absent\.pt does not exist"):
        load_model(tmp_path / "absent.pt")
    with pytest.raises(InputError, match="is a folder"):
        load_model(tmp_path)


FORMATS = {
    "zip": saved_bytes(STATE),
    "legacy": saved_bytes(STATE, zipped=False),
    "safetensors": safetensors.torch.save(STATE),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_truncated_file(name, load):
    whole = FORMATS[name]
    for length in [*range(40, len(whole), 211), len(whole) - 1]:
        with pytest.raises(InputError, match="cut short"):
            load(whole[:length])


@pytest.mark.parametrize("name", FORMATS)
@given(place=st.floats(0, 1, exclude_max=True), byte=st.integers(0, 255))
def test_a_changed_byte_raises_nothing_but_input_errors(name, tmp_path_factory, place, byte):
    content = bytearray(FORMATS[name])
    content[int(place * len(content))] = byte
    path = tmp_path_factory.getbasetemp() / "changed.pt"
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        load_model(path)
