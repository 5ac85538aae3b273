"""The key names of ABMIL, CLAM and DSMIL in the code bases that train them."""

from dataclasses import replace
from typing import Any

from napari_ttis.core.records.provenance import COX, HAZARDS
from napari_ttis.io.layouts.spec import Layouts, ModelSpec, Recipe, WeightKeys
from napari_ttis.models.abmil import ABMIL
from napari_ttis.models.amil import AMIL
from napari_ttis.models.clam import MultiBranchCLAM, SingleBranchCLAM
from napari_ttis.models.dsmil import DSMIL
from napari_ttis.models.multihead_abmil import MultiHeadABMIL

_CLAM_TRAINING_LAYERS = ("instance_classifiers",)
_RRT_ATTENTION_WIDTH = 128
_AMIL_TIME_BINS = 4
_CHIEF_WIDTH = 768
CHIEF_HEAD = f"{COX}:1"
"""Its Cox model has two outputs, and never reads the first."""
MHIM_RECIPES = (
    Recipe("MHIM-MIL with one of its configuration files", {"act": "gelu"}),
    Recipe("MHIM-MIL without one", {"act": "relu"}),
)
# Countless scripts write the bare head, and not all with Ilse's tanh.
_BARE_HEAD_RECIPES = (
    Recipe("Tanh in the attention, as by Ilse et al.", {"att_act": "tanh"}),
    Recipe("ReLU in the attention", {"att_act": "relu"}),
    Recipe("GELU in the attention", {"att_act": "gelu"}),
)


def ilse(keys: WeightKeys) -> ModelSpec:
    if "attention_w" in keys:
        attention = _attention("attention_V.0", "attention_w", gate="attention_U.0")
    else:
        attention = _attention("attention.0", "attention.2")
    is_bare = "feature_extractor_part2" not in keys
    embedding = [] if is_bare else ["feature_extractor_part2.0"]
    return replace(
        _abmil(keys, embedding, attention, keys.first("classifier.0", "classifier")),
        options=("att_act",) if is_bare else (),
        recipes=_BARE_HEAD_RECIPES if is_bare else (),
        # The convolutions read MNIST digits. Patch embeddings enter after them.
        unused=("feature_extractor_part1",),
        expects_one_logit=True,
    )


def rrt_or_mhim(keys: WeightKeys) -> ModelSpec:
    gated = "attention_a" in keys or "attention_c" in keys
    attention = _gated("") if gated else _attention("attention.0", "attention.2")
    classifier = "classifier.0" if gated or "classifier.0" in keys else "classifier"
    attention_bias = any(f"{layer}.bias" in keys for layer in attention.values())
    # Without biases, MHIM's plain model keeps its classifier's.
    is_plain_mhim, classifier_bias = classifier == "classifier", f"{classifier}.bias" in keys
    bias = attention_bias or "feature.0.bias" in keys or (classifier_bias and not is_plain_mhim)
    biases = {"bias": bias, "attention_bias": attention_bias, "score_bias": attention_bias}
    biases["classifier_bias"] = classifier_bias or is_plain_mhim
    spec = _abmil(keys, ["feature.0"], attention, classifier, **biases)
    narrow = spec.arguments["attention_width"] == _RRT_ATTENTION_WIDTH
    if gated and narrow and bias and not attention_bias:
        # RRT's gated model has MHIM's keys, but by default ReLU where MHIM has tanh.
        arguments = spec.arguments | {"att_act": "relu"}
        return replace(spec, arguments=arguments, options=("att_act",))
    # RRT-MIL's plain model has ReLU in all of its published runs.
    return replace(spec, options=("act",), recipes=MHIM_RECIPES if gated or is_plain_mhim else ())


def mil_lab(keys: WeightKeys) -> ModelSpec:
    layers = max(1, keys.count("patch_embed.{}", step=3))
    embedding = [f"patch_embed.{3 * index}" for index in range(layers)]
    spec = _abmil(keys, embedding, _clam_attention(keys, "global_attn"), "classifier")
    if "instance_classifiers" in keys:
        return replace(spec, model_class=SingleBranchCLAM, unused=_CLAM_TRAINING_LAYERS)
    return spec


def torchmil(keys: WeightKeys) -> ModelSpec:
    gate = "pool.fc_gated.module" if "pool.fc_gated" in keys else None
    attention = _attention("pool.fc1.module", "pool.fc2", gate)
    return replace(
        _abmil(keys, [], attention, "classifier.module", score_bias=False),
        model_class=SingleBranchCLAM if "inst_classifiers" in keys else ABMIL,
        options=("att_act",),
        unused=("inst_classifiers",),
        expects_one_logit=True,
    )


def clam(keys: WeightKeys) -> ModelSpec:
    net, attention = _clam_trunk(keys)
    doubt = None
    if "instance_classifiers" not in keys:
        doubt = "It has CLAM's layers without its instance classifiers, as CHIEF's Cox model has."
    if "classifiers.0" not in keys:
        spec = _abmil(keys, [f"{net}.0"], attention, "classifiers")
        sizes = spec.arguments["input_width"], spec.arguments["n_classes"]
        return replace(
            spec,
            model_class=SingleBranchCLAM,
            options=("act",),
            unused=_CLAM_TRAINING_LAYERS,
            doubt_about_head=doubt,
            likely_head=CHIEF_HEAD if doubt and sizes == (_CHIEF_WIDTH, 2) else None,
        )
    n_classes = keys.outputs(attention["attention.score"])
    return ModelSpec(
        MultiBranchCLAM,
        _sizes(keys, f"{net}.0", attention) | {"n_classes": n_classes},
        options=("act",),
        names={"embed.0": f"{net}.0", **attention},
        unused=_CLAM_TRAINING_LAYERS,
        doubt_about_head=doubt,
    )


def amil(keys: WeightKeys) -> ModelSpec:
    """Read the survival baseline of PORPOISE, or with rho, that of Patch-GCN, MCAT and SurvPath."""
    net, attention = _clam_trunk(keys)
    spec = _abmil(keys, [f"{net}.0"], attention, "classifier")
    if "rho" in keys:
        outputs = spec.arguments["n_classes"]
        sizes = {"n_classes": outputs, "refined_width": keys.outputs("rho.0")}
        spec = ModelSpec(
            AMIL,
            _sizes(keys, f"{net}.0", attention) | sizes,
            names={"embed": f"{net}.0", "refine": "rho.0", **attention},
            # Its authors train nothing else with it. Other sizes point to somebody's copy.
            is_for_survival=outputs == _AMIL_TIME_BINS,
        )
    return replace(
        spec,
        survival_head=HAZARDS,
        likely_head=HAZARDS,
        joins_slides=True,
        doubt_about_head="It has the layers of the AMIL survival baseline, which others have "
        "copied for classifiers.",
    )


def trident(keys: WeightKeys) -> ModelSpec:
    spec = _multi_head(keys, "feature_encoder.model", "classifier.2", keys.outputs("classifier.0"))
    return replace(spec, expects_one_logit=True)


def patho_bench(keys: WeightKeys) -> ModelSpec:
    return replace(
        _multi_head(keys, "slide_encoder.model", "classification_head", 0),
        doubt_about_head="Patho-Bench's classifiers and survival models have the same layers, and "
        "the run's config.json is not two folders up.",
        survival_head=HAZARDS,
    )


def dsmil(keys: WeightKeys) -> ModelSpec:
    deep_query, has_value = "b_classifier.q.0" in keys, "b_classifier.v" in keys
    names = {
        "instance": keys.first("i_classifier.fc.0", "i_classifier.fc"),
        "query.0": "b_classifier.q.0" if deep_query else "b_classifier.q",
        "query.2": "b_classifier.q.2",
        "value.1": "b_classifier.v.1",
        "classifier": "b_classifier.fcc",
    }
    arguments = {
        "input_width": keys.inputs(names["instance"]),
        "n_classes": keys.outputs(names["instance"]),
        "hidden_width": keys.outputs(names["query.0"]),
        "deep_query": deep_query,
        "has_value": has_value,
        # The authors added both in September 2022.
        "value_relu": deep_query,
    }
    options = ("value_relu",) if has_value else ()
    return ModelSpec(DSMIL, arguments, options, names, expects_one_logit=True, is_multi_label=True)


def _multi_head(keys: WeightKeys, encoder: str, last: str, classifier_width: int) -> ModelSpec:
    pooler = f"{encoder}.image_pooler"
    heads = keys.count(pooler + ".attention_heads.{}")
    names = {
        "embed": f"{encoder}.pre_attention_layers.0",
        "condense": f"{pooler}.condensing_layer",
        "refine": f"{encoder}.post_attention_layers.0",
        "classifier.1": last,
    }
    for head in range(heads):
        names[f"heads.{head}.content"] = f"{pooler}.attention_heads.{head}.0"
        names[f"heads.{head}.gate"] = f"{pooler}.gating_layers.{head}.0"
        names[f"heads.{head}.score"] = f"{pooler}.branching_layers.{head}"
    arguments = {
        "input_width": keys.inputs(names["embed"]),
        "n_classes": keys.outputs(last),
        "heads": heads,
        "attention_width": keys.outputs(f"{pooler}.attention_heads.0.0"),
        "classifier_width": classifier_width,
        "gated": f"{pooler}.gating_layers" in keys,
    }
    return ModelSpec(MultiHeadABMIL, arguments, names=names)


def _abmil(
    keys: WeightKeys,
    embedding: list[str],
    attention: dict[str, str],
    classifier: str,
    **others: Any,
) -> ModelSpec:
    first_layer = embedding[0] if embedding else attention["attention.content"]
    arguments = _sizes(keys, first_layer, attention) | others
    arguments |= {"n_classes": keys.outputs(classifier), "embedding_layers": len(embedding)}
    names = {f"embed.{index}": layer for index, layer in enumerate(embedding)}
    return ModelSpec(ABMIL, arguments, names=names | attention | {"classifier": classifier})


def _sizes(keys: WeightKeys, first_layer: str, attention: dict[str, str]) -> dict[str, Any]:
    return {
        "input_width": keys.inputs(first_layer),
        "hidden_width": keys.inputs(attention["attention.content"]),
        "attention_width": keys.outputs(attention["attention.content"]),
        "gated": "attention.gate" in attention,
    }


def _attention(content: str, score: str, gate: str | None = None) -> dict[str, str]:
    names = {"attention.content": content, "attention.score": score}
    return names if gate is None else names | {"attention.gate": gate}


def _gated(prefix: str) -> dict[str, str]:
    return _attention(f"{prefix}attention_a.0", f"{prefix}attention_c", f"{prefix}attention_b.0")


def _clam_trunk(keys: WeightKeys) -> tuple[str, dict[str, str]]:
    """Name the part that embeds and weighs the patches, and its attention's layers."""
    # CLAM until 2021, and the code bases that grew from it, wrap this part alone in DataParallel.
    net = keys.first("attention_net.module", "attention_net")
    return net, _clam_attention(keys, keys.first(f"{net}.3", f"{net}.2"))


def _clam_attention(keys: WeightKeys, layer: str) -> dict[str, str]:
    # Here `module` is the ungated network's own name, and no trace of DataParallel.
    if f"{layer}.module" not in keys:
        return _gated(f"{layer}.")
    return _attention(f"{layer}.module.0", keys.first(f"{layer}.module.3", f"{layer}.module.2"))


MODELS = (ABMIL, MultiHeadABMIL, AMIL, SingleBranchCLAM, MultiBranchCLAM, DSMIL)
LAYOUTS: Layouts = {
    ("attention_net", "classifier"): amil,
    ("attention_net",): clam,
    ("feature_extractor_part2",): ilse,
    ("feature.0",): rrt_or_mhim,
    ("attention_c", "classifier"): rrt_or_mhim,
    ("patch_embed", "global_attn"): mil_lab,
    ("feature_encoder.model.image_pooler",): trident,
    ("slide_encoder.model.image_pooler",): patho_bench,
    ("pool.fc1",): torchmil,
    ("i_classifier", "b_classifier"): dsmil,
    ("attention.0.bias", "classifier"): ilse,
    ("attention.2.bias", "classifier"): ilse,
    ("attention.0", "classifier"): rrt_or_mhim,
    ("attention_V", "classifier"): ilse,
}
