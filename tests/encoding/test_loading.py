"""The presets with random weights, and what is said when a model cannot be had."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import napari_ttis as ttis
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.network import Preprocessing
from napari_ttis.encoding.presets import PRESETS
from tests.encoding.encoders import (
    loaded,
    need_timm_folders,
    needs_extra,
    tissue,
    write_clip,
    write_timm,
    write_vit,
)

pytestmark = needs_extra
PATCH = tissue(2, 2)


def features(encoder):
    return encoder.embed(np.stack([encoder.network.preprocessing.resize(PATCH)]))[0]


def prepared(mean, deviation, interpolation="BILINEAR", side=224):
    from torchvision import transforms

    resize = transforms.Resize(side, transforms.InterpolationMode[interpolation])
    steps = [resize, transforms.ToTensor(), transforms.Normalize(mean, deviation)]
    return transforms.Compose(steps)(Image.fromarray(PATCH))[None]


IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)


@pytest.mark.parametrize(
    ("name", "millions", "shape"),
    [
        ("uni_v1", 303, (1024,)),
        ("uni_v2", 681, (1536,)),
        ("virchow2", 631, (261, 1280)),
        ("hoptimus0", 1135, (1536,)),
        ("hoptimus1", 1135, (1536,)),
        ("gigapath", 1135, (1536,)),
    ],
)
def test_the_gated_architectures_have_their_published_size(name, millions, shape):
    from napari_ttis.encoding.load_timm import architecture_of

    with torch.device("meta"):
        model = architecture_of(PRESETS[name])
        assert model(torch.empty(1, 3, 224, 224)).shape[1:] == shape
    assert round(sum(p.numel() for p in model.parameters()) / 1e6) == millions


@pytest.mark.parametrize(
    ("name", "preparation"),
    [
        ("uni_v1", IMAGENET),
        ("uni_v2", IMAGENET),
        ("virchow2", (*IMAGENET, "BICUBIC")),
        ("hoptimus0", H_OPTIMUS),
    ],
)
def test_a_gated_preset_cut_to_one_block_reads_out_as_published(
    tmp_path, monkeypatch, name, preparation
):
    from napari_ttis.encoding.load_timm import architecture_of

    preset = replace(PRESETS[name], arguments=PRESETS[name].arguments | {"depth": 1})
    monkeypatch.setitem(PRESETS, name, preset)
    with torch.device("meta"):
        model = architecture_of(preset)
    torch.manual_seed(0)
    for parameter in model.to_empty(device="cpu").eval().requires_grad_(False).parameters():
        parameter.uniform_(-0.1, 0.1)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    tokens = model.forward_features(prepared(*preparation))[0]
    expected = torch.cat([tokens[0], tokens[5:].mean(0)]) if name == "virchow2" else tokens[0]
    assert len(expected) == preset.width
    np.testing.assert_allclose(features(loaded(name, tmp_path)), expected, atol=2e-5)


def test_gigapath_enlarges_a_patch_to_256_and_keeps_the_middle():
    from torchvision import transforms

    pixels = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    resized = transforms.Resize(256, transforms.InterpolationMode.BICUBIC)(Image.fromarray(pixels))
    expected = transforms.CenterCrop(224)(resized)
    np.testing.assert_array_equal(Preprocessing.of(PRESETS["gigapath"]).resize(pixels), expected)


def test_each_name_of_clams_resnet_is_torchvisions_third_stage_at_its_own_size(tmp_path):
    import torchvision

    model = torchvision.models.resnet50().eval().requires_grad_(False)
    old = {k: v for k, v in model.state_dict().items() if "num_batches" not in k}
    torch.save(old, file := tmp_path / "pytorch_model.bin")
    config = {"architecture": "resnet50", "pretrained_cfg": {"tag": "tv_in1k", "classifier": "fc"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    stages = torch.nn.Sequential(*list(model.children())[:7])
    for side, *choice in [(224, "resnet50", file), (256, "resnet50_256", file), (224, tmp_path)]:
        if choice == [tmp_path]:
            need_timm_folders()
        expected = stages(prepared(*IMAGENET, side=side)).mean((2, 3))[0]
        np.testing.assert_allclose(features(loaded(*choice)), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"crop_pct": 1.0, "interpolation": "bilinear"},
        {"crop_pct": 0.7, "interpolation": "lanczos", "crop_mode": "squash"},
        {"crop_pct": 1.15, "crop_mode": "border"},
    ],
)
def test_a_timm_model_gets_its_own_transform(tmp_path, config):
    import timm

    model = timm.create_model(f"local-dir:{write_timm(tmp_path, **config)}", pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model.eval()(transform(Image.fromarray(PATCH))[None])[0].detach()
    np.testing.assert_allclose(features(loaded(tmp_path)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Bit", {"size": {"shortest_edge": 48}, "crop_size": 32}),
        ("Bit", {"do_resize": False, "crop_size": 32}),
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.8}),
        ("ViT", {"size": 32, "do_normalize": False, "image_mean": None, "image_std": None}),
        ("ViT", {"size": 32, "do_rescale": False, "image_mean": 128, "image_std": 64}),
        ("ViT", {"size": {"max_height": 32, "max_width": 32}, "rescale_factor": 0.01}),
        ("MobileViT", {"size": {"shortest_edge": 40}, "crop_size": 32}),
    ],
)
def test_a_transformers_model_gets_its_own_processor(tmp_path, kind, options):
    import transformers

    if "max_height" in str(options):
        pytest.importorskip("transformers", minversion="5")  # whose ViT processor first takes it
    processor = getattr(transformers, f"{kind}ImageProcessor")(**options)
    model = transformers.AutoModel.from_pretrained(write_vit(tmp_path, processor))
    output = model(**processor(Image.fromarray(PATCH), return_tensors="pt"))
    expected = output.last_hidden_state[0, 0].detach()
    np.testing.assert_allclose(features(loaded(tmp_path)), expected, atol=1e-5)


def test_a_masked_autoencoder_sees_the_whole_patch(tmp_path):
    import transformers

    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 8, "image_size": 32}
    model = transformers.ViTMAEModel(transformers.ViTMAEConfig(**sizes))
    model.save_pretrained(tmp_path)
    (processor := transformers.ViTImageProcessor(size=32)).save_pretrained(tmp_path)
    model = transformers.AutoModel.from_pretrained(tmp_path, mask_ratio=0.0)
    output = model(**processor(Image.fromarray(PATCH), return_tensors="pt"))
    expected = output.last_hidden_state[0, 0].detach()
    np.testing.assert_allclose(features(loaded(tmp_path)), expected, atol=1e-5)


def test_phikon_is_the_class_token_of_a_vit_without_a_pooler(tmp_path):
    import transformers

    config = transformers.ViTConfig(hidden_size=24, num_hidden_layers=1, intermediate_size=8)
    model = transformers.ViTModel(config, add_pooling_layer=False).eval().requires_grad_(False)
    model.save_pretrained(tmp_path)
    expected = model(prepared(*IMAGENET)).last_hidden_state[0, 0]
    np.testing.assert_allclose(features(loaded("phikon", tmp_path)), expected, atol=1e-4)


def test_plip_is_the_projected_image_vector_of_a_clip(tmp_path):
    import transformers

    model = transformers.CLIPModel.from_pretrained(write_clip(tmp_path, side=224))
    pixels = prepared(
        transformers.image_utils.OPENAI_CLIP_MEAN, [0.26863, 0.26130, 0.27578], "BICUBIC"
    )
    expected = model.visual_projection(model.vision_model(pixels).pooler_output)[0].detach()
    np.testing.assert_allclose(features(loaded("plip", tmp_path)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" UNI ", "uni_v1"),
        ("UNI2-h", "uni_v2"),
        ("hf-hub:mahmoodlab/uni", "uni_v1"),
        ("https://huggingface.co/owkin/phikon-v2", "phikon_v2"),
        ("H-optimus-0", "hoptimus0"),
        ("CLAM's ResNet50", "resnet50"),
        ("resnet50.tv_in1k", "resnet50"),
        ("timm/resnet50.tv_in1k", "resnet50"),
        ("resnet50_trunc", "resnet50"),
        ("CLAM's ResNet50 before 2024", "resnet50_256"),
        ("microsoft/resnet-50", "microsoft/resnet-50"),
        ("conch", "conch_v1"),
        ("someone/UNI", "someone/UNI"),
    ],
)
def test_presets_are_known_however_they_are_spelled(typed, name):
    assert Choice.of(typed).model == name


def test_an_encoders_folder_gives_only_its_name_even_with_weights(tmp_path):
    (folder := tmp_path / "jdoe" / "my-vit").mkdir(parents=True)
    assert Choice.of(str(folder), folder) == Choice.of(str(folder)) == Choice("my-vit", folder)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        (
            "uni",
            r"request access at https://huggingface.co/MahmoodLab/UNI.*hf auth login.*--weights",
        ),
        ("phikon", r"huggingface.co/owkin/phikon can be reached.*--weights"),
        ("someone/model", r"Check the name.*hf auth login"),
        ("unni", "no encoder called 'unni'.*uni_v1"),
        ("musk", r"pip install .*git\+https://github.com/lilab-stanford/MUSK"),
        ("conch", r"pip install git\+https://github.com/mahmoodlab/CONCH"),
    ],
)
def test_a_model_that_cannot_be_had_says_what_to_do(tmp_path, monkeypatch, request, name, advice):
    # Old versions would stay offline: transformers if first imported so, and the hub's sessions.
    import transformers  # noqa: F401
    from huggingface_hub import utils

    reset_sessions = getattr(utils, "reset_sessions", lambda: None)
    reset_sessions()
    request.addfinalizer(reset_sessions)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ttis.InputError, match=advice):
        loaded(name)


def test_wrong_weights_are_refused_and_never_filled_in_at_random(tmp_path, tiny, clip):
    with pytest.raises(ttis.InputError, match="not those of UNI"):
        loaded("uni", tiny)
    with pytest.raises(ttis.InputError, match=r"has no model\.safetensors or pytorch_model\.bin"):
        loaded("uni", tmp_path)
    with pytest.raises(ttis.InputError, match="--weights"):
        loaded(tiny / "model.safetensors")
    lacking = shutil.copytree(clip, tmp_path / "lacking")
    weights = load_file(clip / "model.safetensors")
    del weights["visual_projection.weight"]
    save_file(weights, lacking / "model.safetensors")
    with pytest.raises(ttis.InputError, match=r"such as visual_projection\.weight"):
        loaded(lacking)


def test_remote_code_runs_only_when_allowed(tmp_path, clip, monkeypatch):
    modules = str(tmp_path / "modules")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", modules)
    monkeypatch.syspath_prepend(tmp_path)  # restores the path, to which the library adds
    folder, trace = shutil.copytree(clip, tmp_path / "own"), tmp_path / "ran"
    (folder / "own.py").write_text(
        f"import transformers\nopen({str(trace)!r}, 'w').close()\n"
        "class Config(transformers.CLIPConfig): model_type = 'own'\n"
        "class Model(transformers.CLIPModel): config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | own))
    with pytest.raises(ttis.InputError, match="--trust-remote-code"):
        loaded(folder)
    assert not trace.exists()
    allowed = loaded(folder, remote_code=True)
    assert trace.exists()
    np.testing.assert_allclose(features(allowed), features(loaded(clip)), atol=1e-5)


def test_another_fault_is_not_blamed_on_remote_code(tmp_path, clip):
    config = shutil.copytree(clip, tmp_path / "trust_remote_code") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "unheard_of"}))
    with pytest.raises(ttis.InputError, match="cannot be loaded") as caught:
        loaded(config.parent)
    assert "--trust-remote-code" not in str(caught.value)


def test_an_old_timm_says_that_it_opens_no_folder(tiny, monkeypatch):
    monkeypatch.setattr("napari_ttis.encoding.load_timm.OPENS_FOLDERS", False)
    with pytest.raises(ttis.InputError, match="cannot open a model's folder"):
        loaded(tiny)
