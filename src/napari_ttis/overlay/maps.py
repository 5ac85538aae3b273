"""The registry of maps: the ways to colour a result's patches.

The viewer, figures, the report and exports offer whatever `MAP_KINDS` lists. A map is named by its
kind, as in "attention", or by its kind and class, as in "evidence:LUAD".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_ttis.analysis.evidence import attention_weights, percentiles, score_word
from napari_ttis.core.arrays import Array
from napari_ttis.core.result import Result
from napari_ttis.overlay import colourings
from napari_ttis.overlay.colourings import PatchMap


class Need(NamedTuple):
    """Something that a result must have, and what to tell a user whose result lacks it."""

    is_met: Callable[[Result], bool]
    reason: str
    remedy: str = "Leave it out"


@dataclass(frozen=True, kw_only=True)
class MapKind:
    """Its texts may hold {score}, the model's name for its score, and {class_name}."""

    name: str
    title: str
    colouring: Callable[["Map"], PatchMap]
    needs: tuple[Need, ...] = ()
    classes: Callable[[Result], tuple[str, ...]] | None = None
    """For a kind that has a map for each class."""
    detail: Callable[[Result], str] | None = None
    """Follows the title in brackets, above the legend."""
    legend_title: str = ""
    """Where the legend's labels do not read on from the title."""
    caption: str = ""
    """For a figure's caption, where the title would say too little."""
    is_translucent: bool = False
    """Whether figures let the tissue show through, as suits large areas of one colour."""
    columns: Callable[["Map"], dict[str, Array]] = lambda _: {}
    """What it adds to an export: (N,) values by their heading."""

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

    @property
    def name(self) -> str:
        return f"{self.kind.name}:{self.class_name}" if self.kind.classes else self.kind.name

    @property
    def title(self) -> str:
        return self._filled(self.kind.title)

    @property
    def heading(self) -> str:
        """The title, with its detail."""
        return f"{self.title} ({self.kind.detail(self.result)})" if self.kind.detail else self.title

    @property
    def caption(self) -> str:
        return self._filled(self.kind.caption) or self.heading

    def coloured(self) -> PatchMap:
        colours = self.kind.colouring(self)
        legend = replace(colours.legend, title=self.kind.legend_title or self.heading)
        return replace(colours, legend=legend)

    def _filled(self, text: str) -> str:
        score = self.result.model.score_name if self.result.model else "Attention"
        return text.format(score=score, class_name=self.class_name)


def _score_columns(shown: Map) -> dict[str, Array]:
    result, score = shown.result, score_word(shown.result)
    assert result.attention is not None
    ranks = percentiles(result, np.arange(len(result.attention)))
    return {score: result.attention, f"{score}_percentile": ranks}


def _weight_columns(shown: Map) -> dict[str, Array]:
    weights = attention_weights(shown.result)
    return {} if weights is None else {"attention_share": weights}


def _similarity(shown: Map) -> PatchMap:
    """Over its own range: an encoder's cosines with a text differ only in their second digit."""
    assert shown.result.class_similarity is not None
    cosines = shown.result.class_similarity[:, shown.class_index]
    return colourings.linear(shown.result, cosines, number_format=".3f")


def _vector_names(result: Result) -> tuple[str, ...]:
    assert result.class_vectors is not None
    assert result.class_similarity is not None
    return tuple(map(result.class_vectors.name_of, range(result.class_similarity.shape[1])))


NEEDS_MODEL = Need(
    lambda result: result.probabilities is not None, "it was run without a model", "Run it with one"
)
_NEEDS_SCORE = Need(lambda result: result.attention is not None, "its model gives no attention")
_NEEDS_EVIDENCE = Need(
    lambda result: result.evidence_method is not None,
    "its model gives no evidence, or that was left out",
    "Leave it out, or run it without --no-evidence",
)
_NEEDS_VECTORS = Need(
    lambda result: result.class_vectors is not None and result.class_similarity is not None,
    "no class vectors guided it",
    "Run it with --class-vectors",
)

_KINDS = (
    MapKind(
        name="clusters",
        title="Spatial clusters",
        colouring=lambda shown: colourings.clusters(shown.result),
        is_translucent=True,
    ),
    MapKind(
        name="subclusters",
        title="Sub-clusters",
        colouring=lambda shown: colourings.subclusters(shown.result),
        detail=lambda result: f"{len(result.appearance):,}",
        caption="Sub-clusters, coloured by their mean embedding so that like tissue looks alike "
        "within a slide, with the borders of the spatial clusters",
    ),
    MapKind(
        name="attention",
        title="{score}, percentile",
        colouring=lambda shown: colourings.ranked_attention(shown.result),
        needs=(NEEDS_MODEL, _NEEDS_SCORE),
        caption="{score} on all patches, as a percentile within the slide",
        columns=_score_columns,
    ),
    MapKind(
        name="raw-attention",
        title="{score}, raw",
        colouring=lambda shown: colourings.raw_attention(shown.result),
        needs=(NEEDS_MODEL, _NEEDS_SCORE),
        caption="{score} on all patches, on a linear scale",
        columns=_weight_columns,
    ),
    MapKind(
        name="evidence",
        title="Evidence for {class_name}",
        colouring=lambda shown: colourings.signed(
            shown.result, shown.result.evidence(shown.class_index)
        ),
        needs=(NEEDS_MODEL, _NEEDS_EVIDENCE),
        classes=lambda result: result.class_names,
        detail=lambda result: str(result.evidence_method),
        is_translucent=True,
        columns=lambda shown: {
            f"evidence({shown.class_name})": shown.result.evidence(shown.class_index)
        },
    ),
    MapKind(
        name="similarity",
        title="Similarity to {class_name}",
        colouring=_similarity,
        needs=(_NEEDS_VECTORS,),
        classes=_vector_names,
        detail=lambda _: "cosine",
    ),
    MapKind(
        name="agreement",
        title="Views that agree",
        colouring=lambda shown: colourings.agreement(shown.result),
        legend_title="Chosen by",
        caption="The number of views that kept each patch",
    ),
)
MAP_KINDS = {kind.name: kind for kind in _KINDS}


def maps_of(result: Result) -> dict[str, Map]:
    """The maps that this result can show, by name."""
    return {each.name: each for kind in MAP_KINDS.values() for each in kind.maps(result)}


def map_titles(result: Result) -> dict[str, str]:
    """The same maps' titles, for a menu."""
    return {name: each.title for name, each in maps_of(result).items()}


def patch_map(result: Result, name: str) -> PatchMap:
    return maps_of(result)[name].coloured()


def renamed_map(name: str, earlier: Result, result: Result) -> str:
    """What `result` calls a map of `earlier`, so that it stays on show when classes are renamed."""
    shown = maps_of(earlier).get(name)
    if shown is None or name in maps_of(result):
        return name
    maps = shown.kind.maps(result)
    return maps[shown.class_index].name if shown.class_index < len(maps) else name
