"""What a training loop saves around its model, and the lines that load an unknown one."""

from argparse import Namespace

import pytest
import safetensors.torch
import torch

import napari_ttis as ttis
from napari_ttis.core.errors import QuestionError
from napari_ttis.io.model_code import named_model, open_model
from tests.models.layouts import LAYOUTS, features

CLAM = {f"model.{key}": tensor for key, tensor in LAYOUTS["clam_sb"].state_dict().items()}
TRAINING_CODE = """\
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(3, 2)

class Lit(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = Net()
        self.criterion = torch.nn.CrossEntropyLoss()

    def state_dict(self):  # as with a persistent AUROC from torchmetrics
        return super().state_dict() | {"val_auroc.preds": []}
"""


def lightning(state, folder, **others):
    torch.save({"state_dict": state, "epoch": 3} | others, folder / "last.ckpt")
    return folder / "last.ckpt"


@pytest.mark.parametrize(
    "key",
    [
        *("criterion.weight", "loss.weight", "loss_fn.weight", "model.ce_loss.weight"),
        *("CELoss.weight", "losses.0.weight", "criterion.focal.alpha", "loss_func.class_weights"),
        *("class_weights", "model.class_weight", "instance_loss_fn.labels"),
        *("train_metrics.MulticlassF1Score.tp", "valid.confmat", "val_auroc.thresholds"),
        *("val_loss.mean_value", "val_acc_best.max_value", "val_F1.total"),
    ],
)
def test_a_loss_or_metric_beside_the_model_changes_nothing(key, tmp_path):
    plain = ttis.load_model(lightning(CLAM, tmp_path))
    model = ttis.load_model(lightning(CLAM | {key: torch.tensor([1, 2, 3])}, tmp_path))
    assert torch.equal(model(features(9)), plain(features(9)))


@pytest.mark.parametrize(
    ("key", "shape"),
    [
        *((key, 3) for key in ("temperature", "criterion.temperature", "loss.bias", "weight")),
        *((key, 10) for key in ("mean", "input_norm.weight", "glossy.weight", "thresholds")),
        ("adapter.weight", (10, 10)),
        ("arcface_loss.weight", (3, 16)),
        ("model_ema.classifiers.bias", 3),
    ],
)
def test_a_tensor_that_could_change_the_prediction_is_not_dropped(key, shape, tmp_path):
    with pytest.raises(ttis.InputError, match=f"does not: {key}"):
        ttis.load_model(lightning(CLAM | {key: torch.ones(shape)}, tmp_path))


def test_averaged_weights_beside_the_state_dict_are_not_passed_over(tmp_path):
    with pytest.raises(ttis.InputError, match=r"several sets of weights \(state_dict, model_ema\)"):
        ttis.load_model(lightning(CLAM, tmp_path, model_ema=CLAM))
    assert ttis.load_model(lightning(CLAM, tmp_path, ema=0.99, schema={"a": torch.ones(1)}))


def test_a_weight_for_each_label_puts_the_softmax_in_doubt(tmp_path):
    state = CLAM | {"criterion.pos_weight": torch.ones(3)}
    with pytest.raises(QuestionError, match="pos_weight for each output"):
        ttis.load_model(lightning(state, tmp_path, task="classification"))
    model = ttis.load_model(lightning(state, tmp_path, task="multilabel"))
    assert model.class_names == ("not Class 0", "Class 0")


@pytest.mark.parametrize(
    ("wrapping", "own_class"),
    [
        *((wrapping, "Net") for wrapping in ("bare", "nested", "safetensors", "parallel")),
        ("lightning", "Net"),
        ("lightning", "Lit"),
        ("compiled", "Lit"),
    ],
)
def test_the_lines_for_an_unknown_model_load_it(wrapping, own_class, tmp_path):
    state, file = torch.nn.Linear(3, 2).state_dict(prefix="head."), tmp_path / "it's {new}.pt"

    def under(prefix):
        return {prefix + key: tensor for key, tensor in state.items()}

    contents = {
        "bare": state,
        "nested": {"run": {"net": state}, "epoch": 3},
        "parallel": under("module."),
        # torch.load refuses such an object, unless it is allowed to run code.
        "lightning": {
            "state_dict": under("net.") | {"criterion.weight": torch.ones(2)},
            "hyper_parameters": Namespace(lr=0.1),
        },
        "compiled": {"state_dict": under("net._orig_mod.")},
    }
    if wrapping == "safetensors":
        safetensors.torch.save_file(state, file)
    else:
        torch.save(contents[wrapping], file)
    with pytest.raises(ttis.InputError, match=r"my_model\.py:build") as caught:
        ttis.load_model(file)
    (tmp_path / "my_model.py").write_text(str(caught.value).split("\n\n", 2)[2], "utf-8")
    (tmp_path / "my_training_code.py").write_text(f"{TRAINING_CODE}\nMyModel = {own_class}")
    built = open_model(named_model(f"{tmp_path}/my_model.py:build"))
    torch.testing.assert_close(list(built.module.parameters()), list(state.values()))


@pytest.mark.parametrize(
    ("state", "fault"),
    [
        ({"net.weight": (2, 3)}, "lacks bias"),
        ({"net.weight": (2, 3), "net.bias": 2, "temperature": 1}, "does not: temperature"),
        ({"net.weight": (2, 4), "net.bias": 2}, "size mismatch for weight"),
    ],
)
def test_own_weights_load_whole_or_not_at_all(state, fault, tmp_path):
    path = lightning({key: torch.ones(shape) for key, shape in state.items()}, tmp_path)
    with pytest.raises(ttis.InputError, match=fault):
        ttis.load_weights(torch.nn.Linear(3, 2), path)
