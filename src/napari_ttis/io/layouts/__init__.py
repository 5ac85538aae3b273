"""Recognise a model, and its sizes, from the keys that other code bases give its tensors."""

from dataclasses import replace

from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.io.layouts import attention_pooling, patch_mixing, stamp
from napari_ttis.io.layouts.spec import LayoutError, Layouts, ModelSpec, WeightKeys, some_of
from napari_ttis.io.training_settings import TrainingSettings
from napari_ttis.models.base import MilModel

ARCHITECTURES: dict[str, type[MilModel]] = {
    model.architecture: model
    for model in (*attention_pooling.MODELS, *patch_mixing.MODELS, *stamp.MODELS)
}

_SURVIVAL = "a survival model"
_BARSPOON = (
    "STAMP's barspoon, which predicts several targets from the patches and their positions, and is "
    "not supported"
)
_SUPPORTED = 'For the models that load as they were saved, see "What loads" in docs/models.md.'

# By the layers that identify them. They go first, as some share layers with a layout that loads.
_REFUSED: dict[tuple[str, ...], str] = {
    ("attention_net", "rho"): f"{_SURVIVAL} (the AMIL of Patch-GCN, MCAT or PORPOISE)",
    ("phi", "rho", "classifier"): f"{_SURVIVAL} (the Deep Sets of Patch-GCN, MCAT or PORPOISE)",
    ("path_attention_head", "path_rho"): f"{_SURVIVAL} (Patch-GCN or MCAT)",
    ("attention_net", "site_classifier"): "a TOAD model, which is not supported",
    ("attention_net", "classifier"): (
        "CLAM's attention under another head, as in PORPOISE's survival model, which is not "
        "supported"
    ),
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
    if not settings.is_stamps():
        return _first_match(tensors, _LAYOUTS)
    spec = _first_match(tensors, _LAYOUTS | stamp.LAYOUTS_BY_SETTINGS)
    return stamp.as_its_release_predicts(spec, settings)


def _first_match(tensors: dict[str, Tensor], layouts: Layouts) -> ModelSpec:
    keys = WeightKeys(tensors)
    for path in ["", *sorted(keys.paths, key=lambda path: (len(path), path))]:
        keys.prefix = f"{path}." if path else ""
        for layers, found in _REFUSED.items():
            if all(layer in keys for layer in layers):
                # The user's own code would not make these fit either.
                kind = InputError if found.startswith((_SURVIVAL, _BARSPOON)) else LayoutError
                raise kind(f"It holds {found}. {_SUPPORTED}")
        for layers, layout in layouts.items():
            if all(layer in keys for layer in layers):
                return replace(layout(keys), prefix=keys.prefix)
    raise LayoutError(f"Its tensors ({some_of(tensors)}) match no known model. {_SUPPORTED}")
