"""What the engine and a training loop count on, in every architecture."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from napari_ttis.core.progress import stage
from napari_ttis.io.layouts import ARCHITECTURES
from tests.models.layouts import LAYOUTS, ONE_OF_EACH, WIDTH, features


@pytest.fixture(params=ONE_OF_EACH)
def model(request, tmp_path):
    return LAYOUTS[request.param].load(tmp_path)


@torch.inference_mode()
def test_a_pass_repeats_exactly_and_leaves_its_input_alone(model, device):
    model, bag = model.to(device), features(700).to(device)
    first, second = model.pool(bag), model.pool(bag)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert torch.equal(bag.cpu(), features(700))


@torch.inference_mode()
def test_identical_patches_give_finite_answers(model, device):
    pooled = model.to(device).pool(torch.zeros(100, WIDTH, device=device))
    assert all(part.isfinite().all() for part in pooled if part is not None)


@pytest.mark.parametrize("name", ["mhim_gated", "trident", "clam_sb", "clam_mb"])
@torch.inference_mode()
def test_masked_attention_equals_a_pass_over_the_subset(name, tmp_path, device):
    model, bag = LAYOUTS[name].load(tmp_path).to(device), features(50).to(device)
    kept = torch.arange(50, device=device) % 3 == 1
    hidden, attention = model.encode_in_blocks(bag)
    masked = model.aggregate(hidden, attention.masked_fill(~kept[:, None], -torch.inf))
    torch.testing.assert_close(masked, model.pool(bag[kept]).embedding)


@pytest.mark.parametrize("name", ["transmil", "wikg", "s4mil", "rrtmil"])
@torch.inference_mode()
def test_a_long_pass_reports_steadily_and_can_be_cancelled(name, tmp_path):
    model, bag = LAYOUTS[name].load(tmp_path), features(9000)
    shares = []
    with stage(lambda _, done: shares.append(done), "Pooling"):
        model.pool(bag)
    steps = torch.tensor(shares).diff()
    assert 0 <= steps.min() <= steps.max() < 0.4

    def cancel(_, done):
        if 0.5 < done < 1:
            raise InterruptedError

    with pytest.raises(InterruptedError), stage(cancel, "Pooling"):
        model.pool(bag)


class LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


@torch.inference_mode()
def test_no_tensor_grows_faster_than_the_bag(model):
    sizes, count = [], 1500 if model.architecture.startswith("ViT") else 5000  # its time is square
    for bag in features(count), features(4 * count):
        with LargestTensor() as largest:
            model.pool(bag)
        sizes.append(largest.size)
    assert sizes[1] <= 4.5 * sizes[0]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_new_model_learns(architecture, device):
    torch.manual_seed(0)
    sizes = {} if "TRIDENT" in architecture else {"hidden_width": 16}
    model = ARCHITECTURES[architecture](WIDTH, 2, dropout=0.1, **sizes).to(device)
    bags = [features(70).to(device) - 1, features(80).to(device) + 1]
    labels = torch.tensor([0, 1], device=device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(20):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(torch.stack([model(bag) for bag in bags]), labels)
        loss.backward()
        optimiser.step()
    assert loss < 0.1
    untrained = [name for name, weight in model.named_parameters() if weight.grad is None]
    # That bias shifts all of a softmax's inputs alike.
    expected = {"R²T-MIL": ["layers.0.attention.position.bias"]}
    expected["DSMIL"] = ["instance.weight", "instance.bias"]  # they learn from a loss of their own
    assert untrained == expected.get(architecture, [])
