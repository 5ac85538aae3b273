"""The ways of choosing patches that are compared."""

from dataclasses import dataclass
from typing import NamedTuple

from napari_ttis.core.records.settings import Settings

ALL, RANDOM, TTIS, CALIBRATED = "all patches", "random", "TTIS", "calibrated TTIS"
CLUSTER_COUNTS = (0, 2, 4, 8, 16)
RATIOS = tuple(tenths / 10 for tenths in range(10, 0, -1))


class Condition(NamedTuple):
    method: str
    """`ALL`, `RANDOM`, `TTIS`, `CALIBRATED`, or the name of one view alone."""
    ratio: float = 1.0
    clusters: int | None = None
    """None follows the bag's size."""


BASELINE = Condition(ALL)


@dataclass(frozen=True)
class Design:
    settings: Settings
    draws: int = 5
    ablate: bool = False
    evidence: bool = True
    """Whether the maps are tested too."""
    calibrate: bool = False

    @property
    def random(self) -> Condition:
        return Condition(RANDOM, self.settings.ratio)

    @property
    def ttis(self) -> Condition:
        return Condition(TTIS, self.settings.ratio, self.settings.clusters)

    @property
    def blends(self) -> list[Condition]:
        """The paper's method, and the calibrated one if that is asked for."""
        return [self.ttis, *([self.ttis._replace(method=CALIBRATED)] if self.calibrate else [])]

    @property
    def experiments(self) -> dict[str, list[Condition]]:
        experiments = {"comparison": [BASELINE, self.random, *self.blends]}
        if self.ablate:
            alone = [self.ttis._replace(method=view) for view in self.settings.views]
            experiments["views"] = [*alone, self.ttis]
            experiments["clusters"] = [self.ttis._replace(clusters=k) for k in CLUSTER_COUNTS]
            experiments["ratio"] = [
                method._replace(ratio=ratio)
                for method in (self.ttis, self.random)
                for ratio in RATIOS
            ]
        return experiments

    @property
    def conditions(self) -> list[Condition]:
        """Each once, the largest ratio first: its ordering then serves the others."""
        listed = dict.fromkeys(one for group in self.experiments.values() for one in group)
        return sorted(listed, key=lambda condition: -condition.ratio)


def label_of(experiment: str, condition: Condition) -> str:
    """What a table's row or a plot's tick is called."""
    name = condition.method[0].upper() + condition.method[1:]
    if experiment == "views":
        return "Blend" if condition.method == TTIS else name
    if experiment == "clusters":
        return f"K = {condition.clusters}"
    return name if condition == BASELINE else f"{name} {condition.ratio * 100:g} %"
