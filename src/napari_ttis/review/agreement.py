"""How far two sets of answers agree."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

Answers = Mapping[str, str | None]
"""A class by slide id; None where the reviewer was unsure."""


class Agreement(NamedTuple):
    slides: int
    agreed: int
    share: float | None
    kappa: float | None
    """Cohen's, unweighted. It is undefined if both gave one and the same class throughout."""
    unsure: int
    """Slides left out because either side was unsure."""


def agreement(one: Answers, other: Answers) -> Agreement:
    shared = [(one[slide], other[slide]) for slide in one if slide in other]
    pairs = [pair for pair in shared if None not in pair]
    count, agreed = len(pairs), sum(first == second for first, second in pairs)
    firsts, seconds = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    by_chance = sum(firsts[name] * seconds[name] for name in firsts)
    room = count * count - by_chance
    return Agreement(
        slides=count,
        agreed=agreed,
        share=agreed / count if count else None,
        kappa=(count * agreed - by_chance) / room if room else None,
        unsure=len(shared) - count,
    )
