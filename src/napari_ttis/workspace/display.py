"""What of a result is on show."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from napari_ttis.analysis.comparison import is_matched_by_order, model_titles, other_class
from napari_ttis.analysis.selections import picks_in, typical_patches
from napari_ttis.core.arrays import Ints
from napari_ttis.core.records.headline import verdict
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.run_inputs import Aspect, same_run
from napari_ttis.core.records.settings import VIEWS
from napari_ttis.overlay.colourings import PatchMap
from napari_ttis.overlay.legends import Label
from napari_ttis.overlay.maps import (
    EVIDENCE_KINDS,
    MAP_KINDS,
    Map,
    answer_map,
    evidence_map,
    maps_of,
)
from napari_ttis.overlay.painter import Painter
from napari_ttis.palettes import VIEW_COLOURS

OVERLAY = "TTIS overlay"
ANSWER = "evidence"
"""As a map's name: the evidence for whichever class is predicted."""
_MOST_NUMBERED = 40


class Step(StrEnum):
    """The method's steps in order, and what the user lays beside them."""

    TISSUE = "Tissue"
    CLUSTERS = "Spatial clusters"
    SUBCLUSTERS = "Sub-clusters"
    SELECTION = "Selection"
    ATTENTION = "Attention"
    EVIDENCE = "Evidence"
    SCORES = "Scores"
    MODELS = "Two models"
    TYPES = "Types"


STEP_MAPS = {
    Step.CLUSTERS: ("clusters",),
    Step.SUBCLUSTERS: ("subclusters",),
    Step.SELECTION: ("agreement",),
    Step.ATTENTION: ("attention", "raw-attention"),
    Step.EVIDENCE: tuple(EVIDENCE_KINDS.values()),
    Step.SCORES: ("score",),
    Step.MODELS: ("comparison",),
    Step.TYPES: ("types",),
}
"""The kinds of map that belong to each step."""


class Sampling(NamedTuple):
    """One sub-cluster, with each view's picks so far."""

    subcluster: int
    picks: int

    def rows(self, result: Result) -> dict[str, Ints]:
        return {name: own[: self.picks] for name, own in picks_in(result, self.subcluster).items()}


@dataclass(frozen=True, kw_only=True, eq=False)
class Display:
    map: str | None = ANSWER
    """A kind alone follows the predicted class. A result that lacks it shows its `answer_map`."""
    views: tuple[str, ...] = ()
    starts: bool = False
    opacity: float = 0.7
    side_by_side: bool = False
    hidden: bool = False
    outlined: bool | None = None
    """By default, patches are filled when zoomed out and outlined when zoomed in."""
    picked: Ints | None = None
    tissue_type: int | None = None
    """The type that stands out on the map of types. Unlike picked rows, it suits any slide."""
    sampling: Sampling | None = None
    """Shown in place of the map and the views."""
    two_models: bool = False
    """Whether each model's evidence gets a panel, if there is a second."""

    def shown_map(self, result: Result) -> Map | None:
        if self.map is None or self.sampling:
            return None
        if self.map in MAP_KINDS and (maps := MAP_KINDS[self.map].maps(result)):
            has_classes = [each.class_name for each in maps] == list(result.class_names)
            return maps[result.class_index() if has_classes and len(maps) > 1 else 0]
        return maps_of(result).get(self.map) or answer_map(result)

    def shows_two_models(self, result: Result) -> bool:
        other = result.other
        is_placed = other is not None and other.can_be_overlaid and other.unit == result.unit
        has_evidence = result.explained and other and other.explained
        return bool(self.two_models and is_placed and has_evidence and not self.sampling)

    def shown_views(self, result: Result) -> tuple[str, ...]:
        """Without a map there is always one, though the result may lack those asked for."""
        views = tuple(name for name in result.views if name in self.views)
        return views or (() if self.map else tuple(result.views)[:1])

    def shown_type(self, result: Result) -> int | None:
        """Give the number of the type that stands out, as it is merged now."""
        if result.tissue_types is None:
            return None
        merged = result.tissue_types.names.members.items()
        return next((number for number, members in merged if self.tissue_type in members), None)

    def patch_map(self, result: Result) -> PatchMap | None:
        return shown.coloured() if (shown := self.shown_map(result)) else None

    def evidence_class(self, result: Result) -> int:
        """The class whose evidence is on show, or else the predicted one."""
        shown = self.shown_map(result)
        if shown and (shown.whose or shown.kind.name == "comparison"):
            return shown.class_index
        return result.class_index()

    def evidence(self, result: Result) -> Map | None:
        """Give the map of evidence that is on show, or else the result's default, if it has one."""
        if (shown := self.shown_map(result)) and shown.whose:
            return shown
        maps = MAP_KINDS[ANSWER].maps(result)
        return maps[self.evidence_class(result)] if maps else None

    def with_evidence_of(self, result: Result, whose: str, class_index: int) -> "Display":
        """Show one prediction's evidence for a class, if the result has it."""
        if (wanted := evidence_map(result, whose, class_index)) is None:
            return self
        # A kind alone goes on following the predicted class.
        is_predicted = class_index == result.class_index()
        return self.with_map(wanted.kind.name if is_predicted else wanted.name)

    def with_hotspots(self, result: Result) -> "Display":
        """Leave another prediction's evidence for that which the hotspots belong to."""
        shown = self.shown_map(result)
        if shown is None or shown.whose is None or shown.kind.name == ANSWER:
            return self
        return self.with_evidence_of(result, result.whose_is_explained, shown.class_index)

    def step(self, result: Result) -> Step | None:
        if self.hidden:
            return Step.TISSUE
        if self.shows_two_models(result):
            return Step.MODELS
        if (shown := self.shown_map(result)) is None:
            return Step.SELECTION
        return next((step for step, kinds in STEP_MAPS.items() if shown.kind.name in kinds), None)

    def with_step(self, step: Step) -> "Display":
        if step == Step.TISSUE:
            return replace(self, hidden=True)
        if step == Step.MODELS:
            return replace(self.with_map(ANSWER), two_models=True)
        return (
            self.with_views(VIEWS[:1])
            if step is Step.SELECTION
            else self.with_map(STEP_MAPS[step][0])
        )

    def with_map(self, name: str) -> "Display":
        """That map alone, since with the selections on top it is hard to read."""
        return replace(self.with_views(()), map=name)

    def with_type(self, number: int) -> "Display":
        return replace(self.with_step(Step.TYPES), tissue_type=number)

    def with_views(self, views: tuple[str, ...], *, side_by_side: bool = False) -> "Display":
        """Those views' selections alone."""
        return replace(
            self,
            map=None,
            views=views,
            side_by_side=side_by_side,
            hidden=False,
            sampling=None,
            two_models=False,
            tissue_type=None,
        )

    def with_next_view(self, result: Result | None) -> "Display":
        """Show each view alone in turn."""
        cycle: list[tuple[str, ...]] = [(name,) for name in (result.views if result else VIEWS)]
        is_on = self.map is None and self.views in cycle
        return self.with_views(cycle[(cycle.index(self.views) + 1) % len(cycle) if is_on else 0])

    def painters(self, result: Result | None) -> dict[str, Painter]:
        """A painter for each panel, by its title. Empty if the result cannot be overlaid."""
        if result is None or not result.can_be_overlaid:
            return {}
        shown, panels = self.patch_map(result), {OVERLAY: self.shown_views(result)}
        if self.sampling:
            picks = self.sampling.rows(result)
            views = {name: replace(v, indices=picks[name]) for name, v in result.views.items()}
            painter = Painter(
                replace(result, views=views),
                None,
                tuple(views),
                starts=False,
                picked=self.picked,
                outlined=True,
            )
            return {OVERLAY: painter}
        if self.shows_two_models(result):
            return self._painters_of_two(result)
        picked, number = self.picked, self.shown_type(result)
        if result.tissue_types is not None and number is not None:
            # In true colour, since one must see a type to name it.
            shown, picked = None, result.tissue_types.rows_of(number)
        if self.side_by_side:
            panels = {f"{name.capitalize()} view": (name,) for name in result.views}
        return {
            title: Painter(
                result,
                shown,
                views,
                starts=self.starts,
                opacity=self.opacity,
                picked=picked,
                outlined=self.outlined,
            )
            for title, views in panels.items()
        }

    def _painters_of_two(self, result: Result) -> dict[str, Painter]:
        """Paint each model's evidence for one class, or else for its own predicted class.

        Each is on its own scale, since the logits of two models are not comparable.
        """
        other = result.other
        assert other is not None
        index, blends = self.evidence_class(result), (result.blend, other.blend)
        theirs = other_class(result, index)
        if theirs is not None and is_matched_by_order(result):
            other = other.with_class_names(result.class_names)  # and so with the same colours
        maps = [
            MAP_KINDS[ANSWER].maps(result)[index],
            MAP_KINDS[ANSWER].maps(other)[other.class_index() if theirs is None else theirs],
        ]
        painters = {}
        for title, blend, shown in zip(model_titles(result), blends, maps, strict=True):
            colours = shown.coloured()
            legend = replace(colours.legend, title=f"{title}: {shown.heading}")
            painters[f"{title}: {verdict(blend)}"] = Painter(
                shown.result,
                replace(colours, legend=legend),
                opacity=self.opacity,
                picked=self.picked if same_run(shown.result, result, Aspect.BAG) else None,
                outlined=self.outlined,
            )
        return painters

    def labels(self, result: Result | None) -> list[Label]:
        """The numbers on the slide, the most important first."""
        if result is None or not result.can_be_overlaid or self.hidden:
            return []
        if self.sampling:
            numbered = [
                (step, Label(row, str(step), VIEW_COLOURS[name], is_beside=True))
                for name, rows in self.sampling.rows(result).items()
                for step, row in enumerate(rows.tolist(), start=1)
            ]
            # The starts, and then the latest picks.
            numbered.sort(key=lambda pair: (pair[0] > 1, -pair[0]))
            return [label for _, label in numbered[:_MOST_NUMBERED]]
        if (shown := self.shown_map(result)) is None or self.shows_two_models(result):
            return []
        if shown.kind.name == "subclusters" and self.picked is not None:
            ids, typical = (
                np.setdiff1d(result.subclusters[self.picked], -1),
                typical_patches(result),
            )
            return [Label(int(typical[i]), str(i)) for i in ids if len(ids) <= _MOST_NUMBERED]
        return shown.kind.labels(shown)
