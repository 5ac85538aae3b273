"""Recognising a state dict, refusing a wrong one, and the class names and options beside it."""

import re
from dataclasses import replace

import pytest
import torch

from napari_ttis.core.errors import InputError
from napari_ttis.io.checkpoints import load_model, save_model
from napari_ttis.io.files import source_of
from tests.cases import make_model
from tests.models.layouts import HIDDEN, LAYOUTS, ONE_OF_EACH, WIDTH


@pytest.fixture
def refusal(tmp_path):
    def message(state, **arguments):
        path = tmp_path / "wrong.pt"
        torch.save(state, path)
        with pytest.raises(InputError, match=re.escape(str(path))) as caught:
            load_model(path, **arguments)
        return str(caught.value)

    return message


def used_keys(name):
    return [key for key in LAYOUTS[name].shapes if key not in LAYOUTS[name].unused]


def test_the_model_is_ready_and_described(tmp_path):
    path = tmp_path / "病理 é.pt"
    torch.save({key: value.half() for key, value in LAYOUTS["clam_sb"].state_dict().items()}, path)
    model = load_model(str(path))
    assert not any(module.training for module in model.modules())
    assert {(p.dtype, p.device.type) for p in model.parameters()} == {(torch.float32, "cpu")}
    assert model.info.input_width == WIDTH
    assert model.class_names == model.info.class_names == ("Class 0", "Class 1", "Class 2")
    assert model.info.source == source_of(path)
    assert (model.info.options, model.info.notes) == ({"act": "relu"}, ())
    with pytest.raises(AttributeError):
        model.class_names = ("a", "b", "c")


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_loading_draws_no_random_numbers(name, tmp_path):
    before = torch.get_rng_state()
    LAYOUTS[name].load(tmp_path)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("name", "options", "score_name"),
    [
        ("clam_mb", {}, "Attention"),
        ("wikg", {}, "Attention"),
        ("transmil", {}, "Class-token attention"),
        ("wikg_mean", {}, "Contribution to the predicted class"),
        ("wikg_mean", {"pool": "max"}, "Evidence for the predicted class"),
        ("s4mil", {}, "Evidence for the predicted class"),
    ],
)
def test_a_score_is_named_for_what_it_is(name, options, score_name, tmp_path):
    assert LAYOUTS[name].load(tmp_path, **options).info.score_name == score_name


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_missing_tensor_is_named(name, refusal):
    for key in used_keys(name):
        state = LAYOUTS[name].state_dict()
        del state[key]
        assert re.search(f"lacks (the tensor )?{re.escape(key)}", refusal(state))


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_surplus_tensor_is_named(name, refusal):
    state = LAYOUTS[name].state_dict() | {"norm1.weight": torch.ones(HIDDEN)}
    assert "does not: norm1.weight" in refusal(state)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_any_tensor_of_the_wrong_rank_is_named(name, refusal):
    for key in used_keys(name):
        state = LAYOUTS[name].state_dict()
        assert f"{key} has shape" in refusal(state | {key: state[key][None]})


@pytest.mark.parametrize(
    ("tensor", "found"),
    [
        (torch.zeros(3, 5), "has shape (3, 5) in place of (3, 16)"),
        (torch.zeros(0, HIDDEN), "has shape (0, 16)"),
        (torch.full((3, HIDDEN), torch.nan), "holds NaN or infinite"),
        (torch.full((3, HIDDEN), 1e300, dtype=torch.float64), "holds NaN or infinite"),
        (torch.zeros(3, HIDDEN, dtype=torch.int8), "holds torch.int8"),
    ],
)
def test_an_unusable_tensor_is_named(tensor, found, refusal):
    state = LAYOUTS["clam_sb"].state_dict() | {"classifiers.weight": tensor}
    assert f"classifiers.weight {found}" in refusal(state)


@pytest.mark.parametrize(
    ("shape", "found"),
    [
        ((HIDDEN, 1, 9, 1), "convolves the values"),
        ((2, 1, 9, 9), "has shape"),
        ((2, 1, 8, 1), "no centre"),
        ((3, 1, 9, 1), "must divide"),
    ],
)
def test_other_position_encodings_of_rrtmil_are_refused(shape, found, refusal):
    layer = "online_encoder.layers.0.attn.attn.pe"
    changed = {f"{layer}.weight": torch.ones(shape), f"{layer}.bias": torch.ones(shape[0])}
    assert found in refusal(LAYOUTS["rrtmil"].state_dict() | changed)


@pytest.mark.parametrize(
    ("layers", "found"),
    [
        ("class_tokens.y transformer_decoder.layers.0 heads.y", "STAMP's barspoon"),
        ("model.patch_embed.0 model.W_head model.W_tail", "MIL-Lab's WiKG"),
        ("patch_embed.0 encoder.layer1.norm", "MIL-Lab's RRT"),
        ("fc1 pos_layer.proj layers.0.att_module.qkv_nn", "torchmil's TransMIL"),
        ("feature.0 online_encoder.norm predictor", "MHIM"),
        ("feature.0 pos_layer.proj layer1.norm", "MHIM's TransMIL"),
        ("fc.0 classifier", "CLAM's MIL baseline"),
        ("attention_net.module.0 rho.0 mm.0 classifier", "fuses the slide with omics"),
        ("attention_net.0 rho.0 fc_omic.0 classifier_mm", "fuses the slide with omics"),
        ("wsi_net.0 sig_networks.0 path_attention_head path_rho.0", "fuses the slide with omics"),
        ("phi.0 rho.0 classifier", "Deep Sets"),
        ("phis.0 attention_net.0 rho.0 classifier", "DeepAttnMISL"),
        ("fc.0 path_attention_head.attention_c path_rho.0 classifier", "Patch-GCN's graph model"),
        ("attention_net.0 classifier site_classifier", "TOAD"),
        ("conv1 bn1", "(conv1.weight, bn1.weight) match no known model"),
    ],
)
def test_another_model_is_refused_by_name(layers, found, refusal):
    assert found in refusal({f"{layer}.weight": torch.ones(2, 2) for layer in layers.split()})


def test_real_checkpoints(real_data):
    assert load_model(real_data / "checkpoints/clam_mb_tcga_nsclc.pt").architecture == "CLAM-MB"
    assert load_model(real_data / "checkpoints/dsmil_c16_aggregator.pth").architecture == "DSMIL"


def test_dsmil_gives_each_class_a_sigmoid_and_says_so(tmp_path):
    model = load_model(LAYOUTS["dsmil_old"].save(tmp_path), class_names=["LUAD", "LUSC"])
    assert model.class_names == ("not LUAD", "LUAD")
    assert "a sigmoid for each label" in " ".join(model.info.notes)


def test_stamp_tells_its_heads_and_classes(tmp_path):
    state = {f"model.{key}": value for key, value in LAYOUTS["vit"].state_dict().items()}
    settings = {"n_heads": 4, "categories": ["a", "b", "c"], "task": "classification"}
    torch.save({"state_dict": state, "hyper_parameters": settings}, tmp_path / "model.ckpt")
    model = load_model(tmp_path / "model.ckpt")
    assert (model.info.options, model.class_names) == ({"n_heads": 4}, ("a", "b", "c"))


def test_a_single_logit_has_two_classes(tmp_path):
    path = LAYOUTS["ilse"].save(tmp_path)
    assert load_model(path).class_names == ("Class 0", "Class 1")
    assert load_model(path, class_names=["Normal", " Tumour"]).class_names == ("Normal", "Tumour")


@pytest.mark.parametrize(
    "names", [[], ["a", "b"], list("abcd"), list("aab"), ["a", " ", "c"], "abc"], ids=str
)
def test_wrong_class_names(names, refusal):
    assert "has 3 classes" in refusal(LAYOUTS["clam_sb"].state_dict(), class_names=names)


def test_options_are_converted_from_text(tmp_path):
    stated = {"da_act": "Tanh", "all_shortcut": "TRUE", "crmsa_heads": "8", "region_num": " 16"}
    info = load_model(LAYOUTS["rrtmil"].save(tmp_path), options=stated).info
    assert info.options == {
        "act": "relu",
        "da_act": "tanh",
        "all_shortcut": True,
        "crmsa_heads": 8,
        "region_num": 16,
    }
    assert info.options["all_shortcut"] is True
    assert info.option_choices == {
        "act": ("relu", "gelu"),
        "da_act": ("relu", "gelu", "tanh"),
        "all_shortcut": (False, True),
    }
    assert (info.assumed, info.notes) == ((), ())


def test_stating_a_default_ends_the_warning(tmp_path):
    info = load_model(LAYOUTS["wikg"].save(tmp_path), options={"topk": 6, "pool": "attn"}).info
    assert (info.options, info.assumed, info.notes) == ({"topk": 6}, (), ())


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("wikg_mean", {"k": 6}, "Its options are: topk, pool."),
        ("wikg_mean", {"pool": "attn"}, "one of mean, max"),
        ("wikg", {"pool": "max"}, "Its options are: topk."),
        ("s4mil", {"act": "relu"}, "It has no options"),
        ("clam_sb", {"act": "swish"}, "one of relu, gelu"),
        ("clam_sb", {"att_act": "relu"}, "Its options are: act."),
        ("rrtmil", {"all_shortcut": "maybe"}, "one of false, true"),
        ("rrtmil", {"crmsa_heads": 3}, "must divide the model's width, 16"),
        *(
            ("rrtmil", {"region_num": value}, "a whole number from 1 to 1024")
            for value in (0, -1, 2.5, True, "", "many", 10**9)
        ),
    ],
    ids=str,
)
def test_wrong_options(name, options, advice, refusal):
    assert advice in refusal(LAYOUTS[name].state_dict(), options=options)


@pytest.mark.parametrize("own", [("mutated", "not mutated"), ("mutated", "wild type")])
def test_names_like_those_of_one_label_cannot_swap_two_classes(tmp_path, own):
    model = make_model(classes=2)
    model.info = replace(model.info, class_names=own)
    save_model(model, path := tmp_path / "m.safetensors")
    with pytest.raises(InputError, match="one class another's probability"):
        load_model(path, class_names=["not mutated", "mutated"])
