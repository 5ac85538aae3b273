"""Telling whether two names mean one encoder. Each extraction tool spells them its own way."""

import re

_ALIASES = {"univ1": "uni", "univ2": "uni2", "uni2h": "uni2", "conchv1": "conch"}
_ALIASES |= {"conchv15": "conch15"}
# A hub's owner or STAMP's prefix; STAMP's hash of the weights.
_DECORATION = re.compile(r"^.*/|^mahmood-|-[0-9a-f]{8}$")


def encoder_key(name: str) -> str:
    key = re.sub(r"[\W_]", "", _DECORATION.sub("", name.strip().lower()))
    return _ALIASES.get(key, key)


def are_different(one: str | None, other: str | None) -> bool:
    """False if either is unknown."""
    return one is not None and other is not None and encoder_key(one) != encoder_key(other)


def training_warning(trained_on: str | None, encoder: str | None) -> str | None:
    if not are_different(trained_on, encoder):
        return None
    return (
        f"The model was trained on {trained_on} features, but these are from {encoder}, "
        "so its prediction may mean nothing."
    )
