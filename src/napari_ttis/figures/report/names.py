"""Hiding the slides' names wherever they occur."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from napari_ttis.core.result import Result
from napari_ttis.io.suffixes import id_of

_SLIDE_COLUMNS = ("slide", "slide_id")


class Names:
    """What a report calls its slides."""

    def __init__(self, are_hidden: bool) -> None:
        self.are_hidden = are_hidden
        self._aliases: dict[str, str] = {}
        self._count = 0

    def add(self, result: Result) -> str:
        """The slide's title. Two results of one slide share it."""
        if not self.are_hidden:
            return result.slide_id
        alias = self._alias(result.slide_id)
        for source in (result.embeddings, result.slide and result.slide.source):
            if source:
                for name in (source.path.name, id_of(source.path)):
                    self._aliases.setdefault(name, alias)
        return alias

    def masked(self, text: str) -> str:
        """The text, with each known name replaced where it is not part of a word or number."""
        names = sorted(filter(None, self._aliases), key=len, reverse=True)
        if not names:
            return text
        choices = "|".join(f"({re.escape(name)})" for name in names)
        return re.sub(
            rf"(?<![^\W_])(?:{choices})(?![^\W_])",
            lambda found: self._aliases[names[(found.lastindex or 1) - 1]],
            text,
            flags=re.IGNORECASE,
        )

    def masked_table(
        self, columns: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> tuple[Sequence[str], list[list[Any]]]:
        """A table may list slides that the report does not show. They get names too."""
        table = [list(row) for row in rows]
        if not self.are_hidden:
            return columns, table
        ids = [i for i, name in enumerate(columns) if name.lower() in _SLIDE_COLUMNS]
        for row in table:
            for i in ids:
                self._alias(str(row[i]))
        return columns, [
            [self.masked(c) if isinstance(c, str) else c for c in row] for row in table
        ]

    def _alias(self, slide_id: str) -> str:
        if slide_id not in self._aliases:
            self._count += 1
            self._aliases[slide_id] = f"Slide {self._count}"
        return self._aliases[slide_id]
