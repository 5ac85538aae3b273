"""Where a result came from."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError

OptionValue = str | int | float | bool

HEAD = "head"
"""The option that every built-in model takes: how its outputs become probabilities."""
SOFTMAX, SIGMOID = "softmax", "sigmoid"
"""The usual heads, of several outputs and of one. They are in use where `head` is absent."""


@dataclass(frozen=True)
class Source:
    """An input file, and a fingerprint of its content."""

    path: Path
    fingerprint: str
    """Of a large file, it covers only samples, which is enough to find the file again."""
    checksum: str | None = None
    """Of all of a large checkpoint, or of all of a large file's features. Older results lack it."""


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
    """The options that nobody stated, so that their default is in use."""
    encoder: str | None = None
    notes: tuple[str, ...] = ()
    """Warnings to keep beside every result."""
    source: Source | None = None
    weights_digest: str | None = None
    """Identifies a model that came from no checkpoint."""
    domain_digest: str | None = None
    """Identifies the summary of its training embeddings, if it has one."""

    @property
    def name(self) -> str:
        """What messages call this model."""
        return self.source.path.name if self.source else f"The {self.architecture} model"

    @property
    def has_attention(self) -> bool:
        return self.score_kind != "other"

    @property
    def stated_options(self) -> dict[str, OptionValue]:
        return {name: value for name, value in self.options.items() if name not in self.assumed}

    def has_weights_of(self, other: "ModelInfo") -> bool:
        is_same_module = self.weights_digest and self.weights_digest == other.weights_digest
        return bool(is_same_module) or same_content(self.source, other.source)

    def is_same_model(self, other: "ModelInfo | None") -> bool:
        """Whether both give the same numbers, whatever their classes are called."""
        return (
            other is not None
            and self.has_weights_of(other)
            and self.deciding_options == other.deciding_options
        )

    @property
    def deciding_options(self) -> set[tuple[str, OptionValue]]:
        return self.options.items() - {(HEAD, SOFTMAX), (HEAD, SIGMOID)}

    @property
    def identity(self) -> str:
        """Equal for models that give the same numbers, on any machine."""
        weights = self.weights_digest or (self.source.fingerprint if self.source else "")
        return " ".join([weights, *sorted(f"{n}={v}" for n, v in self.deciding_options)])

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


def numbered_classes(count: int) -> tuple[str, ...]:
    """What classes are called until they are named."""
    return tuple(f"Class {index}" for index in range(count))


def are_unnamed(names: tuple[str, ...]) -> bool:
    return names == numbered_classes(len(names))
