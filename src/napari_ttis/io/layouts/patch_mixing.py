"""The key names of the models in which patches affect one another."""

from dataclasses import replace

from napari_ttis.io.layouts.spec import ADVICE, LayoutError, Layouts, ModelSpec, Recipe, WeightKeys
from napari_ttis.models.rrtmil import RRTMIL
from napari_ttis.models.s4mil import S4MIL
from napari_ttis.models.transmil import TransMIL
from napari_ttis.models.wikg import WiKG

_TRANSMIL_RECIPES = (
    Recipe("nystrom-attention 0.0.10 or later, or a copy", {"crop": "last"}),
    Recipe("nystrom-attention 0.0.9, which TransMIL pins", {"crop": "first"}),
)
_RRT_RECIPES = tuple(
    Recipe(origin, {"da_act": activation, "all_shortcut": shortcut, "crmsa_heads": heads})
    for origin, activation, shortcut, heads in (
        ("As for CAMELYON16, or for BRCA with PLIP", "tanh", True, 8),
        ("As for BRCA with ResNet-50", "tanh", False, 1),
        ("As for NSCLC with ResNet-50", "tanh", False, 8),
        ("As for NSCLC with PLIP", "tanh", True, 1),
        ("With the defaults of RRT-MIL's code", "relu", False, 8),
    )
)


def transmil(keys: WeightKeys) -> ModelSpec:
    spec = _transmil(keys, ["_fc1.0"], ["layer1", "layer2"], "attn", "_fc2")
    return replace(spec, recipes=_TRANSMIL_RECIPES)


def mil_lab_transmil(keys: WeightKeys) -> ModelSpec:
    layers = [f"blocks.{index}" for index in range(max(1, keys.count("blocks.{}")))]
    embedding = [f"patch_embed.{3 * i}" for i in range(max(1, keys.count("patch_embed.{}", 3)))]
    return _transmil(keys, embedding, layers, "attention", "classifier")


def wikg(keys: WeightKeys) -> ModelSpec:
    names = {
        "embed": "_fc1.0",
        "head": "W_head",
        "tail": "W_tail",
        "join": keys.first("linear1", "linear"),
        "join_product": "linear2",
        "attention.0": "readout.gate_nn.0",
        "attention.2": "readout.gate_nn.2",
        "classifier": "fc",
    }
    arguments = _sizes(keys, names)
    if names["join"] == "linear1":
        agg_type = "bi-interaction"
    else:
        agg_type = "gcn" if keys.inputs("linear") == arguments["hidden_width"] else "sage"
    attends = "readout" in keys
    return ModelSpec(
        WiKG,
        {**arguments, "agg_type": agg_type, "pool": "attn" if attends else "mean"},
        options=("topk",) if attends else ("topk", "pool"),
        names=names,
        unused=("gate_U", "gate_V", "gate_W"),
    )


def s4mil(keys: WeightKeys) -> ModelSpec:
    names = {
        "embed": "fc1.0",
        "norm": "s4_block.0",
        "state_space.log_step": "s4_block.1.kernel.log_dt",
        "state_space.log_damping": "s4_block.1.kernel.log_A_real",
        "state_space.frequency": "s4_block.1.kernel.A_imag",
        "state_space.amplitude": "s4_block.1.kernel.C",
        "state_space.skip": "s4_block.1.D",
        "mix": "s4_block.1.output_linear.0",
        "classifier": "fc2",
    }
    modes = keys.shape(names["state_space.frequency"], 2)[1]
    return ModelSpec(S4MIL, _sizes(keys, names) | {"modes": modes}, names=names)


def rrtmil(keys: WeightKeys) -> ModelSpec:
    across = "online_encoder.cr_msa"
    names = {
        "embed": "patch_to_emb.0",
        "across.norm": f"{across}.norm",
        "across.slots": f"{across}.attn.phi",
        "across.slots.0": f"{across}.attn.phi.0",
        "across.slots.1": f"{across}.attn.phi.2",
        "across.attention.qkv": f"{across}.attn.attn.qkv",
        "across.attention.out": f"{across}.attn.attn.proj",
        "norm": "online_encoder.norm",
        "attention.content": "pool_fn.attention.attention.0",
        "attention.score": "pool_fn.attention.attention.2",
        "classifier": "predictor",
    }
    layers = max(1, keys.count("online_encoder.layers.{}"))
    for index in range(layers):
        ours, theirs = f"layers.{index}", f"online_encoder.layers.{index}"
        names[f"{ours}.norm"] = f"{theirs}.norm"
        names[f"{ours}.attention.qkv"] = f"{theirs}.attn.attn.qkv"
        names[f"{ours}.attention.position"] = f"{theirs}.attn.attn.pe"
        names[f"{ours}.attention.out"] = f"{theirs}.attn.attn.proj"
    sizes = _sizes(keys, names)
    position = names["layers.0.attention.position"] + ".weight"
    heads, _, epeg_k, _ = keys.shape(position, 4)
    if heads == sizes["hidden_width"]:
        raise LayoutError(
            f"Its {position} convolves the values, a variant of R²T-MIL that is not supported. "
            + ADVICE
        )
    two_layers = names["across.slots.0"] in keys or names["across.slots.1"] in keys
    if two_layers:
        slots = keys.outputs(names["across.slots.1"])
    else:
        slots = keys.shape(names["across.slots"], 2)[1]
    arguments = sizes | {
        "attention_width": keys.outputs(names["attention.content"]),
        "layers": layers,
        "heads": heads,
        "epeg_k": epeg_k,
        "crmsa_k": slots,
        "crmsa_mlp": two_layers,
    }
    options = ("act", "da_act", "all_shortcut", "crmsa_heads", "region_num")
    return ModelSpec(RRTMIL, arguments, options, names, recipes=_RRT_RECIPES)


def _transmil(
    keys: WeightKeys, embedding: list[str], layers: list[str], attention: str, classifier: str
) -> ModelSpec:
    scales = ["pos_layer.proj", "pos_layer.proj1", "pos_layer.proj2"]
    names = {"embed": embedding[0], "class_token": "cls_token", "classifier": classifier}
    names |= {f"deeper.{index}": layer for index, layer in enumerate(embedding[1:])}
    names |= {f"position.scales.{index}": scale for index, scale in enumerate(scales)}
    for index, layer in enumerate(layers):
        names[f"layers.{index}.norm"] = f"{layer}.norm"
        names[f"layers.{index}.qkv"] = f"{layer}.{attention}.to_qkv"
        names[f"layers.{index}.local"] = f"{layer}.{attention}.res_conv"
        names[f"layers.{index}.out"] = f"{layer}.{attention}.to_out.0"
    heads, _, value_kernel, _ = keys.shape(names["layers.0.local"] + ".weight", 4)
    arguments = {
        **_sizes(keys, names),
        "embedding_layers": len(embedding),
        "layers": len(layers),
        "heads": heads,
        "value_kernel": value_kernel,
        "grid_kernels": tuple(keys.shape(f"{scale}.weight", 4)[2] for scale in scales),
    }
    options = ("act", "crop", "num_landmarks", "pinv_iterations")
    return ModelSpec(TransMIL, arguments, options, names)


def _sizes(keys: WeightKeys, names: dict[str, str]) -> dict[str, int]:
    return {
        "input_width": keys.inputs(names["embed"]),
        "hidden_width": keys.outputs(names["embed"]),
        "n_classes": keys.outputs(names["classifier"]),
    }


MODELS = (TransMIL, WiKG, S4MIL, RRTMIL)
LAYOUTS: Layouts = {
    ("pos_layer", "layer1"): transmil,
    ("pos_layer", "blocks"): mil_lab_transmil,
    ("W_head",): wikg,
    ("s4_block",): s4mil,
    ("patch_to_emb", "online_encoder"): rrtmil,
}
