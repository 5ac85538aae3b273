"""Numbers and lists as they stand in a sentence."""

import math
from collections.abc import Sequence


def percent(share: float, decimals: int = 0, *, is_exact: bool = False) -> str:
    """Write a share from 0 to 1 as a percentage, with a no-break space before its sign.

    Rounding never claims certainty, and a model's probability of 0 or 1 is itself rounded. Only
    a share that `is_exact`, such as a lone view's weight, can read as 0 or 100.
    """
    number, step = f"{100 * share:.{decimals}f}", 10**-decimals
    if float(number) in (0, 100) and not (is_exact and share in (0, 1)):
        number = f">{100 - step:g}" if float(number) else f"<{step:g}"
    return f"{number}\xa0%"


def decimal(number: float, *, signed: bool = False, digits: int = 4) -> str:
    """Write a risk or a value to so many digits or more, with a true minus sign and no exponent."""
    places = 0
    if 0 < abs(number) < math.inf:
        places = max(0, digits - 1 - math.floor(math.log10(abs(number))))
    return f"{number + 0.0:{'+' * signed}.{places}f}".replace("-", "−")


def fixed(number: float, places: int, *, signed: bool = False) -> str:
    """Write a number to so many places, with a true minus sign unless it rounds to 0.

    NaN is written as a dash.
    """
    if math.isnan(number):
        return "–"
    return f"{number:{'+' * signed}z.{places}f}".replace("-", "−")


def with_share(name: str, share: str) -> str:
    """Join a class and its probability. A name such as "Grade 2" must not run into the number."""
    return f"{name} at {share}" if name[-1:].isdigit() else f"{name} {share}"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 patch" or "2 patches"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith(('ch', 's')) else 's'}"


def listed(words: Sequence[str]) -> str:
    """Join words as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first_few(names: Sequence[str], limit: int = 5) -> str:
    """Join the first names, as in "a, b, …" if there are more."""
    shown = [*names[:limit], "…"] if len(names) > limit else names
    return ", ".join(shown)


def count_and_first(names: Sequence[str]) -> str:
    """Say how many names there are and give the first few, as in "(2): a, b"."""
    return f"({len(names):,}): {first_few(names)}"
