"""The key names of STAMP's own models, whose meaning can depend on its release."""

from dataclasses import replace

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.provenance import COX
from napari_ttis.io.layouts.spec import Layouts, ModelSpec, WeightKeys
from napari_ttis.io.training_settings import TrainingSettings
from napari_ttis.models.mean_pooling import MeanPooling
from napari_ttis.models.vit import ViT

_FIRST_WITHOUT_MASK = (2, 2)
_FIRST_WITH_MEAN_POOLING = (2, 4)


def vit(keys: WeightKeys) -> ModelSpec:
    names = {"embed": "project_features.0", "norm": "transformer.norm", "classifier": "mlp_head.0"}
    layers = max(1, keys.count("transformer.layers.{}"))
    alibi_heads = keys.count("transformer.layers.0.0.mhsa.attentions.{}")
    counters = []
    for index in range(layers):
        ours, theirs = f"layers.{index}", f"transformer.layers.{index}"
        attention = f"{theirs}.0.mhsa"
        names[f"{ours}.norm"] = f"{theirs}.0.norm"
        names[f"{ours}.out"] = f"{attention}.fc" if alibi_heads else f"{attention}.out_proj"
        names |= {f"{ours}.qkv.{t}": f"{attention}.in_proj_{t}" for t in ("weight", "bias")}
        names |= {f"{ours}.feed_forward.{i}": f"{theirs}.1.{j}" for i, j in enumerate((0, 1, 4))}
        for number in range(alibi_heads):
            head, bias = f"{ours}.each_head.{number}", f"{attention}.attentions.{number}"
            for role in ("query", "key", "value"):
                names[f"{head}.{role}"] = f"{attention}.{role}_encoders.{number}"
            names[f"{head}.slope"] = f"{bias}.bias_scale"
            names[f"{head}.mean_distance"] = f"{bias}.scale_distance.running_mean"
            counters.append(f"{bias}.scale_distance.items_so_far")
    arguments = {
        "input_width": keys.inputs(names["embed"]),
        "hidden_width": keys.outputs(names["embed"]),
        "n_classes": keys.outputs(names["classifier"]),
        "layers": layers,
        "feed_forward_width": keys.outputs(names["layers.0.feed_forward.1"]),
    }
    if alibi_heads:
        arguments |= {"alibi": True, "n_heads": alibi_heads}
        return ModelSpec(ViT, arguments, names=names, unused=tuple(counters))
    return ModelSpec(ViT, arguments, ("n_heads",), names)


def mean_pooling(keys: WeightKeys) -> ModelSpec:
    layers = [f"mlp.{3 * index}" for index in range(keys.count("mlp.{}", step=3))] or ["fc"]
    names = {f"hidden.{index}": layer for index, layer in enumerate(layers[:-1])}
    arguments = {
        "input_width": keys.inputs(layers[0]),
        "hidden_width": keys.inputs(layers[-1]),
        "n_classes": keys.outputs(layers[-1]),
        "hidden_layers": len(layers) - 1,
    }
    return ModelSpec(MeanPooling, arguments, names=names | {"classifier": layers[-1]})


def as_its_release_predicts(spec: ModelSpec, settings: TrainingSettings) -> ModelSpec:
    """Complete a spec with what STAMP's settings say. Refuse a model that takes no patches."""
    release, level = settings.stamp_release(), settings.value("supported_features")
    if spec.model_class is MeanPooling and release and release < _FIRST_WITH_MEAN_POOLING:
        level = "patient"
    if level in ("slide", "patient"):
        raise InputError(
            f"STAMP trained it on one embedding for each {level}, so it takes no patches. "
            "Choose a model that was trained on patch embeddings."
        )
    spec = replace(spec, survival_head=f"{COX}:0")
    if spec.model_class is not ViT or not release or release >= _FIRST_WITHOUT_MASK:
        return spec
    if spec.arguments.get("alibi"):
        raise InputError(
            "It holds the ALiBi of STAMP 2.1 or earlier, which adds up all patches whatever their "
            "attention, and is not supported. Train it again with STAMP 2.2 or later."
        )
    # The mask came to STAMP with this setting, and the previews before it had neither.
    if settings.has("use_alibi"):
        return replace(spec, arguments=spec.arguments | {"masked": True})
    return spec


MODELS = (ViT, MeanPooling)
LAYOUTS: Layouts = {("project_features", "transformer"): vit}
LAYOUTS_BY_SETTINGS: Layouts = {("mlp.0",): mean_pooling, ("fc.weight",): mean_pooling}
"""Any model may have such layers, so they count only in a checkpoint that STAMP wrote."""
