"""Where a result came from."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_ttis.core.arrays import Pixels

OptionValue = str | int | float | bool


@dataclass(frozen=True)
class Source:
    """An input file, and a fingerprint of its content."""

    path: Path
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What is known of a model beyond its weights. A model offers it as its `info` attribute."""

    architecture: str
    input_width: int | None = None
    class_names: tuple[str, ...] | None = None
    score_name: str = "Attention"
    """What the per-patch score really is, for legends."""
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

    @property
    def name(self) -> str:
        """What messages call this model."""
        return self.source.path.name if self.source else f"The {self.architecture} model"


@dataclass(frozen=True, kw_only=True, eq=False)
class SlideInfo:
    """What a result keeps of its slide, so that it can be shown when the slide is elsewhere."""

    size: tuple[int, int]
    """Level-0 width and height."""
    mpp: float | None
    thumbnail: Pixels
    thumbnail_downsample: int
    source: Source
