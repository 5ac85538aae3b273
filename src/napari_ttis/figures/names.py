"""Hiding the slides' names, in titles and in text."""

import re

from napari_ttis.core.notes import Note, nameless
from napari_ttis.core.result import Result
from napari_ttis.io.suffixes import id_of

_PATH = re.compile(r"(?<![^\s(\"'])(?:[A-Za-z]:|~|\.\.?)?[/\\]\S*[^\s.,;]")


class Names:
    """What a figure or a report calls its slides."""

    def __init__(self, are_hidden: bool) -> None:
        self.are_hidden = are_hidden
        self._titles: dict[str, str] = {}
        self._file_titles: dict[str, str] = {}

    def title_of(self, slide_id: str) -> str:
        """Its name or number. Slides are numbered as first met, so namesakes share a title."""
        if not self.are_hidden:
            return slide_id
        return self._titles.setdefault(slide_id, f"Slide {len(self._titles) + 1}")

    def add(self, result: Result, title: str | None = None) -> str:
        """Give the slide's title, by default its number, and learn the names of its files."""
        if title is not None:
            self._titles[result.slide_id] = title
        title = self.title_of(result.slide_id)
        for source in (result.embeddings, result.slide and result.slide.source):
            if source and self.are_hidden:
                self._file_titles |= dict.fromkeys((source.path.name, id_of(source.path)), title)
        return title

    def row_titles(self, results: list[Result]) -> list[str]:
        """Titles for a figure's results. A lone one needs no number, so its hidden name is ""."""
        titles = [self.add(result) for result in results]
        return [""] if self.are_hidden and len(titles) == 1 else titles

    def masked(self, text: str, *, but_numbers: bool = False) -> str:
        """The text without names and paths, if they are hidden.

        Our notes are worded again without them. What a person typed can only be searched.
        `but_numbers` spares a slide called 64, which in a note is more likely a size or a count.
        """
        if not self.are_hidden:
            return text
        if isinstance(text, Note):
            return nameless(text)
        text = _PATH.sub("(path hidden)", text)
        titles = self._file_titles | self._titles
        found = [name for name in titles if name and name.casefold() in text.casefold()]
        if but_numbers:
            found = [name for name in found if not re.fullmatch(r"[1-9]\d{0,2}", name)]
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
