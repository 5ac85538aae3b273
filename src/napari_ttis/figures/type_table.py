"""What the figure and the report show of a cohort's tissue types: one row a type."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.model.tasks import Survival
from napari_ttis.core.records.tissue_types import Removal, TypeRow
from napari_ttis.core.words import counted, fixed, percent
from napari_ttis.overlay.legends import Swatch
from napari_ttis.palettes import (
    AGAINST,
    Colour,
    as_colours,
    class_colours,
    evidence_colours,
    on_white,
    type_colours,
)
from napari_ttis.review.tissue_types import SURROUNDINGS, TissueTypes, TypicalPatch
from napari_ttis.wording.tissue_types import removal_changes

ALL, RIGHT, WRONG = "all", "right", "wrong"
PATCH_SHARE = 1 / (1 + 2 * SURROUNDINGS)
"""The width of a typical patch, as a share of its picture's."""
MOST_CLASSES = 5

_ALIKE_IN_SIZE, _TINT = 1.05, 0.16


class EvidenceChart(NamedTuple):
    """Holds a column of bars, which start from a line at 0."""

    heading: str
    slides: str
    """How many its means are of."""
    series: dict[str, Floats]
    """A value for each row, for some of `ALL`, `RIGHT` and `WRONG`. NaN where no slide is."""
    colours: tuple[Colour, Colour]
    """Of the bars to the right, and of those to the left."""
    decimals: int
    class_index: int | None = None
    """Where each class has a chart of its own."""

    def is_leftward(self, value: float) -> bool:
        """Tell a bar's side by its value as it is written, so that 0.00 has only one."""
        return bool(round(value, self.decimals) < 0)

    def colour_of(self, value: float) -> Colour:
        return self.colours[self.is_leftward(value)]

    def tint_for(self, row: TypeRow) -> Colour | None:
        """Give the background that marks the class for which a type speaks."""
        if row.class_index != self.class_index:
            return None
        return as_colours(on_white(np.array(self.colours[:1]), np.array([_TINT])))[0]

    @property
    def reach(self) -> tuple[float, float]:
        """Give how far the bars reach to the left and to the right."""
        values = np.nan_to_num(list(self.series.values()))
        return float(-values.min(initial=0)), float(values.max(initial=0))


class BarScale(NamedTuple):
    unit: float
    """The length of a bar of 1, in every chart."""
    zeros: list[float]
    """Where each chart has its 0, from its left."""


@dataclass(frozen=True, eq=False)
class TypeTable:
    types: TissueTypes
    patches: dict[int, list[TypicalPatch]] = field(default_factory=dict)
    """By the types' numbers. It is empty if no slide was at hand."""
    most_classes: int = MOST_CLASSES

    def with_patches(self, count: int, side: int, slides: Path | None) -> "TypeTable":
        """Read up to `count` typical patches of each type, in pictures of `side` pixels."""
        found = {
            row.number: self.types.typical_patches(row.number, count, side, slides)
            for row in self.types.rows
        }
        return replace(self, patches=found if any(found.values()) else {})

    @property
    def has_two_classes(self) -> bool:
        return len(self.types.class_names) == 2

    @property
    def has_labels(self) -> bool:
        return self.types.has_labels

    @property
    def has_removals(self) -> bool:
        return any(row.removal for row in self.types.rows)

    @cached_property
    def colours(self) -> dict[int, Colour]:
        return type_colours(len(self.types.names.given))

    @cached_property
    def patch_microns(self) -> float | None:
        """Give the width of the typical patches, if it is known and one scale bar fits them all."""
        widths = [patch.microns or 0 for own in self.patches.values() for patch in own]
        if not widths or max(widths) >= _ALIKE_IN_SIZE * min(widths):
            return None
        return float(np.median(widths))

    @cached_property
    def charts(self) -> list[EvidenceChart]:
        if not self.has_two_classes:
            return list(map(self._class_chart, self._shown_classes))
        # Against one of two classes is for the other, so each keeps its own side in every chart.
        names, rows = self.types.class_names, self.types.rows
        colours = evidence_colours(names, 1)
        means = {ALL: np.array([row.evidence[1] for row in rows])}
        slides = f"n = {len(self.types.items):,}"
        charts = [EvidenceChart("All slides", slides, means, colours, self._decimals)]
        for index, sign in ((0, -1), (1, 1)) if self.has_labels else ():
            series = {name: sign * values for name, values in self._outcomes(index).items()}
            heading = f"Called {names[index]}"
            charts.append(
                EvidenceChart(heading, self._calls(index), series, colours, self._decimals)
            )
        return charts

    @property
    def named_chart(self) -> EvidenceChart | None:
        """Give the first chart with several series, before which their names stand."""
        return next((chart for chart in self.charts if len(chart.series) > 1), None)

    @property
    def keys(self) -> list[Swatch]:
        """List the colours of bars that no heading explains."""
        if not self.has_two_classes:
            return [Swatch("against the class", AGAINST)]
        names = self.types.class_names
        sides = zip(names, class_colours(names), strict=True)
        return [Swatch(f"for {name}", colour) for name, colour in sides]

    def bar_scale(self, width: float, number_width: float) -> BarScale:
        """Fit one scale to charts of this width, where a bar's number stands across the 0."""
        reaches = [chart.reach for chart in self.charts]
        per_length = max(
            max((left + right) / width, max(left, right) / (width - number_width))
            for left, right in reaches
        )
        unit, zeros = 1 / (per_length or 1), []
        for left, right in reaches:
            before, after = (max(number_width, unit * reach) for reach in (left, right))
            zeros.append(before + (width - before - after) / 2)
        return BarScale(unit, zeros)

    def bar_label(self, value: float) -> str:
        """Write a bar's value. With two classes, its side and colour stand for the sign."""
        text = fixed(value, self._decimals, signed=True)
        return text.lstrip("+−") if self.has_two_classes and not self.types.census.measure else text

    def removal_labels(self, removal: Removal) -> tuple[str, str]:
        return removal_changes(removal, self.types.census)

    def caption(self) -> list[str]:
        """Say in sentences what the columns show. They name no slide and no patient."""
        types, stability = self.types, self.types.saved.centres.stability
        return [
            f"The {counted(len(types.rows), 'tissue type')} of "
            f"{counted(len(types.items), 'slide')}, by k-means of the patches' embeddings, with "
            "the most evidence first.",
            *self._about_names(),
            *self._about_patches(),
            "Share is a type's part of a slide's patches, and Kept is the part of the type that a "
            "view of Test-Time Instance Selection (TTIS) keeps, both on average.",
            *self._about_evidence(),
            *self._about_removals(),
            "A type's stability, its overlap with its best match from other seeds, is "
            f"{min(stability):.2f} to {max(stability):.2f} (Jaccard index).",
        ]

    @cached_property
    def _decimals(self) -> int:
        return self.types.census.decimals

    def _about_names(self) -> list[str]:
        if not any(self.types.names.given):
            return []
        return ["A name is followed by the type's number, or by those that it merges."]

    def _about_patches(self) -> list[str]:
        if not self.patches:
            return []
        size = f"Each is {self.patch_microns or 0:,.0f} µm wide."
        if self.patch_microns is None:
            size = "Their size in µm is unknown or differs, so there is no scale bar."
        return [
            "The typical patches are those nearest to a type's centre, each from another patient, "
            "and are outlined within their surroundings.",
            size,
        ]

    def _about_evidence(self) -> list[str]:
        names = self.types.class_names
        measure = "a class's logit less the mean of the others"
        if self.has_two_classes:
            measure = (
                f"the {self._score}, to the left for {names[0]} and to the right for {names[1]}"
            )
        sentences = [
            f"Evidence is a type's part, in the blend, of {measure}. All bars are means over "
            "slides, on one scale."
        ]
        if not self.has_two_classes:
            sentences.append("The class that a type speaks for is shaded.")
        if self._score == Survival.noun:
            sentences.append("A higher risk is worse.")
        if self.has_labels:
            sentences.append(
                "Right and wrong are the slides that were rightly and wrongly called that class."
            )
        if not self.has_two_classes and len(self.charts) < len(names):
            sentences.append(
                f"Of the {len(names)} classes, the {len(self.charts)} for which a type has most "
                "evidence are shown."
            )
        return sentences

    def _about_removals(self) -> list[str]:
        tested = [row.removal.slides for row in self.types.rows if row.removal]
        if not tested:
            return []
        slides = counted(max(tested), "slide")
        slides = slides if min(tested) == max(tested) else f"up to {slides}"
        changed = "the log-odds of the class that a leading type speaks for when its"
        if self.types.census.measure:
            changed = f"the {self._score} when a leading type's"
        return [
            f"Removed is the measured change in {changed} patches are taken out of the views, as a "
            f"mean over {slides}. In brackets is that for as many random patches."
        ]

    @property
    def _score(self) -> str:
        measure = self.types.census.measure
        return measure.noun if measure else "log-odds"

    @property
    def _shown_classes(self) -> list[int]:
        strongest = np.max([row.evidence for row in self.types.rows], axis=0)
        return sorted(np.argsort(-strongest, kind="stable")[: self.most_classes].tolist())

    def _class_chart(self, index: int) -> EvidenceChart:
        names, slides = self.types.class_names, ""
        series = {ALL: np.array([row.evidence[index] for row in self.types.rows])}
        if self.has_labels:
            series, slides = series | self._outcomes(index), self._calls(index)
        colours = evidence_colours(names, index)
        return EvidenceChart(names[index], slides, series, colours, self._decimals, index)

    def _outcomes(self, index: int) -> dict[str, Floats]:
        return {
            RIGHT: np.array([row.when_right[index] for row in self.types.rows]),
            WRONG: np.array([row.when_wrong[index] for row in self.types.rows]),
        }

    def _calls(self, index: int) -> str:
        right, wrong = (int(called[:, index].sum()) for called in self.types.called)
        return f"{right:,}\xa0right, {wrong:,}\xa0wrong"


def row_title(row: TypeRow) -> str:
    """Give a type's name with the numbers that it goes by in the tables."""
    if row.title == f"type {row.number}" and len(row.members) == 1:
        return f"Type {row.number}"
    return f"{row.title} ({'+'.join(map(str, row.members))})"


def share_texts(row: TypeRow) -> tuple[str, str]:
    """Write a type's share of the tissue, and the part of it that is kept."""
    kept = "–" if np.isnan(row.kept) else percent(row.kept, is_exact=True)
    return percent(row.share, is_exact=True), kept
