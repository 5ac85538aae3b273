"""The registry of maps: the ways to colour a result's patches.

The viewer, figures and the report offer whatever `MAP_KINDS` lists. A map is named by its
kind, as in "attention", or by its kind and class, as in "evidence:LUAD".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_ttis.analysis.comparison import is_matched_by_order, why_no_comparison
from napari_ttis.analysis.selections import central_patches
from napari_ttis.core.arrays import Array
from napari_ttis.core.records.attention import attention_weights
from napari_ttis.core.records.hotspots import hotspots
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import ALL_PATCHES, BLEND, Result
from napari_ttis.core.records.settings import VIEWS
from napari_ttis.overlay import colourings
from napari_ttis.overlay.colourings import PatchMap, ValueMap
from napari_ttis.overlay.legends import Label, Swatch
from napari_ttis.palettes import Colour, evidence_colours
from napari_ttis.wording.captions import agreement_groups
from napari_ttis.wording.predictions import owner_in_words


class Need(NamedTuple):
    """Something that a result must have, and what to tell a user whose result lacks it."""

    is_met: Callable[[Result], bool]
    reason: str
    remedy: str = "Leave it out"


@dataclass(frozen=True, kw_only=True)
class MapKind:
    """Describes one way to colour patches.

    Its texts may hold {score}, which is the model's name for its score, and {class_name}. Those of
    evidence may also hold {whose} and {method}.
    """

    name: str
    title: str
    colouring: Callable[["Map"], PatchMap | ValueMap]
    needs: tuple[Need, ...] = ()
    classes: Callable[[Result], tuple[str, ...]] | None = None
    """For a kind that has a map for each class."""
    whose: Callable[[Result], str] | None = None
    """For a map of evidence, it names the prediction that the map explains."""
    detail: Callable[["Map"], str] | None = None
    """Follows the title in brackets, above the legend."""
    legend_title: str = ""
    """Where the legend's labels do not read on from the title."""
    caption: str = ""
    """For a figure's caption, where the title would say too little."""
    is_translucent: bool = False
    """Whether figures let the tissue show through, as suits large areas of one colour."""
    is_for_figures_only: bool = False
    labels: Callable[["Map"], list[Label]] = lambda _: []
    """The numbers that it carries on the slide, the most important first."""

    def maps(self, result: Result) -> list["Map"]:
        if not all(need.is_met(result) for need in self.needs):
            return []
        if self.classes is None:
            return [Map(result, self)]
        names = self.classes(result)
        # Class vectors may repeat a name, and one map must not stand in for another.
        return [
            Map(result, self, index, f"{name} ({index})" if name in names[:index] else name)
            for index, name in enumerate(names)
        ]


class Map(NamedTuple):
    """One map of one result. Nothing is computed until it is coloured."""

    result: Result
    kind: MapKind
    class_index: int = 0
    class_name: str = ""
    beside: tuple["Map", ...] = ()
    """Other results' maps that are compared with it, and so share its scale."""

    def on_scale(self, values_of: Callable[["Map"], Array]) -> tuple[Result, Array, list[Array]]:
        """The result, its values, and all the values that the scale must span."""
        own = values_of(self)
        return self.result, own, [own, *map(values_of, self.beside)]

    @property
    def whose(self) -> str | None:
        """Name the prediction whose evidence it shows, if it shows any."""
        return self.kind.whose(self.result) if self.kind.whose else None

    @property
    def prediction(self) -> Prediction:
        """Give the prediction that a map of evidence explains."""
        return self.result.predictions[str(self.whose)]

    @property
    def colours(self) -> tuple[Colour, Colour]:
        """Give the colours for its class and against it."""
        return evidence_colours(self.result.class_names, self.class_index)

    @property
    def sides(self) -> tuple[str, str]:
        """Say what its two colours speak for."""
        names = self.result.class_names
        if len(names) == 2:
            return f"for {self.class_name}", f"for {names[1 - self.class_index]}"
        return f"for {self.class_name}", f"against {self.class_name}"

    @property
    def name(self) -> str:
        return f"{self.kind.name}:{self.class_name}" if self.kind.classes else self.kind.name

    @property
    def title(self) -> str:
        return self._filled(self.kind.title)

    @property
    def heading(self) -> str:
        """The title, with its detail."""
        return f"{self.title} ({self.kind.detail(self)})" if self.kind.detail else self.title

    @property
    def caption(self) -> str:
        return self._filled(self.kind.caption) or self.heading

    def value_map(self) -> ValueMap | None:
        """Give its values with their scale, unless it is a map of categories."""
        found = self.kind.colouring(self)
        return found if isinstance(found, ValueMap) else None

    def coloured(self) -> PatchMap:
        found = self.kind.colouring(self)
        colours = found.coloured() if isinstance(found, ValueMap) else found
        legend = replace(colours.legend, title=self.kind.legend_title or self.heading)
        return replace(colours, legend=legend)

    def _filled(self, text: str) -> str:
        score = self.result.model.score_name if self.result.model else "Attention"
        words = {"score": score, "class_name": self.class_name}
        if self.whose is not None:
            words["whose"] = owner_in_words(self.whose)
        if "{method}" in text:  # a menu also titles the maps that a result lacks
            words["method"] = str(self.prediction.evidence_method)
        return text.format(**words)


def _raw_attention(shown: Map) -> ValueMap:
    """The weights themselves, from 0, or the scores of a model without attention."""

    def values_of(each: Map) -> Array:
        weights = attention_weights(each.result)
        return np.asarray(each.result.attention) if weights is None else weights

    result, own, scale_of = shown.on_scale(values_of)
    if attention_weights(result) is not None:
        scale_of.append(np.zeros(1))
    return colourings.linear(result, own, scale_of)


def _evidence(shown: Map) -> Array:
    return shown.prediction.evidence(shown.class_index)


def _signed_evidence(shown: Map) -> ValueMap:
    above, below = map(Swatch, shown.sides, shown.colours)
    return colourings.signed(*shown.on_scale(_evidence), (above, below))


def _explained_number(shown: Map) -> str:
    return shown.result.task.verdict(shown.prediction.output, shown.class_index)


def _cosines(shown: Map) -> Array:
    """Shown over their own range: an encoder's cosines with a text differ in their second digit."""
    assert shown.result.class_similarity is not None
    return np.where(
        shown.result.clusters < 0, np.nan, shown.result.class_similarity[:, shown.class_index]
    )


def _own_values(shown: Map) -> Array:
    return list(shown.result.scores.values())[shown.class_index]


def _own_score(shown: Map) -> ValueMap:
    """Only namesakes share a scale."""
    namesakes = tuple(each for each in shown.beside if each.class_name == shown.class_name)
    result, own, scale_of = shown._replace(beside=namesakes).on_scale(_own_values)
    return colourings.linear(result, own, scale_of)


def _unfamiliarity(shown: Map) -> Array:
    assert shown.result.unfamiliarity is not None
    return shown.result.unfamiliarity


def _unfamiliar(shown: Map) -> ValueMap:
    result, own, scale_of = shown.on_scale(_unfamiliarity)
    ends = np.array([1, max(2, *map(np.nanmax, scale_of))])
    return colourings.linear(result, np.where(own > 1, own, np.nan), [ends])


def _cluster_numbers(shown: Map) -> list[Label]:
    return [Label(row, str(number)) for number, row in central_patches(shown.result).items()]


def _hotspot_numbers(shown: Map) -> list[Label]:
    spots = enumerate(hotspots(shown.result, shown.class_index), start=1)
    return [Label(spot.row, str(number), is_beside=True) for number, spot in spots]


def _vector_names(result: Result) -> tuple[str, ...]:
    assert result.class_vectors is not None
    assert result.class_similarity is not None
    return tuple(map(result.class_vectors.name_of, range(result.class_similarity.shape[1])))


NEEDS_MODEL = Need(
    lambda result: result.blend is not None, "it was run without a model", "Run it with one"
)
_NEEDS_SCORE = Need(lambda result: result.attention is not None, "its model gives no attention")
_NEEDS_EVIDENCE = Need(
    lambda result: result.explained is not None,
    "its model gives no evidence, or that was left out",
    "Leave it out, or run it without --no-evidence",
)
_NEEDS_OTHER = Need(
    lambda result: why_no_comparison(result) is None,
    "it has no second model beside it with the same classes and with evidence",
    "Give two such results of one slide",
)
_NEEDS_VECTORS = Need(
    lambda result: result.class_vectors is not None and result.class_similarity is not None,
    "no class vectors guided it",
    "Run it with --class-vectors",
)

_EVIDENCE = MapKind(
    name="evidence",
    title="Evidence for {class_name} in {whose}",
    colouring=_signed_evidence,
    needs=(NEEDS_MODEL, _NEEDS_EVIDENCE),
    classes=lambda result: result.class_names,
    whose=lambda result: result.whose_is_explained,
    detail=_explained_number,
    caption="Evidence for {class_name} in {whose} ({method})",
    is_translucent=True,
    labels=_hotspot_numbers,
)
EVIDENCE_KINDS = {BLEND: _EVIDENCE.name} | {
    whose: f"{whose.replace(' ', '-')}-evidence" for whose in (ALL_PATCHES, *VIEWS)
}
"""The kind of map that explains each prediction."""


def _evidence_of(whose: str) -> MapKind:
    def is_met(result: Result) -> bool:
        prediction = result.predictions.get(whose)
        return prediction is not None and prediction.evidence_method is not None

    return replace(
        _EVIDENCE,
        name=EVIDENCE_KINDS[whose],
        needs=(
            NEEDS_MODEL,
            Need(is_met, f"it has no evidence for {owner_in_words(whose)}", "Run it again"),
        ),
        whose=lambda _: whose,
        labels=lambda _: [],
    )


_KINDS = (
    MapKind(
        name="clusters",
        title="Spatial clusters",
        colouring=lambda shown: colourings.clusters(shown.result),
        is_translucent=True,
        labels=_cluster_numbers,
    ),
    MapKind(
        name="subclusters",
        title="Sub-clusters",
        colouring=lambda shown: colourings.subclusters(shown.result),
        detail=lambda shown: f"{len(shown.result.appearance):,}",
        caption="Sub-clusters, coloured by their mean embedding so that like tissue looks alike "
        "within a slide, with the borders of the spatial clusters",
    ),
    MapKind(
        name="types",
        title="Tissue types",
        colouring=lambda shown: colourings.tissue_types(shown.result),
        needs=(
            Need(
                lambda result: result.tissue_types is not None,
                "its folder has no tissue types",
                "Find them with 'napari-ttis types FOLDER'",
            ),
        ),
        caption="The cohort's tissue types, by k-means of the patches' embeddings",
        is_translucent=True,
    ),
    MapKind(
        name="attention",
        title="{score}, percentile",
        colouring=lambda shown: colourings.ranked_attention(shown.result),
        needs=(NEEDS_MODEL, _NEEDS_SCORE),
        caption="{score} on all patches, as a percentile within the slide",
    ),
    MapKind(
        name="raw-attention",
        title="{score}, raw",
        colouring=_raw_attention,
        needs=(NEEDS_MODEL, _NEEDS_SCORE),
        caption="{score} on all patches, on a linear scale",
    ),
    _EVIDENCE,
    *map(_evidence_of, (ALL_PATCHES, *VIEWS)),
    MapKind(
        name="similarity",
        title="Similarity to {class_name}",
        colouring=lambda shown: colourings.linear(*shown.on_scale(_cosines), ".3f"),
        needs=(_NEEDS_VECTORS,),
        classes=_vector_names,
        detail=lambda _: "cosine",
    ),
    MapKind(
        name="unfamiliar",
        title="Unfamiliar patches",
        colouring=_unfamiliar,
        needs=(
            Need(
                lambda result: result.unfamiliarity is not None,
                "its model's training embeddings are not known",
                "Summarise them with 'napari-ttis domain', and run it again",
            ),
        ),
        detail=lambda _: "distance from the training patches, 99 % of which are under 1",
        is_translucent=True,
    ),
    MapKind(
        name="score",
        title="{class_name}",
        colouring=_own_score,
        needs=(
            Need(lambda r: bool(r.scores), "it has no scores of yours", "Give them (--scores)"),
        ),
        classes=lambda result: tuple(result.scores),
        is_translucent=True,
    ),
    MapKind(
        name="comparison",
        title="Two models' evidence for {class_name}",
        colouring=lambda shown: colourings.categories(
            agreement_groups(shown.result, shown.class_index)
        ),
        needs=(_NEEDS_OTHER,),
        classes=lambda result: result.class_names,
        detail=lambda shown: (
            "classes matched by order" if is_matched_by_order(shown.result) else "strong patches"
        ),
        is_translucent=True,
    ),
    MapKind(
        name="agreement",
        title="Views that agree",
        colouring=lambda shown: colourings.agreement(shown.result),
        legend_title="Kept by",
        caption="The number of views that kept each patch",
    ),
    MapKind(
        name="differences",
        title="Kept by one view only",
        colouring=lambda shown: colourings.single_views(shown.result),
        needs=(Need(lambda result: len(result.views) > 1, "it has only one view"),),
        caption="The patches that only one view kept, in that view's colour",
        is_for_figures_only=True,
    ),
)
MAP_KINDS = {kind.name: kind for kind in _KINDS}


def maps_of(result: Result) -> dict[str, Map]:
    """The maps that this result can show, by name."""
    return {each.name: each for kind in MAP_KINDS.values() for each in kind.maps(result)}


def answer_map(result: Result) -> Map:
    """The map that a result opens on: the evidence for its class, or the best that it has."""
    if maps := MAP_KINDS["evidence"].maps(result):
        return maps[result.class_index()]
    return [*MAP_KINDS["attention"].maps(result), *MAP_KINDS["subclusters"].maps(result)][0]


def evidence_map(result: Result, whose: str, class_index: int) -> Map | None:
    """Give the map of one prediction's evidence for a class, if the result has that."""
    maps = MAP_KINDS[EVIDENCE_KINDS[BLEND if whose == result.whose_is_explained else whose]].maps(
        result
    )
    return maps[class_index] if maps and maps[class_index].whose == whose else None


def patch_map(result: Result, name: str) -> PatchMap:
    return maps_of(result)[name].coloured()


def renamed_map(name: str, earlier: Result, result: Result) -> str:
    """What `result` calls a map of `earlier`, so that it stays on show when classes are renamed."""
    shown = maps_of(earlier).get(name)
    if shown is None or name in maps_of(result):
        return name
    maps = shown.kind.maps(result)
    return maps[shown.class_index].name if shown.class_index < len(maps) else name
