"""The settings of a run, each defined once for the dock, the command line and saved results."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from napari_ttis.core.errors import InputError

if TYPE_CHECKING:  # they load NumPy, which the command line's help does without
    from napari_ttis.core.method.calibration import Calibration
    from napari_ttis.core.records.class_vectors import ClassVectors
    from napari_ttis.core.records.provenance import ModelInfo

VIEWS = ("centroid", "attention", "class")
MOST_SEEDS = 100
"""How many seeds one run can be asked to try."""


def _setting(default: Any, label: str, help: str, **bounds: Any) -> Any:
    return field(default=default, metadata={"label": label, "help": help, **bounds})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How TTIS clusters, samples and blends.

    Parameters
    ----------
    clusters, ratio, views, seed, n_init, temperature
        `SETTINGS` holds each one's help and bounds, and docs/reference.md lists them.

    Raises
    ------
    InputError
        If a value is out of its bounds.

    Examples
    --------
    >>> ttis.Settings(ratio=0.1, views=["centroid"]).budget_for(1000)
    100
    """

    clusters: int | None = _setting(
        None,
        "Clusters (K)",
        "Spatial clusters, and sub-clusters within each. 0 or 1 means no clustering. "
        "By default it follows the number of patches, up to 16.",
        kind=int,
        low=0,
        high=256,
    )
    ratio: float = _setting(
        0.3, "Ratio", "Share of the patches that each view keeps.", kind=float, low=0, high=1
    )
    views: tuple[str, ...] = _setting(
        VIEWS,
        "Views",
        "Where sampling starts in each sub-cluster: at the most typical patch (centroid), the "
        "most attended (attention), or the one most specific to a class (class).",
    )
    seed: int = _setting(0, "Seed", "Seed of the k-means starts.", kind=int, low=0, high=2**32 - 1)
    n_init: int = _setting(
        10, "Starts", "k-means starts, of which the best is kept.", kind=int, low=1, high=100
    )
    temperature: float = _setting(
        1.0,
        "Temperature",
        "Lower values give more weight to the most confident view.",
        kind=float,
        low=0,
        high=math.inf,
    )

    calibration: "Calibration | None" = None
    """From `evaluate --calibrate`. No form sets it."""

    def __post_init__(self) -> None:
        for name, about in SETTINGS.items():
            value = getattr(self, name)
            if name == "views":
                value = _checked_views(value)
            elif not (name == "clusters" and value is None):
                value = _checked_number(name, value, about["kind"], about["low"], about["high"])
            object.__setattr__(self, name, value)

    @property
    def sampling(self) -> str:
        """Those that decide how far the blend lies from all patches, whatever the seed."""
        clusters = "auto" if self.clusters is None else self.clusters
        views = ", ".join(self.views)
        return (
            f"ratio {self.ratio:g}, K {clusters}, temperature {self.temperature:g}, views {views}"
        )

    def calibration_for(
        self, model: "ModelInfo", guidance: "ClassVectors | None"
    ) -> "Calibration | None":
        """Give the calibration, if it was learnt with this model, these vectors and settings."""
        own = self.calibration
        if own is None or own.settings != self.sampling:
            return None
        return own if own.is_of_model(model) and own.is_of_vectors(guidance) else None

    def clusters_for(self, patches: int) -> int:
        """The K in use on a bag of this many patches."""
        if self.clusters is None:
            return min(16, max(1, math.isqrt(patches // 10)))
        return max(1, self.clusters)

    def budget_for(self, patches: int) -> int:
        """How many of this many patches each view keeps."""
        # In binary, 0.07 × 100 is just over 7.
        return max(1, math.ceil(round(self.ratio * patches, 9)))


SETTINGS = {setting.name: setting.metadata for setting in fields(Settings) if setting.metadata}


def _checked_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    number: Any = value
    if kind is int:
        valid = isinstance(value, Integral) and low <= number <= high
        expected = f"a whole number from {low} to {high}"
    else:
        valid = isinstance(value, Real) and math.isfinite(value) and low < number <= high
        expected = f"a number above {low}" + (f" and at most {high}" if high < math.inf else "")
    if not valid or isinstance(value, bool):
        raise InputError(f"The setting '{name}' is {value!r}. It must be {expected}.")
    return kind(value)


def _checked_views(views: Any) -> tuple[str, ...]:
    given = views if isinstance(views, Iterable) and not isinstance(views, str) else [views]
    names = {str(view).strip().lower() for view in given}
    if not names or not names <= set(VIEWS):
        raise InputError(
            f"The setting 'views' is {views!r}. Choose one or more of {', '.join(VIEWS)}."
        )
    return tuple(view for view in VIEWS if view in names)
