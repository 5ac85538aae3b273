"""The list of what may leave the lab in a figure, a caption, a report or an export.

Any text that a person or another program wrote passes through `Names` on its way there. Nothing is
searched for and struck out: a text is of a kind that may go, or it is put together again from the
parts that may, or it stays behind.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from numbers import Real
from pathlib import Path, PureWindowsPath
from string import Formatter

from napari_ttis.core.model.encoder_names import is_known
from napari_ttis.core.records.notes import Note
from napari_ttis.core.records.provenance import ModelInfo
from napari_ttis.core.records.result import Result
from napari_ttis.core.suffixes import slide_name
from napari_ttis.io.labels import label_key
from napari_ttis.wording.notes import Caveat

DEFAULT_TAGS = ("diagnostic", "not informative", "artefact", "missed by TTIS")
HIDDEN = "(name hidden)"
HIDDEN_NOTE = "A note is hidden, since it may hold a name or a folder. The viewer shows it."

# The values of notes that may go, by their names. Numbers go under any name.
_OWN_WORDS = (
    *("cause", "finding", "fold", "head", "needs", "options", "output", "part", "reading"),
    *("shape", "size", "steps", "threshold", "trained_size", "unit", "view", "what"),
)
_ENCODERS = ("encoder", "trained_on")
_FILES = ("file", "slide")

_CLASS_SOURCES = ("the patches' own logits", "example patches", "text prompts")
_BEFORE_PROJECTION = ", before projection"


class Names:
    """What one figure, report or export calls things. It names no folder, hidden or not.

    Hidden slides, models, reviewers, tags and labels are numbered in the order of their first use.
    """

    def __init__(self, are_hidden: bool) -> None:
        self.are_hidden = are_hidden
        self._numbers: dict[str, dict[Hashable, int]] = defaultdict(dict)
        self._classes: list[str] = []

    def shown(self, result: Result) -> Result:
        """Give the result with its notes, encoder, class source and models as they may go.

        Its id and files stay, to find the slide by. They go through `title_of` and `file`.
        """
        self.allow_classes(result.class_names)
        return replace(
            result,
            notes=self.notes(result.notes),
            encoder=result.encoder and self.encoder(result.encoder),
            class_source=self.class_source(result),
            model=result.model and self._model(result.model),
            other=result.other and self.shown(result.other),
        )

    def title_of(self, slide_id: str) -> str:
        """Give a slide's name or number. Namesakes share a number."""
        return self._numbered("Slide", slide_name(slide_id))

    def row_titles(self, results: list[Result]) -> list[str]:
        """Give the titles of a figure's results. A lone one needs no number, so it may be ""."""
        titles = [self.title_of(result.slide_id) for result in results]
        return [""] if self.are_hidden and len(titles) == 1 else titles

    def file(self, path: Path | str) -> str | None:
        """Give a file's name without its folder, unless names are hidden."""
        return None if self.are_hidden else _last_part(str(path))

    def reviewer(self, name: str) -> str:
        return self._numbered("Reviewer", name)

    def tag(self, tag: str) -> str:
        return tag if tag in DEFAULT_TAGS else self._numbered("Tag", tag)

    def allow_classes(self, class_names: Iterable[str]) -> None:
        """Let the labels go that spell one of these classes."""
        self._classes += [name for name in class_names if name not in self._classes]

    def label(self, label: str) -> str:
        """Give a label or a diagnosis. Only a class of a model is known to name nobody."""
        if not self.are_hidden or label in self._classes:
            return label
        alike = (name for name in self._classes if label_key(name) == label_key(label))
        return next(alike, None) or self._numbered("Label", label)

    def typed(self, text: str) -> str | None:
        """Give what a person wrote for the reader, such as a comment, unless names are hidden."""
        return None if self.are_hidden else text

    def notes(self, notes: Iterable[str]) -> tuple[str, ...]:
        """Word our own notes again. A note from elsewhere goes whole, or not at all."""
        return tuple(dict.fromkeys(map(self._note, notes)))

    def note(self, note: Note) -> Note:
        """Make a note of the same kind from the values that may go."""
        values = {
            name: self._value(name, note.values[name], number_format or "")
            for _, name, number_format, _ in Formatter().parse(note.kind.value)
            if name
        }
        return note.kind(**values)

    def class_source(self, result: Result) -> str | None:
        """Say what the class view started from. A .vectors file may say anything there."""
        source, vectors = result.class_source, result.class_vectors
        if not source or self.unlisted(source):
            return source
        words = next(filter(source.startswith, _CLASS_SOURCES), "class vectors")
        if vectors is None:
            return words
        if vectors.names:
            words += f" ({', '.join(vectors.names)})"
        if vectors.prompts and vectors.encoder:
            words += f", encoded by {self.encoder(vectors.encoder)}"
        if vectors.aligned:
            words += ", matched with aligned embeddings"
        return words

    def unlisted(self, text: str) -> str | None:
        """Let text of unknown origin go only if names may, and it cannot hold a path."""
        words = text.replace("µm/px", "")
        return None if "/" in words or "\\" in words else self.typed(text)

    def encoder(self, encoder: str) -> str:
        """Name a published encoder. Any other is named after the user's own folder or file."""
        name = _last_part(encoder)
        if not self.are_hidden:
            return name
        return name.partition("@")[0] if is_known(name) else HIDDEN

    def _note(self, note: str) -> str:
        if not isinstance(note, Note | Caveat):
            return self.unlisted(note) or HIDDEN_NOTE
        wording = note.kind.value if isinstance(note, Note) else note.wording
        parts = []
        for words, name, number_format, _ in Formatter().parse(wording):
            parts.append(words)
            if name:
                parts.append(self._value(name, note.values[name], number_format or ""))
        return "".join(parts)

    def _value(self, name: str, value: object, number_format: str) -> str:
        if isinstance(value, Real):
            return format(value, number_format)
        text = str(value)
        # An older result holds only a note's words, and so its numbers as text.
        if name in _OWN_WORDS or (number_format and _is_number(text)):
            return text
        if name in _ENCODERS:
            encoder = text.removesuffix(_BEFORE_PROJECTION)
            return self.encoder(encoder) + text.removeprefix(encoder)
        if name in _FILES:
            return self.file(text) or HIDDEN
        return self.unlisted(text) or HIDDEN

    def _model(self, model: ModelInfo) -> ModelInfo:
        if model.source is None:
            return model
        # Two models' files may have one name.
        name = self.file(model.name) or self._numbered("Model", f"{model.name} {model.identity}")
        return replace(model, source=replace(model.source, path=Path(name)))

    def _numbered(self, noun: str, name: str) -> str:
        if not self.are_hidden:
            return name
        numbers = self._numbers[noun]
        return f"{noun} {numbers.setdefault(name, len(numbers) + 1)}"


def _last_part(path: str) -> str:
    """Drop the folders. A result may come from another system, so both separators count."""
    return PureWindowsPath(path).name if "/" in path or "\\" in path else path


def _is_number(text: str) -> bool:
    try:
        float(text.replace(",", ""))
    except ValueError:
        return False
    return True
