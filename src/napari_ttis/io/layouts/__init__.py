"""Recognise a model, and its sizes, from the keys that other code bases give its tensors."""

from dataclasses import replace

from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.core.words import first_few
from napari_ttis.io.layouts import attention_pooling, patch_mixing, stamp
from napari_ttis.io.layouts.spec import LayoutError, Layouts, ModelSpec, WeightKeys
from napari_ttis.io.training_settings import TrainingSettings
from napari_ttis.models.base import MilModel

ARCHITECTURES: dict[str, type[MilModel]] = {
    model.architecture: model
    for model in (*attention_pooling.MODELS, *patch_mixing.MODELS, *stamp.MODELS)
}

_WITH_OMICS = (
    "a model that fuses the slide with omics, as PORPOISE, MCAT and SurvPath do. It needs more "
    "than a slide, and is not supported"
)
_GRAPH = "Patch-GCN's graph model, which needs a graph of the patches, and is not supported"
_MISL = "DeepAttnMISL, which needs each patch's cluster, and is not supported"
_BARSPOON = (
    "STAMP's barspoon, which predicts several targets from the patches and their positions, and is "
    "not supported"
)
_SUPPORTED = 'For the models that load as they were saved, see "What loads" in docs/models.md.'

# By the layers that identify them. They go first, as some share layers with a layout that loads.
_REFUSED: dict[tuple[str, ...], str] = {
    ("attention_net", "fc_omic"): _WITH_OMICS,
    ("attention_net", "mm"): _WITH_OMICS,
    ("sig_networks",): _WITH_OMICS,
    ("path_attention_head", "path_rho"): _GRAPH,
    ("phis", "attention_net"): _MISL,
    ("phi", "rho", "classifier"): "the Deep Sets of Patch-GCN or MCAT, which is not supported",
    ("attention_net", "site_classifier"): "a TOAD model, which is not supported",
    ("class_tokens", "transformer_decoder", "heads"): _BARSPOON,
    ("patch_embed", "W_head"): "MIL-Lab's WiKG, whose maths differs from the original's",
    ("patch_embed", "encoder.layer1"): "MIL-Lab's RRT, which is another architecture than R²T-MIL",
    ("pos_layer", "layers.0.att_module"): (
        "torchmil's TransMIL, whose maths differs from the original's"
    ),
    ("feature.0", "online_encoder"): "an MHIM student or MHIM's R²T-MIL, which are not supported",
    ("feature.0", "pos_layer"): "MHIM's TransMIL, which is not supported",
    ("fc.0", "classifier"): "CLAM's MIL baseline without attention, which is not supported",
    ("fc.0", "classifiers"): "CLAM's MIL baseline without attention, which is not supported",
}
_LAYOUTS = attention_pooling.LAYOUTS | patch_mixing.LAYOUTS | stamp.LAYOUTS


def recognise(tensors: dict[str, Tensor], settings: TrainingSettings) -> ModelSpec:
    """Give the spec of a state dict, under whichever prefix its layers sit."""
    if settings.is_stamps():
        spec = _first_match(tensors, _LAYOUTS | stamp.LAYOUTS_BY_SETTINGS)
        return stamp.as_its_release_predicts(spec, settings)
    spec = _first_match(tensors, _LAYOUTS)
    if settings.is_chiefs_cox_model() and spec.likely_head == attention_pooling.CHIEF_HEAD:
        return replace(spec, survival_head=spec.likely_head)
    # Settings that name no survival task, but a loss or classes, are those of somebody's copy.
    if settings.names_a_loss() or settings.class_names(spec.arguments["n_classes"]):
        return replace(spec, is_for_survival=False, likely_head=None)
    return spec


def _first_match(tensors: dict[str, Tensor], layouts: Layouts) -> ModelSpec:
    keys = WeightKeys(tensors)
    for path in ["", *sorted(keys.paths, key=lambda path: (len(path), path))]:
        keys.prefix = f"{path}." if path else ""
        for layers, found in _REFUSED.items():
            if all(layer in keys for layer in layers):
                # The user's own code would not make these fit either.
                kind = (
                    InputError if found in (_WITH_OMICS, _GRAPH, _MISL, _BARSPOON) else LayoutError
                )
                raise kind(f"It holds {found}. {_SUPPORTED}")
        for layers, layout in layouts.items():
            if all(layer in keys for layer in layers):
                return replace(layout(keys), prefix=keys.prefix)
    raise LayoutError(
        f"Its tensors ({first_few(list(tensors))}) match no known model. {_SUPPORTED}"
    )
