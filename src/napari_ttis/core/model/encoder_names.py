"""Telling whether two names mean one encoder. Each extraction tool spells them its own way."""

import re

# The names in TRIDENT, STAMP, LazySlide, CLAM, Mussel, slide2vec and on the hub. Case,
# punctuation and the "v" of a version do not count, so `phikon_v2` stands for `Phikon2` too.
_SPELLINGS = (
    ("uni", "uni_v1", "uni-model"),
    ("uni2", "uni2-h"),
    ("conch", "conch_v1"),
    ("conch_v1.5", "titan"),
    # STAMP's two are one network. Their widths, 1280 and 2560, tell the read-outs apart.
    ("virchow", "virchow_v1", "virchow-full"),
    ("virchow2",),
    ("gigapath", "prov-gigapath"),
    ("midnight", "midnight12k"),
    ("openmidnight",),
    ("phikon", "phikon_v1"),
    ("phikon_v2",),
    ("h-optimus-0", "optimus"),
    ("h-optimus-1",),
    ("h0-mini",),
    ("hibou-b",),
    ("hibou-l",),
    ("musk",),
    ("plip",),
    ("resnet50", "resnet50_trunc", "resnet50.tv_in1k"),
    ("resnet50_256",),
    ("ctranspath",),
    ("xiyuewang-ctranspath",),
    ("chief-ctranspath", "chief"),
    ("googlepath", "path-foundation"),
    ("red-dino", "reddino-large"),
    ("lunit-vits8", "lunit-dino-s8", "vit_small_patch8_224.lunit_dino"),
    ("lunit-vits16", "lunit-dino-s16", "vit_small_patch16_224.lunit_dino"),
    ("lunit-bt", "resnet50.lunit_bt"),
    ("lunit-swav", "resnet50.lunit_swav"),
    ("lunit-mocov2", "resnet50.lunit_mocov2"),
    *(
        (f"kaiko-vit{size}", f"vit_{model}_224.kaiko_ai_towards_large_pathology_fms")
        for size, model in (
            ("s8", "small_patch8"),
            ("s16", "small_patch16"),
            ("b8", "base_patch8"),
            ("b16", "base_patch16"),
            ("l14", "large_patch14_reg4"),
        )
    ),
)
# The original checkpoint in STAMP, and CHIEF's in TRIDENT.
_AMBIGUOUS = ({"ctranspath", "xiyuewangctranspath"}, {"ctranspath", "chiefctranspath"})
# A hub's owner, though Microsoft's ResNet-50 is not CLAM's; STAMP's prefixes; a hub's revision;
# STAMP's hashes of the weights and of its code.
_DECORATION = re.compile(
    r"^.*[/\\](?!resnet-50$)|^(stamp-extract-[^_]*_)?(mahmood-)?|@.*|(-[0-9a-f]{8})+$"
)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]|v(?=\d)", "", name)


_KEYS = {_letters(name): _letters(names[0]) for names in _SPELLINGS for name in names}


def encoder_key(name: str) -> str:
    key = _letters(_DECORATION.sub("", name.strip().lower()))
    return _KEYS.get(key, key)


def are_different(one: str | None, other: str | None) -> bool:
    """False if either is unknown, or if one of them can stand for the other."""
    if one is None or other is None:
        return False
    keys = {encoder_key(one), encoder_key(other)}
    return len(keys) == 2 and keys not in _AMBIGUOUS


def is_known(name: str) -> bool:
    """Tell whether we know this encoder's spellings, so that another name is another encoder."""
    return encoder_key(name) in _KEYS
