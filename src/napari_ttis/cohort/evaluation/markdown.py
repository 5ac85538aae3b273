"""Markdown in which names stay text."""

import re
from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [" | ".join(escaped(str(cell)) for cell in row) for row in (headings, *rows)]
    lines.insert(1, " | ".join(["---"] * len(headings)))
    return "\n".join(f"| {line} |" for line in lines)


def escaped(text: str) -> str:
    """Names stay text. An underscore within a word means nothing to Markdown."""
    return re.sub(r"[\\`*\[\]<|~$&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
