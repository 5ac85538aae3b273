"""Hiding the slides' names wherever they occur."""

import re

from napari_ttis.core.result import Result
from napari_ttis.io.suffixes import id_of


class Names:
    """What a report calls its slides."""

    def __init__(self, are_hidden: bool) -> None:
        self.are_hidden = are_hidden
        self._titles: dict[str, str] = {}
        self._file_titles: dict[str, str] = {}

    def title_of(self, slide_id: str) -> str:
        """Slides are numbered as they are first met, so two results of one slide share a title."""
        if not self.are_hidden:
            return slide_id
        return self._titles.setdefault(slide_id, f"Slide {len(self._titles) + 1}")

    def add(self, result: Result) -> str:
        """Give the slide's title, and learn the names of its files."""
        title = self.title_of(result.slide_id)
        for source in (result.embeddings, result.slide and result.slide.source):
            if source and self.are_hidden:
                self._file_titles |= dict.fromkeys((source.path.name, id_of(source.path)), title)
        return title

    def masked(self, text: str) -> str:
        """The text, with each known name replaced where it is not part of a longer word."""
        titles = self._file_titles | self._titles
        found = [name for name in titles if name and name.casefold() in text.casefold()]
        if not found:
            return text
        found.sort(key=lambda name: (-len(name), name not in text))
        choices = "|".join(f"({re.escape(name)})" for name in found)
        return re.sub(
            rf"(?<![^\W_])(?:{choices})(?![^\W_])",
            lambda match: titles[found[(match.lastindex or 1) - 1]],
            text,
            flags=re.IGNORECASE,
        )
