"""The encoders that are known by name. Light to import."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Literal

from napari_ttis.core.model.encoder_names import encoder_key

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
"""Mean and standard deviation of RGB from 0 to 1."""

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
HALF = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)

MISSING_EXTRA = (
    "Encoders need timm and transformers, which are not installed. Install them from your "
    'clone of napari-ttis, and start again: pip install ".[encoders]"'
)


@dataclass(frozen=True, kw_only=True)
class Preset:
    name: str
    """As TRIDENT spells it, where it has this encoder."""
    title: str
    repo: str
    library: Literal["timm", "transformers", "musk", "conch"]
    width: int
    gated: bool = True
    licence: str = "CC BY-NC-ND 4.0"
    has_text: bool = False
    side: int = 224
    margin: int = 0
    """Pixels that are cut from each edge, after resizing to `side` and two margins."""
    bicubic: bool = False
    normalisation: Normalisation = IMAGENET
    architecture: str = ""
    readout: Literal["pooled", "third stage", "class and mean"] = "pooled"
    """How a timm model's output becomes a patch's features."""
    arguments: dict[str, Any] = field(default_factory=dict)

    def in_words(self) -> str:
        page = f"huggingface.co/{self.repo}"
        access = f"Request access at {page}" if self.gated else "It needs no account"
        return f"{self.width:,} features. Licence: {self.licence}. {access}."


def _timm(name: str, title: str, repo: str, width: int, **rest: Any) -> Preset:
    return Preset(name=name, title=title, repo=repo, library="timm", width=width, **rest)


def _open(name: str, title: str, repo: str, width: int, **rest: Any) -> Preset:
    rest |= {"library": "transformers", "gated": False}
    return Preset(name=name, title=title, repo=repo, width=width, **rest)


_VIT = {"img_size": 224, "init_values": 1e-5}
_SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": "silu"}
_H_OPTIMUS = {
    "normalisation": H_OPTIMUS,
    "architecture": "vit_giant_patch14_reg4_dinov2",
    "arguments": _VIT | {"global_pool": "token"},
}
_RESNET50 = {
    "gated": False,
    "licence": "BSD-3-Clause",
    "architecture": "resnet50",
    "readout": "third stage",
}
_OWKIN = "Owkin's, non-commercial"
_TABLE = (
    _open("phikon", "Phikon", "owkin/phikon", 768, licence=_OWKIN),
    _open("phikon_v2", "Phikon-v2", "owkin/phikon-v2", 1024, licence=_OWKIN),
    _timm(
        "uni_v1",
        "UNI",
        "MahmoodLab/UNI",
        1024,
        architecture="vit_large_patch16_224",
        arguments=_VIT | {"dynamic_img_size": True},
    ),
    _timm(
        "uni_v2",
        "UNI2-h",
        "MahmoodLab/UNI2-h",
        1536,
        architecture="vit_giant_patch14_224",
        arguments=_VIT
        | _SWIGLU
        | {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 5.33334}
        | {"no_embed_class": True, "reg_tokens": 8, "dynamic_img_size": True},
    ),
    _timm(
        "virchow2",
        "Virchow2",
        "paige-ai/Virchow2",
        2560,
        bicubic=True,
        architecture="vit_huge_patch14_224",
        readout="class and mean",
        arguments=_VIT | _SWIGLU | {"reg_tokens": 4, "mlp_ratio": 5.3375, "global_pool": ""},
    ),
    _timm(
        "hoptimus0",
        "H-optimus-0",
        "bioptimus/H-optimus-0",
        1536,
        licence="Apache-2.0",
        **_H_OPTIMUS,
    ),
    _timm("hoptimus1", "H-optimus-1", "bioptimus/H-optimus-1", 1536, **_H_OPTIMUS),
    _timm(
        "gigapath",
        "Prov-GigaPath",
        "prov-gigapath/prov-gigapath",
        1536,
        licence="Apache-2.0, for research",
        margin=16,
        bicubic=True,
        architecture="vit_giant_patch14_dinov2",
        arguments={"img_size": 224, "patch_size": 16},
    ),
    _timm("resnet50", "CLAM's ResNet50", "timm/resnet50.tv_in1k", 1024, **_RESNET50),
    _timm(
        "resnet50_256",
        "CLAM's ResNet50 before 2024",
        "timm/resnet50.tv_in1k",
        1024,
        side=256,
        bicubic=True,
        **_RESNET50,
    ),
    _open(
        "plip",
        "PLIP",
        "vinid/plip",
        512,
        licence="not stated",
        has_text=True,
        bicubic=True,
        normalisation=CLIP,
    ),
    Preset(
        name="musk",
        title="MUSK",
        repo="xiangjx/musk",
        library="musk",
        width=1024,
        has_text=True,
        side=384,
        bicubic=True,
        normalisation=HALF,
    ),
    Preset(
        name="conch_v1",
        title="CONCH",
        repo="MahmoodLab/CONCH",
        library="conch",
        width=512,
        has_text=True,
        side=448,
        bicubic=True,
        normalisation=CLIP,
    ),
)
PRESETS = {preset.name: preset for preset in _TABLE}
# Trained on pathology, open without an account, and small enough for a laptop.
DEFAULT_ENCODER, DEFAULT_TEXT_ENCODER = "phikon", "plip"


def preset_for(name: str) -> Preset | None:
    """Find a preset by its name, title or hub id, however it is spelled."""
    if "/" in name:
        return next((p for p in _TABLE if p.repo.lower() == name.lower()), None)
    key = encoder_key(name)
    return next((p for p in _TABLE if key in (encoder_key(p.name), encoder_key(p.title))), None)


def has_extra() -> bool:
    return all(map(find_spec, ("timm", "transformers")))
