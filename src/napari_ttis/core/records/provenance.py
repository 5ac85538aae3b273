"""Where a result came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import Classification, Regression, Survival, Task
from napari_ttis.core.records.notes import Note, NoteKind

OptionValue = str | int | float | bool

HEAD = "head"
"""The option that every built-in model takes: how its outputs become an answer."""
SOFTMAX, SIGMOID = "softmax", "sigmoid"
"""The usual heads, of several outputs and of one. They are in use where `head` is absent."""
HAZARDS, COX, REGRESSION = "hazards", "cox", "regression"
"""The heads that give one number. The last two name their output, as in "cox:1"."""


@dataclass(frozen=True)
class Source:
    """An input file, and a fingerprint of its content."""

    path: Path
    fingerprint: str
    """Of a large file, it covers only samples, which is enough to find the file again."""
    checksum: str | None = None
    """Of all of a large checkpoint, or of all of a large file's features. Older results lack it."""


def options_text(options: Mapping[str, OptionValue]) -> str:
    """List options as one types them on the command line."""
    return ", ".join(f"{name}={str(value).lower()}" for name, value in options.items())


def is_installed(code_file: str) -> bool:
    """Tell a library's file from the user's own."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(code_file).parts)


def same_content(one: Source | None, other: Source | None) -> bool:
    if one is None or other is None or one.fingerprint != other.fingerprint:
        return False
    return len({one.checksum, other.checksum} - {None}) < 2


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What is known of a model beyond its weights. A model offers it as its `info` attribute."""

    architecture: str
    input_width: int | None = None
    class_names: tuple[str, ...] | None = None
    score_name: str = "Attention"
    """What the per-patch score really is, for legends."""
    score_kind: str = "other"
    """Attention before its softmax ("logit") or after it ("weight"), or no attention ("other")."""
    options: dict[str, OptionValue] = field(default_factory=dict)
    """The value in use of every option that the weights cannot reveal."""
    option_choices: dict[str, tuple[OptionValue, ...]] = field(default_factory=dict)
    """The allowed values of each option that has a fixed few. Others are positive integers."""
    assumed: tuple[str, ...] = ()
    """The options that were guessed, as a stored result or checkpoint may say."""
    encoder: str | None = None
    patch_microns: float | None = None
    """The side of the patches that it was trained on."""
    joins_slides: bool = False
    """Whether its files say that it was trained on each patient's slides as one bag."""
    threshold: float | None = None
    """The probability from which the second of two classes is predicted, if not one half."""
    reference: tuple[float, ...] = ()
    """The training patients' risks or values, ascending, or else their median alone."""
    target: str | None = None
    """What a regression predicts, as the training's table called it."""
    notes: tuple[str, ...] = ()
    """Warnings to keep beside every result."""
    source: Source | None = None
    weights_digest: str | None = None
    """Identifies a model that came from no checkpoint."""
    code_digest: str | None = None
    """Identifies the code of a user's own model. Results of format versions 1 and 2 lack it."""
    domain_digest: str | None = None
    """Identifies the summary of its training embeddings, if it has one."""

    @property
    def not_learnt_on(self) -> str | None:
        """Give "training" or "validation", if those slides showed that it has not learnt."""
        for note in self.notes:
            if isinstance(note, Note) and note.kind is NoteKind.NOT_LEARNT:
                return str(note.values["part"])
        return None

    @property
    def name(self) -> str:
        """What messages call this model."""
        return self.source.path.name if self.source else f"The {self.architecture} model"

    @property
    def task(self) -> Task:
        head = str(self.options.get(HEAD)).partition(":")[0]
        if head in (HAZARDS, COX):
            return Survival(self.reference)
        if head == REGRESSION:
            return Regression(self.reference, self.target)
        return Classification(self.class_names or (), self.threshold)

    @property
    def has_hazards(self) -> bool:
        return self.options.get(HEAD) == HAZARDS

    @property
    def has_attention(self) -> bool:
        return self.score_kind != "other"

    @property
    def stated_options(self) -> dict[str, OptionValue]:
        return {name: value for name, value in self.options.items() if name not in self.assumed}

    @property
    def options_in_words(self) -> str:
        """Give a sentence with the options in use, some of which may have been remembered."""
        return f"Model options: {options_text(self.options)}." if self.options else ""

    def has_weights_of(self, other: "ModelInfo") -> bool:
        if len({self.code_digest, other.code_digest} - {None}) > 1:
            return False
        is_same_module = self.weights_digest and self.weights_digest == other.weights_digest
        return bool(is_same_module) or same_content(self.source, other.source)

    def is_same_model(self, other: "ModelInfo | None") -> bool:
        """Whether both give the same numbers, whatever their classes are called."""
        return (
            other is not None
            and self.has_weights_of(other)
            and self.deciding_options == other.deciding_options
            and self.threshold == other.threshold
        )

    @property
    def deciding_options(self) -> set[tuple[str, OptionValue]]:
        return self.options.items() - {(HEAD, SOFTMAX), (HEAD, SIGMOID)}

    @property
    def identity(self) -> str:
        """Name the weights and options, alike on any machine. `checksum` tells the rest."""
        weights = self.weights_digest or (self.source.fingerprint if self.source else "")
        return " ".join([weights, *sorted(f"{n}={v}" for n, v in self.deciding_options)])

    @property
    def checksum(self) -> str | None:
        """Identify what `identity` leaves out: a model's own code, or all of a large file."""
        return self.code_digest or (self.source.checksum if self.source else None)

    def check_width(self, width: int, bag_name: str) -> None:
        if self.input_width not in (None, width):
            raise InputError(
                f"{self.name} expects {self.input_width} features per patch, but {bag_name} has "
                f"{width}. Use embeddings from the encoder that the model was trained on."
            )


@dataclass(frozen=True, kw_only=True, eq=False)
class SlideInfo:
    """What a result keeps of its slide, so that it can be shown when the slide is elsewhere."""

    size: tuple[int, int]
    """Level-0 width and height."""
    mpp: float | None
    thumbnail: Pixels
    thumbnail_downsample: int
    source: Source
    origin: tuple[int, int] = (0, 0)
    """The level-0 corner of the scanned bounds, from which QuPath counts."""
    mpp_is_given: bool = False
    """Whether the user gave `mpp`, in place of the file."""


def microns_per_unit(unit: str, slide: SlideInfo | None) -> float | None:
    """Give the µm in one unit of the patches' positions, if that is known."""
    if unit == "µm":
        return 1.0
    return slide.mpp if slide else None


def numbered_classes(count: int) -> tuple[str, ...]:
    """What classes are called until they are named."""
    return tuple(f"Class {index}" for index in range(count))


def are_unnamed(names: tuple[str, ...]) -> bool:
    return names == numbered_classes(len(names))
