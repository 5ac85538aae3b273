"""Tiny random checkpoints under the key names of each code base, with their reference models."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from napari_ttis.io.checkpoints import read_model
from tests.models import reference

WIDTH, HIDDEN, ATTENTION = 10, 16, 6


class Layout(NamedTuple):
    architecture: str
    shapes: dict
    reference: Callable
    unused: tuple = ()
    answers: tuple = ()
    """The options that loading asks for, as pairs, with the values that the reference has."""

    def state_dict(self):
        generator = torch.Generator().manual_seed(0)
        state = {
            key: torch.randn(shape, generator=generator) / math.sqrt(math.prod(shape[1:]))
            for key, shape in self.shapes.items()
        }
        # Short steps give S4MIL a memory as long as a bag.
        return {key: value - 4 if "log_dt" in key else value for key, value in state.items()}

    def save(self, folder):
        torch.save(self.state_dict(), folder / "model.pt")
        return folder / "model.pt"

    def load(self, folder, **options):
        return read_model(self.save(folder), options=dict(self.answers) | options, remembers=False)


def features(count):
    return torch.randn(count, WIDTH, generator=torch.Generator().manual_seed(count))


def layer(name, *shape, bias=True):
    return {f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {})


def attention_layers(names, hidden=HIDDEN, width=ATTENTION, rows=1, bias=True):
    content, gate, score = names
    shapes = layer(content, width, hidden, bias=bias) | layer(score, rows, width, bias=bias)
    return shapes | (layer(gate, width, hidden, bias=bias) if gate else {})


def gated(prefix=""):
    return f"{prefix}attention_a.0", f"{prefix}attention_b.0", f"{prefix}attention_c"


def abmil(embed, attention, classifier, classes=3, bias=True, act="relu", att_act="tanh", **sizes):
    shapes, width = {}, WIDTH
    for name in embed:
        shapes |= layer(name, HIDDEN, width, bias=bias)
        width = HIDDEN
    shapes |= attention_layers(attention, width, bias=bias, **sizes)
    shapes |= layer(classifier, classes, width, bias=bias)
    names = {"embed": embed, "attention": attention, "classifier": classifier}
    return Layout("ABMIL", shapes, partial(reference.abmil, **names, act=act, att_act=att_act))


def without(layout, *keys):
    return layout._replace(shapes={k: v for k, v in layout.shapes.items() if k not in keys})


def with_unused(layout, shapes, architecture=None):
    architecture = architecture or layout.architecture
    return Layout(architecture, layout.shapes | shapes, layout.reference, tuple(shapes))


def as_clam(layout, architecture="CLAM-SB", instances="instance_classifiers"):
    return with_unused(layout, layer(f"{instances}.0", 2, HIDDEN), architecture)


def clam_mb(attention):
    shapes = layer("attention_net.0", HIDDEN, WIDTH) | attention_layers(attention, rows=3)
    for index in range(3):
        shapes |= layer(f"classifiers.{index}", 1, HIDDEN)
    return as_clam(Layout("", shapes, partial(reference.clam_mb, attention=attention)), "CLAM-MB")


def amil(net, bins=4):
    shapes = layer(f"{net}.0", HIDDEN, WIDTH) | attention_layers(gated(f"{net}.3."))
    shapes |= layer("rho.0", 7, HIDDEN) | layer("classifier", bins, 7)
    return Layout("AMIL", shapes, partial(reference.amil, net=net))


def trident(head_count, is_gated, patho_bench=False):
    heads = [
        (
            f"image_pooler.attention_heads.{head}.0",
            f"image_pooler.gating_layers.{head}.0" if is_gated else None,
            f"image_pooler.branching_layers.{head}",
        )
        for head in range(head_count)
    ]
    encoder = layer("pre_attention_layers.0", WIDTH, WIDTH)
    encoder |= layer("post_attention_layers.0", WIDTH, WIDTH)
    for head in heads:
        encoder |= attention_layers(head, WIDTH)
    if head_count > 1:
        encoder |= layer("image_pooler.condensing_layer", WIDTH, head_count * WIDTH)
    prefix, shapes = "feature", layer("classifier.0", 7, WIDTH) | layer("classifier.2", 1, 7)
    if patho_bench:
        prefix, shapes = "slide", layer("classification_head", 3, WIDTH)
    shapes = {f"{prefix}_encoder.model.{key}": shape for key, shape in encoder.items()} | shapes
    return Layout("ABMIL (TRIDENT)", shapes, partial(reference.trident, heads=heads))


def transmil(embed, layers, classifier, heads):
    shapes = layer(embed[0], HIDDEN, WIDTH) | layer("norm", HIDDEN) | layer(classifier, 3, HIDDEN)
    for name in embed[1:]:
        shapes |= layer(name, HIDDEN, HIDDEN)
    shapes["cls_token"] = (1, 1, HIDDEN)
    for name, size in {"proj": 7, "proj1": 5, "proj2": 3}.items():
        shapes |= layer(f"pos_layer.{name}", HIDDEN, 1, size, size)
    for norm, attention in layers:
        shapes |= layer(norm, HIDDEN) | layer(f"{attention}.to_out.0", HIDDEN, HIDDEN)
        shapes |= layer(f"{attention}.to_qkv", 3 * HIDDEN, HIDDEN, bias=False)
        shapes |= layer(f"{attention}.res_conv", heads, 1, 33, 1, bias=False)
    names = {"embed": embed, "layers": layers, "classifier": classifier}
    return Layout("TransMIL", shapes, partial(reference.transmil, **names))


def dsmil(classes, is_old):
    shapes = layer("i_classifier.fc.0", classes, WIDTH)
    shapes |= layer("b_classifier.fcc", classes, classes, WIDTH)
    if is_old:
        shapes |= layer("b_classifier.q", 7, WIDTH) | layer("b_classifier.v.1", WIDTH, WIDTH)
    else:
        shapes |= layer("b_classifier.q.0", 7, WIDTH) | layer("b_classifier.q.2", 7, 7)
    return Layout("DSMIL", shapes, reference.dsmil)


def vit():
    shapes = layer("project_features.0", HIDDEN, WIDTH) | {"class_token": (HIDDEN,)}
    for name in ("transformer.layers.0", "transformer.layers.1"):
        shapes |= layer(f"{name}.0.norm", HIDDEN) | layer(f"{name}.0.mhsa.out_proj", HIDDEN, HIDDEN)
        shapes[f"{name}.0.mhsa.in_proj_weight"] = (3 * HIDDEN, HIDDEN)
        shapes[f"{name}.0.mhsa.in_proj_bias"] = (3 * HIDDEN,)
        shapes |= layer(f"{name}.1.0", HIDDEN) | layer(f"{name}.1.1", 7, HIDDEN)
        shapes |= layer(f"{name}.1.4", HIDDEN, 7)
    shapes |= layer("transformer.norm", HIDDEN) | layer("mlp_head.0", 3, HIDDEN)
    return Layout("ViT (STAMP)", shapes, reference.vit)


def wikg(agg_type, pool, classes=3):
    shapes = layer("_fc1.0", HIDDEN, WIDTH) | layer("norm", HIDDEN) | layer("fc", classes, HIDDEN)
    shapes |= layer("W_head", HIDDEN, HIDDEN) | layer("W_tail", HIDDEN, HIDDEN)
    for name in ("linear1", "linear2") if agg_type == "bi-interaction" else ("linear",):
        shapes |= layer(name, HIDDEN, 2 * HIDDEN if agg_type == "sage" else HIDDEN)
    if pool == "attn":
        shapes |= layer("readout.gate_nn.0", 8, HIDDEN) | layer("readout.gate_nn.2", 1, 8)
    gates = layer("gate_U", 8, HIDDEN) | layer("gate_V", 8, HIDDEN) | layer("gate_W", HIDDEN, 8)
    model = partial(reference.wikg, agg_type=agg_type, pool=pool)
    return with_unused(Layout("WiKG", shapes, model), gates)


def s4mil(classes, hidden=40, modes=4):
    shapes = layer("fc1.0", hidden, WIDTH) | layer("s4_block.0", hidden)
    shapes |= layer("s4_block.1.output_linear.0", 2 * hidden, hidden, 1)
    shapes |= layer("fc2", classes, hidden) | {
        "s4_block.1.D": (hidden,),
        "s4_block.1.kernel.C": (hidden, modes, 2),
        "s4_block.1.kernel.log_dt": (hidden,),
        "s4_block.1.kernel.log_A_real": (hidden, modes),
        "s4_block.1.kernel.A_imag": (hidden, modes),
    }
    return Layout("S4MIL", shapes, reference.s4mil)


def rrtmil(layer_count, two_layer_phi):
    layers = [f"online_encoder.layers.{index}" for index in range(layer_count)]
    across, pool = "online_encoder.cr_msa", "pool_fn.attention.attention"
    shapes = layer("patch_to_emb.0", HIDDEN, WIDTH) | layer("online_encoder.norm", HIDDEN)
    shapes |= attention_layers((f"{pool}.0", None, f"{pool}.2"), bias=False)
    shapes |= layer("predictor", 3, HIDDEN)
    for name in [*layers, across]:
        shapes |= layer(f"{name}.norm", HIDDEN) | layer(f"{name}.attn.attn.proj", HIDDEN, HIDDEN)
        shapes |= layer(f"{name}.attn.attn.qkv", 3 * HIDDEN, HIDDEN)
    for name in layers:
        shapes |= layer(f"{name}.attn.attn.pe", 2, 1, 9, 1)
    if two_layer_phi:
        shapes |= layer(f"{across}.attn.phi.0", 4, HIDDEN, bias=False)
        shapes |= layer(f"{across}.attn.phi.2", 2, 4, bias=False)
    else:
        shapes[f"{across}.attn.phi"] = (HIDDEN, 3)
    return Layout("R²T-MIL", shapes, partial(reference.rrtmil, layers=layers))


PLAIN = "attention.0", None, "attention.2"
ILSE_GATED = "attention_V.0", "attention_U.0", "attention_w"
MIL_LAB = abmil(["patch_embed.0"], gated("global_attn."), "classifier")
TORCHMIL = without(
    abmil([], ("pool.fc1.module", "pool.fc_gated.module", "pool.fc2"), "classifier.module", 1),
    "pool.fc2.bias",
)


def ungated(prefix, last):
    return f"{prefix}.module.0", None, f"{prefix}.module.{last}"


LAYOUTS = {
    "ilse": with_unused(
        abmil(["feature_extractor_part2.0"], PLAIN, "classifier.0", 1),
        layer("feature_extractor_part1.0", 2, 1, 5, 5),
    ),
    "ilse_gated": abmil(["feature_extractor_part2.0"], ILSE_GATED, "classifier.0", 1),
    "bare": abmil([], PLAIN, "classifier.0", 1),
    "bare_gated": abmil([], ILSE_GATED, "classifier"),
    "rrt_plain": abmil(["feature.0"], PLAIN, "classifier.0"),
    "rrt_gated": without(
        abmil(["feature.0"], gated(), "classifier.0", att_act="relu", width=128),
        *(f"{name}.bias" for name in gated()),
    ),
    "mhim_plain": abmil(["feature.0"], PLAIN, "classifier", act="gelu"),
    "mhim_gated": abmil(["feature.0"], gated(), "classifier.0", act="gelu"),
    "mhim_no_bias": abmil(["feature.0"], gated(), "classifier.0", bias=False, act="gelu"),
    "mhim_plain_no_bias": without(
        abmil(["feature.0"], PLAIN, "classifier", act="gelu"),
        *("feature.0.bias", "attention.0.bias", "attention.2.bias"),
    ),
    "mil_lab": MIL_LAB,
    "mil_lab_deep_plain": abmil(
        ["patch_embed.0", "patch_embed.3"], ungated("global_attn", 3), "classifier"
    ),
    "mil_lab_clam": as_clam(MIL_LAB),
    "torchmil": with_unused(TORCHMIL, {"criterion.pos_weight": (1,)}),
    "torchmil_clam": as_clam(TORCHMIL, instances="inst_classifiers"),
    "trident": trident(3, is_gated=True),
    "trident_one_plain_head": trident(1, is_gated=False),
    "patho_bench": trident(2, is_gated=True, patho_bench=True),
    "dsmil": dsmil(1, is_old=False),
    "dsmil_old": dsmil(2, is_old=True),
    "vit": vit(),
    "clam_sb": as_clam(abmil(["attention_net.0"], gated("attention_net.3."), "classifiers")),
    "clam_sb_2020": with_unused(
        abmil(["attention_net.module.0"], gated("attention_net.module.2."), "classifiers"),
        {"instance_loss_fn.labels": (2,)} | layer("instance_classifiers.0", 2, HIDDEN),
        "CLAM-SB",
    ),
    "clam_sb_ungated": as_clam(
        abmil(["attention_net.0"], ungated("attention_net.3", 3), "classifiers")
    ),
    "porpoise": abmil(["attention_net.0"], gated("attention_net.3."), "classifier", 4),
    "amil": amil("attention_net"),
    "amil_parallel": amil("attention_net.module"),
    "clam_mb": clam_mb(gated("attention_net.3.")),
    "clam_mb_ungated": clam_mb(ungated("attention_net.2", 2)),
    "transmil": transmil(
        ["_fc1.0"], [(f"layer{i}.norm", f"layer{i}.attn") for i in (1, 2)], "_fc2", 8
    ),
    "transmil_mil_lab": transmil(
        ["patch_embed.0", "patch_embed.3"],
        [(f"blocks.{i}.norm", f"blocks.{i}.attention") for i in range(3)],
        "classifier",
        4,
    ),
    "wikg": wikg("bi-interaction", "attn"),
    "wikg_mean": wikg("bi-interaction", "mean"),
    "wikg_gcn": wikg("gcn", "mean", classes=1),
    "wikg_sage": wikg("sage", "attn"),
    "s4mil": s4mil(3),
    "s4mil_one_logit": s4mil(1),
    "rrtmil": rrtmil(1, two_layer_phi=False),
    "rrtmil_deep_mlp": rrtmil(2, two_layer_phi=True),
}
RRT_DEFAULTS = {"da_act": "relu", "all_shortcut": False, "crmsa_heads": 8}
ANSWERS = {
    "bare": {"att_act": "tanh"},
    "bare_gated": {"att_act": "tanh"},
    **{name: {"act": "gelu"} for name in LAYOUTS if name.startswith("mhim")},
    "patho_bench": {"head": "softmax"},
    "porpoise": {"head": "hazards"},
    "wikg_gcn": {"head": "sigmoid"},
    "s4mil_one_logit": {"head": "sigmoid"},
    **dict.fromkeys(["rrtmil", "rrtmil_deep_mlp"], RRT_DEFAULTS),
    "transmil": {"crop": "last"},
}
LAYOUTS |= {n: LAYOUTS[n]._replace(answers=tuple(own.items())) for n, own in ANSWERS.items()}
ONE_OF_EACH = ["mhim_gated", "trident", "clam_sb", "clam_mb", "transmil", "wikg", "s4mil", "rrtmil"]
ONE_OF_EACH += ["dsmil", "vit"]
